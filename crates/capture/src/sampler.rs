//! Opening a list of events on a target, with one ring for each CPU.

use std::collections::HashSet;
use std::sync::Arc;

use tison_events::{Event, Group};
use tison_format::features::Features;
use tison_format::{AttrFlags, EventDesc, Header, SampleType};

use crate::error::During;
use crate::intake::Intake;
use crate::negotiate::diagnose;
use crate::ring::Ring;
use crate::target::threads_of;
use crate::{
    Batches, Counter, Drain, Error, Place, Sampling, Target, negotiate, queue, synthesize,
};

/// One event alone reports mappings and tasks, or each record would come several times.
const TRACKING: AttrFlags = AttrFlags::MMAP
    .union(AttrFlags::MMAP2)
    .union(AttrFlags::BUILD_ID)
    .union(AttrFlags::COMM)
    .union(AttrFlags::COMM_EXEC)
    .union(AttrFlags::TASK)
    .union(AttrFlags::KSYMBOL);

/// A thread can escape only if its parent escaped the pass before, so a few passes are enough.
const MOST_PASSES: usize = 4;

/// An open event on one thread and one CPU.
pub(crate) struct Source {
    pub counter: Counter,
    /// An index into the list of events.
    pub event: usize,
    pub id: u64,
}

/// A CPU's ring, and all that writes to it.
pub(crate) struct Channel {
    pub ring: Ring,
    /// The first one owns the ring.
    pub sources: Vec<Source>,
}

/// Events that are open and not yet running.
pub struct Sampler {
    target: Target,
    /// Each event, with the index of its group's leader.
    events: Vec<(Event, usize)>,
    cpus: Vec<u32>,
    /// In the order of `cpus`.
    channels: Vec<Channel>,
    ring_size: usize,
    is_shrunk: bool,
    /// Whether a thread may have both inherited the events and been given its own.
    may_overlap: bool,
}

impl Sampler {
    /// Opens `groups`, with rings as large as the limit on locked memory allows.
    pub fn open(groups: &[Group], sampling: &Sampling, target: &Target) -> Result<Self, Error> {
        if let Target::Processes(pids) = target
            && let Some(&pid) = pids.iter().find(|&&pid| threads_of(pid).is_empty())
        {
            return Err(Error::NoProcess(pid));
        }
        let cpus = target.cpus()?;
        for (attempt, ring_size) in sampling.ring_sizes(cpus.len()).enumerate() {
            let mut sampler = Self {
                target: target.clone(),
                events: configure(groups, sampling, target, ring_size),
                cpus: cpus.clone(),
                channels: Vec::new(),
                ring_size,
                is_shrunk: attempt > 0,
                may_overlap: false,
            };
            match sampler.open_threads() {
                Err(Error::LockedMemory) => {}
                result => return result.map(|()| sampler),
            }
        }
        Err(Error::LockedMemory)
    }

    /// Lists the threads again after opening them, since one that started meanwhile inherits the
    /// events only if its parent had them already.
    fn open_threads(&mut self) -> Result<(), Error> {
        let mut seen = HashSet::new();
        for pass in 0..MOST_PASSES {
            let mut threads = self.target.threads();
            threads.retain(|&thread| seen.insert(thread));
            if threads.is_empty() {
                break;
            }
            self.may_overlap = pass > 0;
            for thread in threads {
                match (0..self.cpus.len()).try_for_each(|slot| self.open_at(thread, slot)) {
                    Ok(()) | Err(Error::NoProcess(_)) => {}
                    Err(error) => return Err(error),
                }
            }
        }
        match self.target.processes().first() {
            Some(&pid) if self.channels.len() < self.cpus.len() => Err(Error::NoProcess(pid)),
            _ => Ok(()),
        }
    }

    /// Opens every event on `thread` and the CPU at `slot`.
    fn open_at(&mut self, thread: i32, slot: usize) -> Result<(), Error> {
        let place = Place { thread: Some(thread), cpu: Some(self.cpus[slot]), cgroup: None };
        let mut sources: Vec<Source> = Vec::new();
        for (index, (event, leader)) in self.events.iter_mut().enumerate() {
            let leader = sources.get(*leader).map(|source| &source.counter);
            // All descriptors of an event must agree, so only the first may change it.
            let counter = if self.channels.is_empty() {
                negotiate(event, place, leader)?
            } else {
                Counter::open(&event.attr, place, leader)
                    .map_err(|why| diagnose(event, place, why))?
            };
            let id = counter.id().during("read an event's id")?;
            sources.push(Source { counter, event: index, id });
        }
        for source in sources {
            if let Some(channel) = self.channels.get_mut(slot) {
                source
                    .counter
                    .share_ring_of(&channel.sources[0].counter)
                    .during("share a buffer")?;
                channel.sources.push(source);
                continue;
            }
            let ring = match Ring::map(&source.counter, self.ring_size) {
                Err(why) if matches!(why.raw_os_error(), Some(libc::EPERM | libc::ENOMEM)) => {
                    return Err(Error::LockedMemory);
                }
                result => result.during("map the kernel's buffer")?,
            };
            self.channels.push(Channel { ring, sources: vec![source] });
        }
        Ok(())
    }

    fn sources(&self) -> impl Iterator<Item = &Source> {
        self.channels.iter().flat_map(|channel| &channel.sources)
    }

    /// The events as the kernel accepted them.
    pub fn events(&self) -> Vec<EventDesc> {
        let describe = |(event, _): &(Event, usize)| EventDesc {
            name: event.name.clone(),
            attr: event.attr.clone(),
            ids: Vec::new(),
        };
        let mut events: Vec<_> = self.events.iter().map(describe).collect();
        self.sources().for_each(|source| events[source.event].ids.push(source.id));
        events
    }

    /// The bytes in each ring, if the limit on locked memory made them fewer than was best.
    pub fn shrunk_ring_size(&self) -> Option<usize> {
        self.is_shrunk.then_some(self.ring_size)
    }

    /// Starts sampling; a launched target starts at its exec. The first batch describes what
    /// existed before, with records of time 0. With `is_prompt`, batches are milliseconds apart.
    pub fn start(self, is_prompt: bool) -> Result<(Drain, Batches), Error> {
        let header = Arc::new(Header::new(self.events(), Features::default()));
        let (sender, mut batches) = queue::new();
        let intake = Intake::new(Arc::clone(&header), self.may_overlap);
        let is_running = !matches!(self.target, Target::Launched(_));
        let drain = Drain::spawn(self.channels, intake, sender, is_running, is_prompt)?;
        // Only now, so that whatever changes meanwhile is reported by the kernel.
        batches.start_with(synthesize::existing_state(&self.target, header.events()));
        Ok((drain, batches))
    }
}

fn configure(
    groups: &[Group],
    sampling: &Sampling,
    target: &Target,
    ring_size: usize,
) -> Vec<(Event, usize)> {
    let is_launched = matches!(target, Target::Launched(_));
    let needs_ids = !is_launched || groups.iter().flatten().count() > 1;
    let mut events = Vec::new();
    for group in groups {
        let leader = events.len();
        for mut event in group.iter().cloned() {
            let attr = &mut event.attr;
            sampling.apply(attr, ring_size);
            attr.sample_type.set(SampleType::IDENTIFIER, needs_ids);
            attr.flags.set(TRACKING, events.is_empty());
            if events.len() == leader {
                attr.flags |= AttrFlags::DISABLED;
                attr.flags.set(AttrFlags::ENABLE_ON_EXEC, is_launched);
            }
            events.push((event, leader));
        }
    }
    events
}
