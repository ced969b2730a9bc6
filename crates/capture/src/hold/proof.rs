//! Whether a thread has stood still since its sample.
//!
//! The sample's interrupt wakes the reader. If the scheduler then takes the thread off its CPU at
//! once, the thread has not gone back to its own code. Otherwise it runs until it sleeps or until
//! another interrupt, and its switch comes well after the wake-up.
//!
//! A thread that is sampled in the kernel may go on there for a while. It is sure to leave before its
//! own code runs again only if the reader has a real-time priority.

use super::switches::{LastSwitches, Switch};

/// How long the reader may wait for the CPU, in nanoseconds. Another interrupt would take longer. If a
/// third task came between, nothing tells as exactly when the thread left.
const LONGEST_DELAY: u64 = 2_000;
/// From the sample to the switch. On a slow machine it is `GAP_FACTOR` times the shortest so far.
const LONGEST_GAP: u64 = 200_000;
const GAP_FACTOR: u64 = 4;
/// A real-time reader that waits longer has been throttled, or the thread has such a priority too.
const LONGEST_STAY_IN_KERNEL: u64 = 500_000;

/// What the reader knows of its own wake-up.
#[derive(Clone, Copy)]
pub(super) struct Wake {
    pub switches: LastSwitches,
    /// How long it then waited for the CPU, in nanoseconds.
    pub waited: u64,
    /// Whether the sample is of the kernel, and the reader has a real-time priority.
    pub is_binding: bool,
}

pub(super) struct Judge {
    shortest_gap: u64,
}

impl Judge {
    pub fn new() -> Self {
        Self { shortest_gap: u64::MAX }
    }

    /// `sampled` is the time of the first sample since the reader went to sleep.
    pub fn is_held(&mut self, sampled: u64, thread: LastSwitches, wake: Wake) -> bool {
        let (Switch::Slept(slept), Switch::In(_)) = (wake.switches.previous, wake.switches.last)
        else {
            return false;
        };
        let Switch::Preempted(preempted) = thread.last else { return false };
        let has_run_again = matches!(thread.previous, Switch::In(time) if time >= sampled);
        if slept >= sampled || preempted < sampled || has_run_again {
            return false;
        }
        let gap = preempted - sampled;
        if wake.is_binding && wake.waited <= LONGEST_STAY_IN_KERNEL && gap <= LONGEST_STAY_IN_KERNEL
        {
            return true;
        }
        self.shortest_gap = self.shortest_gap.min(gap);
        wake.waited <= LONGEST_DELAY && gap <= LONGEST_GAP.max(GAP_FACTOR * self.shortest_gap)
    }
}

#[cfg(test)]
mod tests {
    use super::Switch::{In, Preempted, Slept, Unknown};
    use super::*;

    /// For a sample at 1 ms, which woke the reader 20 us later.
    fn is_held([previous, last]: [Switch; 2], slept: Switch, waited: u64) -> bool {
        let own = LastSwitches { previous: slept, last: In(1_020_000 + waited), count: 0 };
        let thread = LastSwitches { previous, last, count: 0 };
        Judge::new().is_held(1_000_000, thread, Wake { switches: own, waited, is_binding: false })
    }

    #[test]
    fn a_thread_that_left_at_the_wake_up_is_held() {
        assert!(is_held([In(5), Preempted(1_019_000)], Slept(1), 0));
        assert!(is_held([Unknown, Preempted(1_021_000)], Slept(1), 1_500));
    }

    #[test]
    fn a_thread_that_may_have_run_is_not() {
        for (thread, slept, waited) in [
            ([In(5), Preempted(1_030_000)], Slept(1), 11_000),
            ([In(5), Preempted(1_021_000)], Slept(1), 6_000),
            ([In(5), Slept(1_019_000)], Slept(1), 0),
            ([Preempted(1_019_000), In(1_019_500)], Slept(1), 0),
            ([In(1_010_000), Preempted(1_019_000)], Slept(1), 0),
            ([In(5), Preempted(999_000)], Slept(1), 0),
            ([Unknown, Unknown], Slept(1), 0),
            // Something other than the sample let the reader run.
            ([In(5), Preempted(1_019_000)], Preempted(1), 0),
            ([In(5), Preempted(1_019_000)], Slept(1_005_000), 0),
        ] {
            assert!(!is_held(thread, slept, waited), "{thread:?} {slept:?}");
        }
    }
}
