//! Choosing among the events of a catalog.

use anyhow::Result;
use tison_events::{Catalog, Entry, Kind, Pattern};

/// In the order of printing, each with the words that choose it.
const CATEGORIES: [(Kind, &[&str]); 7] = [
    (Kind::Hardware, &["hw", "hardware"]),
    (Kind::Software, &["sw", "software"]),
    (Kind::Tool, &["sw", "software", "tool"]),
    (Kind::Cache, &["cache", "hwcache"]),
    (Kind::Pmu, &["pmu"]),
    (Kind::Tracepoint, &["tracepoint", "tracepoints"]),
    (Kind::Metric, &["metric", "metrics", "metricgroup", "metricgroups"]),
];

/// Which events to list.
pub struct Query {
    /// Categories, or parts of names with wildcards. Without any, all are listed.
    pub words: Vec<String>,
    /// Only those of this PMU.
    pub unit: Option<String>,
    /// Includes those that their vendor advises against.
    pub deprecated: bool,
}

impl Query {
    /// What matches. `notes` gets the reason for a category that is left out.
    pub fn choose(&self, catalog: &Catalog, notes: &mut Vec<String>) -> Result<Vec<(Kind, Entry)>> {
        let words: Vec<String> = self.words.iter().map(|word| word.to_lowercase()).collect();
        let is_category = |word: &str| CATEGORIES.iter().any(|(_, names)| names.contains(&word));
        let pattern = |word: &String| match Pattern::has_wildcards(word) {
            true => Pattern::new(word),
            false => Pattern::new(&format!("*{word}*")),
        };
        let patterns: Vec<_> =
            words.iter().filter(|word| !is_category(word)).map(pattern).collect();
        let matches = |entry: &Entry| {
            let names = [&entry.name, &entry.selector].into_iter().chain(&entry.alias);
            names.into_iter().any(|name| patterns.iter().any(|pattern| pattern.matches(name)))
        };
        let unit = self.unit.as_ref().map(|unit| {
            [unit, &format!("cpu_{unit}"), &format!("{unit}_*")].map(|name| Pattern::new(name))
        });
        let is_on_unit = |entry: &Entry| match (&unit, &entry.pmu) {
            (Some(names), Some(pmu)) => names.iter().any(|name| name.matches(pmu)),
            (unit, _) => unit.is_none(),
        };

        let mut chosen = Vec::new();
        for (kind, names) in CATEGORIES {
            let is_named = words.iter().any(|word| names.contains(&word.as_str()));
            let takes_all = is_named || words.is_empty();
            if !takes_all && patterns.is_empty() {
                continue;
            }
            let is_needed =
                kind != Kind::Tracepoint || is_named || words.iter().any(|word| word.contains(':'));
            let entries = match catalog.entries(kind) {
                Err(error) if !is_needed => {
                    notes.push(format!("tracepoints are left out: {error}"));
                    continue;
                }
                entries => entries?,
            };
            let is_wanted = |entry: &Entry| {
                (self.deprecated || !entry.is_deprecated)
                    && is_on_unit(entry)
                    && (takes_all || matches(entry))
            };
            chosen.extend(entries.into_iter().filter(is_wanted).map(|entry| (kind, entry)));
        }
        Ok(chosen)
    }
}
