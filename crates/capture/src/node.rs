//! A machine and this process's limits on it, as plain data.

use std::fs;

use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CapabilitySet, capabilities};
use tison_proc::field;

use crate::launcher::ranks_on_node;
use crate::system::read_value;
use crate::{cpus, paranoid_level};

/// What the policy may know of a machine. Sizes are in bytes, and `usize::MAX` is no limit.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    /// How many are online.
    pub cpus: usize,
    pub page: usize,
    pub memory: usize,
    /// The CPUs of this process's affinity. Empty if that is not known.
    pub binding: Vec<u32>,
    /// In a job, how many of its ranks share the machine.
    pub ranks: Option<usize>,
    /// What all of a user's processes together may lock in rings, for each CPU.
    pub user_lock_per_cpu: usize,
    /// What each process may lock beyond that.
    pub process_lock: usize,
    pub descriptors: usize,
}

impl Node {
    pub fn read() -> Self {
        let limit = |resource| getrlimit(resource).current.map_or(usize::MAX, |it| it as usize);
        let is_exempt = paranoid_level().is_some_and(|level| level < 0)
            || capabilities(None).is_ok_and(|it| it.effective.contains(CapabilitySet::IPC_LOCK));
        let user_kilobytes = read_value("/proc/sys/kernel/perf_event_mlock_kb").unwrap_or(516);
        Self {
            cpus: cpus::online().map_or(1, |cpus| cpus.len()),
            page: page_size(),
            memory: total_kilobytes().map_or(usize::MAX, |total| (total as usize) << 10),
            binding: cpus::bound(),
            ranks: ranks_on_node().map(|ranks| ranks as usize),
            user_lock_per_cpu: user_kilobytes << 10,
            process_lock: if is_exempt { usize::MAX } else { limit(Resource::Memlock) },
            descriptors: limit(Resource::Nofile),
        }
    }
}

pub(crate) fn kilobytes(meminfo: &str, key: &str) -> Option<u64> {
    field(meminfo, key)?.strip_suffix(" kB")?.parse().ok()
}

pub(crate) fn total_kilobytes() -> Option<u64> {
    kilobytes(&fs::read_to_string("/proc/meminfo").ok()?, "MemTotal")
}
