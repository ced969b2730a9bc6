//! Opening a plan's events, with what this machine allows in place of what it does not.

use std::mem;

use anyhow::{Result, ensure};
use tison_capture::{Concessions, Error, Sampler, Scope, Stacks, Target, never_fires};
use tison_events::{Event, Group};
use tison_format::{AttrFlags, EventDesc, Header, features};
use tison_profile::without_core_type;

use super::{Plan, rates};
use crate::output::counted;

impl Plan {
    /// Opens the chosen events, or else the best default that this machine has. `held` is the
    /// command's process, if there is a command.
    pub fn open(&mut self, held: Option<i32>) -> Result<(Sampler, Header, Target)> {
        ensure!(
            !self.groups.iter().flatten().any(Event::is_processor_trace),
            "intel_pt gives a trace and no samples; use it with `tison record`"
        );
        let mut scope = self.take_scope(held)?;
        let sampler = match self.groups.is_empty() {
            true => self.open_default(&mut scope),
            false => self.open_chosen(&mut scope),
        };
        let sampler = sampler.map_err(|error| self.blame_branches(error))?;
        refuse_silence(&sampler.events())?;
        let mut features = tison_capture::machine_features();
        sampler.describe(&mut features);
        if let Some(formats) = self.catalog.tracing_data(self.groups.iter().flatten())? {
            features.set(features::TRACING_DATA, formats);
        }
        let header = Header::new(sampler.events(), features);
        self.note_concessions(sampler.concessions(), &header);
        Ok((sampler, header, scope.target))
    }

    fn note_concessions(&mut self, concessions: Concessions, header: &Header) {
        if let Some(size) = concessions.ring_size {
            let copy = header.events().first().map_or(0, |event| event.attr.sample_stack_user);
            let stacks = format!(", with {} KB of stack a sample", copy >> 10);
            self.notes.push(format!(
                "Locked memory is short, so each CPU's buffer was {} KB{}. Raise `ulimit -l` for more.",
                size >> 10,
                if copy > 0 { &stacks } else { "" }
            ));
        }
        if concessions.is_confined {
            let text = "Locked memory is short, so threads that leave the CPUs of the rank's binding are not sampled.";
            self.notes.push(text.into());
        }
        if concessions.cannot_steer {
            let text = "Open files are short, so the rate was set once and not steered. Raise `ulimit -Hn`.";
            self.notes.push(text.into());
        }
        if let count @ 1.. = concessions.refused_threads {
            let threads = counted(count, "privileged thread");
            self.notes
                .push(format!("The recording leaves out {threads}, which may not be watched."));
        }
    }

    fn open_default(&mut self, scope: &mut Scope) -> Result<Sampler> {
        // A precise sample's address is from before the registers that unwinding starts from.
        let is_unwinding = matches!(self.sampling.stacks, Stacks::Copied { .. });
        self.groups = self.catalog.parse(if is_unwinding { "cycles" } else { "cycles:P" })?;
        // A hybrid processor has one event for each kind of core.
        if let Some(Some(cgroup)) = scope.cgroups.first() {
            scope.cgroups = vec![Some(cgroup.clone()); self.groups.len()];
        }
        let result = self.open_groups(scope);
        let cause = match result.as_ref().err().and_then(|error| error.downcast_ref()) {
            _ if self.has_branches() => return result,
            Some(Error::NoPmu { .. }) => "This machine exposes no hardware counters (PMU)",
            Some(Error::Unsupported { .. }) => "This processor cannot sample cycles",
            _ => return result,
        };
        let clock =
            if matches!(scope.target, Target::Cpus(_)) { "cpu-clock" } else { "task-clock" };
        self.notes.push(format!("{cause}, so the event is {clock} instead of cycles."));
        self.groups = self.catalog.parse(clock)?;
        self.open_groups(scope)
    }

    /// Tries what the user allowed or an older kernel needs, when the events do not open as given.
    fn open_chosen(&mut self, scope: &mut Scope) -> Result<Sampler> {
        let result = self.open_groups(scope);
        let error = result.as_ref().err().and_then(|error| error.downcast_ref());
        if !matches!(error, Some(Error::Unsupported { .. })) {
            return result;
        }
        let is_read = self.groups.iter().flatten().any(|event| event.samples_group);
        let is_weak = |group: &Group| group.len() > 1 && group.iter().any(|event| event.is_weak);
        if is_read && mem::take(&mut self.sampling.inherits) {
            let text = "Before Linux 6.12, :S cannot follow new threads, so they were left out.";
            self.notes.push(text.into());
        } else if let Some(index) = self.groups.iter().position(is_weak) {
            let members = self.groups[index].clone();
            self.notes
                .push(format!("The group of {} did not fit, and was split.", members[0].name));
            if let Some(cgroup) = scope.cgroups.get(index).cloned() {
                scope.cgroups.splice(index..=index, vec![cgroup; members.len()]);
            }
            self.groups.splice(index..=index, members.into_iter().map(|event| vec![event]));
        } else {
            return result;
        }
        self.open_chosen(scope)
    }

    pub(super) fn apply_privilege(&mut self) {
        for event in self.groups.iter_mut().flatten().filter(|_| !self.excluded.is_empty()) {
            event.attr.flags -= AttrFlags::EXCLUDE_USER | AttrFlags::EXCLUDE_KERNEL;
            event.attr.flags |= self.excluded;
            event.has_chosen_privilege = true;
        }
    }

    fn open_groups(&mut self, scope: &mut Scope) -> Result<Sampler> {
        self.apply_privilege();
        for event in self.groups.iter_mut().flatten() {
            event.overrides.max_stack = event.overrides.max_stack.or(self.depth);
        }
        let mut warnings = Vec::new();
        rates::check(&self.groups, &self.sampling, &mut warnings)?;
        let sampler = loop {
            match Sampler::open(&self.groups, &self.sampling, scope, self.schedule.has_pauses()) {
                Err(Error::NoCpu(name)) if self.drop_core_type_of(&name, scope) => {}
                opened => break opened?,
            }
        };
        self.notes.extend(warnings);
        Ok(sampler)
    }

    /// Drops the events of a type of core that the target has none of, as with `-C 0` or in a
    /// cpuset. Returns false unless the event `name` is sampled on another type too.
    fn drop_core_type_of(&mut self, name: &str, scope: &mut Scope) -> bool {
        let common_name = |name: &str| without_core_type(name).unwrap_or_else(|| name.into());
        let cpus = scope.target.cpus().unwrap_or_default();
        let is_outside = |event: &Event| {
            let is_inside = event.cpus.iter().flatten().any(|cpu| cpus.contains(cpu));
            event.is_hybrid && !is_inside
        };
        let mut inside = self.groups.iter().flatten().filter(|event| !is_outside(event));
        if !inside.any(|event| event.is_hybrid && common_name(&event.name) == common_name(name)) {
            return false;
        }
        let count = self.groups.len();
        while let Some(index) = self.groups.iter().position(|group| is_outside(&group[0])) {
            self.groups.remove(index);
            if index < scope.cgroups.len() {
                scope.cgroups.remove(index);
            }
        }
        self.groups.len() < count
    }

    fn has_branches(&self) -> bool {
        !self.sampling.branches.is_empty() || self.sampling.stacks == Stacks::BranchRecords
    }

    fn blame_branches(&self, error: anyhow::Error) -> anyhow::Error {
        match error.downcast_ref() {
            Some(Error::NoPmu { event } | Error::Unsupported { event, .. })
                if self.has_branches() =>
            {
                anyhow::anyhow!(
                    "cannot record branches with {event}: that needs a hardware event, and a \
                     processor with such branch records (LBR or BRBE), which most virtual machines \
                     hide; leave out -b, -j and --call-graph lbr, and use -g for stacks"
                )
            }
            _ => error,
        }
    }
}

/// Refuses a run that could not give a single sample.
fn refuse_silence(events: &[EventDesc]) -> Result<(), Error> {
    if !events.iter().all(|event| never_fires(&event.attr)) {
        return Ok(());
    }
    let level = tison_capture::level_that_hides_kernel();
    Err(Error::KernelOnly { event: events[0].name.clone(), level })
}
