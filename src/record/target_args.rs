//! The flags that say whom to sample.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use tison_capture::{Cgroup, Scope, Target};

use crate::arguments::values::{cpu_list, distinct};
use crate::output::counted;

#[derive(clap::Args, Clone, Debug, Default, PartialEq, Eq)]
pub struct TargetArgs {
    /// Sample running processes; a COMMAND such as `sleep 30` then only sets how long
    #[arg(short, long = "pid", value_name = "PID", value_delimiter = ',')]
    #[arg(value_parser = value_parser!(i32).range(1..))]
    pids: Vec<i32>,

    /// Sample running threads
    #[arg(short, long = "tid", value_name = "TID", value_delimiter = ',', conflicts_with = "pids")]
    #[arg(value_parser = value_parser!(i32).range(1..))]
    tids: Vec<i32>,

    /// Sample the running processes of a user, given by name or number
    #[arg(short, long, value_name = "USER")]
    uid: Option<String>,

    /// Sample whatever runs on any CPU
    #[arg(short, long)]
    all_cpus: bool,

    /// Sample whatever runs on these CPUs, as in 0,2-3
    #[arg(short = 'C', long = "cpu", value_name = "CPUS", value_parser = cpu_list)]
    cpus: Option<String>,

    /// Sample only this cgroup's tasks. With several names, each event gets the one in its place
    #[arg(short = 'G', long = "cgroup", value_name = "NAME", value_delimiter = ',')]
    #[arg(conflicts_with_all = ["pids", "tids", "uid"])]
    cgroups: Vec<String>,

    /// Leave out the threads and processes that the target starts
    #[arg(short = 'i', long)]
    no_inherit: bool,

    /// Follow the threads and processes that the target starts, even with -t
    #[arg(long, overrides_with = "no_inherit")]
    inherit: bool,
}

impl TargetArgs {
    /// Whether there is something to sample beside a command.
    pub fn is_given(&self) -> bool {
        Self { no_inherit: false, inherit: false, ..self.clone() } != Self::default()
    }

    /// These flags, with -a.
    pub fn on_all_cpus(self) -> Self {
        Self { all_cpus: true, ..self }
    }

    /// The user, if -u is what chooses the processes.
    pub fn user(&self) -> Result<Option<u32>> {
        let user = self.uid.as_deref().filter(|_| self.pids.is_empty() && self.tids.is_empty());
        user.map(user_id).transpose()
    }

    pub fn inherits(&self) -> bool {
        self.inherit || (!self.no_inherit && self.tids.is_empty())
    }

    /// `None` when the command is the target. `group_sizes` counts the events in each group. Where
    /// flags disagree the narrowest wins, as in perf.
    pub fn scope(&self, group_sizes: &[usize], notes: &mut Vec<String>) -> Result<Option<Scope>> {
        let has_cpus = self.all_cpus || self.cpus.is_some() || !self.cgroups.is_empty();
        let has_tasks = !self.pids.is_empty() || !self.tids.is_empty();
        if (has_tasks && self.uid.is_some()) || (has_cpus && (has_tasks || self.uid.is_some())) {
            let (winner, losers) = if has_tasks { ("-p or -t", "-u, -a") } else { ("-u", "-a") };
            notes.push(format!("{winner} chose what to sample, so {losers} and -C had no effect."));
        }
        Ok(Some(if !self.pids.is_empty() {
            Target::Processes(distinct(&self.pids)).into()
        } else if !self.tids.is_empty() {
            Target::Threads(distinct(&self.tids)).into()
        } else if let Some(user) = &self.uid {
            let scope = Scope::of_user(user_id(user)?);
            ensure!(
                !scope.target.threads().is_empty(),
                "the user {user} has no processes to sample"
            );
            scope
        } else if has_cpus {
            let target = Target::of_cpus(self.cpus.as_deref())?;
            Scope { cgroups: self.open_cgroups(group_sizes)?, ..target.into() }
        } else {
            return Ok(None);
        }))
    }

    /// A group is where its leader is.
    fn open_cgroups(&self, group_sizes: &[usize]) -> Result<Vec<Option<Cgroup>>> {
        let (names, events) = (&self.cgroups, group_sizes.iter().sum::<usize>());
        ensure!(
            names.len() <= events,
            "-G names {} cgroups for {}; repeat the event for each, as in \
             -e cycles,cycles -G a,b",
            names.len(),
            counted(events, "event")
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
