//! Noticing a user's processes that have not inherited the events.

use std::collections::HashSet;
use std::fs;

use tison_capture::{Scope, Target};
use tison_proc::parent_of;

pub(crate) struct UserProcesses {
    uid: u32,
    /// Those that were given the events, and their descendants.
    watched: HashSet<i32>,
    /// Those that started while the events were being opened, and so may or may not have them.
    doubtful: HashSet<i32>,
}

impl UserProcesses {
    pub fn new(uid: u32) -> Self {
        Self { uid, watched: HashSet::new(), doubtful: HashSet::new() }
    }

    pub fn uid(&self) -> u32 {
        self.uid
    }

    /// Whether this is another user, whose processes we could never watch.
    pub fn is_forbidden(&self) -> bool {
        let own = rustix::process::geteuid();
        let is_privileged = || own.is_root() || may_watch(1);
        own.as_raw() != self.uid && !is_privileged() && !self.processes().into_iter().any(may_watch)
    }

    /// Starts afresh, with the processes to open the events on. Without any, our own stands in.
    pub fn scope(&mut self) -> Scope {
        let mut pids = self.processes();
        pids.retain(|&pid| may_watch(pid));
        self.watched = pids.iter().copied().collect();
        if pids.is_empty() {
            pids.push(std::process::id() as i32);
        }
        Scope { is_lenient: true, ..Target::Processes(pids).into() }
    }

    /// Call it once the events are open.
    pub fn note_opened(&mut self) {
        let pids = self.processes().into_iter();
        self.doubtful = pids.filter(|pid| !self.watched.contains(pid)).collect();
    }

    /// Whether a process has come that needs events of its own.
    pub fn has_newcomer(&mut self) -> bool {
        let alive: HashSet<i32> = self.processes().into_iter().collect();
        self.watched.retain(|pid| alive.contains(pid));
        let new = alive.into_iter().filter(|&pid| !self.watched.contains(&pid) && may_watch(pid));
        let mut new: Vec<_> = new.filter_map(|pid| Some((pid, parent_of(pid)?))).collect();
        let is_heir = |all: &Self, &(pid, parent): &(i32, i32)| {
            all.watched.contains(&parent) && !all.doubtful.contains(&pid)
        };
        while let Some(index) = new.iter().position(|process| is_heir(self, process)) {
            self.watched.insert(new.swap_remove(index).0);
        }
        !new.is_empty()
    }

    fn processes(&self) -> Vec<i32> {
        match Scope::of_user(self.uid).target {
            Target::Processes(pids) => pids,
            _ => Vec::new(),
        }
    }
}

/// The kernel guards this link as it does events. Zombies and its own threads have none.
fn may_watch(pid: i32) -> bool {
    fs::read_link(format!("/proc/{pid}/exe")).is_ok()
}
