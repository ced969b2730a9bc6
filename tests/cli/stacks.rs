//! Stacks that other profilers lose, against programs whose true stacks are known.

use std::collections::BTreeSet;

use crate::support::{Scratch, run, skip, tool};

/// Each sample's functions from the root, joined by semicolons, without inlined ones.
struct Recorded {
    stacks: Vec<String>,
    summary: String,
}

impl Recorded {
    /// Records `tison record -g WORDS` as an ordinary user.
    fn new(scratch: &Scratch, words: &str) -> Self {
        let words: Vec<&str> = ["record", "-g"].into_iter().chain(words.split(' ')).collect();
        let ran = scratch.tison_as_user(&words);
        let summary = ran.stderr.clone();
        ran.success();
        Self { stacks: stacks(scratch), summary }
    }

    fn under(&self, function: &str) -> Vec<&str> {
        let is_under = |stack: &&str| stack.split(';').any(|frame| frame == function);
        self.stacks.iter().map(String::as_str).filter(is_under).collect()
    }

    /// The share of the samples under `leaf` that are whole. Each of those must hold `path`.
    #[track_caller]
    fn whole_share(&self, leaf: &str, path: &str) -> f64 {
        let samples = self.under(leaf);
        assert!(samples.len() >= 30, "{} samples in {leaf}: {}", samples.len(), self.summary);
        let whole: Vec<_> = samples.iter().filter(|stack| !stack.starts_with('[')).collect();
        assert_eq!(whole.iter().find(|stack| !stack.contains(path)), None, "expected {path}");
        whole.len() as f64 / samples.len() as f64
    }
}

fn stacks(scratch: &Scratch) -> Vec<String> {
    let text = scratch.tison(&["script", "-F", "ip,sym", "--no-inline"]).success();
    let name = |line: &'_ str| line.trim().split_once(' ').unwrap().1.to_owned();
    let stack = |block: &str| block.trim().lines().rev().map(name).collect::<Vec<_>>().join(";");
    text.split_terminator("\n\n").map(stack).collect()
}

fn with_deep() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("deep.c", &["-pthread"]);
    scratch
}

/// The first and last few samples of a run have no read on one side, and other tests take the CPU.
const MOSTLY: f64 = 0.7;

#[test]
fn stock_cpython_reaches_its_root() {
    let (Some(_), scratch) = (tool("python3"), Scratch::new()) else { return };
    let program = "import json\nfor _ in range(60000): json.loads(json.dumps({'a': [1.5, None]}))";
    std::fs::write(scratch.path("busy.py"), program).unwrap();
    let recorded = Recorded::new(&scratch, "/usr/bin/python3 busy.py");
    assert!(recorded.whole_share("_PyEval_EvalFrameDefault", ";Py_BytesMain;") >= 0.99);
}

#[test]
fn a_release_rust_program_reaches_its_root_through_inline_frames() {
    let scratch = Scratch::new();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/bench/programs/busy.rs");
    let mut rustc = std::process::Command::new("rustc");
    run(rustc.args(["-O", "-Cdebuginfo=2", source, "-o"]).arg(scratch.path("busy"))).success();
    let recorded = Recorded::new(&scratch, "./busy 15");
    assert!(
        recorded.stacks.iter().filter(|stack| stack.starts_with("_start;")).count() * 100
            >= recorded.stacks.len() * 99
    );
    assert!(
        scratch
            .tison(&["collapse", "-i", "perf.data"])
            .success()
            .contains(";busy::main;busy::ranking;")
    );
}

#[test]
fn every_linker_gives_the_same_stacks() {
    let (Some(_), Some(_)) = (tool("ld.lld"), tool("mold")) else { return };
    let scratch = Scratch::new();
    let mut seen = BTreeSet::new();
    for linker in ["bfd", "gold", "lld", "mold"] {
        for kind in ["-pie", "-no-pie"] {
            scratch.compile("split.c", &[&format!("-fuse-ld={linker}"), kind]);
            let recorded = Recorded::new(&scratch, "./split 80");
            assert_eq!(recorded.whole_share("spin", ";main;"), 1.0, "{linker} {kind}");
            seen.extend(recorded.under("spin").into_iter().map(String::from));
        }
    }
    assert_eq!(seen.len(), 2, "{seen:?}");
}

#[test]
fn signal_handlers_realigned_frames_and_lazy_binding_need_no_inference() {
    let scratch = with_deep();
    let recorded = Recorded::new(&scratch, "--no-infer ./deep signal 80");
    assert_eq!(recorded.whole_share("spin", ";main;interrupted;raise;"), 1.0);
    let recorded = Recorded::new(&scratch, "--no-infer ./deep realigned 80");
    assert_eq!(recorded.whole_share("spin", ";main;realigned;spin"), 1.0);
    scratch.compile("lazy.c", &["-Wl,-z,lazy"]);
    let recorded = Recorded::new(&scratch, "--no-infer -F 4999 env LD_BIND_NOT=1 ./lazy");
    assert_eq!(recorded.whole_share("_dl_fixup", ";_dl_runtime_resolve"), 1.0);
    assert_eq!(recorded.whole_share("call_library", ";main;call_library"), 1.0);
}

#[test]
fn stacks_go_on_beyond_the_copy() {
    let scratch = with_deep();
    let tower =
        |function: &str, depth| format!(";main;{}spin", format!("{function};").repeat(depth));
    for (shape, path) in [
        ("megabyte 300", ";main;megabyte;spin".into()),
        ("threads 500", ";start_thread;thread;megabyte;spin".into()),
        ("alternate 300", ";main;interrupted;raise;".into()),
        ("recurse 400 1000", tower("recurse", 1000)),
        ("recurse_thinly 600 4500", tower("recurse_thinly", 4500)),
    ] {
        let recorded = Recorded::new(&scratch, &format!("./deep {shape}"));
        assert!(recorded.whole_share("spin", &path) > MOSTLY, "{shape}: {}", recorded.summary);
        assert!(recorded.summary.contains("have inferred frames"), "{shape}");
    }
    assert!(scratch.tison(&["report", "-g", "none"]).success().contains("# Inferred Stacks"));
}

#[test]
fn untouched_pages_end_up_inside_the_copy() {
    let scratch = with_deep();
    let recorded = Recorded::new(&scratch, "--call-graph dwarf,40000 ./deep untouched 300");
    assert!(recorded.whole_share("spin", ";main;untouched;spin") > MOSTLY);
    let report = scratch.tison(&["report", "--json"]).success();
    let quality = &serde_json::from_str::<serde_json::Value>(&report).unwrap()["quality"];
    assert!(quality["inferred"].as_u64().unwrap() * 4 < quality["unwound"].as_u64().unwrap());
}

#[test]
fn callers_that_take_turns_are_told_apart_or_not_told() {
    let scratch = with_deep();
    for (microseconds, least) in [(200_000, MOSTLY), (10_000, 0.0), (500, 0.0)] {
        let recorded = Recorded::new(&scratch, &format!("./deep turns 700 {microseconds}"));
        for (leaf, caller, other) in
            [("spin_first", ";first;", ";second;"), ("spin_second", ";second;", ";first;")]
        {
            let samples = recorded.under(leaf);
            let share = |frame| {
                samples.iter().filter(|stack| stack.contains(frame)).count() as f64
                    / samples.len() as f64
            };
            assert!(
                share(caller) >= least && share(other) < 0.005,
                "{microseconds}: {} {}",
                share(caller),
                share(other)
            );
        }
    }
}

#[test]
fn what_a_sleeping_thread_left_on_its_stack_is_not_taken_for_a_caller() {
    let recorded = Recorded::new(&with_deep(), "-F 4999 ./deep naps 40 100");
    recorded.whole_share("spin_first", ";main;first;megabyte;spin_first");
}

#[test]
fn a_stack_that_cannot_be_finished_says_why() {
    let scratch = with_deep();
    for (words, root, cause) in [
        ("--no-infer ./deep megabyte 80", "[truncated];megabyte;spin", "--no-infer was given"),
        ("./deep private 80", "[truncated];megabyte;spin", "memory may not be read"),
    ] {
        let recorded = Recorded::new(&scratch, words);
        assert!(recorded.under("spin").iter().all(|stack| stack.starts_with(root)), "{words}");
        assert!(recorded.summary.contains(cause), "{}", recorded.summary);
    }
    let recorded = Recorded::new(&scratch, "-F 199 ./deep recurse_thinly 500 9000");
    let deepest = recorded.stacks.iter().max_by_key(|stack| stack.len()).unwrap();
    assert!(
        deepest.starts_with("[too deep];recurse_thinly;") && deepest.matches(';').count() == 8000
    );
    assert!(recorded.summary.contains("over 8000 frames"), "{}", recorded.summary);
}

#[test]
fn fortran_threads_reach_their_roots_above_large_arrays() {
    let (Some(_), scratch) = (tool("gfortran"), Scratch::new()) else { return };
    scratch.compile("arrays.f90", &["-fopenmp", "-fstack-arrays"]);
    assert!(
        Recorded::new(&scratch, "./arrays 50")
            .whole_share("solver::relax", "[OpenMP region 0];solver::relax")
            > MOSTLY
    );
}

#[test]
fn kernel_frames_sit_on_their_user_callers() {
    if !rustix::process::geteuid().is_root() {
        return skip("the right to sample the kernel").unwrap_or(());
    }
    let scratch = Scratch::new();
    scratch.shell("$TISON record -g dd if=/dev/zero of=/dev/null bs=4M count=1000").success();
    let recorded = Recorded { stacks: stacks(&scratch), summary: String::new() };
    let in_kernel = recorded.under("read_zero");
    assert!(in_kernel.len() > 5);
    assert!(
        in_kernel
            .iter()
            .all(|stack| stack.contains(";__libc_start_main;") && stack.contains(";read;"))
    );
}

#[test]
fn kept_stacks_are_unwound_later_by_tison_and_by_perf() {
    let (Some(perf), scratch) = (tool("perfnew"), Scratch::new()) else { return };
    scratch.compile("split.c", &[]);
    let recorded = Recorded::new(&scratch, "--keep-stacks ./split 80");
    assert_eq!(recorded.whole_share("spin", ";main;"), 1.0);
    assert!(scratch.tison(&["evlist", "-v"]).success().contains("STACK_USER"));
    let theirs = scratch.run(perf, &["script", "-f", "-F", "ip,sym", "--no-inline"]).success();
    assert_eq!(theirs.matches(" heavy\n").count(), recorded.under("heavy").len());
}
