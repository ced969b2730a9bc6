//! What to watch.

use std::fs;
use std::time::Duration;

use crate::error::During;
use crate::{CpuTime, Error, cpus};

/// The tasks to watch. Threads and processes that they start are watched too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A [`HeldChild`](crate::HeldChild), from the moment of its exec.
    Launched(i32),
    /// Running processes, with all their threads.
    Processes(Vec<i32>),
}

impl Target {
    /// The CPUs on which the tasks may come to run.
    pub fn cpus(&self) -> Result<Vec<u32>, Error> {
        match self {
            Self::Launched(_) => cpus::reachable(),
            Self::Processes(_) => cpus::online(),
        }
        .during("list the CPUs in /sys")
    }

    /// The threads that exist now.
    pub fn threads(&self) -> Vec<i32> {
        match self {
            Self::Launched(pid) => vec![*pid],
            Self::Processes(pids) => pids.iter().flat_map(|&pid| threads_of(pid)).collect(),
        }
    }

    /// The CPU time that the processes have used so far. `None` once one of them is gone.
    pub fn cpu_time(&self) -> Option<CpuTime> {
        let mut total = CpuTime::default();
        for pid in self.processes() {
            let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
            let stat = String::from_utf8_lossy(&stat);
            // The name in parentheses may hold anything. utime is the twelfth field after it.
            let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11);
            let mut next = || {
                let ticks = Duration::from_secs(fields.next()?.parse().ok()?);
                ticks.checked_div(rustix::param::clock_ticks_per_second() as u32)
            };
            total.user += next()?;
            total.system += next()?;
        }
        Some(total)
    }

    pub(crate) fn processes(&self) -> &[i32] {
        match self {
            Self::Launched(pid) => std::slice::from_ref(pid),
            Self::Processes(pids) => pids,
        }
    }
}

/// In ascending order, and empty if the process is gone.
pub(crate) fn threads_of(pid: i32) -> Vec<i32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut threads: Vec<i32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    threads.sort_unstable();
    threads
}
