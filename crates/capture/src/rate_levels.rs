//! Changing the rate during a run.
//!
//! A new period does not reach the copies of an event that threads have already inherited, but
//! enabling and disabling do. So an event is opened at several rates, its levels, and one at a time
//! is on. Each sample carries its own period, so weights are right whichever that is.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use crate::cost::Cost;

/// A budget takes a target to use at least this share of a CPU. Beside one that mostly sleeps, the
/// recorder's fixed costs would otherwise leave nothing for samples.
pub const LEAST_BUDGETED_LOAD: f64 = 0.25;
/// The share of a budget that is aimed at, since costs are estimates.
const AIM: f64 = 0.9;
/// Seconds over which the recorder's own cost is averaged.
const MEMORY: f64 = 1.5;
/// A debt of this many seconds' budget brings the rate to its lowest.
const REPAYMENT: f64 = 5.0;
/// Debt beyond this many seconds' budget is forgiven, or one burst could spoil the rest of the run.
const LONGEST_DEBT: f64 = 60.0;
/// Holding an interpreter costs several times what its sample does. While interpreters use at least
/// the second's share of a CPU, the default rate is about this much lower.
const INTERPRETER_LEVEL: f64 = 0.1;
const LEAST_INTERPRETER_LOAD: f64 = 0.2;

pub(crate) fn random(range: Range<f64>) -> f64 {
    let share = RandomState::new().hash_one(0) as f64 / u64::MAX as f64;
    range.start + share * (range.end - range.start)
}

/// Levels that give 1 on average. They are random, so that no program's cycle matches them run
/// after run. A lone level is only a little off.
pub(crate) fn around_one(most: usize) -> Vec<f64> {
    let spread = random(0.03..0.08);
    if most > 1 { vec![1.0 + spread, 1.0 - spread] } else { vec![1.0 + spread / 4.0] }
}

/// A limit on what sampling may cost.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    /// Of the target's CPU time.
    pub share: f64,
    /// The samples that a second of that time gives at a level of 1.
    pub full_rate: f64,
    pub cost: Cost,
}

impl Budget {
    /// The level that spends the budget, if the recorder uses `own` of the time at a level of 1.
    fn affordable(&self, copied_bytes: f64, own: f64) -> f64 {
        let kernel = self.full_rate * self.cost.of_sample(copied_bytes);
        (AIM * self.share / (kernel + own)).min(1.0)
    }

    /// Until it is measured, the recorder is taken to cost as much as the kernel.
    fn first_guess(&self) -> f64 {
        self.affordable(0.0, self.full_rate * self.cost.of_sample(0.0))
    }

    /// At most `most` levels, down from the fastest that the kernel's cost alone allows.
    pub fn levels(&self, most: usize) -> Vec<f64> {
        let top = self.affordable(0.0, 0.0) * random(0.92..0.97);
        match most {
            ..=1 => vec![self.first_guess().min(top)],
            2 => vec![top, top / random(7.0..8.0)],
            _ => (0..most as i32).map(|step| top / random(2.6..2.9).powi(step)).collect(),
        }
    }
}

/// What happened in a stretch of the run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Stint {
    pub seconds: f64,
    pub samples: f64,
    pub copied_bytes: f64,
    /// The samples that were held for an interpreter.
    pub interpreted: f64,
    /// The recorder's CPU time.
    pub own_seconds: f64,
}

/// Chooses levels so that their mean is the wanted one.
pub(crate) struct RateController {
    /// Multiples of the events' own rates, the fastest first.
    levels: Vec<f64>,
    budget: Option<Budget>,
    /// The samples a second at a level of 1 above which the lowest level is taken.
    ceiling: Option<f64>,
    /// The samples a second on a CPU at a level of 1, if the lowest level is taken for interpreters.
    full_rate: Option<f64>,
    /// Whether it is taken for that now.
    pub is_slowed: bool,
    pub level: usize,
    wanted: f64,
    /// The sum over time of the wanted level less the actual one.
    owed: f64,
    /// What was spent beyond the budget, in seconds of budget. Work that comes in bursts, such as
    /// finishing a file, is made up for by a lower rate afterwards.
    debt: f64,
    /// Sums in which the past fades.
    recent: Stint,
    recent_level_seconds: f64,
}

impl RateController {
    pub fn new(levels: Vec<f64>, budget: Option<Budget>) -> Self {
        let wanted = budget.map_or(1.0, |budget| budget.first_guess());
        let level = if budget.is_some() { slower(&levels, wanted) } else { 0 };
        let recent = Stint::default();
        Self {
            levels,
            budget,
            ceiling: None,
            full_rate: None,
            is_slowed: false,
            level,
            wanted,
            owed: 0.0,
            debt: 0.0,
            recent,
            recent_level_seconds: 0.0,
        }
    }

    /// Keeps to the first of `levels` while that gives at most `ceiling` samples a second.
    pub fn capped(levels: Vec<f64>, ceiling: f64) -> Self {
        Self { ceiling: Some(ceiling), ..Self::new(levels, None) }
    }

    /// Has the rate fall while interpreters run, if it can change at all.
    pub fn sparing_interpreters(mut self, full_rate: f64) -> Self {
        if self.levels.len() > 1 && self.budget.is_none() {
            self.full_rate = Some(full_rate);
            self.levels
                .extend(self.ceiling.is_none().then(|| INTERPRETER_LEVEL * random(0.96..1.04)));
        }
        self
    }

    /// Whether the rate is now lower because of the number of threads.
    pub fn is_lowered(&self) -> bool {
        self.ceiling.is_some() && self.factor() < 1.0 && !self.is_slowed
    }

    pub fn levels(&self) -> &[f64] {
        &self.levels
    }

    pub fn factor(&self) -> f64 {
        self.levels[self.level]
    }

    /// In seconds, if a budget counts it.
    pub fn cost_of_interrupts(&self, count: u64) -> f64 {
        self.budget.map_or(0.0, |budget| budget.cost.sample * count as f64)
    }

    /// The seconds between samples, if a budget sets them.
    pub fn budgeted_interval(&self) -> Option<f64> {
        self.budget.map(|budget| 1.0 / (budget.full_rate * self.wanted))
    }

    /// Takes the stint that has just ended, which had samples, and chooses the next level.
    pub fn shift(&mut self, stint: Stint) {
        let of_one_cpu = self.full_rate.map(|rate| rate * self.factor() * stint.seconds);
        self.is_slowed =
            of_one_cpu.is_some_and(|it| stint.interpreted >= LEAST_INTERPRETER_LOAD * it);
        if self.is_slowed {
            self.level = self.levels.len() - 1;
            return;
        }
        if let Some(ceiling) = self.ceiling {
            // A shift reaches every thread on every CPU, so it must not go back and forth.
            let threshold = if self.level == 0 { ceiling } else { ceiling / 2.0 };
            self.remember(stint);
            let is_crowded = self.recent.samples / self.recent_level_seconds > threshold;
            self.level = if is_crowded { self.levels.len() - 1 } else { 0 };
            return;
        }
        let limit = self.wanted / 2.0;
        self.owed += (self.wanted - self.factor()) * stint.seconds;
        self.owed = self.owed.clamp(-limit, limit);
        if let Some(budget) = self.budget {
            self.remember(stint);
            let Stint { seconds, samples, copied_bytes, own_seconds, .. } = self.recent;
            let mean_level = self.recent_level_seconds / seconds;
            let running = samples / (budget.full_rate * mean_level);
            let base = running.max(LEAST_BUDGETED_LOAD * seconds);
            self.wanted =
                budget.affordable(copied_bytes / samples, own_seconds / base / mean_level);
            let spent = stint.samples * budget.cost.sample
                + stint.copied_bytes * budget.cost.byte
                + stint.own_seconds;
            let allowed_each_second = budget.share * base / seconds;
            self.debt += spent / allowed_each_second - AIM * stint.seconds;
            self.debt = self.debt.clamp(0.0, LONGEST_DEBT);
            self.wanted *= 1.0 - self.debt / REPAYMENT;
            self.wanted = self.wanted.clamp(self.levels[self.levels.len() - 1], self.levels[0]);
        }
        self.level = slower(&self.levels, self.wanted);
        if self.owed >= 0.0 && self.factor() < self.wanted {
            self.level = self.level.saturating_sub(1);
        }
    }

    fn remember(&mut self, stint: Stint) {
        let fade = (-stint.seconds / MEMORY).exp();
        let factor = self.factor();
        for (sum, new) in [
            (&mut self.recent.seconds, stint.seconds),
            (&mut self.recent.samples, stint.samples),
            (&mut self.recent.copied_bytes, stint.copied_bytes),
            (&mut self.recent.own_seconds, stint.own_seconds),
            (&mut self.recent_level_seconds, factor * stint.seconds),
        ] {
            *sum = *sum * fade + new;
        }
    }
}

/// The fastest level that is not above `wanted`, or else the slowest.
fn slower(levels: &[f64], wanted: f64) -> usize {
    levels.iter().position(|&level| level <= wanted).unwrap_or(levels.len() - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The mean level over a minute in which the recorder uses `own` seconds for each sample of
    /// four busy threads, at 1000 Hz at a level of 1.
    fn mean_level(controller: &mut RateController, own: f64) -> f64 {
        let mut stint = |_| {
            let seconds = 0.06;
            let factor = controller.factor();
            let samples = 4.0 * seconds * factor * 1000.0;
            controller.shift(Stint {
                seconds,
                samples,
                own_seconds: samples * own,
                ..Stint::default()
            });
            factor
        };
        (0..1000).map(&mut stint).sum::<f64>() / 1000.0
    }

    #[test]
    fn varied_levels_average_to_the_rate() {
        let mut controller = RateController::new(vec![1.07, 0.93], None);
        assert!((mean_level(&mut controller, 0.0) - 1.0).abs() < 0.002);
    }

    #[test]
    fn the_rate_is_lower_only_while_an_interpreter_is_busy() {
        let mut controller =
            RateController::new(vec![1.05, 0.95], None).sparing_interpreters(1000.0);
        let is_low = [0.0, 1.0, 1.0, 0.05, 0.0].map(|load| {
            let samples = 60.0 * controller.factor();
            controller.shift(Stint {
                seconds: 0.06,
                samples,
                interpreted: load * samples,
                ..Stint::default()
            });
            controller.factor() < 0.3
        });
        assert_eq!(is_low, [false, true, true, false, false]);
    }

    #[test]
    fn a_capped_rate_falls_as_threads_are_added_and_comes_back() {
        let mut controller = RateController::capped(vec![1.0, 0.125], 64_000.0);
        let levels = [8.0, 60.0, 384.0, 60.0, 8.0].map(|threads| {
            for _ in 0..600 {
                let samples = threads * 0.06 * 1000.0 * controller.factor();
                controller.shift(Stint { seconds: 0.06, samples, ..Stint::default() });
            }
            controller.factor()
        });
        assert_eq!(levels, [1.0, 1.0, 0.125, 0.125, 1.0]);
    }

    #[test]
    fn a_budget_holds_with_a_burst_of_work_every_five_seconds() {
        let cost = Cost { sample: 20e-6, byte: 0.0 };
        let budget = Budget { share: 0.01, full_rate: 1000.0, cost };
        let mut controller = RateController::new(budget.levels(5), Some(budget));
        let mut spent = 0.0;
        for step in 0..1000 {
            let samples = 100.0 * controller.factor();
            let own_seconds = if step % 50 == 49 { 0.035 } else { 0.0 };
            spent += samples * cost.sample + own_seconds;
            controller.shift(Stint { seconds: 0.1, samples, own_seconds, ..Stint::default() });
        }
        assert!((0.8..1.0).contains(&spent), "{spent} s of 100 s");
    }

    #[test]
    fn a_budget_is_nearly_spent_as_the_cost_changes() {
        let cost = Cost { sample: 20e-6, byte: 0.0 };
        let budget = Budget { share: 0.01, full_rate: 1000.0, cost };
        let mut controller = RateController::new(budget.levels(5), Some(budget));
        for own in [5e-6, 200e-6, 20e-6] {
            let spent = mean_level(&mut controller, own) * 1000.0 * (cost.sample + own);
            assert!((0.007..0.011).contains(&spent), "{own}: {spent}");
        }
    }
}
