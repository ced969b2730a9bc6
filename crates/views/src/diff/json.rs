//! Comparisons as JSON. Changes are parts, in which 0.1 is 10% more, and what is unbounded is null.

use std::io::{self, Write};

use serde_json::{Map, Value, json};
use tison_compare::{Basis, Change, Comparison, Counter, Entry, Presence, Side, Verdict};

use super::Options;
use crate::numbers::unit_name;
use crate::report::Field;

/// Writes one document, with a comparison for each event.
pub fn write_json(
    comparisons: &[Comparison],
    options: &Options,
    out: &mut impl Write,
) -> io::Result<()> {
    let check = options.fail_above.map(|percent| {
        let failures: Vec<_> = comparisons.iter().flat_map(|it| options.failures(it)).collect();
        let passed = failures.is_empty() && comparisons.iter().all(|it| it.basis.has_verdicts());
        json!({ "fail_above_percent": percent, "passed": passed, "failures": failures })
    });
    let events: Vec<_> = comparisons.iter().map(|it| event(it, options)).collect();
    let mut text =
        serde_json::to_vec_pretty(&json!({ "version": 1, "check": check, "events": events }))?;
    text.push(b'\n');
    out.write_all(&text)
}

fn event(comparison: &Comparison, options: &Options) -> Value {
    let entries = options.entries(comparison, 0.0).into_iter().map(|it| entry(comparison, it));
    json!({
        "before": side(&comparison.before),
        "after": side(&comparison.after),
        "basis": match comparison.basis {
            Basis::Sampling => "sampling",
            Basis::Runs => "runs",
            Basis::Pairs => "pairs",
            Basis::UnknownNoise => "unknown noise",
            Basis::DifferentEvents => "different events",
        },
        "explanation": comparison.basis.explanation(),
        "confidence": comparison.confidence,
        "intervals": comparison.intervals,
        "warnings": comparison.warnings,
        "renamed": comparison.renamed,
        "total": change(&comparison.total, comparison.total.verdict()),
        "counters": comparison.counters.iter().map(counter).collect::<Vec<_>>(),
        "entries": entries.collect::<Vec<_>>(),
    })
}

fn side(side: &Side) -> Value {
    let unit = side.unit.map(unit_name);
    let quality = side.quality.as_ref().map(crate::quality::json);
    json!({ "runs": side.names, "event": side.event, "unit": unit, "samples": side.samples, "whole": side.whole, "quality": quality })
}

fn counter(counter: &Counter) -> Value {
    let change = counter.change.map(|it| change(&it, it.verdict()));
    json!({ "name": counter.name, "unit": unit_name(counter.unit), "change": change })
}

fn change(change: &Change, verdict: Verdict) -> Value {
    json!({
        "before": change.before,
        "after": change.after,
        "relative": change.relative,
        "interval": [change.interval.low, change.interval.high],
        "uncorrected_interval": [change.uncorrected.low, change.uncorrected.high],
        "verdict": verdict.name(),
    })
}

fn entry(comparison: &Comparison, entry: &Entry) -> Value {
    let with_shares = |part: &Change, verdict| {
        let mut value = change(part, verdict);
        value["share_before"] = comparison.before.share(part.before).into();
        value["share_after"] = comparison.after.share(part.after).into();
        value
    };
    let keys = comparison.keys.iter().map(|&key| Field::Key(key).name().to_owned());
    let moved = entry.moved.as_ref().map(|moved| {
        let net = change(&moved.net, moved.net.verdict());
        json!({ "partner": moved.partner, "certain": moved.is_certain, "net": net })
    });
    json!({
        "keys": keys.zip(entry.values.iter().map(|value| json!(value))).collect::<Map<_, _>>(),
        "inlined": entry.is_inlined,
        "presence": match entry.presence {
            Presence::Both => "both",
            Presence::New => "new",
            Presence::Vanished => "vanished",
        },
        "self": with_shares(&entry.own, entry.verdict()),
        "total": comparison.has_stacks.then(|| with_shares(&entry.total, entry.total_verdict())),
        "moved": moved,
    })
}
