//! When a thread last left a CPU, and last got one.

use std::io;
use std::sync::atomic::{Ordering, fence};

use rustix::param::page_size;
use tison_format::{Attr, AttrFlags, SampleType};

use crate::counter::plain;
use crate::ring::Odometer;
use crate::{Clock, Counter, Place};

/// A header and a time.
const RECORD_SIZE: u64 = 16;
/// Among the misc bits of a header.
const OUT: u64 = 1 << (32 + 13);
const PREEMPTED: u64 = 1 << (32 + 14);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Switch {
    In(u64),
    Slept(u64),
    Preempted(u64),
    /// From before the log was opened.
    Unknown,
}

/// The end of a log at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct LastSwitches {
    pub previous: Switch,
    pub last: Switch,
    /// The number of switches so far.
    pub count: u64,
}

/// One thread's switches on all CPUs. Reading it takes no system call.
pub(super) struct SwitchLog(Odometer);

impl SwitchLog {
    /// `thread` is 0 for the caller.
    pub fn open(thread: i32, clock: Clock) -> io::Result<Self> {
        let mut attr = plain(Attr::TYPE_SOFTWARE, Attr::CONFIG_DUMMY);
        attr.flags -= AttrFlags::DISABLED;
        attr.flags |= AttrFlags::CONTEXT_SWITCH | AttrFlags::SAMPLE_ID_ALL;
        attr.flags |= AttrFlags::USE_CLOCKID | AttrFlags::WATERMARK;
        attr.sample_type = SampleType::TIME;
        attr.clockid = clock.id();
        // Nobody waits for it, so its wake-ups are as rare as they can be.
        attr.wakeup_events = page_size() as u32;
        let place = Place { thread: Some(thread), ..Place::HERE };
        Odometer::map(&Counter::open(&attr, place, None)?).map(Self)
    }

    /// Reads of memory stay on their side of this call.
    pub fn last_switches(&self) -> LastSwitches {
        fence(Ordering::SeqCst);
        let position = self.0.bytes();
        fence(Ordering::SeqCst);
        let switch = |age: u64| {
            let Some(start) = position.checked_sub(age * RECORD_SIZE) else {
                return Switch::Unknown;
            };
            let time = self.0.word_at(start + 8);
            match self.0.word_at(start) & (OUT | PREEMPTED) {
                0 => Switch::In(time),
                OUT => Switch::Slept(time),
                _ => Switch::Preempted(time),
            }
        };
        LastSwitches { previous: switch(2), last: switch(1), count: position / RECORD_SIZE }
    }
}
