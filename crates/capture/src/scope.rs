//! Whom to sample, and when.

use std::collections::VecDeque;
use std::fs;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use crate::system::{all_processes, threads_of};
use crate::{Cgroup, Control, Error, Target, cpus};

/// A target, and what narrows it.
#[derive(Debug)]
pub struct Scope {
    /// The tasks or CPUs.
    pub target: Target,
    /// For CPUs, each group's cgroup. A group beyond the end of the list has none.
    pub cgroups: Vec<Option<Cgroup>>,
    /// Whether processes that have gone, or may not be watched, are passed over.
    pub is_lenient: bool,
}

/// When the events are on.
#[derive(Debug, Default)]
pub struct Schedule {
    /// Times from the start, ascending and apart. `None` is the whole run.
    pub windows: Option<Vec<Range<Duration>>>,
    /// Where commands to switch them come from.
    pub control: Option<Control>,
}

impl Schedule {
    /// The window that has no pause.
    pub const WHOLE_RUN: Range<Duration> = Duration::ZERO..Duration::MAX;

    /// Whether the events may be off for a part of the run.
    pub fn has_pauses(&self) -> bool {
        self.windows.is_some() || self.control.is_some()
    }

    /// When to switch, and whether on.
    pub(crate) fn timeline(&self) -> VecDeque<(Duration, bool)> {
        let windows = self.windows.as_deref().unwrap_or(&[Self::WHOLE_RUN]);
        windows.iter().flat_map(|window| [(window.start, true), (window.end, false)]).collect()
    }
}

impl From<Target> for Scope {
    fn from(target: Target) -> Self {
        Self { target, cgroups: Vec::new(), is_lenient: false }
    }
}

impl Scope {
    /// The processes that the user `uid` has now, but for the caller.
    pub fn of_user(uid: u32) -> Self {
        let is_owned = |pid| fs::metadata(format!("/proc/{pid}")).is_ok_and(|it| it.uid() == uid);
        let mut pids = all_processes();
        pids.retain(|&pid| pid as u32 != std::process::id() && is_owned(pid));
        Self { is_lenient: true, ..Target::Processes(pids).into() }
    }

    /// The CPUs that need a ring. A process may map its code on a CPU that is not sampled.
    pub(crate) fn ring_cpus(&self) -> Result<Vec<u32>, Error> {
        match &self.target {
            Target::Cpus(chosen) => Ok(cpus::online().unwrap_or_else(|_| chosen.clone())),
            target => target.cpus(),
        }
    }

    /// The threads whose mappings matter, or one `None` for whole CPUs. The newest come first,
    /// as they are the likeliest to start more.
    pub(crate) fn tracked_threads(&self) -> Vec<Option<i32>> {
        if matches!(self.target, Target::Cpus(_)) {
            return vec![None];
        }
        let threads = self.target.processes().iter().flat_map(|&member| threads_of(member));
        threads.rev().map(Some).collect()
    }

    pub(crate) fn is_sampled(&self, thread: Option<i32>, cpu: u32) -> bool {
        match &self.target {
            Target::Cpus(chosen) => chosen.contains(&cpu),
            Target::Threads(chosen) => thread.is_some_and(|thread| chosen.contains(&thread)),
            Target::Launched(_) | Target::Processes(_) => true,
        }
    }

    /// Whether mappings must be followed where or before samples are taken.
    pub(crate) fn needs_tracker(&self) -> bool {
        matches!(self.target, Target::Cpus(_) | Target::Threads(_))
    }
}
