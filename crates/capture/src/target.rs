//! What to watch.

use tison_format::range_list;
use tison_proc::Stat;

use crate::error::During;
use crate::system::threads_of;
use crate::{CpuTime, Error, cpus};

/// The tasks to watch. Threads and processes that they start are watched too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A [`HeldChild`](crate::HeldChild), from the moment of its exec.
    Launched(i32),
    /// Running processes, with all their threads.
    Processes(Vec<i32>),
    /// Running threads.
    Threads(Vec<i32>),
    /// Whatever runs on these CPUs, which are in ascending order.
    Cpus(Vec<u32>),
}

impl Target {
    /// The CPUs in `list`, such as `0,2-3`, or else all that are online.
    pub fn of_cpus(list: Option<&str>) -> Result<Self, Error> {
        let mut online = cpus::online().during("list the CPUs in /sys or /proc")?;
        let Some(list) = list else { return Ok(Self::Cpus(online)) };
        match cpus::parse_list(list) {
            Some(chosen) if chosen.iter().all(|cpu| online.contains(cpu)) => {
                online.retain(|cpu| chosen.contains(cpu));
                Ok(Self::Cpus(online))
            }
            _ => {
                let online = range_list(online.iter().map(|&cpu| cpu as usize));
                Err(Error::CpuList { list: list.into(), online })
            }
        }
    }

    /// The CPUs on which the tasks may come to run.
    pub fn cpus(&self) -> Result<Vec<u32>, Error> {
        match self {
            Self::Launched(_) => cpus::reachable(),
            Self::Processes(_) | Self::Threads(_) => cpus::online(),
            Self::Cpus(cpus) => Ok(cpus.clone()),
        }
        .during("list the CPUs in /sys or /proc")
    }

    /// The threads that exist now. CPUs are watched as a whole, and have none.
    pub fn threads(&self) -> Vec<i32> {
        match self {
            Self::Launched(pid) => vec![*pid],
            Self::Processes(pids) => pids.iter().flat_map(|&pid| threads_of(pid)).collect(),
            Self::Threads(threads) => threads.clone(),
            Self::Cpus(_) => Vec::new(),
        }
    }

    /// The CPU time that the tasks have used so far. `None` for CPUs, and once a task is gone.
    pub fn cpu_time(&self) -> Option<CpuTime> {
        self.sum_of(|stat| stat.own)
    }

    /// The same for the children that they have waited for.
    pub fn childrens_cpu_time(&self) -> Option<CpuTime> {
        self.sum_of(|stat| stat.children)
    }

    fn sum_of(&self, time: fn(&Stat) -> CpuTime) -> Option<CpuTime> {
        let mut total = CpuTime::default();
        self.processes().first()?;
        for &pid in self.processes() {
            let stat = match self {
                Self::Threads(_) => Stat::of_thread(pid)?,
                _ => Stat::of_process(pid)?,
            };
            total = total.plus(time(&stat));
        }
        Some(total)
    }

    /// A thread of each process that is watched.
    pub(crate) fn processes(&self) -> &[i32] {
        match self {
            Self::Launched(pid) => std::slice::from_ref(pid),
            Self::Processes(ids) | Self::Threads(ids) => ids,
            Self::Cpus(_) => &[],
        }
    }
}
