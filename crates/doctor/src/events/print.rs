//! The list as text and as JSON, in perf's layout and with its keys.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use tison_events::Kind;
use tison_profile::printable;

use super::{Access, Row};

fn title(kind: Kind) -> &'static str {
    match kind {
        Kind::Hardware => "Hardware event",
        Kind::Software => "Software event",
        Kind::Tool => "Tool event",
        Kind::Cache => "Hardware cache event",
        Kind::Pmu => "Kernel PMU event",
        Kind::Tracepoint => "Tracepoint event",
        Kind::Metric => "Metric",
    }
}

/// A vendor's name needs no PMU before it, unless several PMUs may have it.
fn name(row: &Row) -> &str {
    let is_plain = |pmu: &str| pmu == "cpu" && row.entry.name.contains(['.', '_']);
    if row.entry.pmu.as_deref().is_none_or(is_plain) {
        &row.entry.name
    } else {
        &row.entry.selector
    }
}

fn encoding(row: &Row) -> Option<String> {
    Some(format!("{}/{}/", row.entry.pmu.as_ref()?, row.entry.terms.as_ref()?))
}

/// A line for each row, and then what its marks mean.
pub fn table(rows: &[Row], has_details: bool, has_descriptions: bool) -> String {
    let mut lines = Vec::new();
    let mut legend = BTreeMap::new();
    for section in rows.chunk_by(|one, other| one.kind == other.kind) {
        for row in section {
            let alias =
                row.entry.alias.as_ref().map_or(String::new(), |alias| format!(" OR {alias}"));
            let mut line =
                format!("  {:<50} [{}]", format!("{}{alias}", name(row)), title(row.kind));
            let mark = match &row.access {
                Access::Whole => None,
                Access::UserOnly => Some((
                    "user space only".into(),
                    "kernel.perf_event_paranoid hides the kernel from this user",
                )),
                Access::Refused { label, cause } => {
                    Some((format!("unavailable: {label}"), cause.as_str()))
                }
            };
            if let Some((mark, cause)) = mark {
                line += &format!(" ({mark})");
                legend.entry(mark).or_insert(cause);
            }
            lines.push(line);
            let description = row.entry.description.as_ref().filter(|_| has_descriptions);
            lines.extend(description.map(|text| format!("       [{text}]")));
            if has_details {
                lines.extend(
                    encoding(row).iter().chain(&row.details).map(|text| format!("        {text}")),
                );
            }
        }
        lines.push(String::new());
    }
    if legend.is_empty() {
        lines.pop();
    }
    lines.extend(legend.iter().map(|(mark, cause)| format!("({mark}) {cause}")));
    lines.iter().map(|line| format!("{}\n", printable(line))).collect()
}

/// The names of what can be opened, on one line.
pub fn names(rows: &[Row]) -> String {
    let open = rows.iter().filter(|row| !matches!(row.access, Access::Refused { .. }));
    format!("{}\n", printable(&open.map(name).collect::<Vec<_>>().join(" ")))
}

/// An array with an object for each row.
pub fn json(rows: &[Row]) -> String {
    let object = |row: &Row| {
        let cause = match &row.access {
            Access::Refused { cause, .. } => Some(cause),
            _ => None,
        };
        let is_metric = row.kind == Kind::Metric;
        let mut object = json!({
            if is_metric { "MetricName" } else { "EventName" }: row.entry.name,
            if is_metric { "MetricEvents" } else { "Attrs" }: row.details,
            "EventAlias": row.entry.alias,
            "EventType": (!is_metric).then(|| title(row.kind)),
            "Unit": row.entry.pmu,
            "Encoding": encoding(row),
            "BriefDescription": row.entry.description,
            "Deprecated": row.entry.is_deprecated.then_some("1"),
            "Available": cause.is_none(),
            "UserOnly": (row.access == Access::UserOnly).then_some(true),
            "Reason": cause,
        });
        if let Value::Object(fields) = &mut object {
            fields.retain(|_, value| !value.is_null());
        }
        object
    };
    format!("{:#}\n", Value::from_iter(rows.iter().map(object)))
}
