//! What a recording says of its own quality, in the summary and in reports.

use serde_json::Value;

use super::{summary, with_split};
use crate::support::{Scratch, tool};

fn quality(scratch: &Scratch) -> Value {
    let report: Value =
        serde_json::from_str(&scratch.tison(&["report", "--json"]).success()).unwrap();
    report["quality"].clone()
}

#[test]
fn the_summary_and_the_report_give_the_same_remedies() {
    let scratch = with_split();
    let work = "dd if=/dev/zero of=/dev/null bs=1M count=2000; ./split 60; sleep 1.5";
    let flags = ["record", "-e", "task-clock:u", "--call-graph=dwarf,8", "--no-infer"];
    let summary = summary(scratch.tison(&[&flags[..], &["sh", "-c", work]].concat()));
    let quality = quality(&scratch);
    assert!(quality["off_cpu"]["seconds"].as_f64().unwrap() >= 1.4, "{quality}");
    assert!(
        quality["remedies"]["truncated"].as_str().unwrap().contains("a small copy of the stack")
    );
    for flags in ["--stdio", "--header-only"] {
        let text = scratch.tison(&["report", flags]).success();
        assert!(
            text.contains("# Hidden Kernel Time: ") && text.contains("# Time Off CPU: "),
            "{text}"
        );
        for key in ["truncated", "hidden_kernel", "off_cpu"] {
            let remedy = quality["remedies"][key].as_str().expect(key);
            assert!(summary.contains(remedy) && text.contains(remedy), "{summary}{text}");
        }
    }
}

#[test]
fn what_perfs_file_does_not_tell_is_left_out() {
    let (scratch, Some(perf)) = (with_split(), tool("perf612")) else { return };
    scratch
        .run(perf, &["record", "-NB", "-e", "task-clock:u", "-o", "perf.data", "./split", "30"])
        .success();
    let quality = quality(&scratch);
    assert!(quality["samples"].as_u64().unwrap() > 0);
    assert!(["off_cpu", "hidden_kernel", "truncated"].iter().all(|&key| quality[key].is_null()));
    let text = scratch.tison(&["report"]).success();
    assert!(!text.contains("Off CPU") && !text.contains("Kernel Time"), "{text}");
}

#[test]
fn what_brief_processes_miss_is_counted() {
    let scratch = Scratch::new();
    scratch.compile("crowd.c", &["-pthread"]);
    // The share of the samples due that were missed, and the summary.
    let missed = |crowd: &str| {
        let line = format!("$TISON record -e task-clock -F 997 ./crowd processes {crowd}");
        let ran = scratch.shell(&line);
        let (due, quality) = (997.0 * ran.stdout.trim().parse::<f64>().unwrap(), quality(&scratch));
        let [samples, lost, missed] =
            ["samples", "lost", "missed"].map(|key| quality[key].as_f64().expect(key));
        let is_whole = quality["hidden_kernel"].is_null();
        assert!(!is_whole || (samples + lost + missed) / due > 0.97, "{due} {quality}");
        (missed / due, ran.stderr)
    };
    let (share, summary) = missed("500 300");
    assert!(share > 0.4 && summary.contains("samples were missed"), "{share} {summary}");
    let (share, summary) = missed("1 600000");
    assert!(share < 0.15, "{share} {summary}");
}
