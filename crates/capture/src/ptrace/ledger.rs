//! How much CPU time a thread's sample stands for.
//!
//! A thread that waits for a CPU stands where it was woken or preempted, which is no fair place in
//! its work. So only a thread that had a CPU when the round began gives a sample.
//!
//! If it has not slept since its last sample, the weight is its CPU time since then. Otherwise that
//! would be larger late in a burst of work, and the weight is the time between looks, scaled so that
//! the earlier such weights add up to their CPU time. What they are off by is taken from the next.

/// A thread that hardly gets a CPU is still looked at now and then.
const LEAST_SHARE: f64 = 1.0 / 16.0;
/// One sample stands for at most this many times between looks.
const MOST_INTERVALS: u64 = 32;
/// The scale follows about this many samples. It starts as if a quarter as many had been right.
const MEMORY: f64 = 32.0;
/// An error in the sum of the estimates is spread over about this many more.
const REPAYMENT: f64 = 4.0;
/// A look that is later than this many usual intervals stands for no more than the thread has run.
const LATEST: f64 = 4.0;
/// From preempting a thread to beginning the round, in nanoseconds.
const WAKING: u64 = 50_000;

/// A thread's totals at one time, in nanoseconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Usage {
    pub time: u64,
    pub running: u64,
    /// Runnable, and without a CPU. A wait counts once it has ended.
    pub queued: u64,
    /// The part of `running` in the kernel.
    pub kernel: u64,
}

/// A look that found a thread runnable.
#[derive(Clone, Copy)]
pub(super) struct Look {
    pub round_start: u64,
    /// The time since the look before.
    pub interval: u64,
    pub usage: Usage,
    pub cpu: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Weight {
    /// In nanoseconds.
    pub time: u64,
    /// Whether it is right only on average.
    pub is_estimate: bool,
}

/// Moving means over a thread's estimated samples.
#[derive(Clone, Copy, Default)]
struct Estimates {
    count: f64,
    /// The CPU time before a sample.
    running: f64,
    /// The time between looks.
    interval: f64,
    /// The sum of the weights, less that of the CPU times.
    excess: f64,
}

impl Estimates {
    /// The weight of one more sample, and the means with it.
    fn next(self, running: f64, interval: f64) -> (u64, Self) {
        let start = Self { count: MEMORY / 4.0, running: interval, interval, excess: 0.0 };
        let old = if self.count == 0.0 { start } else { self };
        let interval = interval.min(running.max(LATEST * old.interval));
        let count = MEMORY.min(old.count + 1.0);
        let scaled = interval * (old.running / old.interval).min(1.25);
        let weight = (scaled - old.excess / REPAYMENT).clamp(scaled / 4.0, 2.0 * scaled);
        let new = Self {
            count,
            excess: old.excess + weight - running,
            running: old.running + (running - old.running) / count,
            interval: old.interval + (interval - old.interval) / count,
        };
        (weight as u64, new)
    }
}

/// Times are in nanoseconds.
pub(super) struct Ledger {
    /// At the last sample.
    last: Usage,
    /// How long it has stood still since.
    stopped: u64,
    /// The same since the start.
    pub all_stopped: u64,
    /// The share of its runnable time in which it has a CPU.
    share: f64,
    /// Its kernel time that no sample has taken.
    kernel_left: u64,
    estimates: Estimates,
    /// What the last two stops cost.
    costs: [u64; 2],
}

impl Ledger {
    pub fn new(last: Usage) -> Self {
        let estimates = Estimates::default();
        Self {
            last,
            stopped: 0,
            all_stopped: 0,
            share: 1.0,
            kernel_left: 0,
            estimates,
            costs: [0; 2],
        }
    }

    /// The least time between looks, if stops may cost the share `budget` of its CPU time. One slow
    /// stop can be chance.
    pub fn spacing(&self, budget: f64) -> u64 {
        let cost = self.costs[0].min(self.costs[1]);
        (cost as f64 / (budget * self.share.max(LEAST_SHARE))) as u64
    }

    /// For the stop that followed `look`, with `usage` then. `None` if it is no sample.
    pub fn weigh(&mut self, look: Look, usage: Usage, is_in_call: bool) -> Option<Weight> {
        let running = usage.running.saturating_sub(self.last.running);
        let runnable = running + usage.queued.saturating_sub(self.last.queued);
        if runnable > 0 {
            self.share = running as f64 / runnable as f64;
        }
        let wait = usage.queued.saturating_sub(look.usage.queued);
        if wait > usage.time - look.round_start + WAKING {
            return None;
        }
        // The end of a pause can have settled the account since the stop.
        let elapsed = usage.time.saturating_sub(self.last.time);
        let has_slept = runnable + self.stopped < elapsed / 10 * 9;
        let (estimate, estimates) = self.estimates.next(running as f64, look.interval as f64);
        let time = if has_slept { estimate } else { running.min(MOST_INTERVALS * look.interval) };
        let kernel = self.kernel_left + usage.kernel.saturating_sub(self.last.kernel);
        // It may have been woken since the round began, and then is still in the call in which it
        // slept. Such calls get no more than its time in the kernel.
        let is_doubtful = is_in_call && wait > 0;
        self.kernel_left = if is_doubtful { kernel.checked_sub(time)? } else { kernel };
        if has_slept {
            self.estimates = estimates;
        }
        self.last = usage;
        self.stopped = 0;
        Some(Weight { time, is_estimate: has_slept })
    }

    /// Takes the CPU time since the last sample, for work that no look can sample.
    pub fn settle(&mut self, usage: Usage) -> u64 {
        usage.running.saturating_sub(std::mem::replace(&mut self.last, usage).running)
    }

    /// The thread stood still for `stopped`, and we worked for `cost` of that.
    pub fn note_stop(&mut self, stopped: u64, cost: u64) {
        self.stopped += stopped;
        self.all_stopped += stopped;
        self.costs = [self.costs[1], cost];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLISECOND: u64 = 1_000_000;

    /// A look at 20 ms, 5 ms after the one before, and a stop `delay` later. All is in milliseconds.
    fn weigh(
        [running, queued, kernel]: [u64; 3],
        wait: u64,
        delay: u64,
        is_in_call: bool,
    ) -> Option<Weight> {
        let usage = |time: u64, queued: u64| Usage {
            time: time * MILLISECOND,
            running: running * MILLISECOND,
            queued: queued * MILLISECOND,
            kernel: kernel * MILLISECOND,
        };
        let look = Look {
            round_start: 20 * MILLISECOND,
            interval: 5 * MILLISECOND,
            cpu: 0,
            usage: usage(20, queued),
        };
        Ledger::new(Usage::default()).weigh(look, usage(20 + delay, queued + wait), is_in_call)
    }

    #[test]
    fn a_thread_that_shares_its_cpu_weighs_the_time_that_it_ran() {
        assert_eq!(
            weigh([7, 13, 0], 0, 0, false),
            Some(Weight { time: 7 * MILLISECOND, is_estimate: false })
        );
    }

    #[test]
    fn the_place_in_a_burst_does_not_change_the_weight() {
        for running in [1, 9] {
            assert_eq!(
                weigh([running, 0, 0], 0, 0, false),
                Some(Weight { time: 5 * MILLISECOND, is_estimate: true })
            );
        }
    }

    #[test]
    fn a_thread_that_we_preempted_gives_a_sample_and_one_that_was_waiting_none() {
        assert!(weigh([7, 13, 0], 2, 2, false).is_some());
        assert!(weigh([7, 13, 0], 3, 2, false).is_none());
    }

    #[test]
    fn a_call_that_it_may_have_slept_in_needs_time_in_the_kernel() {
        assert!(weigh([7, 0, 0], 2, 2, true).is_none());
        assert!(weigh([7, 0, 6], 2, 2, true).is_some());
        assert!(weigh([7, 0, 0], 0, 0, true).is_some());
    }

    #[test]
    fn estimates_come_to_match_the_cpu_time() {
        let mut ledger = Ledger::new(Usage::default());
        let sample = |round: u64| {
            let usage = Usage { time: round * 9000, running: round * 500, ..Usage::default() };
            let look = Look { round_start: usage.time, interval: 1000, usage, cpu: 0 };
            ledger.weigh(look, usage, false).unwrap().time
        };
        let weights: Vec<_> = (1..=200).map(sample).collect();
        assert!(weights[0] == 1000 && (495..=505).contains(&weights[199]), "{weights:?}");
        assert!(weights[..40].iter().sum::<u64>().abs_diff(40 * 500) < 600, "{weights:?}");
    }

    #[test]
    fn a_late_look_does_not_stand_for_time_in_which_the_thread_slept() {
        let (_, estimates) = Estimates::default().next(1000.0, 1000.0);
        assert_eq!(estimates.next(1000.0, 100_000.0).0, 4000);
        assert_eq!(estimates.next(60_000.0, 100_000.0).0, 60_000);
    }

    #[test]
    fn costly_stops_are_spaced_out() {
        let mut ledger = Ledger::new(Usage::default());
        ledger.note_stop(0, 100);
        assert_eq!(ledger.spacing(0.02), 0);
        ledger.note_stop(0, 100);
        assert_eq!(ledger.spacing(0.02), 5000);
    }
}
