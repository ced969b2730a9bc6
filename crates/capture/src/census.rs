//! Where CPUs lie, and what threads there are.

use tison_proc::{field, status_of};

use crate::system::{all_processes, numbered, read_value, threads_of};

/// A CPU's place in the machine. A level that the kernel does not describe is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuPosition {
    /// Its package.
    pub socket: u32,
    /// Its die in that.
    pub die: u32,
    /// Its core in that.
    pub core: u32,
    /// Its NUMA node.
    pub node: u32,
}

impl CpuPosition {
    /// Reads it from /sys.
    pub fn of(cpu: u32) -> Self {
        let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
        let [socket, die, core] = ["physical_package_id", "die_id", "core_id"]
            .map(|name| read_value(format!("{folder}/topology/{name}")).unwrap_or(0));
        Self { socket, die, core, node: numbered(&folder, "node").first().copied().unwrap_or(0) }
    }
}

/// Every thread of every process.
pub fn all_threads() -> Vec<i32> {
    all_processes().into_iter().flat_map(threads_of).collect()
}

/// A thread's name, unless it has ended.
pub fn living_thread_name(thread: i32) -> Option<String> {
    let status = status_of(thread)?;
    let has_ended = field(&status, "State")?.starts_with(['Z', 'X']);
    field(&status, "Name").filter(|_| !has_ended).map(String::from)
}
