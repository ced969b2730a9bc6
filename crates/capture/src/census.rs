//! Where CPUs lie, and what threads there are.

use std::fs;

use crate::system::{field, read_value};
use crate::target::threads_of;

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
        Self { socket, die, core, node: numbered(&folder, "node").next().unwrap_or(0) }
    }
}

/// The numbers of the entries of `folder` that are `prefix` and a number.
fn numbered(folder: &str, prefix: &str) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(move |entry| entry.file_name().to_str()?.strip_prefix(prefix)?.parse().ok())
}

/// Every thread of every process.
pub fn all_threads() -> Vec<i32> {
    numbered("/proc", "").flat_map(|pid| threads_of(pid as i32)).collect()
}

/// A thread's name, unless it has ended.
pub fn living_thread_name(thread: i32) -> Option<String> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let has_ended = field(&status, "State")?.starts_with(['Z', 'X']);
    field(&status, "Name").filter(|_| !has_ended).map(String::from)
}
