//! One attempt to open a sampler's slots on every thread and CPU.

use std::collections::HashSet;

use tison_format::AttrFlags;

use super::Sampler;
use crate::error::During;
use crate::event_plan::Role;
use crate::negotiate::diagnose;
use crate::policy::Rings;
use crate::ring::Ring;
use crate::sources::Source;
use crate::system::threads_of;
use crate::{Counter, Error, Place, Scope, Target, negotiate};

/// A thread can escape only if its parent escaped the pass before, so a few passes are enough.
/// More would give the descendants of a busy thread one copy of the events for each.
const ENOUGH_PASSES: usize = 4;
/// Counting those in which a thread ended before we reached it, and so may have had a child.
const MOST_PASSES: usize = 64;

pub(super) struct Opening<'a> {
    sampler: &'a mut Sampler,
    scope: &'a Scope,
    rings: &'a Rings,
    ring_size: usize,
    /// For each slot. All descriptors of an event must agree, so only the first may change it.
    is_settled: Vec<bool>,
}

impl<'a> Opening<'a> {
    pub fn new(
        sampler: &'a mut Sampler,
        scope: &'a Scope,
        rings: &'a Rings,
        ring_size: usize,
    ) -> Self {
        let is_launched = matches!(scope.target, Target::Launched(_));
        for slot in &mut sampler.sources.slots {
            let is_first_level =
                [Role::Steady, Role::Level(sampler.controller.level)].contains(&slot.role);
            let is_due = slot.role == Role::Tracker || (is_first_level && sampler.starts_at_exec);
            let flags = &mut slot.event.attr.flags;
            let is_leader = flags.contains(AttrFlags::DISABLED);
            flags.set(AttrFlags::ENABLE_ON_EXEC, is_launched && is_leader && is_due);
        }
        let is_settled = vec![false; sampler.sources.slots.len()];
        Self { sampler, scope, rings, ring_size, is_settled }
    }

    /// Lists the threads again after opening them, since one that started meanwhile inherits the
    /// events only if its parent had them already.
    pub fn open_threads(mut self) -> Result<(), Error> {
        let mut seen = HashSet::new();
        let mut clean_passes = 0;
        let mut refusal = None;
        for pass in 0..MOST_PASSES {
            let mut threads = self.scope.tracked_threads();
            threads.retain(|&thread| seen.insert(thread));
            if threads.is_empty() || clean_passes == ENOUGH_PASSES {
                break;
            }
            self.sampler.may_overlap = pass > 0;
            let mut is_clean = true;
            for thread in threads {
                match self.open_thread(thread) {
                    Ok(()) => {}
                    Err(Error::NoProcess(_)) => is_clean = false,
                    Err(error @ Error::NotYours(_)) if self.scope.is_lenient => {
                        self.sampler.fallbacks.refused_threads += 1;
                        refusal = Some(error);
                    }
                    Err(Error::NotYours(thread)) => {
                        let mut chosen = self.scope.target.processes().iter().copied();
                        let typed = chosen.find(|&id| threads_of(id).contains(&thread));
                        return Err(Error::NotYours(typed.unwrap_or(thread)));
                    }
                    Err(error) => return Err(error),
                }
            }
            clean_passes += usize::from(is_clean);
        }
        let least_rings = if let Rings::OnCpus(cpus) = self.rings { cpus.len() } else { 1 };
        if let Some(&pid) = self.scope.target.processes().first()
            && self.sampler.rings.len() < least_rings
        {
            return Err(refusal.unwrap_or(Error::NoProcess(pid)));
        }
        match self.is_settled.iter().position(|is_settled| !is_settled) {
            Some(slot) => Err(Error::NoCpu(self.sampler.sources.slots[slot].event.name.clone())),
            None => Ok(()),
        }
    }

    fn open_thread(&mut self, thread: Option<i32>) -> Result<(), Error> {
        let Rings::OnCpus(cpus) = self.rings else {
            return self.open_at(thread, None, self.sampler.rings.len());
        };
        cpus.iter().enumerate().try_for_each(|(ring, &cpu)| self.open_at(thread, Some(cpu), ring))
    }

    /// Opens every slot that belongs on `thread` and `cpu`, to write to `ring`.
    fn open_at(&mut self, thread: Option<i32>, cpu: Option<u32>, ring: usize) -> Result<(), Error> {
        let mut sources: Vec<Source> = Vec::new();
        for (index, slot) in self.sampler.sources.slots.iter_mut().enumerate() {
            let leader = sources.iter().find(|source| source.slot == slot.leader);
            let mut place = Place { thread, cpu, cgroup: None };
            if slot.role != Role::Tracker {
                if !self.scope.is_sampled(thread, cpu.unwrap_or(0))
                    || slot
                        .event
                        .cpus
                        .as_ref()
                        .zip(cpu)
                        .is_some_and(|(own, cpu)| !own.contains(&cpu))
                    || (slot.leader != index && leader.is_none())
                {
                    continue;
                }
                if let (Some(Some(cgroup)), Some(cpu)) = (self.scope.cgroups.get(slot.group), cpu) {
                    place = cgroup.on(cpu);
                }
            }
            let event = &mut slot.event;
            let leader = leader.map(|source| &source.counter);
            let counter = if self.is_settled[index] {
                Counter::open(&event.attr, place, leader)
                    .map_err(|why| diagnose(event, place, why))?
            } else {
                // A refusal for one thread must not narrow the event for the next.
                let mut trial = event.clone();
                let counter = negotiate(&mut trial, place, leader)?;
                (*event, self.is_settled[index]) = (trial, true);
                counter
            };
            counter.apply_filter(event)?;
            let id = counter.id().during("read an event's id")?;
            sources.push(Source { counter, slot: index, id });
        }
        sources.into_iter().try_for_each(|source| self.connect(source, ring))
    }

    fn connect(&mut self, source: Source, ring: usize) -> Result<(), Error> {
        let by_cpu = &mut self.sampler.sources.by_cpu;
        if let Some(sources) = by_cpu.get_mut(ring) {
            source.counter.share_ring_of(&sources[0].counter).during("share a buffer")?;
            sources.push(source);
            return Ok(());
        }
        self.sampler.rings.push(match Ring::map(&source.counter, self.ring_size) {
            Err(why) if matches!(why.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => {
                return Err(Error::LockedMemory);
            }
            result => result.during("map the kernel's buffer")?,
        });
        by_cpu.push(vec![source]);
        Ok(())
    }
}
