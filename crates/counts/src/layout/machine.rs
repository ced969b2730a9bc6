//! CSV and JSON.

use tison_profile::{csv_text, printable, printable_json};

use super::{CountLine, label};
use crate::Figure;

/// The nanoseconds for which it counted in an average run, and that as a percentage.
fn running(line: &CountLine) -> [String; 2] {
    let total = &line.cell.total;
    let percent = 100.0 * total.partial_share().unwrap_or(1.0);
    [(total.running / u64::from(line.runs)).to_string(), format!("{percent:.2}")]
}

/// A line with the count and its first figure, then one without a count for each further figure.
pub(super) fn csv(line: &CountLine, separator: &str) -> String {
    let text = |name: &str| csv_text(name).into_owned();
    let mut place: Vec<String> = line.time.iter().map(|time| format!("{time:.9}")).collect();
    place.extend(label(line.scope).map(|(_, name)| text(&name)));
    place.extend(line.cpus().map(|cpus| cpus.to_string()));
    let column = line.column;
    let mut count = vec![line.value(line.decimals()), text(&column.unit), text(&column.name)];
    count.extend(column.cgroup.as_deref().map(text));
    count.extend((line.runs > 1).then(|| format!("{:.2}%", line.cell.spread.noise())));
    count.extend(running(line));

    let quoted = |field: &String| match printable(field) {
        field if field.contains(separator) || field.contains('"') => {
            format!("\"{}\"", field.replace('"', "\"\""))
        }
        field => field.into(),
    };
    let mut out = String::new();
    for position in 0..line.figures.len().max(1) {
        let figure = line.figures.get(position).map(|Figure { value, decimals, label, .. }| {
            [value.map(|value| format!("{value:.decimals$}")).unwrap_or_default(), label.clone()]
        });
        let figure = figure.unwrap_or_default();
        let fields: Vec<_> = place.iter().chain(&count).chain(&figure).map(quoted).collect();
        out += &(fields.join(separator) + "\n");
        count.fill(String::new());
    }
    out
}

/// Objects in the same order as the lines of CSV. As in perf, counts and figures are strings.
pub(super) fn json(line: &CountLine) -> String {
    let string =
        |text: &str| printable_json(&serde_json::Value::from(text).to_string()).into_owned();
    let mut place: Vec<_> = line.time.iter().map(|t| ("interval", format!("{t:.9}"))).collect();
    place.extend(label(line.scope).map(|(kind, name)| match kind {
        "cpu" => (kind, string(name.trim_start_matches("CPU"))),
        "rank" => (kind, name.trim_start_matches("rank").into()),
        _ => (kind, string(&name)),
    }));
    place.extend(line.cpus().map(|cpus| ("aggregate-number", cpus.to_string())));
    let column = line.column;
    let spread = &line.cell.spread;
    let mut count = vec![
        ("counter-value", string(&line.value(6))),
        ("unit", string(&column.unit)),
        ("event", string(&column.name)),
    ];
    count.extend(column.cgroup.iter().map(|cgroup| ("cgroup", string(cgroup))));
    count.extend((line.runs > 1).then(|| ("variance", format!("{:.2}", spread.noise()))));
    let interval = spread.interval().map(|[low, high]| format!("[{low:.6}, {high:.6}]"));
    count.extend(interval.map(|interval| ("confidence-95", interval)));
    count.extend(["event-runtime", "pcnt-running"].into_iter().zip(running(line)));

    let mut out = String::new();
    for position in 0..line.figures.len().max(1) {
        // A zero without a unit is perf's way to say that there is no figure.
        let figure = line.figures.get(position);
        let (value, unit) = figure.map_or((Some(0.0), ""), |f| (f.value, f.label.as_str()));
        let value = value.map_or("nan".into(), |value| format!("{value:.6}"));
        let figure = [("metric-value", string(&value)), ("metric-unit", string(unit))];
        let members = place.iter().chain(&count).chain(&figure);
        let members: Vec<_> = members.map(|(key, value)| format!("\"{key}\" : {value}")).collect();
        out += &format!("{{{}}}\n", members.join(", "));
        count.clear();
    }
    out
}
