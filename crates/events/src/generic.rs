//! The events that have one name on every processor.

use tison_format::Attr;

use crate::{Event, Tool};

/// Second names, each with the usual one.
pub(crate) const ALIASES: [(&str, &str); 7] = [
    ("cpu-cycles", "cycles"),
    ("branch-instructions", "branches"),
    ("idle-cycles-frontend", "stalled-cycles-frontend"),
    ("idle-cycles-backend", "stalled-cycles-backend"),
    ("faults", "page-faults"),
    ("cs", "context-switches"),
    ("migrations", "cpu-migrations"),
];
pub(crate) const TOOLS: [(&str, Tool); 3] = [
    ("duration_time", Tool::Duration),
    ("user_time", Tool::UserTime),
    ("system_time", Tool::SystemTime),
];

/// The spellings of each part of a cache event, in the order of the kernel's numbers.
const CACHES: [&str; 7] = [
    "l1-dcache l1-data l1-d l1d",
    "l1-icache l1-instruction l1-i l1i",
    "llc l2",
    "dtlb d-tlb data-tlb",
    "itlb i-tlb instruction-tlb",
    "branch bpu btb bpc",
    "node",
];
const OPERATIONS: [&str; 3] = [
    "load loads read",
    "store stores write",
    "prefetch prefetches speculative-read speculative-load",
];
const RESULTS: [&str; 2] = ["refs reference ops access", "misses miss"];

pub(crate) fn names() -> impl Iterator<Item = String> {
    let others = ALIASES.map(|(alias, _)| alias).into_iter().chain(TOOLS.map(|(name, _)| name));
    Attr::generic_events().map(|(name, _)| name).chain(others.map(String::from))
}

/// The event called `typed`, under its proper spelling.
pub(crate) fn find(typed: &str) -> Option<Event> {
    if let Some(&(name, tool)) = TOOLS.iter().find(|(name, _)| name.eq_ignore_ascii_case(typed)) {
        let dummy = Event::new(name, Attr::TYPE_SOFTWARE, Attr::CONFIG_DUMMY);
        return Some(Event { tool: Some(tool), unit: "ns".into(), ..dummy });
    }
    let alias = ALIASES.iter().find(|(alias, _)| alias.eq_ignore_ascii_case(typed));
    let usual = alias.map_or(typed, |(_, usual)| usual);
    match Attr::generic_events().find(|(name, _)| name.eq_ignore_ascii_case(usual)) {
        Some((name, attr)) => {
            Some(Event::new(alias.map_or(&*name, |(alias, _)| alias), attr.kind, attr.config))
        }
        None => Some(Event::new(typed, Attr::TYPE_HW_CACHE, cache_config(&typed.to_lowercase())?)),
    }
}

/// A cache, then an operation and a result in either order. The defaults are loads and accesses.
fn cache_config(mut name: &str) -> Option<u64> {
    let cache = take(&mut name, &CACHES)?;
    let early_result = take(&mut name, &RESULTS);
    let operation = take(&mut name, &OPERATIONS).unwrap_or(0);
    let result = early_result.or_else(|| take(&mut name, &RESULTS)).unwrap_or(0);
    name.is_empty().then_some(cache | operation << 8 | result << 16)
}

/// Removes one of `choices` from the start of `name`, and gives its number.
fn take(name: &mut &str, choices: &[&str]) -> Option<u64> {
    let after = |spelling| match name.strip_prefix(spelling)? {
        "" => Some(""),
        rest => rest.strip_prefix('-').filter(|rest| !rest.is_empty()),
    };
    let mut numbered = (0..).zip(choices);
    let (number, rest) = numbered
        .find_map(|(number, spellings)| Some((number, spellings.split(' ').find_map(after)?)))?;
    *name = rest;
    Some(number)
}

/// Whether a core's PMU counts it.
pub(crate) fn is_hardware(attr: &Attr) -> bool {
    [Attr::TYPE_HARDWARE, Attr::TYPE_HW_CACHE, Attr::TYPE_RAW].contains(&attr.kind)
}
