//! Cutting a run into slices of a round length.

use std::num::NonZeroU64;

use foldhash::HashMap;
use serde_json::{Value, json};
use tison_profile::{Profile, Row, Table, ThreadId};

const MOST_SLICES: u64 = 400;
/// With fewer samples in a slice, its height shows where the ticks fell and little else.
const FEWEST_SAMPLES: u64 = 8;
const UNKNOWN_DURATION: u64 = 1_000_000_000;

/// The slice to read a run of so many nanoseconds with: a power of ten that makes at least 100.
pub(crate) fn slice_for(duration: Option<u64>) -> NonZeroU64 {
    let longest = (duration.unwrap_or(UNKNOWN_DURATION) / 100).max(1);
    NonZeroU64::new(10_u64.pow(longest.ilog10())).unwrap_or(NonZeroU64::MIN)
}

pub(crate) struct Timeline {
    /// Each host has its own clock, so a thread's time counts from the first slice on its host.
    origins: Table<ThreadId, u64>,
    hosts: usize,
    /// The start of the last slice that was read.
    last: u64,
    slice: u64,
}

impl Timeline {
    /// `None` if a row has no time, or there are too few samples for two slices.
    pub fn new(profile: &Profile, rows: &[&Row], slice: NonZeroU64) -> Option<Self> {
        let host = |rank: Option<u32>| Some(profile.job.rank(rank?)?.host.as_str());
        let hosts: Table<ThreadId, _> =
            profile.threads.values().iter().map(|thread| host(thread.rank)).collect();
        let mut spans = HashMap::<_, (u64, u64)>::default();
        let mut samples = 0_u64;
        for row in rows {
            let time = row.time?;
            let (first, last) = spans.entry(hosts[row.thread]).or_insert((time, time));
            *first = time.min(*first);
            *last = time.max(*last);
            samples = samples.saturating_add(row.weight.samples);
        }
        let origins = hosts.values().iter().map(|host| spans.get(host).map_or(0, |span| span.0));
        let last = spans.values().map(|(first, last)| last - first).max().filter(|&it| it > 0)?;
        let mut timeline =
            Self { origins: origins.collect(), hosts: spans.len(), last, slice: slice.get() };
        while timeline.last / timeline.slice >= MOST_SLICES.min(samples / FEWEST_SAMPLES) {
            timeline = timeline.coarser()?;
        }
        Some(timeline)
    }

    /// With the next length in 1, 2, 5, 10, unless one slice would then hold everything.
    pub fn coarser(self) -> Option<Self> {
        let power = 10_u64.pow(self.slice.ilog10());
        let slice =
            power.checked_mul(if self.slice / power == 2 { 5 } else { self.slice / power * 2 })?;
        (slice <= self.last).then_some(Self { slice, ..self })
    }

    pub fn count(&self) -> u64 {
        self.last / self.slice + 1
    }

    pub fn slice_of(&self, row: &Row) -> u32 {
        row.time.map_or(0, |time| ((time - self.origins[row.thread]) / self.slice) as u32)
    }

    pub fn describe(&self) -> Value {
        json!({"slice": self.slice, "count": self.count(), "hosts": self.hosts})
    }
}
