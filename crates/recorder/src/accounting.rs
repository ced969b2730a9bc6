//! The scheduler's account of the target's CPU time, which tells user time from kernel time.

use std::time::Duration;

use tison_capture::{CpuTime, Target};

/// /proc counts each mode in hundredths of a second.
const ROUNDING: Duration = Duration::from_millis(20);

/// What /proc shows for a target.
#[derive(Clone, Copy)]
pub(crate) struct Account {
    pub own: CpuTime,
    /// That of the children that it has waited for.
    children: CpuTime,
}

impl Account {
    pub fn read(target: &Target) -> Option<Self> {
        Some(Self { own: target.cpu_time()?, children: target.childrens_cpu_time()? })
    }

    pub fn since(self, earlier: Self) -> Self {
        Self { own: self.own.since(earlier.own), children: self.children.since(earlier.children) }
    }

    /// The time of the tasks that the events saw running for `running`. It is `None` if much of that
    /// was in children that still run, or if children that were not watched are mixed in.
    pub fn of_watched(self, running: Duration) -> Option<CpuTime> {
        // The events' time also runs while a hypervisor has the CPU, so the two never quite agree.
        let covers = |time: CpuTime| time.total() + ROUNDING >= running * 2 / 3;
        let with_children = self.own.plus(self.children);
        if covers(with_children) && with_children.total() <= running * 3 / 2 + ROUNDING {
            return Some(with_children);
        }
        covers(self.own).then_some(self.own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_count_only_when_they_are_what_the_events_saw() {
        let time = |seconds| CpuTime { user: Duration::from_secs(seconds), ..CpuTime::default() };
        let watched = |own, children| {
            Account { own: time(own), children: time(children) }.of_watched(Duration::from_secs(10))
        };
        assert_eq!(watched(1, 9), Some(time(10)));
        assert_eq!(watched(10, 50), Some(time(10)), "these children were not watched");
        assert_eq!(watched(1, 0), None, "the children still run");
    }
}
