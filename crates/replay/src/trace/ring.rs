//! What is known of the CPU or the thread that a ring traces, as far as it has been decoded.

use tison_format::{AuxTrace, Header, SampleId, TimeConversion};

use super::pace::Pace;
use crate::synthesis::{has_time, traced_attr};

pub(super) struct Ring {
    /// `None` for the ring of a thread.
    pub cpu: Option<u32>,
    /// The pid and tid that run. Either is -1 if it is not known.
    pub thread: (i32, i32),
    /// `None` if the trace has no time.
    pub conversion: Option<TimeConversion>,
    /// Whether time moves only with TSC packets, and may be far behind.
    pub has_coarse_time: bool,
    /// The time stamp counter, and the same in nanoseconds.
    pub counter: u64,
    pub time: u64,
    /// Whether tracing is on.
    pub is_on: bool,
    /// Whether threads may come and go unseen.
    pub is_blind: bool,
    pub pace: Pace,
}

impl Ring {
    pub fn new(header: &Header, first: &AuxTrace) -> Self {
        let info = header.trace.clone().unwrap_or_default();
        let config = traced_attr(header).map_or(0, |attr| attr.config);
        let cpu = u32::try_from(first.cpu).ok();
        let tid = first.tid;
        let has_time = has_time(header);
        Self {
            cpu,
            thread: (-1, if cpu.is_some() { -1 } else { tid }),
            conversion: has_time.then_some(info.conversion),
            has_coarse_time: has_time && config & (info.mtc_bit | info.cyc_bit) == 0,
            counter: 0,
            time: 0,
            is_on: false,
            is_blind: info.is_snapshot,
            pace: Pace::default(),
        }
    }

    /// Whether a record about a ring is about this one.
    pub fn owns(&self, stamp: &SampleId) -> bool {
        match self.cpu {
            Some(_) => stamp.cpu == self.cpu,
            None => stamp.thread.is_some_and(|(_, tid)| tid == self.thread.1),
        }
    }

    /// The time stamp counter and the same in nanoseconds, if the trace has time.
    #[inline]
    pub fn moment(&self) -> Option<(u64, u64)> {
        self.conversion.map(|_| (self.counter, self.time))
    }
}
