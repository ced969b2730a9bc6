//! Opening a list of events on a target, with one ring for each CPU.

mod opening;

use std::sync::Arc;

use rustix::process::{Resource, getrlimit};
use tison_events::Group;
use tison_format::features::{self, Features};
use tison_format::{Attr, AttrFlags, BranchType, EventDesc, Header};

use self::opening::Opening;
use crate::cost::{Cost, Effort};
use crate::event_plan::{EventPlan, Slot, shown_events};
use crate::intake::Intake;
use crate::rate_levels::{self, Budget, RateController};
use crate::ring::Ring;
use crate::sources::Sources;
use crate::steering::Steering;
use crate::system::threads_of;
use crate::thread_counts::{ThreadCounts, TwinPlan};
use crate::threads::Threads;
use crate::{
    Batches, Clock, Drain, Error, Pace, Sampling, Schedule, Scope, Target, memlock, queue,
    synthesize,
};

const BUDGET_LEVELS: usize = 5;
/// Each rate level is copied for each CPU whenever a thread starts, and shifted for each thread. Past
/// these numbers, varying the period costs more than it is worth.
const MOST_CPUS_TO_VARY: usize = 32;
const MOST_PLACES_TO_VARY: usize = 512;
/// For the output, and the binaries that are read while recording.
const SPARE_DESCRIPTORS: usize = 16;

/// Where a [`Sampler`] had to settle for less.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fallbacks {
    /// The bytes in each ring, if the limit on locked memory made them fewer than was good.
    pub ring_size: Option<usize>,
    /// Whether the limit on open files left a budget with one rate for the whole run.
    pub cannot_steer: bool,
    /// Threads that were passed over because they may not be watched.
    pub refused_threads: usize,
    /// Whether a rank's share of locked memory left rings only for the CPUs that it is bound to.
    pub is_confined: bool,
}

/// Events that are open and not yet running.
pub struct Sampler {
    target: Target,
    sources: Sources,
    /// In the order of the CPUs in `sources`.
    rings: Vec<Ring>,
    thread_counts: ThreadCounts,
    controller: RateController,
    cost: Option<Cost>,
    fallbacks: Fallbacks,
    /// Whether exec starts the samples, and not only the tracking.
    starts_at_exec: bool,
    /// Whether a thread may have both inherited the events and been given its own.
    may_overlap: bool,
}

impl Sampler {
    /// Opens `groups`, which is not empty, with rings as large and as many rate levels as the limits
    /// allow. With `has_pauses`, they can follow a [`Schedule`] that has some.
    pub fn open(
        groups: &[Group],
        sampling: &Sampling,
        scope: &Scope,
        has_pauses: bool,
    ) -> Result<Self, Error> {
        let gone = scope.target.processes().iter().find(|&&pid| threads_of(pid).is_empty());
        if let Some(&pid) = gone.filter(|_| !scope.is_lenient) {
            return Err(Error::NoProcess(pid));
        }
        let mut cpus = scope.ring_cpus()?;
        let sizes = groups.iter().flatten().map(|e| sampling.for_event(e).ring_sizes(cpus.len()));
        let [mut ring_size, mut enough, least] =
            sizes.reduce(|a, b| [0, 1, 2].map(|index| a[index].max(b[index]))).unwrap_or_default();
        let is_launched = matches!(scope.target, Target::Launched(_));
        let is_confined = is_launched && memlock::confine(&mut cpus, least);
        if sampling.ring_size.is_none() {
            let share = memlock::share(cpus.len());
            ring_size = ring_size.min(share.modest).min(share.allowed).max(least);
            enough = enough.min(share.modest);
        }
        let places = scope.tracked_threads().len() * cpus.len();
        let plan = EventPlan {
            groups,
            sampling,
            ring_size,
            levels: &[1.0],
            has_blind_spots: has_pauses || scope.needs_tracker(),
            is_attaching: !is_launched && !matches!(scope.target, Target::Cpus(_)),
        };
        let budget = budget(&plan)?;
        let mut most_levels = match budget {
            Some(_) => BUDGET_LEVELS,
            None if cpus.len() > MOST_CPUS_TO_VARY || places > MOST_PLACES_TO_VARY => 1,
            None => 2,
        };
        let has_levels = groups.iter().any(|group| sampling.changes_rate_of(&group[0]));
        loop {
            let levels = match budget {
                Some(budget) => budget.levels(most_levels),
                None if has_levels => rate_levels::around_one(most_levels),
                None => vec![1.0],
            };
            let slots = EventPlan { ring_size, levels: &levels, ..plan }.slots();
            let needed = places * slots.len() + SPARE_DESCRIPTORS;
            let mut sampler = Self {
                target: scope.target.clone(),
                sources: Sources { slots, by_cpu: Vec::new(), twins: Vec::new() },
                thread_counts: ThreadCounts::default(),
                rings: Vec::new(),
                fallbacks: Fallbacks {
                    ring_size: (ring_size < enough).then_some(ring_size),
                    cannot_steer: budget.is_some() && levels.len() == 1,
                    refused_threads: 0,
                    is_confined,
                },
                controller: RateController::new(levels, budget),
                cost: budget.map(|budget| budget.cost),
                starts_at_exec: is_launched && !has_pauses,
                may_overlap: false,
            };
            let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
            let opened = match most_levels > 1 && needed as u64 > limit {
                true => Err(Error::TooManyFiles),
                false => Opening::new(&mut sampler, scope, &cpus, ring_size).open_threads(),
            };
            match opened {
                Err(Error::LockedMemory) if ring_size > least => ring_size /= 2,
                Err(Error::TooManyFiles) if most_levels > 1 => most_levels /= 2,
                Err(Error::TooManyFiles) => return Err(Error::FileLimit { needed, limit }),
                Err(error) => return Err(error),
                Ok(()) => {
                    sampler.open_twins(scope, &cpus, (limit as usize).saturating_sub(needed));
                    return Ok(sampler);
                }
            }
        }
    }

    /// The oldest threads come first, as the likeliest to start others.
    fn open_twins(&mut self, scope: &Scope, cpus: &[u32], spare_descriptors: usize) {
        let mut threads: Vec<_> = scope.tracked_threads().into_iter().rev().flatten().collect();
        threads.retain(|&thread| scope.is_sampled(Some(thread), 0));
        let plan = TwinPlan {
            slots: &self.sources.slots,
            threads: &threads,
            cpus,
            spare_descriptors,
            starts_at_exec: self.starts_at_exec,
        };
        (self.thread_counts, self.sources.twins) = ThreadCounts::open(&plan);
    }

    /// The events as the kernel accepted them. Each stands for all of its levels.
    pub fn events(&self) -> Vec<EventDesc> {
        let mut events = shown_events(&self.sources.slots);
        for (source, slot) in self.sources.iter() {
            events[slot.shown_as].ids.push(source.id);
        }
        events
    }

    /// Sets the sections that tell of the clock, the groups and branch records.
    pub fn describe(&self, features: &mut Features) {
        let slots = &self.sources.slots;
        let events = shown_events(&self.sources.slots);
        Clock::of(&events[0].attr).describe(features);
        if events.iter().any(|event| has_branch_samples(&event.attr)) {
            features.set(features::BRANCH_STACK, Vec::new());
        }
        let shown: Vec<_> = slots.iter().filter(|slot| slot.is_shown()).collect();
        let groups = shown.chunk_by(|a, b| a.group == b.group).filter(|group| group.len() > 1);
        let describe = |group: &[&Slot]| features::Group {
            name: "{anon_group}".into(),
            leader: group[0].shown_as as u32,
            members: group.len() as u32,
        };
        let groups: Vec<_> = groups.map(describe).collect();
        if !groups.is_empty() {
            features.set_groups(&groups);
        }
    }

    /// Where it had to settle for less.
    pub fn fallbacks(&self) -> Fallbacks {
        self.fallbacks
    }

    /// Starts sampling; a launched target starts at its exec. The first batch describes what
    /// existed before, with records of time 0. With `is_prompt`, batches are milliseconds apart
    /// after a task or a mapping starts.
    pub fn start(self, schedule: Schedule, is_prompt: bool) -> Result<(Drain, Batches), Error> {
        let header = Arc::new(Header::new(self.events(), Features::default()));
        let (sender, mut batches) = queue::new();
        let slots_by_id = self.sources.iter().map(|(source, _)| (source.id, source.slot));
        let mut intake =
            Intake::new(Arc::clone(&header), self.may_overlap.then(|| slots_by_id.collect()));
        intake.threads = Threads::new(&self.sources, self.thread_counts);
        let describe =
            || batches.start_with(synthesize::existing_state(&self.target, header.events()));
        let steering = Steering::new(self.sources, self.controller, schedule, self.starts_at_exec);
        let drain =
            Drain::spawn(self.rings, steering, intake, sender, self.cost, is_prompt, describe)?;
        Ok((drain, batches))
    }
}

/// A record of calls is a stack, and makes no profile of branches.
fn has_branch_samples(attr: &Attr) -> bool {
    let kinds = attr.branch_sample_type;
    !kinds.is_empty() && !kinds.contains(BranchType::CALL_STACK)
}

fn budget(plan: &EventPlan) -> Result<Option<Budget>, Error> {
    let Pace::Budget(share) = plan.sampling.pace else { return Ok(None) };
    let events = shown_events(&plan.slots());
    let timed = events.iter().filter(|event| event.attr.flags.contains(AttrFlags::FREQ));
    let full_rate = timed.map(|event| event.attr.sample_period as f64).sum();
    let cost = Cost::measure(&events, Effort::Careful)?;
    Ok(Some(Budget { share, full_rate, cost }))
}
