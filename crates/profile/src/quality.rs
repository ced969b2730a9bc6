//! What a profile cannot show.

use std::collections::BTreeMap;
use std::time::Duration;

/// Counts of trouble with the data. `None` is what the recording does not tell.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quality {
    /// Samples read, of all events.
    pub samples: u64,
    /// Samples that the kernel or the recorder dropped.
    pub lost: u64,
    /// Samples that the target's CPU time was due, and that its clock never took. A thread has none
    /// in the rest of its last period, or while it exits.
    pub missed: Option<u64>,
    /// Times that the kernel paused sampling because it took too long.
    pub throttles: u64,
    /// Samples whose stacks tison unwound. Only for these is it known whether they are whole.
    pub unwound: u64,
    /// Those of them that did not reach their root.
    pub truncated: u64,
    /// Those of the truncated ones that had more frames than a recording can hold.
    pub too_deep: u64,
    /// Those of the truncated ones that went on beyond their copy of the stack. The rest met code
    /// that cannot be unwound. Known only when the stacks were unwound just now.
    pub beyond_copy: u64,
    /// Those of the unwound ones with frames that were not in the sample's own copy of the stack.
    pub inferred: u64,
    /// Why most of the truncated ones are.
    pub cut: Option<Cut>,
    /// Samples without a name for the function that was running.
    pub unnamed: Option<u64>,
    /// The part of the target's CPU time that was in the kernel, when the kernel was not sampled.
    pub hidden_kernel: Option<TimeShare>,
    /// `kernel.perf_event_paranoid`, when it is what hid the kernel.
    pub paranoid_level: Option<i32>,
    /// The part of the run by which the target's CPU time falls short of it. Threads that ran at
    /// once make this less than the time for which none ran.
    pub off_cpu: Option<TimeShare>,
    /// The places where an instruction trace could not be followed, counted by their cause.
    pub gaps: Option<BTreeMap<String, u64>>,
}

/// Why stacks do not reach their root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// They have more frames than a recording can hold.
    TooDeep,
    /// They meet code with neither unwind tables nor frame pointers.
    NoTables,
    /// They go on beyond the copies of the stack, which are all that the recording has.
    ShortCopy,
    /// They go on beyond their copies, and the program's memory may not be read.
    MemoryRefused,
    /// They go on beyond their copies, where frames changed too fast to be inferred.
    ChangedTooFast,
    /// They go on beyond their copies, and inference was switched off.
    NotInferred,
}

/// A part of a length of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeShare {
    /// The part.
    pub part: Duration,
    /// The whole.
    pub whole: Duration,
}

impl Quality {
    /// The commonest cause of truncation among stacks that were unwound just now. `beyond_copy` is
    /// the cause for those that went on beyond their copies.
    pub fn main_cut(&self, beyond_copy: Cut) -> Option<Cut> {
        let lost_track = self.truncated.saturating_sub(self.beyond_copy + self.too_deep);
        let causes = [
            (self.too_deep, Cut::TooDeep),
            (lost_track, Cut::NoTables),
            (self.beyond_copy, beyond_copy),
        ];
        let (count, cut) = causes.into_iter().max_by_key(|&(count, _)| count)?;
        (count > 0).then_some(cut)
    }

    /// Adds another rank's figures. A share of time is then that of the ranks that tell it.
    pub(crate) fn merge(&mut self, other: &Self) {
        fn sum<T: Copy>(first: Option<T>, second: Option<T>, add: fn(T, T) -> T) -> Option<T> {
            first.into_iter().chain(second).reduce(add)
        }
        let add_shares = |first: TimeShare, second: TimeShare| TimeShare {
            part: first.part.saturating_add(second.part),
            whole: first.whole.saturating_add(second.whole),
        };
        self.add_counts(other);
        self.cut = self.cut.or(other.cut);
        self.paranoid_level = self.paranoid_level.or(other.paranoid_level);
        self.missed = sum(self.missed, other.missed, u64::saturating_add);
        self.unnamed = sum(self.unnamed, other.unnamed, u64::saturating_add);
        self.hidden_kernel = sum(self.hidden_kernel, other.hidden_kernel, add_shares);
        self.off_cpu = sum(self.off_cpu, other.off_cpu, add_shares);
        if let Some(others) = &other.gaps {
            let gaps = self.gaps.get_or_insert_default();
            for (cause, count) in others {
                *gaps.entry(cause.clone()).or_default() += count;
            }
        }
    }

    /// Adds the counts of other samples.
    pub fn add_counts(&mut self, other: &Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.lost = self.lost.saturating_add(other.lost);
        self.throttles = self.throttles.saturating_add(other.throttles);
        self.unwound = self.unwound.saturating_add(other.unwound);
        self.truncated = self.truncated.saturating_add(other.truncated);
        self.too_deep = self.too_deep.saturating_add(other.too_deep);
        self.beyond_copy = self.beyond_copy.saturating_add(other.beyond_copy);
        self.inferred = self.inferred.saturating_add(other.inferred);
    }
}
