//! Running processes by name, and their children. This process and its own are never among them.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use tison_proc::parent_of;

use crate::system::{all_processes, may_read, threads_of};
use crate::{Error, Scope, Target, living_thread_name};

/// The processes that `-p` stands for.
#[derive(Clone, Debug, Default)]
pub struct Family {
    /// Those that were given by pid or by name.
    pub given: Vec<i32>,
    /// Their descendants.
    pub children: Vec<i32>,
    /// Descendants, and others of a given name, that are privileged or another user's.
    pub foreign: Vec<i32>,
}

impl Family {
    /// Each of `words` is a name, or pids with spaces between them.
    pub fn find(words: &[String], has_children: bool) -> Result<Self, Error> {
        let mut given = BTreeSet::new();
        let mut foreign = Vec::new();
        for word in words {
            if let Ok(pids) =
                word.split_whitespace().map(str::parse).collect::<Result<Vec<i32>, _>>()
            {
                given.extend(pids);
                continue;
            }
            let (own, others): (Vec<_>, Vec<_>) =
                processes_named(word).into_iter().partition(|&pid| may_read(pid));
            if own.is_empty() {
                return Err(others
                    .first()
                    .map_or(Error::NoName(word.clone()), |&pid| Error::NotYours(pid)));
            }
            given.extend(own);
            foreign.extend(others);
        }
        let given = Vec::from_iter(given);
        let has_ended =
            |&pid: &i32| threads_of(pid).into_iter().all(|tid| living_thread_name(tid).is_none());
        if let Some(&gone) = given.iter().find(|pid| has_ended(pid)) {
            return Err(Error::NoProcess(gone));
        }
        let mut children = if has_children { descendants(&given) } else { Vec::new() };
        children.retain(|pid| !has_ended(pid));
        foreign.extend(children.extract_if(.., |pid| !may_read(*pid)));
        foreign.sort_unstable();
        foreign.dedup();
        Ok(Self { given, children, foreign })
    }

    /// All that can be watched.
    pub fn target(&self) -> Target {
        Target::Processes([&self.given[..], &self.children].concat())
    }

    /// A child may end before it is watched, and a service's master may be root's.
    pub fn scope(&self) -> Scope {
        Scope { is_lenient: !self.children.is_empty(), ..self.target().into() }
    }
}

/// The processes that the thread `tid` has started.
pub(crate) fn children_of(tid: i32) -> Vec<i32> {
    let mut children: Vec<i32> =
        match fs::read_to_string(format!("/proc/{tid}/task/{tid}/children")) {
            Ok(list) => list.split_whitespace().filter_map(|pid| pid.parse().ok()).collect(),
            Err(_) if Path::new("/proc/thread-self/children").exists() => Vec::new(),
            // A kernel without CONFIG_PROC_CHILDREN. A process's first thread stands for all.
            Err(_) => {
                all_processes().into_iter().filter(|&pid| parent_of(pid) == Some(tid)).collect()
            }
        };
    children.retain(|&pid| pid as u32 != std::process::id());
    children
}

/// The children of `pids`, their children and so on, but none of `pids`.
pub(crate) fn descendants(pids: &[i32]) -> Vec<i32> {
    let mut family = pids.to_vec();
    let mut next = 0;
    while let Some(&pid) = family.get(next) {
        let mut children: Vec<_> = threads_of(pid).into_iter().flat_map(children_of).collect();
        children.retain(|child| !pids.contains(child));
        family.extend(children);
        next += 1;
    }
    family.split_off(pids.len())
}

/// The processes that have this name, or run a program of this name, as `pidof` finds them.
fn processes_named(name: &str) -> Vec<i32> {
    let is_named = |&pid: &i32| {
        let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
        living_thread_name(pid).is_some_and(|own| own == name || program.ends_with(name))
    };
    let others = all_processes().into_iter().filter(|&pid| pid as u32 != std::process::id());
    others.filter(is_named).collect()
}
