//! Runs that were recorded in different ways.

use serde_json::Value;

use super::{entry, first_event};
use crate::support::Scratch;

fn compare(scratch: &Scratch, before: &str, after: &str) -> Value {
    first_event(&scratch.tison(&["diff", "--json", before, after]).success())
}

/// The functions that have a verdict on their own cost or on their total.
fn judged(event: &Value) -> Vec<&str> {
    let entries = event["entries"].as_array().unwrap().iter();
    let has_verdict =
        |it: &&Value| ["self", "total"].iter().any(|part| it[part]["verdict"] != "cannot tell");
    entries.filter(has_verdict).map(|it| it["keys"]["symbol"].as_str().unwrap()).collect()
}

#[test]
fn frame_pointers_against_dwarf_shows_only_real_changes() {
    let scratch = Scratch::new();
    scratch.compile("two_costs.c", &["-fomit-frame-pointer"]);
    let line = "$TISON record -g -o dwarf ./two_costs 150 150 &&
        $TISON record --call-graph fp -o fp ./two_costs 150 150 &&
        $TISON record --call-graph fp -o faster ./two_costs 150 20 && $TISON merge fp -o merged";
    scratch.shell(line).success();
    for (before, after) in [("dwarf", "fp"), ("fp", "dwarf"), ("dwarf", "merged")] {
        let event = compare(&scratch, before, after);
        assert_eq!(judged(&event), [""; 0], "{before} and {after}");
        assert!(event["warnings"].to_string().contains("ways of finding stacks differ"), "{event}");
    }
    assert_eq!(entry(&compare(&scratch, "dwarf", "faster"), "varied")["self"]["verdict"], "faster");
    let graph = scratch.shell("$TISON diff dwarf fp -o graph >/dev/null; cat graph").success();
    assert!(!graph.contains("): faster") && !graph.contains("): slower"), "{graph}");
}

#[test]
fn a_stripped_copy_is_no_change() {
    let scratch = Scratch::new();
    scratch.compile("two_costs.c", &[]);
    let line = "$TISON record -g -o named ./two_costs 100 100 && strip two_costs &&
        $TISON record -g -o stripped ./two_costs 100 100";
    scratch.shell(line).success();
    assert_eq!(judged(&compare(&scratch, "named", "stripped")), [""; 0]);
}

#[test]
fn a_hidden_kernel_on_one_side_leaves_no_verdict() {
    if !rustix::process::geteuid().is_root() {
        return crate::support::skip("root, to sample the kernel,").unwrap_or_default();
    }
    let scratch = Scratch::new();
    scratch.compile("two_costs.c", &[]);
    let work = "-e task-clock ./two_costs 20 0";
    let line = format!("$TISON record -o all {work} && $TISON record --all-user -o user {work}");
    scratch.shell(&line).success();
    assert_eq!(compare(&scratch, "all", "user")["basis"], "different events");
}

#[test]
fn each_format_says_what_limits_each_side() {
    let scratch = Scratch::new();
    scratch.compile("two_costs.c", &[]);
    let line = "$TISON record -o a ./two_costs 20 0 && $TISON record -o b sh -c './two_costs 20 0; sleep 0.3'";
    scratch.shell(line).success();
    for flags in ["", "--markdown", "-o graph >/dev/null; cat graph"] {
        let text = scratch.shell(&format!("$TISON diff a b {flags}")).success();
        let is_about_waiting =
            |line: &str| line.contains("After: ") && line.to_lowercase().contains("cpu");
        assert!(text.lines().any(is_about_waiting), "{flags}: {text}");
    }
    assert!(
        compare(&scratch, "a", "b")["after"]["quality"]["off_cpu"]["seconds"].as_f64() > Some(0.25)
    );
}
