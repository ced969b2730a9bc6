//! The differential flame graph.

use serde_json::json;

use super::{HOSTILE, with_texts};
use crate::browser::Browser;
use crate::support::skip;

#[test]
fn only_real_changes_are_marked_and_vanished_code_can_be_clicked() {
    let Some(mut browser) = Browser::start().or_else(|| skip("chromium")) else { return };
    let scratch = with_texts(
        &format!("m;down 3000\nm;same 2000\nm;up;leaf 1000\nm;{HOSTILE};inner 2000\n"),
        "m;down 1500\nm;same 1961\nm;up;leaf 3000\n",
    );
    scratch.tison(&["diff", "a", "b", "-o", "diff.svg"]).success();
    browser.open(&scratch.path("diff.svg"), 1400, true);
    // In the order of the file: all, m, the hostile name, inner, down, same, up, leaf.
    let part = |nth: usize, tag: &str| {
        format!("document.querySelectorAll('#frames g')[{nth}].querySelector('{tag}')")
    };
    let [hostile, down, same, up, leaf] = [2, 4, 5, 6, 7];
    let labels =
        [down, same, up, leaf].map(|nth| browser.evaluate(&(part(nth, "text") + ".textContent")));
    assert_eq!(labels, ["▼ -50.0% down", "same", "△ +200% up", "▲ +200% leaf"]);
    let style = |browser: &mut Browser, nth, name: &str| {
        browser.evaluate(&format!("getComputedStyle({}).{name}", part(nth, "rect")))
    };
    assert_eq!(style(&mut browser, same, "fill"), "rgb(223, 223, 221)");
    assert_eq!(style(&mut browser, leaf, "fill"), "url(\"#slower\")");
    assert_eq!(
        [hostile, down].map(|it| style(&mut browser, it, "strokeDasharray")),
        ["3px, 2px", "none"]
    );

    let widths = |browser: &mut Browser| {
        let width = |nth| part(nth, "rect") + ".getBoundingClientRect().width";
        let percent = |nth| format!("Math.round(100 * {} / {})", width(nth), width(0));
        browser.evaluate(&format!("[{}, {}]", percent(hostile), percent(leaf)))
    };
    assert_eq!(widths(&mut browser), json!([20, 30]));
    browser.hover(&part(hostile, "rect"));
    let tooltip = browser.evaluate("document.getElementById('tooltip').textContent");
    let start = format!("{HOSTILE}2,000 before, 0 after · vanished (-100% to ");
    assert!(tooltip.as_str().unwrap().starts_with(&start), "{tooltip}");
    browser.click(&part(hostile, "rect"));
    assert_eq!(widths(&mut browser), json!([100, 0]));
    browser.click("document.getElementById('reset')");
    "/^up".chars().for_each(|key| browser.press(&key.to_string()));
    assert_eq!(
        browser.evaluate("document.getElementById('matched').textContent"),
        "Matched: 30.00%"
    );
}
