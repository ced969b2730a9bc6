//! The shift that all functions have in common, which the machine's speed can explain.

use tison_profile::Unit;

use crate::estimate::{Amount, Design};
use crate::{Basis, Run};

/// A function with fewer samples, both sides together, is pooled with the other rare ones.
const FEWEST_SAMPLES: f64 = 60.0;
/// A slower machine does not slow all code alike. A function may shift by this much more or less,
/// as a part of the common shift.
const UNEVENNESS: f64 = 0.25;
/// A larger change of everything is the program's, or a change of machine that deserves a verdict.
const LARGEST_SHIFT: f64 = 4.0;
/// A lone function cannot be told from its machine, unless it changes by more than this factor.
const LARGEST_LONE_SHIFT: f64 = 2.0;
/// The normal distribution's upper 5% point.
const ONE_SIDED_CRITICAL: f64 = 1.645;
/// A smaller shift is not worth a warning.
const NOTICEABLE: f64 = 0.03;

/// Ratios of after to before.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shift {
    /// That of the functions which shifted together, if it is beyond noise.
    noticed: Option<f64>,
    /// How far the machine may have moved any one function.
    pub allowed: f64,
}

/// The own cost of a function or of several, summed over each side's runs.
#[derive(Clone, Copy, Default)]
struct Cost {
    means: [f64; 2],
    samples: [f64; 2],
}

impl Cost {
    fn new(sums: [Amount; 2], design: &Design) -> Self {
        Self {
            means: [0, 1].map(|side| sums[side].weight / design.runs[side] as f64),
            samples: [0, 1].map(|side| sums[side].weight / design.sample_weights[side]),
        }
    }

    fn sum(costs: &[Self]) -> Self {
        let mut sum = Self::default();
        for cost in costs {
            for side in 0..2 {
                sum.means[side] += cost.means[side];
                sum.samples[side] += cost.samples[side];
            }
        }
        sum
    }

    fn size(&self) -> f64 {
        self.samples[0] + self.samples[1]
    }

    fn log_ratio(&self) -> f64 {
        (self.means[1] / self.means[0]).ln()
    }

    /// The standard error of that.
    fn error(&self) -> f64 {
        (self.samples[0].recip() + self.samples[1].recip()).sqrt()
    }

    fn agrees_with(&self, median: &Self) -> bool {
        let noise = 3.0 * self.error().hypot(median.error());
        (self.log_ratio() - median.log_ratio()).abs()
            <= noise + UNEVENNESS * median.log_ratio().abs()
    }

    fn is_unchanged(&self) -> bool {
        self.log_ratio().abs() <= 2.0 * self.error() + NOTICEABLE
    }
}

impl Shift {
    const NONE: Self = Self { noticed: None, allowed: 1.0 };

    /// `costs` has each function's own cost, summed over each side's runs.
    pub fn new(costs: &[[Amount; 2]], first: &Run, design: &Design) -> Self {
        // Runs that were made in turn share the machine's speed.
        if !matches!(design.basis, Basis::Sampling | Basis::Runs) || !depends_on_speed(first) {
            return Self::NONE;
        }
        let mut shifted = shifted_together(measured(costs, design));
        if shifted.is_empty() {
            return Self::NONE;
        }
        let all = Cost::sum(&shifted);
        let direction = all.log_ratio().signum();
        // The heaviest function dominates the sum, so the others must bear it out.
        shifted.sort_by(|a, b| b.size().total_cmp(&a.size()));
        let limit = if shifted.len() > 1 {
            let others = Cost::sum(&shifted[1..]);
            direction * others.log_ratio() * (1.0 + UNEVENNESS)
                + ONE_SIDED_CRITICAL * others.error()
        } else if design.basis == Basis::Sampling {
            LARGEST_LONE_SHIFT.ln()
        } else {
            0.0
        };
        let size = all.log_ratio().abs();
        let allowed = (size * (1.0 + UNEVENNESS)).min(limit.clamp(0.0, LARGEST_SHIFT.ln()));
        let is_noticed = allowed >= size && size > NOTICEABLE.max(2.0 * all.error());
        Self {
            noticed: is_noticed.then(|| all.log_ratio().exp()),
            allowed: (direction * allowed).exp(),
        }
    }

    pub fn warning(&self) -> Option<String> {
        let change = 100.0 * (self.noticed? - 1.0);
        Some(format!(
            "A change of {change:+.0}% is common to the functions, as when the machine's speed \
             changes. Only what goes beyond it has a verdict. To judge it, run the sides in turn \
             with --before and --after."
        ))
    }
}

/// A slower machine takes more time and more cycles, but no more instructions or page faults.
fn depends_on_speed(run: &Run) -> bool {
    let is_cycles = |event: &str| event.contains("cycles") || event.contains("clock");
    run.unit == Some(Unit::Nanoseconds) || run.event().is_none_or(is_cycles)
}

/// The costs that have enough samples for a ratio.
fn measured(costs: &[[Amount; 2]], design: &Design) -> Vec<Cost> {
    let costs = costs.iter().map(|&sums| Cost::new(sums, design));
    let (mut measured, rare): (Vec<_>, Vec<_>) = costs.partition(|it| it.size() >= FEWEST_SAMPLES);
    measured.push(Cost::sum(&rare));
    measured.retain(|cost| cost.size() >= FEWEST_SAMPLES && cost.log_ratio().is_finite());
    measured
}

/// The costs that shifted as the median did. None, if a quarter of all stood still meanwhile.
fn shifted_together(mut costs: Vec<Cost>) -> Vec<Cost> {
    if costs.is_empty() {
        return costs;
    }
    costs.sort_by(|a, b| a.log_ratio().total_cmp(&b.log_ratio()));
    let count = costs.len();
    let lower = costs[(count - 1) / 2];
    let upper = costs[count / 2];
    let median = if lower.log_ratio().abs() <= upper.log_ratio().abs() { lower } else { upper };
    let (shifted, others): (Vec<Cost>, Vec<Cost>) =
        costs.iter().partition(|it| it.agrees_with(&median));
    let unchanged = others.iter().filter(|cost| cost.is_unchanged()).count();
    if 4 * unchanged >= count { Vec::new() } else { shifted }
}
