//! Whom to sample, when it is not a command.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use tison_capture::{Cgroup, Family, Scope, Target};

use crate::Notice;

/// Where several are given the narrowest wins, as in perf.
#[derive(Clone, Debug, Default)]
pub struct Targets {
    /// Running processes, by pid or name.
    pub pids: Vec<String>,
    /// Running threads.
    pub tids: Vec<i32>,
    /// The running processes of a user, by name or number.
    pub user: Option<String>,
    /// Whatever runs on any CPU.
    pub has_all_cpus: bool,
    /// Whatever runs on these CPUs, as in `0,2-3`.
    pub cpus: Option<String>,
    /// One cgroup for all events, or one for each.
    pub cgroups: Vec<String>,
    /// Whether the threads and processes that the target starts are left out.
    pub omits_children: bool,
}

impl Targets {
    /// Whether there is something to sample beside a command.
    pub fn is_given(&self) -> bool {
        self.has_tasks() || self.user.is_some() || self.has_cpus()
    }

    fn has_tasks(&self) -> bool {
        !self.pids.is_empty() || !self.tids.is_empty()
    }

    fn has_cpus(&self) -> bool {
        self.has_all_cpus || self.cpus.is_some() || !self.cgroups.is_empty()
    }

    /// The user, if that is what chooses the processes.
    pub(crate) fn uid(&self) -> Result<Option<u32>> {
        self.user.as_deref().filter(|_| !self.has_tasks()).map(user_id).transpose()
    }

    /// `None` when the command is the target. `group_sizes` counts the events in each group.
    pub(crate) fn scope(
        &self,
        group_sizes: &[usize],
        notices: &mut Vec<Notice>,
    ) -> Result<Option<Scope>> {
        if self.has_tasks() && (self.user.is_some() || self.has_cpus()) {
            notices.push(Notice::TasksChosen);
        } else if self.user.is_some() && self.has_cpus() {
            notices.push(Notice::UserChosen);
        }
        Ok(Some(if !self.pids.is_empty() {
            let family = Family::find(&self.pids, !self.omits_children)?;
            if !family.children.is_empty() || !family.foreign.is_empty() {
                notices.push(Notice::Family {
                    children: family.children.len(),
                    foreign: family.foreign.clone(),
                });
            }
            family.scope()
        } else if !self.tids.is_empty() {
            Target::Threads(self.tids.clone()).into()
        } else if let Some(user) = &self.user {
            let scope = Scope::of_user(user_id(user)?);
            ensure!(
                !scope.target.threads().is_empty(),
                "the user {user} has no processes to sample"
            );
            scope
        } else if self.has_cpus() {
            let target = Target::of_cpus(self.cpus.as_deref())?;
            Scope { cgroups: self.open_cgroups(group_sizes)?, ..target.into() }
        } else {
            return Ok(None);
        }))
    }

    /// A group is where its leader is.
    fn open_cgroups(&self, group_sizes: &[usize]) -> Result<Vec<Option<Cgroup>>> {
        let names = &self.cgroups;
        let events: usize = group_sizes.iter().sum();
        ensure!(
            names.len() <= events,
            "-G names {} cgroups for {events} event{}; repeat the event for each, as in \
             -e cycles,cycles -G a,b",
            names.len(),
            if events == 1 { "" } else { "s" }
        );
        let mut leader = 0;
        let open = |size: &usize| {
            let name = names.get(if names.len() == 1 { 0 } else { leader });
            leader += size;
            name.filter(|name| !name.is_empty()).map(|name| Cgroup::open(name)).transpose()
        };
        Ok(group_sizes.iter().filter(|_| !names.is_empty()).map(open).collect::<Result<_, _>>()?)
    }
}

/// `id` knows the users of a directory service, which a static binary cannot look up.
fn user_id(user: &str) -> Result<u32> {
    user.parse().or_else(|_| {
        let answer = Command::new("id").args(["-u", "--", user]).output();
        let answer = answer.context("cannot run `id` to look up a user; give -u a number")?;
        let number = String::from_utf8_lossy(&answer.stdout).trim().parse().ok();
        number.with_context(|| format!("there is no user `{user}`; give -u a name or a number"))
    })
}
