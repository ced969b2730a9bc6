//! Opening a plan through ptrace: when that is asked for, or the kernel refuses perf events.

use anyhow::{Result, anyhow, bail};
use tison_capture::{Error, PtraceSampler, Rate, Refusal, Scope, Stacks, Target};
use tison_events::{Event, Group};
use tison_format::Header;

use crate::plan::unwinding_registers;
use crate::{Notice, Plan, StackCopies};

/// A prime. Each sample stops its thread for some tens of microseconds.
const DEFAULT_HERTZ: u64 = 199;
const LIMITS: &str = "ptrace samples one clock in commands and processes, without -b, -d, -W, -R, -s or --switch-events";

impl Plan {
    /// `error` is why the events `groups` did not open.
    pub(crate) fn fall_back_to_ptrace(
        &mut self,
        error: anyhow::Error,
        groups: Vec<Group>,
        scope: &Scope,
    ) -> Result<(PtraceSampler, Header)> {
        let is_on_tasks = !matches!(scope.target, Target::Cpus(_));
        let Some(refusal) = is_on_tasks.then(tison_capture::refusal_of_all_events).flatten() else {
            return Err(error);
        };
        self.groups = groups;
        match self.ptrace_event(scope)? {
            Some(_) if !PtraceSampler::REPAIRS_CALLS => Err(Error::OnlyUnrepaired(refusal).into()),
            Some(event) => self.open_ptrace_event(&event, scope, Some(refusal)),
            None => Err(anyhow!("{error:#}; without permission, {LIMITS}")),
        }
    }

    pub(crate) fn open_ptrace(&mut self, scope: &Scope) -> Result<(PtraceSampler, Header)> {
        match self.ptrace_event(scope)? {
            Some(event) => self.open_ptrace_event(&event, scope, None),
            None => bail!("{LIMITS}; leave out the rest, or --sampler ptrace"),
        }
    }

    /// The event, if ptrace can stand in for it.
    fn ptrace_event(&mut self, scope: &Scope) -> Result<Option<Event>> {
        if self.groups.is_empty() {
            self.groups = self.catalog.parse("task-clock")?;
        }
        self.apply_privilege();
        let [event] = &self.groups.concat()[..] else { return Ok(None) };
        Ok(PtraceSampler::can_sample(event, &self.sampling, scope).then(|| event.clone()))
    }

    fn open_ptrace_event(
        &mut self,
        event: &Event,
        scope: &Scope,
        refusal: Option<Refusal>,
    ) -> Result<(PtraceSampler, Header)> {
        let own = &event.overrides;
        self.sampling.is_rate_chosen |= own.frequency.is_some() || own.period.is_some();
        self.sampling = self.sampling.for_event(event);
        if !self.sampling.is_rate_chosen {
            self.sampling.rate = Rate::Frequency(DEFAULT_HERTZ);
        }
        // Only the kernel walks frame pointers.
        if self.sampling.stacks == Stacks::FramePointers {
            self.sampling.stacks = Stacks::Copied { size: None };
        }
        self.sampling.registers = unwinding_registers()?;
        let opened =
            PtraceSampler::open(event, &self.sampling, scope, self.copies == StackCopies::Kept);
        let sampler = opened.map_err(|error| match (error, refusal.clone()) {
            (Error::NotTraceable(ptrace), Some(events)) => Error::NoSampler { events, ptrace },
            (error, _) => error,
        })?;
        self.notices.insert(0, Notice::Ptrace(refusal));
        let mut features = tison_capture::machine_features();
        sampler.describe(&mut features);
        let header = Header::new(sampler.events(), features);
        Ok((sampler, header))
    }
}
