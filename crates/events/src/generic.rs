//! The events that the kernel defines for every processor.

use tison_format::Attr;

/// Second names, each with the usual one.
const ALIASES: [(&str, &str); 7] = [
    ("cpu-cycles", "cycles"),
    ("branch-instructions", "branches"),
    ("idle-cycles-frontend", "stalled-cycles-frontend"),
    ("idle-cycles-backend", "stalled-cycles-backend"),
    ("faults", "page-faults"),
    ("cs", "context-switches"),
    ("migrations", "cpu-migrations"),
];

fn all() -> Vec<(String, Attr)> {
    let mut events: Vec<_> = Attr::generic_events().collect();
    for (alias, usual) in ALIASES {
        let attr = events.iter().find(|(name, _)| name == usual).map(|(_, attr)| attr.clone());
        events.extend(attr.map(|attr| (alias.into(), attr)));
    }
    events
}

/// The proper spelling and the attr of the event called `typed`.
pub(crate) fn find(typed: &str) -> Option<(String, Attr)> {
    all().into_iter().find(|(name, _)| name.eq_ignore_ascii_case(typed))
}

/// Up to three names that `typed` may have been meant as.
pub(crate) fn nearest(typed: &str) -> Vec<String> {
    const LEAST_LIKENESS: f64 = 0.6;
    let typed = typed.to_lowercase();
    let likeness =
        |name: &str| strsim::normalized_damerau_levenshtein(&typed, &name.to_lowercase());
    let mut names: Vec<_> = all().into_iter().map(|(name, _)| (likeness(&name), name)).collect();
    names.retain(|(likeness, name)| {
        *likeness >= LEAST_LIKENESS || (typed.len() > 3 && name.to_lowercase().contains(&typed))
    });
    names.sort_by(|a, b| b.0.total_cmp(&a.0));
    names.into_iter().take(3).map(|(_, name)| name).collect()
}
