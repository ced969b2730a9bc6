//! Reading the recorded processes while they run, for stacks that need more than the kernel's copy.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tison_binary::unwind::Step;
use tison_format::{Beyond, Header, HeldRead, Memory, RawRecord, RuntimeFunction, Sample, kind};
use tison_runtimes::NativeStack;

use crate::interpreter::Language;
use crate::machine::Machine;
use crate::{LiveSpaces, Walker};

/// The smallest page size of any machine.
const PAGE_SIZE: usize = 4096;

type Gather = fn(tid: i32, ranges: &[(u64, usize)], bytes: &mut [u8]) -> usize;

/// What a recorder may do to the processes.
pub struct Access {
    /// Reads one byte at each address in the process of a thread.
    pub touch: fn(tid: i32, addresses: &[u64]) -> std::io::Result<usize>,
    /// Reads the process of a thread, as [`Memory::gather`] does.
    pub gather: Gather,
    /// Asks for held reads of a thread, whose sample lacked the word at an address. The flag says
    /// that an interpreter may run on the thread.
    pub hold: Arc<dyn Fn(i32, u64, bool) + Send + Sync>,
    /// Is kept up to date for the walkers of those reads.
    pub spaces: LiveSpaces,
}

/// A process some milliseconds after a sample, when its stack has changed.
struct Late {
    tid: i32,
    gather: Gather,
    /// The first word that was asked for.
    lacked: Option<u64>,
}

impl Memory for Late {
    fn word(&mut self, address: u64) -> Option<u64> {
        self.lacked.get_or_insert(address);
        None
    }

    fn gather(&mut self, ranges: &[(u64, usize)], bytes: &mut [u8]) -> usize {
        (self.gather)(self.tid, ranges, bytes)
    }
}

/// Finds the threads whose stacks are cut for want of memory, or have an interpreter in them.
pub(crate) struct Prober<'a> {
    pub header: &'a Header,
    pub walker: Walker,
    pub access: &'a Access,
}

impl Prober<'_> {
    /// Looks at the newest and the deepest sample of each thread that is not among `held`.
    /// Adds to those the frames of virtual machines.
    pub fn see(&mut self, records: &[RawRecord], held: &mut Vec<HeldRead>, machine: &Machine) {
        let header = self.header;
        let was_held: HashSet<_> =
            held.iter().filter(|read| read.is_of_interrupt).map(|read| read.tid).collect();
        let mut is_java = HashMap::default();
        self.walker.start_round();
        // By thread: the newest, the deepest and its stack pointer.
        let mut chosen = HashMap::<i32, (&RawRecord, &RawRecord, u64)>::default();
        for record in records.iter().filter(|record| record.kind == kind::SAMPLE) {
            let Some(event) = header.event_of(record) else { continue };
            let Ok(sample) = header.sample(record, event) else { continue };
            let spaces = &self.access.spaces;
            let language = || spaces.get(sample.pid)?.interpreter.map(|it| it.language);
            if *is_java
                .entry(sample.pid)
                .or_insert_with(|| matches!(language(), Some(Language::Java { .. })))
            {
                let copy_size = header.events()[event].attr.sample_stack_user;
                held.extend(self.read_late(&sample, copy_size, was_held.contains(&sample.tid)));
                continue;
            }
            // A blocked thread was read as far as it could be.
            let sp = self
                .walker
                .unwinder
                .stack_pointer(&sample)
                .filter(|_| !RuntimeFunction::has(sample.ip));
            let Some(sp) = sp else { continue };
            let entry = chosen.entry(sample.tid).or_insert((record, record, sp));
            *entry = if sp <= entry.2 { (record, record, sp) } else { (record, entry.1, entry.2) };
        }
        chosen.retain(|tid, _| !was_held.contains(tid));
        for (newest, deepest, _) in chosen.into_values() {
            if self.probe(newest, machine).is_none() && !std::ptr::eq(newest, deepest) {
                self.probe(deepest, machine);
            }
        }
    }

    fn read_late(&mut self, sample: &Sample, copy_size: u32, was_held: bool) -> Option<HeldRead> {
        // The thread may have ended.
        let mut late = Late { tid: sample.pid, gather: self.access.gather, lacked: None };
        let walk = self.walker.walk_in_round(sample, &mut late);
        let needs_more = !walk.is_whole && !was_held && !RuntimeFunction::has(sample.ip);
        if let Some(address) = late.lacked.filter(|_| needs_more) {
            self.ask(sample, walk.stack_pointer, copy_size, address, false);
        }
        let beyond = Beyond { words: Vec::new(), frames: walk.frames, jumps: walk.jumps };
        let time = sample.time.filter(|_| self.walker.understands(sample.pid))?;
        Some(HeldRead { tid: sample.tid, time, is_of_interrupt: false, beyond })
    }

    /// `None` if the sample lacks nothing.
    fn probe(&mut self, record: &RawRecord, machine: &Machine) -> Option<()> {
        let event = self.header.event_of(record)?;
        let sample = self.header.sample(record, event).ok()?;
        let copy_size = self.header.events()[event].attr.sample_stack_user;
        let space = machine.space_of(sample.pid)?;
        let interpreter = self.access.spaces.get(sample.pid).and_then(|it| it.interpreter);
        let mut frames = Vec::new();
        let late = &mut Late { tid: sample.tid, gather: self.access.gather, lacked: None };
        let last = self.walker.unwinder.walk(&sample, space, late, |cursor, _| {
            frames.extend(interpreter.as_ref().and_then(|it| it.frame_at(cursor, space)));
            None
        });
        let stack =
            NativeStack { tid: sample.tid, frames: &frames, is_whole: last == Step::Root, end: 0 };
        let is_interpreted = interpreter.is_some() && stack.may_be_interpreted();
        let start = self.walker.unwinder.stack_pointer(&sample)?;
        let address = match last {
            Step::NeedsMemory(address) => address,
            _ => is_interpreted.then_some(start)?,
        };
        self.ask(&sample, start, copy_size, address, is_interpreted);
        Some(())
    }

    /// Asks for held reads of a thread whose sample, with its stack at `start`, lacked `address`.
    fn ask(&self, sample: &Sample, start: u64, copy_size: u32, address: u64, is_interpreted: bool) {
        if (1..copy_size.into()).contains(&address.wrapping_sub(start)) {
            // The kernel's copy stops at a page that was never touched. Reading it maps the shared
            // page of zeros there, and later copies go through.
            let end = start.saturating_add(sample.user_stack.len() as u64);
            let pages = (end..address).step_by(PAGE_SIZE).chain([address]);
            // If that is refused, so is the held read, which tells why.
            let _ = (self.access.touch)(sample.tid, &Vec::from_iter(pages));
        }
        (self.access.hold)(sample.tid, address, is_interpreted);
    }
}
