//! Other people's tools, unchanged, on top of tison.

use serde_json::Value;

use crate::support::{Scratch, TISON, run, tool};

fn recorded() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("split.c", &[]);
    scratch.tison(&["record", "-g", "--user-callchains", "./split", "100"]).success();
    scratch
}

#[test]
fn cargo_flamegraph_takes_tison_for_perf() {
    let (Some(flamegraph), scratch) = (tool("flamegraph"), Scratch::new()) else { return };
    scratch.compile("split.c", &[]);
    run(scratch
        .command(flamegraph, &["-o", "graph.svg", "--", "./split", "100"])
        .env("PERF", TISON))
    .success();
    let svg = std::fs::read_to_string(scratch.path("graph.svg")).unwrap();
    assert!(
        ["<title>_start (", "<title>heavy (", "<title>light ("]
            .iter()
            .all(|frame| svg.contains(frame))
    );
}

#[test]
fn inferno_folds_our_script_as_we_do() {
    let Some(inferno) = tool("inferno-collapse-perf") else { return };
    let scratch = recorded();
    let through = |collapse: &str| {
        scratch.shell(&format!("$TISON script | {collapse} | grep spin")).success()
    };
    assert_eq!(through(inferno.to_str().unwrap()), through("$TISON collapse"));
}

#[test]
fn samply_imports_every_sample_with_its_stack() {
    let Some(samply) = tool("samply") else { return };
    let scratch = recorded();
    scratch.run(samply, &["import", "--save-only", "-o", "profile.json", "perf.data"]).success();
    let profile: Value =
        serde_json::from_slice(&std::fs::read(scratch.path("profile.json")).unwrap()).unwrap();
    let threads = profile["threads"].as_array().unwrap();
    let samples: u64 =
        threads.iter().map(|thread| thread["samples"]["length"].as_u64().unwrap()).sum();
    assert_eq!(samples, scratch.tison(&["script", "-F", "tid"]).success().lines().count() as u64);
    // _start, two frames of libc, main, both of its callees, and spin below each.
    assert!(threads.iter().any(|thread| thread["stackTable"]["length"].as_u64() >= Some(8)));
}
