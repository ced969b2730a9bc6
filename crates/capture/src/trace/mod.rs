//! Recording with Intel PT. It has none of sampling's stages, as the trace is only copied.

mod area;
mod rounds;
mod settings;

use tison_events::{Event, ProcessorTrace};
use tison_format::{Attr, EventDesc, PtInfo};

use crate::error::During;
use crate::negotiate::diagnose;
use crate::ring::Ring;
use crate::{Counter, Error, Place, Scope, Target, negotiate};
use area::Area;
pub use rounds::{Round, Rounds, TraceStats};
pub use settings::{Snapshots, Tracing};

/// Indices of the two events.
const TRACE: usize = 0;
const TRACKER: usize = 1;

/// The rings of one CPU or thread, and what writes to them.
struct Buffer {
    ring: Ring,
    /// `None` on a CPU that is only tracked.
    area: Option<Area>,
    /// With the index of its event. The first owns the rings.
    counters: Vec<(usize, Counter)>,
    /// Where that one is open.
    place: Place,
}

impl Buffer {
    fn of(&self, event: usize) -> impl Iterator<Item = &Counter> {
        self.counters.iter().filter(move |(own, _)| *own == event).map(|(_, counter)| counter)
    }
}

/// A trace that is open and not yet running.
pub struct Tracer {
    tracing: Tracing,
    target: Target,
    events: [Event; 2],
    ids: [Vec<u64>; 2],
    info: PtInfo,
    buffers: Vec<Buffer>,
}

impl Tracer {
    /// Opens `trace` on `scope`. With `has_pauses`, it can follow a schedule that has some.
    /// `on_attempt` sees each event's attr before the kernel does.
    pub fn open(
        trace: &ProcessorTrace,
        tracing: Tracing,
        scope: &Scope,
        has_pauses: bool,
        on_attempt: impl FnMut(&Attr),
    ) -> Result<Self, Error> {
        let events = tracing.events(&trace.event, &scope.target, has_pauses);
        events.iter().map(|event| &event.attr).for_each(on_attempt);
        let target = scope.target.clone();
        let info = trace.info.clone();
        let mut tracer =
            Self { tracing, target, events, ids: Default::default(), info, buffers: Vec::new() };
        let cpus = match tracing.is_per_thread {
            true => vec![None],
            false => scope.ring_cpus()?.into_iter().map(Some).collect(),
        };
        for thread in scope.tracked_threads() {
            let open = |&cpu| tracer.open_at(Place { thread, cpu, cgroup: None }, scope);
            match cpus.iter().try_for_each(open) {
                Err(Error::NoProcess(_)) => {}
                Err(Error::NotYours(_)) if scope.is_lenient => {}
                result => result?,
            }
        }
        match tracer.ids[TRACE].is_empty() {
            true => Err(Error::NoProcess(scope.target.processes().first().copied().unwrap_or(0))),
            false => Ok(tracer),
        }
    }

    /// The events as the kernel accepted them.
    pub fn events(&self) -> Vec<EventDesc> {
        let describe = |(event, ids): (&Event, &Vec<u64>)| EventDesc {
            name: event.name.clone(),
            attr: event.attr.clone(),
            ids: ids.clone(),
        };
        self.events.iter().zip(&self.ids).map(describe).collect()
    }

    /// What a decoder needs to know.
    pub fn info(&self) -> PtInfo {
        let conversion = self.buffers[0].ring.time_conversion();
        PtInfo {
            conversion: conversion.unwrap_or_default(),
            has_conversion: conversion.is_some(),
            switches: match self.target {
                _ if self.tracing.is_per_thread => 0,
                Target::Cpus(_) => 3,
                _ => 2,
            },
            is_snapshot: self.tracing.snapshots.is_some(),
            is_per_cpu: !self.tracing.is_per_thread,
            filter: self.events[TRACE].filter.clone().unwrap_or_default().into(),
            ..self.info.clone()
        }
    }

    fn open_at(&mut self, place: Place, scope: &Scope) -> Result<(), Error> {
        // Without a CPU, only the thread decides.
        if scope.is_sampled(place.thread, place.cpu.unwrap_or(0)) {
            self.open_event(TRACE, place)?;
        }
        self.open_event(TRACKER, place)
    }

    fn open_event(&mut self, index: usize, place: Place) -> Result<(), Error> {
        let event = &mut self.events[index];
        // All descriptors of an event must agree, so only the first may change it.
        let counter = match self.ids[index].is_empty() {
            true => negotiate(event, place, None),
            false => {
                Counter::open(&event.attr, place, None).map_err(|why| diagnose(event, place, why))
            }
        };
        let counter = counter.map_err(blame_other_tracer)?;
        counter.apply_filter(event).map_err(|_| Error::AddressFilter)?;
        self.ids[index].push(counter.id().during("read an event's id")?);
        self.connect(index, counter, place)
    }

    fn connect(&mut self, event: usize, counter: Counter, place: Place) -> Result<(), Error> {
        let is_shared = |buffer: &Buffer| {
            buffer.place == place || (place.cpu.is_some() && buffer.place.cpu == place.cpu)
        };
        let position = self.buffers.iter().position(is_shared);
        let buffer = match position {
            Some(position) => &mut self.buffers[position],
            None => {
                let ring = mapped(Ring::map(&counter, self.tracing.sizes().0))?;
                self.buffers.push(Buffer { ring, area: None, counters: Vec::new(), place });
                self.buffers.last_mut().expect("one was just added")
            }
        };
        if let Some((_, owner)) = buffer.counters.first() {
            counter.share_ring_of(owner).during("share a buffer")?;
        }
        if event == TRACE && buffer.area.is_none() {
            let size = self.tracing.sizes().1;
            let overwrites = self.tracing.snapshots.is_some();
            buffer.area = Some(mapped(Area::map(&counter, &buffer.ring, size, overwrites))?);
        }
        buffer.counters.push((event, counter));
        Ok(())
    }
}

fn mapped<T>(result: std::io::Result<T>) -> Result<T, Error> {
    match result {
        Err(why) if matches!(why.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => {
            Err(Error::TraceMemory)
        }
        result => result.during("map the kernel's buffer"),
    }
}

fn blame_other_tracer(error: Error) -> Error {
    match error {
        Error::Unsupported { reason, .. } if reason.raw_os_error() == Some(libc::EBUSY) => {
            Error::TraceBusy
        }
        error => error,
    }
}
