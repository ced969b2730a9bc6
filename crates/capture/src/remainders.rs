//! How much of each thread's count no sample covers.
//!
//! A thread starts a new period on each CPU and at each rate, and what is left of those periods when
//! it ends is never sampled. That is all of a thread that runs for less than one period.

use std::collections::HashMap;

use tison_format::{AttrFlags, Remainder};

use crate::event_plan::Slot;
use crate::thread_counts::FinalCount;

/// A remainder under one part in this many of its thread's count is not worth a record.
const NOTABLE_PART: u64 = 50;
/// When this many threads have ended without a count, the kernel does not give any.
const ENOUGH_SILENT_EXITS: u64 = 10;

/// An event's totals, in its own unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// The sum of its samples' periods.
    pub sampled: u64,
    /// The sum of the remainders that were recorded.
    pub unsampled: u64,
}

/// The accounts of one event.
pub(crate) struct Remainders {
    pub coverage: Coverage,
    /// `None` unless the event is a clock.
    clock: Option<ClockLimits>,
    threads: HashMap<i32, Thread>,
    has_final_counts: bool,
    exits: u64,
    /// The most that the threads which have ended can have left.
    limit_of_ended: u64,
}

struct ClockLimits {
    /// One for each rate.
    periods: Vec<u64>,
    cpus: usize,
    /// Whether it counts time in a mode in which it takes no samples.
    hides_time: bool,
}

#[derive(Default)]
struct Thread {
    accounts: Vec<Account>,
    state: State,
}

/// A thread's samples on one CPU.
#[derive(Default)]
struct Account {
    cpu: usize,
    sampled: u64,
    /// For a clock, the distinct periods among them.
    periods: Vec<u64>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Running,
    Ended,
    /// It had ended by the last sweep, so its count is not coming.
    Stale,
}

impl Remainders {
    /// For the user's event with the index `event`.
    pub fn new(slots: &[Slot], event: usize, cpus: usize) -> Self {
        let own = slots.iter().filter(|slot| slot.shown_as == event);
        let periods: Vec<_> =
            own.clone().filter_map(Slot::clock_period).map(|period| period as u64).collect();
        let hidden = AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_USER;
        let mut shown = own.filter(|slot| slot.is_shown());
        let hides_time = shown.any(|slot| slot.event.attr.flags.intersects(hidden));
        let is_clock = !periods.is_empty();
        Self::with_clock(is_clock.then_some(ClockLimits { periods, cpus, hides_time }))
    }

    fn with_clock(clock: Option<ClockLimits>) -> Self {
        Self {
            coverage: Coverage::default(),
            clock,
            threads: HashMap::new(),
            has_final_counts: false,
            exits: 0,
            limit_of_ended: 0,
        }
    }

    pub fn add_sample(&mut self, tid: i32, cpu: usize, period: u64) {
        self.coverage.sampled = self.coverage.sampled.saturating_add(period);
        let accounts = &mut self.threads.entry(tid).or_default().accounts;
        let index = accounts.iter().position(|account| account.cpu == cpu).unwrap_or_else(|| {
            accounts.push(Account { cpu, ..Account::default() });
            accounts.len() - 1
        });
        let account = &mut accounts[index];
        account.sampled = account.sampled.saturating_add(period);
        if self.clock.is_some() && !account.periods.contains(&period) {
            account.periods.push(period);
        }
    }

    /// The kernel reports a thread's exit just before its counts.
    pub fn note_exit(&mut self, tid: i32) {
        self.exits += 1;
        let on_one_cpu = self.limit(&Account::default());
        let limit = match (&self.clock, self.threads.get(&tid)) {
            (Some(clock), _) if !clock.hides_time => on_one_cpu.saturating_mul(clock.cpus as u64),
            (Some(_), Some(thread)) => thread.accounts.iter().map(|it| self.limit(it)).sum(),
            _ => on_one_cpu,
        };
        self.limit_of_ended = self.limit_of_ended.saturating_add(limit);
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.state = State::Ended;
        }
    }

    fn take_account(&mut self, tid: i32, cpu: usize) -> Option<Account> {
        let accounts = &mut self.threads.get_mut(&tid)?.accounts;
        let index = accounts.iter().position(|account| account.cpu == cpu)?;
        let account = accounts.swap_remove(index);
        if accounts.is_empty() {
            self.threads.remove(&tid);
        }
        Some(account)
    }

    /// Closes a thread's account on one CPU, once all of its samples have been added.
    pub fn close(&mut self, ended: &FinalCount) -> Option<Remainder> {
        self.has_final_counts = true;
        let &FinalCount { pid, tid, cpu, count, .. } = ended;
        let account = self.take_account(tid, cpu).unwrap_or_default();
        let unsampled = count.saturating_sub(account.sampled).min(self.limit(&account));
        if unsampled <= count / NOTABLE_PART {
            return None;
        }
        self.coverage.unsampled = self.coverage.unsampled.saturating_add(unsampled);
        Some(Remainder { pid, tid, count, unsampled })
    }

    /// Whether threads end without their counts, as they do from Linux 5.13 to 6.17, and
    /// when the twins have no rings.
    pub fn lacks_final_counts(&self) -> bool {
        !self.has_final_counts && self.exits >= ENOUGH_SILENT_EXITS
    }

    /// What all threads together have left since the last call, given their `total` count so far.
    pub fn close_together(&mut self, total: u64) -> Option<Remainder> {
        let so_far = total.saturating_sub(self.coverage.sampled).min(self.limit_of_ended);
        let unsampled = so_far.saturating_sub(self.coverage.unsampled);
        if unsampled == 0 {
            return None;
        }
        self.coverage.unsampled = so_far;
        Some(Remainder { pid: -1, tid: -1, count: unsampled, unsampled })
    }

    /// Forgets the threads that had ended by the last call.
    pub fn sweep(&mut self) {
        self.threads.retain(|_, thread| thread.state != State::Stale);
        for thread in self.threads.values_mut().filter(|thread| thread.state == State::Ended) {
            thread.state = State::Stale;
        }
    }

    /// The most that unfinished periods can hold. Time beyond that was hidden, or its samples lost.
    fn limit(&self, account: &Account) -> u64 {
        let Some(clock) = &self.clock else { return u64::MAX };
        if !clock.hides_time {
            clock.periods.iter().sum()
        } else if account.periods.is_empty() {
            clock.periods.iter().copied().max().unwrap_or(0)
        } else {
            account.periods.iter().sum()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn user_clock() -> Remainders {
        let clock = ClockLimits { periods: vec![100], cpus: 8, hides_time: true };
        Remainders::with_clock(Some(clock))
    }

    fn left_by(samples: usize, count: u64) -> Option<u64> {
        let mut remainders = user_clock();
        (0..samples).for_each(|_| remainders.add_sample(7, 0, 100));
        let ended = FinalCount { event: 0, cpu: 0, pid: 1, tid: 7, count, time: 0 };
        remainders.close(&ended).map(|remainder| remainder.unsampled)
    }

    #[test]
    fn only_an_unfinished_period_is_left() {
        assert_eq!(left_by(0, 60), Some(60));
        assert_eq!(left_by(2, 230), Some(30));
        assert_eq!(left_by(2, 1000), Some(100), "the rest was in the kernel");
        assert_eq!(left_by(100, 10_060), None, "it is small beside the thread");
    }

    #[test]
    fn without_final_counts_the_total_is_given_once() {
        let mut remainders = user_clock();
        remainders.add_sample(1, 0, 100);
        (10..30).for_each(|tid| remainders.note_exit(tid));
        assert!(remainders.lacks_final_counts());
        let mut left = |total| remainders.close_together(total).map(|it| it.unsampled);
        assert_eq!([left(1100), left(1100), left(9000)], [Some(1000), None, Some(1000)]);
    }
}
