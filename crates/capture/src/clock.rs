//! The clock that stamps records.

use rustix::time::{ClockId, DynamicClockId, clock_getres, clock_gettime_dynamic};
use tison_format::Attr;
use tison_format::features::{self, Features};

use crate::system::nanoseconds;

const NAMES: [(i32, &[&str]); 5] = [
    (libc::CLOCK_MONOTONIC, &["monotonic", "mono"]),
    (libc::CLOCK_MONOTONIC_RAW, &["monotonic_raw", "raw"]),
    (libc::CLOCK_REALTIME, &["realtime", "real"]),
    (libc::CLOCK_BOOTTIME, &["boottime", "boot"]),
    (libc::CLOCK_TAI, &["tai"]),
];

/// One of the clocks with which the kernel can stamp records. The default is the monotonic one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock(i32);

impl Default for Clock {
    fn default() -> Self {
        Self(libc::CLOCK_MONOTONIC)
    }
}

impl Clock {
    /// Takes a number, or a name in any letter case, with or without `CLOCK_`.
    pub fn named(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let name = text.strip_prefix("clock_").unwrap_or(&text);
        let is_meant = |id| text.parse() == Ok(id);
        let found = NAMES.into_iter().find(|&(id, names)| names.contains(&name) || is_meant(id));
        found.map(|(id, _)| Self(id))
    }

    /// The clock of an event that a [`Sampler`](crate::Sampler) opened.
    pub fn of(attr: &Attr) -> Self {
        let mut clocks = NAMES.into_iter().map(|(id, _)| Self(id));
        clocks.find(|clock| clock.id() == attr.clockid).unwrap_or_default()
    }

    /// In nanoseconds.
    pub fn now(self) -> u64 {
        let id = match self.0 {
            libc::CLOCK_MONOTONIC_RAW => DynamicClockId::Known(ClockId::MonotonicRaw),
            libc::CLOCK_REALTIME => DynamicClockId::Known(ClockId::Realtime),
            libc::CLOCK_BOOTTIME => DynamicClockId::Boottime,
            libc::CLOCK_TAI => DynamicClockId::Tai,
            _ => DynamicClockId::Known(ClockId::Monotonic),
        };
        // The kernel would have refused an event on a clock that it lacks.
        clock_gettime_dynamic(id).map_or(0, nanoseconds)
    }

    pub(crate) fn id(self) -> i32 {
        self.0
    }

    /// Sets the sections that give its resolution, and relate it to the time of day.
    pub(crate) fn describe(self, features: &mut Features) {
        const VERSION: i32 = 1;
        // They all count with the same hardware.
        let resolution = nanoseconds(clock_getres(ClockId::Monotonic));
        features.set(features::CLOCKID, resolution.to_le_bytes().to_vec());
        let head = [VERSION, self.id()].map(i32::to_le_bytes).concat();
        let times = [Self(libc::CLOCK_REALTIME).now(), self.now()].map(u64::to_le_bytes).concat();
        features.set(features::CLOCK_DATA, [head, times].concat());
    }
}
