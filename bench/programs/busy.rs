//! A busy program with heavy inlining: it counts and sorts the words of made-up text.

use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;

fn text(seed: u64) -> String {
    let numbers = std::iter::successors(Some(seed), |x| {
        Some(x.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407))
    });
    numbers.take(100_000).map(|x| format!("{:x} ", x >> 48)).collect()
}

fn ranking(text: &str) -> BTreeMap<usize, Vec<&str>> {
    let mut counts: HashMap<&str, usize> = HashMap::new();
    text.split_whitespace().for_each(|word| *counts.entry(word).or_default() += 1);
    let mut ranks: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    counts.into_iter().for_each(|(word, count)| ranks.entry(count).or_default().push(word));
    ranks.values_mut().for_each(|words| words.sort());
    ranks
}

fn main() {
    let rounds = std::env::args().nth(1).and_then(|rounds| rounds.parse().ok()).unwrap_or(100);
    for seed in 0..rounds {
        black_box(ranking(&text(seed)));
    }
}
