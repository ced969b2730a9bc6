//! Code that has no unwind tables, or whose tables do not tell where its stack starts.

use super::Recorded;
use crate::support::{Scratch, tool};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/stacks");

#[test]
fn programs_that_use_musl_reach_their_roots() {
    let (Some(compiler), scratch) = (tool("musl-gcc"), Scratch::new()) else { return };
    for linking in ["-static", "-pie"] {
        let source = format!("{PROGRAMS}/musl.c");
        scratch.run(&compiler, &["-O2", linking, &source, "-o", "app"]).success();
        let recorded = Recorded::new(&scratch, "./app");
        // A new thread's first copies end at a page that it never touched.
        assert!(recorded.whole_share("in_libc", ";in_libc") > 0.6, "{}", recorded.summary);
        let whole = recorded.stacks.iter().filter(|stack| stack.contains(";in_libc;snprintf"));
        assert!(whole.count() * 2 > recorded.stacks.len(), "{linking}: {}", recorded.summary);
        for caller in [";main;in_libc", ";thread;in_libc"] {
            assert!(recorded.stacks.iter().any(|stack| stack.contains(caller)), "{caller}");
        }
    }
}

#[test]
fn a_fiber_is_whole_from_its_entry() {
    let (Some(_), scratch) = (tool("g++"), Scratch::new()) else { return };
    if !std::path::Path::new("/usr/include/boost/context/fiber.hpp").exists() {
        return crate::support::skip("Boost.Context").unwrap_or(());
    }
    scratch.shell(&format!("g++ -O2 {PROGRAMS}/fiber.cpp -o app -lboost_context")).success();
    let recorded = Recorded::new(&scratch, "./app");
    assert_eq!(recorded.whole_share("spin", ";in_fiber;spin"), 1.0);
    assert!(recorded.under("spin").iter().all(|stack| stack.starts_with("make_fcontext;")));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_program_reaches_its_root() {
    let scratch = Scratch::new();
    let source = format!("{PROGRAMS}/bits32.c");
    for pointers in ["-fomit-frame-pointer", "-fno-omit-frame-pointer"] {
        let flags = ["-m32", "-O2", pointers, "-static", "-nostdlib", &source, "-o", "bits32"];
        scratch.run("gcc", &flags).success();
        let recorded = Recorded::new(&scratch, "./bits32");
        assert_eq!(recorded.whole_share("spin", "_start;middle;spin"), 1.0);
    }
}
