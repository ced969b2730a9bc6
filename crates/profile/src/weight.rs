//! How much a row stands for.

use std::iter::Sum;
use std::ops::AddAssign;

/// A number of samples and the sum of their periods. Shares are shares of the period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Weight {
    /// How many samples.
    pub samples: u64,
    /// How much of the event they stand for, in its [`Unit`](crate::Unit).
    pub period: u64,
}

impl Weight {
    /// Whether it stands for nothing. Time under `[unsampled]` has a period and no samples.
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.period = self.period.saturating_add(other.period);
    }
}

impl Sum for Weight {
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        let mut total = Self::default();
        weights.for_each(|weight| total += weight);
        total
    }
}
