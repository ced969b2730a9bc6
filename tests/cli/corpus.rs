//! Public recordings, each read with the commands that gave perf's answers for it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Scratch, corpus};

/// Runs the command stored under `key` for every recording, and lists those where `agrees` fails.
fn check(key: &str, agrees: impl Fn(&str, &Value, bool) -> bool) {
    let Some(root) = corpus("") else { return };
    let folders = ["perf-data", "intel-pt"].map(|folder| fs::read_dir(root.join(folder)).unwrap());
    let files = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut wrong = Vec::new();
    let mut count = 0;
    for file in files.filter(|file| file.extension().is_some_and(|extension| extension == "data")) {
        let answers = fs::read(file.with_extension("data.expected.json")).unwrap();
        let answers: Value = serde_json::from_slice(&answers).unwrap();
        let scratch = Scratch::new();
        fs::create_dir(scratch.path("EMPTY")).unwrap();
        symlink(&file, scratch.path("FILE")).unwrap();
        let ran =
            scratch.shell(&answers[key]["command"].as_str().unwrap().replacen("perf", "$TISON", 1));
        let has_names = answers["recorded_with"]["has_event_desc"] == true;
        if !ran.status.success() || !agrees(&ran.stdout, &answers[key], has_names) {
            wrong.push(format!("{} {}", answers["file"], ran.stderr));
        }
        count += 1;
    }
    assert!(count > 0, "the corpus has no recordings");
    assert!(wrong.is_empty(), "{key} differs from perf's in:\n{}", wrong.join("\n"));
}

#[test]
fn script_prints_each_sample_as_perf_does() {
    check("script_flat", |output, expected, _| {
        let mut digest = Sha256::new();
        for line in output.lines().filter(|line| !line.trim().is_empty()) {
            digest.update(line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n");
        }
        expected["sha256_normalized"] == hex::encode(digest.finalize())
    });
}

#[test]
fn report_has_perfs_rows() {
    check("report", |output, expected, has_names| {
        let mut event = "";
        let mut rows = Vec::new();
        for line in output.lines().filter(|line| !line.trim().is_empty()) {
            if line.starts_with("# Samples: ") {
                event = line.split_once('\'').unwrap().1.trim_end_matches('\'');
            } else if !line.starts_with('#') {
                let cells: Vec<&str> = line.split('\t').map(str::trim).collect();
                let number = |cell: &str| cell.parse::<u64>().unwrap();
                rows.push(json!([event, number(cells[1]), number(cells[2]), cells[3], cells[4]]));
            }
        }
        let sorted = |rows: &[Value]| {
            let cells =
                |row: &Value| json!(row.as_array().unwrap()[usize::from(!has_names)..]).to_string();
            let mut rows: Vec<String> = rows.iter().map(cells).collect();
            rows.sort();
            rows
        };
        sorted(&rows) == sorted(expected["rows"].as_array().unwrap())
    });
}

#[test]
fn stats_count_the_records_that_perf_counts() {
    check("stats", |output, expected, _| {
        let mut blocks: Vec<BTreeMap<&str, u64>> = Vec::new();
        for line in output[output.rfind("Aggregated stats:").unwrap_or(0)..].lines() {
            if line.ends_with(" stats:") || line.starts_with("Aggregated stats:") {
                blocks.push(BTreeMap::new());
            } else if let (Some((kind, rest)), Some(block)) =
                (line.split_once(" events:"), blocks.last_mut())
            {
                block.insert(kind.trim(), rest.split_whitespace().next().unwrap().parse().unwrap());
            }
        }
        let Some((records, events)) = blocks.split_first() else { return false };
        let counts = events
            .iter()
            .map(|block| ["SAMPLE", "LOST_SAMPLES"].map(|kind| *block.get(kind).unwrap_or(&0)));
        let expected_counts = expected["events"].as_array().unwrap().iter();
        json!(records) == expected["records"]
            && counts.eq(expected_counts
                .map(|event| ["samples", "lost_samples"].map(|key| event[key].as_u64().unwrap())))
    });
}
