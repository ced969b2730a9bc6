//! Recordings of earlier versions, whose outer frames could be inferred.

use serde_json::Value;

use super::made_up::Recording;
use super::{heading, titles};
use crate::browser::Browser;
use crate::support::{Scratch, skip};

/// `wait` is proven in 30 samples, and inferred as the caller of `compress` in 60.
fn recorded() -> Scratch {
    let mut recording = Recording::default();
    recording.add(30, &["main", "wait", "poll"]);
    recording.add(10, &["main", "serve", "compress"]);
    recording.add_inferred(60, &["main", "wait"], &["compress"]);
    let scratch = Scratch::new();
    recording.write(&scratch, "perf.data");
    scratch.tison(&["merge", "perf.data", "-o", "merged"]).success();
    scratch
}

#[test]
fn every_frame_is_there_and_the_inferred_ones_are_marked() {
    let scratch = recorded();
    let expected = ":7;main [inferred];wait [inferred];compress 60000000
:7;main;serve;compress 10000000
:7;main;wait;poll 30000000
";
    for command in
        ["$TISON collapse", "$TISON collapse -i merged", "$TISON script | $TISON collapse"]
    {
        assert_eq!(scratch.shell(command).success(), expected, "{command}");
    }
    let short = scratch.tison(&["collapse", "--max-stack", "2"]).success();
    assert!(short.contains(":7;wait [inferred];compress 6"), "{short}");

    let svg = scratch.tison(&["flamegraph"]).success();
    for title in ["wait (30 samples, 30.00%)", "wait [inferred] (60 samples, 60.00%)"] {
        assert!(titles(&svg).contains(&title.to_owned()), "{title}");
    }
    assert!(heading(&svg).contains("inferred, and may be wrong"));

    for command in [
        "report --stdio",
        "report --callers compress",
        "report --callees 'main [inferred]'",
        "diff perf.data merged",
        "diff perf.data merged --folded",
        "export --format pprof | gzip -d",
        "export --format firefox",
        "export --format speedscope",
    ] {
        let text = scratch.shell(&format!("$TISON {command}")).success();
        assert!(text.contains("wait [inferred]"), "{command}: {text}");
    }
}

#[test]
fn a_total_has_only_the_samples_that_prove_it() {
    let scratch = recorded();
    let json = scratch.tison(&["report", "--json", "-g", "none"]).success();
    let report: Value = serde_json::from_str(&json).unwrap();
    let entries = report["events"][0]["entries"].as_array().unwrap();
    let total = |name| {
        let entry = entries.iter().find(|entry| entry["symbol"]["name"] == name);
        entry.unwrap()["total"]["samples"].clone()
    };
    assert_eq!(["wait", "wait [inferred]", "compress"].map(total), [30, 60, 70]);
    assert_eq!(report["quality"]["inferred"], 60);

    let Some(mut browser) = Browser::start().or_else(|| skip("chromium")) else { return };
    scratch.tison(&["report", "--html", "page.html"]).success();
    browser.open(&scratch.path("page.html#view=table&search=wait+[inferred]"), 1280, true);
    browser.wait_for("performance.getEntriesByName('shown').length");
    assert_eq!(
        browser.evaluate("document.getElementById('matched').textContent"),
        "60.00% matched"
    );
}

#[test]
fn diff_does_not_take_proof_for_a_change() {
    let scratch = Scratch::new();
    let mut old = Recording::default();
    old.add(400, &["main", "serve", "compress"]);
    old.add_inferred(600, &["main", "wait"], &["compress"]);
    old.write(&scratch, "old");
    let mut new = Recording::default();
    new.add(1000, &["main", "serve", "compress"]);
    new.write(&scratch, "new");
    for [before, after] in [["old", "new"], ["new", "old"]] {
        let json = scratch.tison(&["diff", before, after, "--json", "-o", "diff.svg"]).success();
        assert!(json.contains("wait [inferred]") && json.contains(r#""cannot tell""#));
        assert!(!json.contains(r#""slower""#) && !json.contains(r#""faster""#), "{json}");
        let svg = std::fs::read_to_string(scratch.path("diff.svg")).unwrap();
        assert!(svg.contains("): cannot tell"));
        assert!(!svg.contains("): slower") && !svg.contains("): faster"), "{before} to {after}");
    }
}
