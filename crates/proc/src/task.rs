//! A task's `stat`, `status` and `schedstat`.

use std::fmt::Display;
use std::fs;
use std::ops::Range;
use std::time::Duration;

/// Time on a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuTime {
    /// In user space.
    pub user: Duration,
    /// In the kernel.
    pub system: Duration,
}

impl CpuTime {
    /// In both modes.
    pub fn total(self) -> Duration {
        self.user + self.system
    }

    /// The sum of two.
    pub fn plus(self, other: Self) -> Self {
        Self { user: self.user + other.user, system: self.system + other.system }
    }

    /// What was used after `earlier`.
    pub fn since(self, earlier: Self) -> Self {
        let user = self.user.saturating_sub(earlier.user);
        Self { user, system: self.system.saturating_sub(earlier.system) }
    }
}

/// A task's name need not be UTF-8.
fn read(task: impl Display, file: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(format!("/proc/{task}/{file}")).ok()?).into())
}

/// The value in the first line of the form `key: value`.
pub fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
}

/// The `status` of a task, for [`field`].
pub fn status_of(task: impl Display) -> Option<String> {
    read(task, "status")
}

/// The pid of a task's parent.
pub fn parent_of(pid: i32) -> Option<i32> {
    field(&status_of(pid)?, "PPid")?.parse().ok()
}

/// How long a task has waited for a CPU.
pub fn time_queued(pid: i32) -> Option<Duration> {
    Some(Duration::from_nanos(read(pid, "schedstat")?.split(' ').nth(1)?.parse().ok()?))
}

/// What a task's `stat` tells.
pub struct Stat {
    /// The pid of its parent.
    pub parent: i32,
    /// Its CPU time.
    pub own: CpuTime,
    /// That of the children that it has waited for.
    pub children: CpuTime,
    /// When it started, since the boot.
    pub started: Duration,
    /// The memory that /proc shows as its command line.
    pub arguments: Option<Range<usize>>,
}

impl Stat {
    /// With the times of all its threads.
    pub fn of_process(pid: impl Display) -> Option<Self> {
        Self::parse(&read(pid, "stat")?)
    }

    /// With the times of this thread alone.
    pub fn of_thread(tid: i32) -> Option<Self> {
        Self::parse(&read(tid, &format!("task/{tid}/stat"))?)
    }

    fn parse(stat: &str) -> Option<Self> {
        // The name in parentheses may hold anything. The fields after it start with the third.
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3);
        let address = |number| field(number)?.parse().ok();
        let time = |number| {
            let ticks = Duration::from_secs(field(number)?.parse().ok()?);
            ticks.checked_div(rustix::param::clock_ticks_per_second() as u32)
        };
        Some(Self {
            parent: field(4)?.parse().ok()?,
            own: CpuTime { user: time(14)?, system: time(15)? },
            children: CpuTime { user: time(16)?, system: time(17)? },
            started: time(22)?,
            arguments: address(48).zip(address(49)).map(|(start, end)| start..end),
        })
    }

    /// The sum of both CPU times.
    pub fn time_with_children(&self) -> Duration {
        self.own.plus(self.children).total()
    }
}
