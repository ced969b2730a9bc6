//! Options, checked and with their defaults filled in. Nothing has been started yet.

use std::ops::Range;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use tison_capture::{Counting, Error, Request, Target, all_threads, living_thread_name};
use tison_events::{Group, Metric};
use tison_format::AttrFlags;

use super::Options;
use super::options::{Split, TargetOptions};
use crate::values::distinct;

/// What each further -d adds.
const DETAILS: [&str; 3] = [
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
];

pub struct Plan<'a> {
    pub options: &'a Options,
    /// `None` when the command is the target.
    pub target: Option<Target>,
    pub requests: Vec<Request>,
    /// Each metric, with the positions of its events among those of all requests.
    pub metrics: Vec<(Metric, Range<usize>)>,
    pub counting: Counting,
}

impl<'a> Plan<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        let timing = &options.timing;
        let target = target(options)?;
        let is_on_cpus = matches!(target, Some(Target::Cpus(_)));
        let split = options.split;
        ensure!(
            is_on_cpus || split.per_thread || split == Split::default(),
            "-A, --per-core, --per-die, --per-socket and --per-node sum by CPU; add -a or -C"
        );
        ensure!(
            timing.repeat == 1 || !options.command.is_empty() || timing.timeout.is_some(),
            "-r needs runs that end; give a command or --timeout"
        );
        let counting = Counting {
            inherits: !options.target.no_inherit,
            is_delayed: timing.delay > 0,
            has_intervals: timing.interval.is_some(),
            is_per_thread: split.per_thread,
        };
        let mut plan =
            Self { options, target, requests: Vec::new(), metrics: Vec::new(), counting };
        if !options.null {
            plan.choose_events(is_on_cpus)?;
        }
        Ok(plan)
    }

    fn choose_events(&mut self, is_on_cpus: bool) -> Result<()> {
        let options = self.options;
        let catalog = options.catalog.catalog();
        let mut groups = options.events.parse(&catalog)?;
        if groups.is_empty() && options.metrics.is_empty() {
            groups = catalog.parse(&default_events(is_on_cpus))?;
        }
        for list in DETAILS.iter().take(options.detailed.into()) {
            groups.extend(catalog.parse(list)?);
        }
        let mut metrics = Vec::new();
        for list in &options.metrics {
            metrics.extend(catalog.metrics(list)?);
        }

        let TargetOptions { cgroups, for_each_cgroup, .. } = &options.target;
        ensure!(
            is_on_cpus || cgroups.is_empty() && for_each_cgroup.is_empty(),
            "a cgroup is watched on CPUs; add -a or -C"
        );
        if cgroups.len() > 1 {
            self.add_with_own_cgroups(&groups, cgroups)?;
            metrics.iter().for_each(|metric| self.add_metric(metric, None));
            return Ok(());
        }
        let names: Vec<_> = cgroups.iter().chain(for_each_cgroup).collect();
        for position in 0..names.len().max(1) {
            let cgroup = names.get(position).copied();
            groups.iter().for_each(|group| self.add(group, cgroup));
            metrics.iter().for_each(|metric| self.add_metric(metric, cgroup));
        }
        Ok(())
    }

    fn add_with_own_cgroups(&mut self, groups: &[Group], cgroups: &[String]) -> Result<()> {
        let mut names = cgroups.iter();
        for group in groups {
            let own: Vec<_> = names.by_ref().take(group.len()).collect();
            ensure!(
                own.iter().all(|name| *name == own[0]),
                "the events of a group must be in one cgroup; repeat its name in -G for each"
            );
            self.add(group, own.first().copied());
        }
        ensure!(
            names.next().is_none(),
            "-G names more cgroups than there are events; --for-each-cgroup counts each event in each"
        );
        Ok(())
    }

    fn add(&mut self, group: &Group, cgroup: Option<&String>) {
        let mut group = group.clone();
        if self.options.all_user || self.options.all_kernel {
            for event in &mut group {
                event.attr.flags.set(AttrFlags::EXCLUDE_KERNEL, self.options.all_user);
                event.attr.flags.set(AttrFlags::EXCLUDE_USER, self.options.all_kernel);
                event.has_chosen_privilege = true;
            }
        }
        let cgroup = cgroup.filter(|name| !name.is_empty()).cloned();
        self.requests.push(Request { group, cgroup });
    }

    fn add_metric(&mut self, metric: &Metric, cgroup: Option<&String>) {
        let events = |plan: &Self| plan.requests.iter().map(|request| request.group.len()).sum();
        let first = events(self);
        metric.groups.iter().for_each(|group| self.add(group, cgroup));
        self.metrics.push((metric.clone(), first..events(self)));
    }

    /// What the heading says was counted.
    pub fn subject(&self) -> String {
        let list = |ids: &[i32]| ids.iter().map(i32::to_string).collect::<Vec<_>>().join(",");
        match (&self.options.target, &self.target) {
            (_, None) => {
                let words = self.options.command.iter().map(|word| word.to_string_lossy());
                format!("'{}'", words.collect::<Vec<_>>().join(" "))
            }
            (TargetOptions { pids, .. }, _) if !pids.is_empty() => {
                format!("process id '{}'", list(pids))
            }
            (TargetOptions { tids, .. }, _) if !tids.is_empty() => {
                format!("thread id '{}'", list(tids))
            }
            (TargetOptions { cpu: Some(cpus), .. }, _) => format!("'CPU(s) {cpus}'"),
            _ => "'system wide'".into(),
        }
    }

    /// Whether the target is the command, or tasks that were named.
    pub fn is_on_program(&self) -> bool {
        let TargetOptions { pids, tids, .. } = &self.options.target;
        self.target.is_none() || !pids.is_empty() || !tids.is_empty()
    }
}

fn target(options: &Options) -> Result<Option<Target>> {
    let TargetOptions { pids, tids, all_cpus, cpu, .. } = &options.target;
    let has_ended = |target: Target| has_ended(&target);
    if let Some(&gone) = (pids.iter().find(|&&pid| has_ended(Target::Processes(vec![pid]))))
        .or(tids.iter().find(|&&tid| has_ended(Target::Threads(vec![tid]))))
    {
        return Err(Error::NoProcess(gone).into());
    }
    let is_on_machine = *all_cpus || cpu.is_some() || options.command.is_empty();
    Ok(match (options.split.per_thread, is_on_machine) {
        _ if !pids.is_empty() => Some(Target::Processes(distinct(pids))),
        _ if !tids.is_empty() => Some(Target::Threads(distinct(tids))),
        (true, true) if cpu.is_none() => Some(Target::Threads(all_threads())),
        (true, _) => bail!("--per-thread needs threads that exist already; add -p, -t or -a"),
        (false, true) => Some(Target::of_cpus(cpu.as_deref())?),
        (false, false) => None,
    })
}

/// Whether none of a target's threads is left.
pub fn has_ended(target: &Target) -> bool {
    target.threads().into_iter().all(|thread| living_thread_name(thread).is_none())
}

fn default_events(is_on_cpus: bool) -> String {
    let clock = if is_on_cpus { "cpu-clock" } else { "task-clock" };
    let stalls = ["stalled-cycles-frontend", "stalled-cycles-backend"].into_iter();
    let folder = Path::new("/sys/bus/event_source/devices/cpu/events");
    let stalls = stalls.filter(|name| folder.join(name).exists());
    let stalls: String = stalls.map(|name| format!("{name},")).collect();
    format!(
        "{clock},context-switches,cpu-migrations,page-faults,cycles,{stalls}instructions,branches,\
         branch-misses"
    )
}
