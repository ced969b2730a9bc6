//! Small facts from /proc, /sys and the clocks.

use std::fs;
use std::path::Path;
use std::str::FromStr;

use rustix::time::{ClockId, Timespec, clock_gettime};

/// A file that holds one value.
pub(crate) fn read_value<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// The value in the first line of the form `key: value`.
pub(crate) fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

/// The sysctl `kernel.perf_event_paranoid`.
pub fn paranoid_level() -> Option<i32> {
    read_value("/proc/sys/kernel/perf_event_paranoid")
}

/// The most samples a second that the kernel accepts now. It lowers this by itself under load.
pub fn highest_frequency() -> Option<u64> {
    read_value("/proc/sys/kernel/perf_event_max_sample_rate")
}

pub(crate) fn nanoseconds(time: Timespec) -> u64 {
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The monotonic clock's time, in nanoseconds.
pub fn now() -> u64 {
    nanoseconds(clock_gettime(ClockId::Monotonic))
}
