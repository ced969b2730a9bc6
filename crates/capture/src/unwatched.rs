//! The children that a process had before it was attached to. They do not inherit its events.

use std::collections::HashMap;
use std::time::Duration;

use tison_proc::Stat;

use crate::system::all_processes;
use crate::{Scope, Target};

/// Less than this can be a single tick of the kernel's accounting.
const LEAST_BUSY: Duration = Duration::from_millis(20);

/// The descendants of a target, each with its CPU time when they were listed.
#[derive(Default)]
pub struct Unwatched {
    targets: Vec<i32>,
    descendants: Vec<(i32, Duration)>,
}

/// Those of them that ran.
pub struct BusyChildren {
    /// The processes that were watched.
    pub targets: Vec<i32>,
    /// In ascending order.
    pub pids: Vec<i32>,
    /// Their CPU time since they were listed.
    pub cpu_time: Duration,
    /// Whether this user may watch all of them.
    pub may_be_watched: bool,
}

impl Unwatched {
    /// Call it before the events are opened. This process and its `command` are left out.
    pub fn list(scope: Option<&Scope>, command: Option<i32>) -> Self {
        let Some(Scope { target: Target::Processes(targets), is_lenient: false, .. }) = scope
        else {
            return Self::default();
        };
        let mut children: HashMap<i32, Vec<_>> = HashMap::new();
        for pid in all_processes() {
            let is_ours = pid as u32 == std::process::id() || Some(pid) == command;
            if !is_ours
                && !targets.contains(&pid)
                && let Some(stat) = Stat::of_process(pid)
            {
                children.entry(stat.parent).or_default().push((pid, stat.time_with_children()));
            }
        }
        let mut descendants = Vec::new();
        let mut parents = targets.clone();
        while let Some(parent) = parents.pop() {
            let found = children.remove(&parent).unwrap_or_default();
            parents.extend(found.iter().map(|&(pid, _)| pid));
            descendants.extend(found);
        }
        descendants.sort_unstable();
        Self { targets: targets.clone(), descendants }
    }

    /// `None` if they have hardly run since.
    pub fn busy(self) -> Option<BusyChildren> {
        let mut pids = Vec::new();
        let mut cpu_time = Duration::ZERO;
        for (pid, before) in self.descendants {
            let after = Stat::of_process(pid).map_or(before, |stat| stat.time_with_children());
            if after > before {
                pids.push(pid);
                cpu_time += after - before;
            }
        }
        // The kernel guards this link as it does events.
        let may_be_watched =
            pids.iter().all(|pid| std::fs::read_link(format!("/proc/{pid}/exe")).is_ok());
        let busy = BusyChildren { targets: self.targets, pids, cpu_time, may_be_watched };
        (cpu_time >= LEAST_BUSY).then_some(busy)
    }
}
