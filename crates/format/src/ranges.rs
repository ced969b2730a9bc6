//! The kernel's notation for a set of numbers, as in `0-3,8`.

use std::fmt::Display;
use std::ops::RangeInclusive;

/// `None` if a range is malformed or runs backwards.
pub fn parse_ranges(text: &str) -> Option<Vec<RangeInclusive<u32>>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let range = first.trim().parse().ok()?..=last.trim().parse().ok()?;
        if range.is_empty() { None } else { Some(range) }
    };
    text.split(',').map(range).collect()
}

/// Each number in the ranges. `None` also if one is not below `limit`.
pub fn parse_range_list(text: &str, limit: u32) -> Option<Vec<u32>> {
    let ranges = parse_ranges(text)?;
    if ranges.iter().any(|range| *range.end() >= limit) {
        return None;
    }
    Some(ranges.into_iter().flatten().collect())
}

/// The reverse of [`parse_ranges`].
pub fn range_text<T: Display + PartialEq>(ranges: &[RangeInclusive<T>]) -> String {
    let text = |range: &RangeInclusive<T>| match (range.start(), range.end()) {
        (start, end) if start == end => start.to_string(),
        (start, end) => format!("{start}-{end}"),
    };
    ranges.iter().map(text).collect::<Vec<_>>().join(",")
}

/// Ascending numbers with their runs joined.
pub fn range_list(numbers: impl IntoIterator<Item = usize>) -> String {
    let numbers: Vec<usize> = numbers.into_iter().collect();
    let runs = numbers.chunk_by(|before, after| before + 1 == *after);
    range_text(&Vec::from_iter(runs.map(|run| run[0]..=run[run.len() - 1])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_hold_ranges_and_single_numbers() {
        assert_eq!(parse_range_list("0-2,8\n", 9), Some(vec![0, 1, 2, 8]));
        assert_eq!(range_list([0, 1, 2, 8]), "0-2,8");
        for bad in ["", "0-", "3-1", "9", "0-4000000000"] {
            assert_eq!(parse_range_list(bad, 9), None);
        }
    }
}
