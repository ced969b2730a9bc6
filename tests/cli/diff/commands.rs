//! `tison diff --before CMD --after CMD`.

use std::fs;
use std::os::unix::process::ExitStatusExt;

use super::{entry, first_event, trouble};
use crate::support::{Scratch, run};

#[test]
fn an_ordinary_user_finds_a_slowdown_in_balanced_runs() {
    let scratch = Scratch::new();
    scratch.compile("two_costs.c", &[]);
    let before = "printf B >> order; echo noise; ./two_costs 20 10";
    let after = "printf A >> order; ./two_costs 20 50";
    let flags = ["diff", "--runs", "8", "--json", "--fail-above", "50", "--keep", "kept"];
    let ran =
        scratch.tison_as_user(&[&flags[..], &["--before", before, "--after", after]].concat());
    assert_eq!(ran.status.code(), Some(1), "{}", ran.stderr);
    assert!(ran.stderr.contains("above 50%: varied is slower"), "{}", ran.stderr);
    assert_eq!(
        fs::read_to_string(scratch.path("order")).unwrap(),
        "AB".to_owned() + &"BAAB".repeat(4)
    );

    let event = first_event(&ran.stdout);
    assert_eq!(event["basis"], "pairs");
    assert_eq!(entry(&event, "steady")["self"]["verdict"], "cannot tell");
    let counter = |name: &str| {
        &event["counters"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["change"]
    };
    let [wall, cpu] = ["wall time", "CPU time"].map(|it| counter(it)["after"].as_f64().unwrap());
    assert!(cpu > 65e6 && wall > 65e6, "{event}");
    assert_eq!(counter("CPU time")["verdict"], "slower");

    let again =
        scratch.shell("$TISON diff --json --paired kept/before-* -- kept/after-*").success();
    assert_eq!(
        entry(&first_event(&again), "varied")["self"]["after"],
        entry(&event, "varied")["self"]["after"]
    );
    let reused = scratch.shell("$TISON diff --before true --after true --keep kept");
    assert!(trouble(reused).contains("name a new folder"));
}

#[test]
fn a_failing_command_is_trouble_and_is_quoted() {
    let ran =
        Scratch::new().tison(&["diff", "--before", "true", "--after", "echo why >&2; exit 1"]);
    let said = trouble(ran);
    assert!(said.contains("--after `echo why") && said.ends_with("1\n  why\n"), "{said}");
}

#[test]
fn an_interrupt_leaves_nothing_behind() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("tmp")).unwrap();
    let interrupts = "kill -INT $PPID; exec sleep 60";
    let mut command = scratch.command(crate::support::TISON, &["diff", "--before", interrupts]);
    let ran = run(command.args(["--after", "true"]).env("TMPDIR", scratch.path("tmp")));
    assert_eq!((ran.status.signal(), &*ran.stdout), (Some(2), ""), "{}", ran.stderr);
    assert_eq!(fs::read_dir(scratch.path("tmp")).unwrap().count(), 0);
}
