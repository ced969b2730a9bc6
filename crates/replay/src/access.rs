//! Reading the recorded processes while they run, for stacks that need more than the kernel's copy.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tison_format::{Header, HeldRead, RawRecord, RuntimeFunction, Sample, kind};
use tison_symbolize::lock;

use crate::Options;
use crate::machine::{AddressSpace, Machine};
use crate::unwind::StackUnwinder;

/// The smallest page size of any machine.
const PAGE_SIZE: usize = 4096;

/// What a recorder may do to the processes.
pub struct Access {
    /// Reads one byte at each address in the process of a thread.
    pub touch: fn(tid: i32, addresses: &[u64]) -> std::io::Result<usize>,
    /// Asks for held reads of a thread, whose sample lacked the word at an address.
    pub hold: Arc<dyn Fn(i32, u64) + Send + Sync>,
    /// Is kept up to date for the walkers of those reads.
    pub spaces: LiveSpaces,
}

/// The address space of each process, a few milliseconds late. That is good enough to choose what
/// to read: the sample is unwound again with the space of its time.
#[derive(Clone, Default)]
pub struct LiveSpaces(Arc<Mutex<HashMap<i32, AddressSpace>>>);

impl LiveSpaces {
    pub(crate) fn set(&self, pid: i32, space: Option<&AddressSpace>) {
        // A walker must not wait while the old one is freed.
        let _old = match space {
            Some(space) => lock(&self.0).insert(pid, space.clone()),
            None => lock(&self.0).remove(&pid),
        };
    }

    /// A function that unwinds a sample, and calls its second argument for each word that the copy
    /// of the stack lacks. It returns the sample's stack pointer if those led to more frames.
    pub fn walker(
        &self,
        header: &Header,
    ) -> impl FnMut(&Sample, &mut dyn FnMut(u64) -> Option<u64>) -> Option<u64> + use<> {
        let spaces = self.clone();
        let mut unwinder = StackUnwinder::new(header, &Options::live().symbols.search);
        move |sample, read| {
            let space = lock(&spaces.0).get(&sample.pid)?.clone();
            unwinder.walk_beyond_copy(sample, &space, read)
        }
    }
}

/// Finds the threads whose stacks are cut for want of memory.
pub(crate) struct Prober<'a> {
    pub header: &'a Header,
    pub unwinder: StackUnwinder,
    pub access: &'a Access,
}

impl Prober<'_> {
    /// Looks at the newest and the deepest sample of each thread that is not among `held`.
    pub fn see(&mut self, records: &[RawRecord], held: &[HeldRead], machine: &Machine) {
        let header = self.header;
        // By thread: the newest, the deepest and its stack pointer.
        let mut chosen = foldhash::HashMap::<i32, (&RawRecord, &RawRecord, u64)>::default();
        for record in records.iter().filter(|record| record.kind == kind::SAMPLE) {
            let Some(event) = header.event_of(record) else { continue };
            let Ok(sample) = header.sample(record, event) else { continue };
            // A blocked thread was read as far as it could be.
            let sp =
                self.unwinder.stack_pointer(&sample).filter(|_| !RuntimeFunction::has(sample.ip));
            let Some(sp) = sp else { continue };
            let entry = chosen.entry(sample.tid).or_insert((record, record, sp));
            *entry = if sp <= entry.2 { (record, record, sp) } else { (record, entry.1, entry.2) };
        }
        for read in held.iter().filter(|read| read.is_of_interrupt) {
            chosen.remove(&read.tid);
        }
        for (newest, deepest, _) in chosen.into_values() {
            if self.probe(newest, machine).is_none() && !std::ptr::eq(newest, deepest) {
                self.probe(deepest, machine);
            }
        }
    }

    /// `None` if the sample lacks nothing.
    fn probe(&mut self, record: &RawRecord, machine: &Machine) -> Option<()> {
        let event = self.header.event_of(record)?;
        let sample = self.header.sample(record, event).ok()?;
        let copy_size = self.header.events()[event].attr.sample_stack_user;
        let lack = self.unwinder.lack(&sample, copy_size, machine.space_of(sample.pid)?)?;
        if let Some(start) = lack.untouched_from {
            // The kernel's copy stops at a page that was never touched. Reading it maps the shared
            // page of zeros there, and later copies go through.
            let pages = (start..lack.address).step_by(PAGE_SIZE).chain([lack.address]);
            // If that is refused, so is the held read, which tells why.
            let _ = (self.access.touch)(sample.tid, &Vec::from_iter(pages));
        }
        (self.access.hold)(sample.tid, lack.address);
        Some(())
    }
}
