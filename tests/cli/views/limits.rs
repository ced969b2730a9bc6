//! Every view says what `report` says of a recording's quality.

use serde_json::Value;
use tison_format::trailer::TimeShare;

use super::heading;
use super::made_up::Recording;
use crate::browser::Browser;
use crate::support::{Scratch, skip};

/// A recording with several troubles, and what `report` says of them: figures, then warnings.
fn troubled() -> (Scratch, Vec<String>, Vec<String>) {
    let mut recording = Recording::default();
    recording.add(80, &["main", "work"]);
    recording.add(20, &["[truncated]", "work"]);
    let share = |part: u64| Some(TimeShare { part: part * 1_000_000, whole: 1_000_000_000 });
    recording.quality.hidden_kernel = share(400);
    recording.quality.off_cpu = share(900);
    recording.quality.missed = Some(300);
    let scratch = Scratch::new();
    recording.write(&scratch, "perf.data");

    let report = scratch.tison(&["report", "--stdio"]).success();
    let figure = |title: &str| {
        let line = report.lines().find(|line| line.starts_with(&format!("# {title}")));
        line.unwrap_or_else(|| panic!("no {title} in {report}"))[2..].to_owned()
    };
    let figures = ["Missed", "Truncated", "Hidden Kernel", "Time Off CPU"].map(figure).to_vec();
    let json: Value =
        serde_json::from_str(&scratch.tison(&["report", "--json"]).success()).unwrap();
    let remedies = json["quality"]["remedies"].as_object().unwrap();
    let warnings: Vec<_> = remedies.values().map(|it| it.as_str().unwrap().to_owned()).collect();
    assert!(warnings.len() >= 3, "{warnings:?}");
    (scratch, figures, warnings)
}

/// For each view that is text, its name and what it shows.
fn views(scratch: &Scratch) -> Vec<(&'static str, String)> {
    let export = |format| scratch.tison(&["export", "--format", format]);
    let json = |format| serde_json::from_str::<Value>(&export(format).success()).unwrap();
    let pprof = scratch.shell("$TISON export --format pprof | gzip -d").success();
    vec![
        ("the SVG", heading(&scratch.tison(&["flamegraph"]).success())),
        ("collapse", scratch.tison(&["collapse"]).stderr),
        ("export", export("pprof").stderr),
        ("pprof", pprof),
        ("firefox", json("firefox")["meta"]["extra"].to_string()),
        ("speedscope", json("speedscope")["name"].to_string()),
    ]
}

#[test]
fn graphs_and_exports_have_the_figures_and_warnings_of_report() {
    let (scratch, figures, warnings) = troubled();
    for (view, text) in views(&scratch) {
        for line in figures.iter().chain(&warnings) {
            assert!(text.contains(line), "{view} lacks `{line}`: {text}");
        }
    }
}

#[test]
fn the_page_shows_them_above_its_graph() {
    let Some(mut browser) = Browser::start().or_else(|| skip("chromium")) else { return };
    let (scratch, figures, warnings) = troubled();
    scratch.tison(&["report", "--html", "page.html"]).success();
    browser.open(&scratch.path("page.html"), 1280, true);
    browser.wait_for("performance.getEntriesByName('shown').length");
    let visible = browser.evaluate("document.body.innerText");
    for line in figures.iter().chain(&warnings) {
        assert!(visible.as_str().unwrap().contains(line), "no `{line}` in {visible}");
    }
}

#[test]
fn a_recording_without_trouble_gets_no_warning() {
    let mut recording = Recording::default();
    recording.add(100, &["main", "work"]);
    let scratch = Scratch::new();
    recording.write(&scratch, "perf.data");
    assert_eq!(scratch.tison(&["collapse"]).stderr, "");
    assert!(!heading(&scratch.tison(&["flamegraph"]).success()).contains(':'));
}

#[test]
fn stacks_from_frame_pointers_are_called_incomplete() {
    let mut recording = Recording::default();
    recording.follows_frame_pointers = true;
    recording.add(100, &["main", "work"]);
    let scratch = Scratch::new();
    recording.write(&scratch, "perf.data");
    scratch.tison(&["merge", "perf.data", "-o", "merged"]).success();
    let report = |input| (input, scratch.tison(&["report", "--stdio", "-i", input]).success());
    for (view, text) in views(&scratch).into_iter().chain(["perf.data", "merged"].map(report)) {
        assert!(text.contains("frame pointers, and may be incomplete"), "{view}: {text}");
    }
}
