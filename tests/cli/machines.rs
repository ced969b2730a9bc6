//! Machines unlike this one: old kernels, login nodes with tight limits, and other C libraries.

use std::fs;

use tison_format::{AttrFlags, BranchType, ReadFormat, Reader, SampleType};

use crate::support::{Scratch, root, skip, tool};

#[test]
fn what_an_old_kernel_lacks_is_done_without() {
    let scratch = Scratch::new();
    scratch.compile("split.c", &[]);
    scratch.compile("old_kernel.c", &["-shared", "-fPIC"]);
    let record = |flags: &str| {
        scratch
            .shell(&format!("LD_PRELOAD=$PWD/old_kernel $TISON record {flags} ./split 100"))
            .success();
        Reader::open(&scratch.path("perf.data")).unwrap().header().events()[0].attr.clone()
    };
    let attr = record("-e task-clock -g -W");
    assert_eq!(
        attr.sample_type & (SampleType::WEIGHT | SampleType::WEIGHT_STRUCT),
        SampleType::WEIGHT
    );
    assert!(!attr.flags.intersects(AttrFlags::BUILD_ID | AttrFlags::KSYMBOL));
    assert!(!attr.read_format.contains(ReadFormat::LOST));
    assert!(scratch.tison(&["collapse"]).success().contains("main;heavy;spin"));

    let branches = record("--call-graph lbr").branch_sample_type;
    assert_eq!(branches & (BranchType::CALL_STACK | BranchType::HW_INDEX), BranchType::CALL_STACK);
}

/// The limit counts all of a user's tasks, even the zombies of an earlier run, so each has its own user.
#[test]
fn reading_gives_the_same_down_to_one_thread_and_recording_never_panics() {
    let Some(()) = root() else { return };
    let scratch = Scratch::new();
    scratch.compile("split.c", &[]);
    scratch.user_command(&[]);
    let mut users = 54_321..;
    let mut limited = |tasks: u32, words: &str| {
        let user = users.next().unwrap();
        let become_it = format!("setpriv --reuid={user} --regid={user} --clear-groups");
        scratch.shell(&format!("{become_it} prlimit --nproc={tasks} ./tison {words}"))
    };
    scratch.tison(&["record", "-g", "-e", "task-clock:u", "-o", "one", "./split", "100"]).success();
    scratch.shell("cp one two; $TISON script -i one >text; chmod 644 one two text").success();
    for words in [
        "report -i one",
        "report -i one -i two",
        "script -i one",
        "collapse -i text",
        "annotate -i one spin",
    ] {
        let expected = limited(200, words).success();
        assert!(expected.contains("spin"), "{words}: {expected}");
        for tasks in 1..=4 {
            assert_eq!(limited(tasks, words).success(), expected, "{tasks}: {words}");
        }
    }
    for tasks in 1..=10 {
        let ran = limited(tasks, &format!("flamegraph -o {tasks}.svg -- ./split 50"));
        assert!(!ran.stderr.contains("panicked"), "{tasks}: {}", ran.stderr);
        assert!(ran.status.success() || tasks < 10, "{}", ran.stderr);
    }
}

/// A static tison takes minutes to build, so a small program stands in for it.
#[test]
fn a_static_binary_loads_no_name_service_module() {
    let Some(rustc) = tool("rustc") else { return };
    let scratch = Scratch::new();
    if !scratch.run("unshare", &["-rm", "true"]).status.success() {
        skip::<()>("a mount namespace");
        return;
    }
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/looks_up.rs");
    let mut build =
        scratch.command(rustc, &["--edition=2024", "-Ctarget-feature=+crt-static", source]);
    // rustup finds its compilers there.
    crate::support::run(build.env("HOME", std::env::home_dir().unwrap())).success();
    scratch.compile("name_service_module.c", &["-shared", "-fPIC"]);
    fs::rename(scratch.path("name_service_module"), scratch.path("libnss_other.so.2")).unwrap();
    fs::write(scratch.path("conf"), "hosts: other files\npasswd: other files\n").unwrap();
    fs::write(scratch.path("hosts"), "127.0.0.1 localhost\n").unwrap();
    let look_up = |argument: &str| {
        let line = format!(
            "mount --bind conf /etc/nsswitch.conf; mount --bind hosts /etc/hosts
             exec env -i LD_LIBRARY_PATH=$PWD ./looks_up {argument}"
        );
        scratch.run("unshare", &["-rmn", "sh", "-ec", &line]).success()
    };
    assert_eq!([look_up(""), look_up("shun")], ["loaded", "/root"]);
}
