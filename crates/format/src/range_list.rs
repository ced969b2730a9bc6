//! The kernel's way to write a set of CPUs.

/// Ascending numbers with their runs joined: `0-3,8`.
pub fn range_list(numbers: impl IntoIterator<Item = usize>) -> String {
    let numbers: Vec<usize> = numbers.into_iter().collect();
    let runs = numbers.chunk_by(|before, after| before + 1 == *after).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}
