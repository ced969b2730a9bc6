//! The CPU time that a command spends on CPUs without a ring, after it has left its binding.
//!
//! The trackers run whenever it is on a CPU with a ring. One more event runs wherever it is.

use std::time::Duration;

use tison_format::{Attr, AttrFlags, ReadFormat};

use crate::counter::plain;
use crate::error::During;
use crate::{Counter, Error, Place};

/// Events are stopped and read one after the other, so their times differ by some microseconds.
const SKEW: Duration = Duration::from_millis(1);

/// A command's CPU time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strayed {
    /// On CPUs that have no ring.
    pub part: Duration,
    /// On all CPUs.
    pub whole: Duration,
}

/// Times a held command and its descendants, from its exec.
pub(crate) struct Everywhere(Counter);

impl Everywhere {
    pub fn open(pid: i32) -> Result<Self, Error> {
        let mut attr = plain(Attr::TYPE_SOFTWARE, Attr::CONFIG_DUMMY);
        attr.flags |= AttrFlags::INHERIT | AttrFlags::ENABLE_ON_EXEC;
        attr.read_format = ReadFormat::TOTAL_TIME_RUNNING;
        let place = Place { thread: Some(pid), ..Place::HERE };
        Counter::open(&attr, place, None).map(Self).during("time the command on all CPUs")
    }

    /// Call it before the trackers stop.
    pub fn stop(&self) {
        // An event that cannot be disabled is closed in a moment anyway.
        let _ = self.0.disable();
    }

    /// `tracked` is the sum of the trackers' running times, in nanoseconds.
    pub fn strayed(&self, tracked: u64) -> Option<Strayed> {
        let whole = Duration::from_nanos(self.0.read().ok()?.time_running?);
        let part = whole.saturating_sub(Duration::from_nanos(tracked));
        Some(Strayed { part: if part > SKEW { part } else { Duration::ZERO }, whole })
    }
}
