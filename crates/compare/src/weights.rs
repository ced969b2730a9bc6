//! What one sample weighs, and so which noise can be estimated.

use std::collections::BTreeSet;

use crate::estimate::{Amount, Design};
use crate::{Basis, Options, Run, is_same_event};

/// A run of folded text with more than this holds periods or times, and not samples.
const MOST_SAMPLES: f64 = 1e7;
/// A common divisor is no accident if it is this large, or divides this many different counts.
const LEAST_PERIOD: u64 = 10_000;
const TELLING_COUNTS: usize = 8;

pub(crate) fn design(sides: [&[Run]; 2], options: &Options, warnings: &mut Vec<String>) -> Design {
    let runs = sides.map(<[Run]>::len);
    let mut basis = match runs {
        [1, 1] => Basis::Sampling,
        [before, after] if options.is_paired && before == after => Basis::Pairs,
        _ => Basis::Runs,
    };
    let mut sample_weights = sides.map(typical_weight);
    let counted = || sides.into_iter().flatten().filter(|run| run.samples.is_none());
    if counted().next().is_some() {
        let weight = options.sample_weight.or_else(|| infer(counted()));
        match weight {
            Some(weight) if options.sample_weight.is_none() => warnings.push(format!(
                "Folded counts state no unit, so one sample is taken to count {weight}. \
                 If it does not, give --sample-weight."
            )),
            None if basis == Basis::Sampling => {
                basis = Basis::UnknownNoise;
                warnings.push(
                    "The folded counts do not look like samples. For verdicts, compare the \
                     recordings, give several files a side, or give --sample-weight, which is \
                     1000000 for nanoseconds at 1000 Hz."
                        .into(),
                );
            }
            _ => {}
        }
        let stacks = counted().flat_map(|run| &run.stacks);
        let lightest = || stacks.map(|stack| stack.amount.weight).fold(f64::MAX, f64::min);
        sample_weights = [weight.unwrap_or_else(lightest); 2];
    }
    let [before, after] = sides.map(|runs| &runs[0]);
    let events = before.event().zip(after.event());
    let events_differ = events.is_some_and(|(one, other)| !is_same_event(one, other));
    let all: Vec<_> = sides.into_iter().flatten().collect();
    if before.unit != after.unit || events_differ || crate::likeness::levels_differ(&all) {
        basis = Basis::DifferentEvents;
    }
    // A side without samples has no weight of its own.
    let known = sample_weights[0].max(sample_weights[1]).max(f64::MIN_POSITIVE);
    Design {
        basis,
        runs,
        sample_weights: sample_weights.map(|it| if it > 0.0 { it } else { known }),
        loss_factors: loss_factors(sides),
    }
}

/// Lost samples are counted. Of other gaps in a recording, only the most is known.
fn loss_factors(sides: [&[Run]; 2]) -> [f64; 2] {
    let lost = kept(sides[0]) / kept(sides[1]);
    let [before, after] =
        sides.map(|runs| runs.iter().map(|run| run.facts.least_covered()).fold(1.0, f64::min));
    [lost.min(1.0) * before, lost.max(1.0) / after]
}

/// The part of a side's samples that were not lost.
fn kept(runs: &[Run]) -> f64 {
    let lost = runs.iter().map(|run| run.facts.lost).sum::<f64>() / runs.len() as f64;
    (1.0 - lost).max(f64::EPSILON)
}

/// The weight of the sample that a random unit of the event belongs to.
fn typical_weight(runs: &[Run]) -> f64 {
    let mut sum = Amount::default();
    runs.iter().flat_map(|run| &run.stacks).for_each(|stack| sum += stack.amount);
    if sum.weight > 0.0 { sum.squares / sum.weight } else { 0.0 }
}

fn infer<'r>(runs: impl Iterator<Item = &'r Run>) -> Option<f64> {
    let mut counts = BTreeSet::new();
    let mut largest_run = 0.0_f64;
    for run in runs {
        let weights = || run.stacks.iter().map(|stack| stack.amount.weight);
        if weights().any(|weight| weight.fract() != 0.0) {
            return None;
        }
        counts.extend(weights().map(|weight| weight as u64));
        largest_run = largest_run.max(weights().sum());
    }
    let divisor = counts.iter().fold(0, |divisor, &count| common_divisor(divisor, count));
    let is_period = divisor >= LEAST_PERIOD || counts.len() >= TELLING_COUNTS;
    let weight = if is_period { divisor as f64 } else { 1.0 };
    (largest_run / weight <= MOST_SAMPLES).then_some(weight)
}

fn common_divisor(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { common_divisor(b, a % b) }
}
