//! Small facts from /proc, /sys and the clocks.

use std::fmt::Display;
use std::fs::{self, DirEntry};
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use rustix::time::{ClockId, Timespec, clock_gettime};

use crate::CpuTime;

/// A file that holds one value.
pub(crate) fn read_value<T: FromStr>(path: impl AsRef<Path>) -> Option<T> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// The value in the first line of the form `key: value`.
pub(crate) fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

/// The `status` of a task in /proc, whose name need not be UTF-8.
pub(crate) fn status_of(task: impl Display) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{task}/status")).ok()?).into())
}

/// What a task's `stat` in /proc tells.
pub(crate) struct Stat {
    pub parent: i32,
    pub own: CpuTime,
    /// That of the children that it has waited for.
    pub children: CpuTime,
}

impl Stat {
    pub fn of_process(pid: i32) -> Option<Self> {
        Self::read(format!("/proc/{pid}/stat"))
    }

    pub fn of_thread(tid: i32) -> Option<Self> {
        Self::read(format!("/proc/{tid}/task/{tid}/stat"))
    }

    fn read(path: String) -> Option<Self> {
        let stat = fs::read(path).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The name in parentheses may hold anything. These are the fields after it.
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let time = |index: usize| {
            let ticks = Duration::from_secs(fields.get(index)?.parse().ok()?);
            ticks.checked_div(rustix::param::clock_ticks_per_second() as u32)
        };
        Some(Self {
            parent: fields.get(1)?.parse().ok()?,
            own: CpuTime { user: time(11)?, system: time(12)? },
            children: CpuTime { user: time(13)?, system: time(14)? },
        })
    }

    pub fn time_with_children(&self) -> Duration {
        self.own.plus(self.children).total()
    }
}

/// The numbers of the entries of `folder` that are `prefix` and a number, in ascending order.
pub(crate) fn numbered<T: FromStr + Ord>(folder: &str, prefix: &str) -> Vec<T> {
    let number = |entry: DirEntry| entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok();
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut numbers: Vec<_> = entries.filter_map(number).collect();
    numbers.sort_unstable();
    numbers
}

pub(crate) fn all_processes() -> Vec<i32> {
    numbered("/proc", "")
}

/// In ascending order, and empty if the process is gone.
pub(crate) fn threads_of(pid: i32) -> Vec<i32> {
    numbered(&format!("/proc/{pid}/task"), "")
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

/// The CPU time of all of this process's threads.
pub fn own_cpu_time() -> Duration {
    Duration::from_nanos(nanoseconds(clock_gettime(ClockId::ProcessCPUTime)))
}

/// The CPU time of the calling thread.
pub(crate) fn thread_cpu_time() -> Duration {
    Duration::from_nanos(nanoseconds(clock_gettime(ClockId::ThreadCPUTime)))
}
