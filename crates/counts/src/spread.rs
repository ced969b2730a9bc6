//! The mean of repeated measurements, and how well it is known.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// A running mean and variance, by Welford's method.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Spread {
    count: f64,
    mean: f64,
    squares: f64,
}

impl Spread {
    /// Takes one more measurement.
    pub fn add(&mut self, value: f64) {
        self.count += 1.0;
        let distance = value - self.mean;
        self.mean += distance / self.count;
        self.squares += distance * (value - self.mean);
    }

    /// `None` without a measurement.
    pub fn mean(&self) -> Option<f64> {
        (self.count > 0.0).then_some(self.mean)
    }

    /// The standard error of the mean, which needs two measurements.
    pub fn standard_error(&self) -> Option<f64> {
        (self.count > 1.0).then(|| (self.squares / (self.count - 1.0) / self.count).sqrt())
    }

    /// The standard error as a percentage of the mean, or 0.
    pub fn noise(&self) -> f64 {
        self.standard_error().filter(|_| self.mean > 0.0).map_or(0.0, |e| 100.0 * e / self.mean)
    }

    /// The 95% confidence interval of the mean, by Student's t. No count or time is below zero.
    pub fn interval(&self) -> Option<[f64; 2]> {
        let error = self.standard_error()?;
        let margin = StudentsT::new(0.0, 1.0, self.count - 1.0).ok()?.inverse_cdf(0.975) * error;
        Some([(self.mean - margin).max(0.0), self.mean + margin])
    }
}

#[cfg(test)]
mod tests {
    use super::Spread;

    #[test]
    fn the_interval_uses_the_tabled_t() {
        let mut spread = Spread::default();
        spread.add(98.0);
        assert_eq!((spread.mean(), spread.interval()), (Some(98.0), None));
        [99.0, 100.0, 101.0, 102.0].into_iter().for_each(|value| spread.add(value));
        // With four degrees of freedom t is 2.776, and the standard error is the root of a half.
        let margin = 2.776 * 0.5_f64.sqrt();
        let [low, high] = spread.interval().unwrap();
        assert!((100.0 - margin - low).abs() < 1e-3 && (100.0 + margin - high).abs() < 1e-3);
    }
}
