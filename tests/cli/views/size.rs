//! Many deep stacks that share little, and text past the limits.

use std::fs;

use super::made_up::Recording;
use super::{heading, titles};
use crate::support::{Scratch, TISON, tool};

const STACKS: u64 = 1000;
const DEPTH: usize = 300;

/// Each stack spells its number in binary, and goes on alone from there.
fn recorded() -> Scratch {
    let mut recording = Recording::default();
    for number in 0..STACKS {
        let frame = |depth: usize| ["left", "right"][(number >> (depth % 10) & 1) as usize];
        recording.add(1, &Vec::from_iter((0..DEPTH).map(frame)));
    }
    let scratch = Scratch::new();
    recording.write(&scratch, "perf.data");
    scratch
}

#[test]
fn a_graph_is_bounded_and_says_what_it_left_out() {
    let scratch = recorded();
    let svg = scratch.tison(&["flamegraph"]).success();
    assert!(svg.len() < 12_000_000, "{} bytes", svg.len());
    assert!(heading(&svg).contains("left out. The stacks of 100.00% of the weight go on"));
    let titles = titles(&svg);
    assert_eq!(titles[2], "left (500 samples, 50.00%)");
    assert!(titles.len() > 40_000, "{} frames", titles.len());

    let whole = scratch.tison(&["flamegraph", "--minwidth", "0"]).success();
    assert!(whole.matches("<title>").count() > 290_000 && !whole.contains("Warning:"));
}

#[test]
fn a_comparison_takes_little_more_memory_than_a_report() {
    let Some(python) = tool("python3") else { return };
    let scratch = recorded();
    let peak_megabytes = |arguments: &[&str]| -> u64 {
        let script = "import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=open('out', 'w'))
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)";
        let printed = scratch.run(&python, &[&["-c", script, TISON], arguments].concat());
        printed.success().trim().parse().unwrap()
    };
    let report = peak_megabytes(&["report", "--html", "report.html"]);
    let outputs = ["--html", "diff.html", "-o", "diff.svg", "--folded"];
    let diff = peak_megabytes(&[&["diff", "perf.data", "perf.data"], &outputs[..]].concat());
    assert!(diff < report + 50, "{diff} MB against {report} MB");

    let read = |name| fs::read_to_string(scratch.path(name)).unwrap();
    let svg = read("diff.svg");
    assert!(heading(&svg).contains("Narrower and deeper ones are left out"));
    assert!(titles(&svg)[2].starts_with("left (500.00 ms before, 500.00 ms after"));
    assert!(svg.contains(r#"<name weight="1000000000000">left</name>"#));
    // Folded text loses nothing.
    let folded = read("out");
    assert_eq!(folded.lines().count() as u64, STACKS);
    assert!(folded.lines().all(|line| line.split(';').count() == 1 + DEPTH));
}

#[test]
fn a_stack_past_a_limit_is_refused() {
    let scratch = Scratch::new();
    for (text, limit) in [
        ("f;".repeat(30_000_000) + "f 1\n", "limit of 16 MiB"),
        ("f;".repeat(100_000) + "f 1\n", "limit of 100000"),
        ("app 1 1.0: e:\n".to_owned() + &"\t1 f (/a)\n".repeat(100_001), "limit of 100000"),
    ] {
        fs::write(scratch.path("in"), text).unwrap();
        let error = scratch.tison(&["flamegraph", "in"]).failure();
        assert!(error.contains(limit), "{error}");
    }
}
