//! `export --format chrome`, against the stepped truth.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{encode, step, workshop};
use crate::support::Scratch;

/// The slices that are open, outermost first, after each event; with its time in nanoseconds.
fn stacks(scratch: &Scratch, warning: &str) -> Vec<(u64, Vec<String>)> {
    let ran = scratch.tison(&["export", "--format", "chrome"]);
    assert!(ran.stderr.contains(warning) && ran.stderr.is_empty() == warning.is_empty());
    let file: Value = serde_json::from_str(&ran.success()).unwrap();
    let mut open = Vec::<String>::new();
    let mut calls = BTreeMap::new();
    let mut stacks = Vec::new();
    for event in file["traceEvents"].as_array().unwrap() {
        if event["ph"] == "B" {
            let name = event["name"].as_str().unwrap();
            let caller = open.last().map_or("", String::as_str);
            *calls.entry(format!("{caller};{name}")).or_insert(0) += 1;
            open.push(name.into());
        } else if event["ph"] == "E" {
            open.pop().unwrap();
        }
        stacks.extend(event["ts"].as_f64().map(|ts| ((ts * 1000.0).round() as u64, open.clone())));
    }
    assert!(open.is_empty() && stacks.is_sorted_by_key(|(time, _)| time));
    let counts = ["main;fibonacci", "fibonacci;fibonacci", "main;after_leap"].map(|it| calls[it]);
    assert_eq!(counts, [1, 176, 1]);
    stacks
}

#[test]
fn slices_nest_as_the_stepped_calls_did() {
    let scratch = workshop(true);
    let truth = step(&scratch, "a", "1");
    encode(&scratch, "tsc,mtc,cyc", &["a"]);
    stacks(&scratch, "");

    let total = encode(&scratch, "untimed", &["a"]);
    let stacks = stacks(&scratch, "is one instruction");
    assert_eq!(stacks.last().unwrap().0, total);
    let mut in_handler = 0;
    for (step, &depth) in (0..).zip(&truth.depths) {
        let (_, open) = &stacks[stacks.partition_point(|&(time, _)| time <= step) - 1];
        // The stepper's depth follows the stack pointer, which longjmp loads before it jumps.
        if open[0].contains("truncated") {
            in_handler += 1;
        } else if !open[open.len() - 1].contains("longjmp") {
            assert_eq!(open.len(), depth + 1, "step {step}: {open:?}");
        }
    }
    assert!((5..40).contains(&in_handler), "{in_handler}");
}
