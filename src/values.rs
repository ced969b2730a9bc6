//! Kinds of value that several commands' flags take.

use std::ops::RangeInclusive;

/// From 0 up, with or without its sign.
pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').parse().ok();
    number.filter(|it: &f64| it.is_finite() && *it >= 0.0).ok_or("expected a percentage, such as 5")
}

/// A percentage of a whole.
pub fn share(text: &str) -> Result<f64, &'static str> {
    percentage(text).ok().filter(|&it| it <= 100.0).ok_or("expected a percentage from 0 to 100")
}

/// A list of CPUs or ranks.
#[derive(Clone)]
pub struct Ranges(pub Vec<RangeInclusive<u32>>);

pub fn ranges(text: &str) -> Result<Ranges, &'static str> {
    tison_format::parse_ranges(text).map(Ranges).ok_or("expected a list such as 0-3,8")
}

/// The CPUs to watch, as they were typed. Which of them are online is found out later.
pub fn cpu_list(text: &str) -> Result<String, &'static str> {
    ranges(text).map(|_| text.into())
}

/// A process's name, or pids with spaces between them. Names are looked up later.
pub fn processes(text: &str) -> Result<String, &'static str> {
    let is_bad_pid =
        |word: &str| word.parse::<f64>().is_ok() && !matches!(word.parse::<i32>(), Ok(1..));
    if text.trim().is_empty() || text.split_whitespace().any(is_bad_pid) {
        return Err("expected a pid above 0, or a process's name");
    }
    Ok(text.trim().into())
}

/// The threads of `-t`, each once.
pub fn distinct(ids: &[i32]) -> Vec<i32> {
    std::collections::BTreeSet::from_iter(ids.iter().copied()).into_iter().collect()
}
