//! Reading the recorded processes while they run, for stacks that need more than the kernel's copy.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use tison_binary::unwind::Step;
use tison_format::{Header, HeldRead, RawRecord, RuntimeFunction, kind};
use tison_runtimes::NativeStack;
use tison_symbolize::lock;

use crate::interpreter::Interpreter;
use crate::machine::{AddressSpace, Machine};
use crate::unwind::StackUnwinder;

/// The smallest page size of any machine.
const PAGE_SIZE: usize = 4096;

/// What a recorder may do to the processes.
pub struct Access {
    /// Reads one byte at each address in the process of a thread.
    pub touch: fn(tid: i32, addresses: &[u64]) -> std::io::Result<usize>,
    /// Asks for held reads of a thread, whose sample lacked the word at an address. The flag says
    /// that an interpreter may run on the thread.
    pub hold: Arc<dyn Fn(i32, u64, bool) + Send + Sync>,
    /// Is kept up to date for the walkers of those reads.
    pub spaces: LiveSpaces,
}

/// The address space of each process, a few milliseconds late. That is good enough to choose what
/// to read: the sample is unwound again with the space of its time.
#[derive(Clone, Default)]
pub struct LiveSpaces {
    processes: Arc<Mutex<HashMap<i32, LiveProcess>>>,
    interpreters: Arc<Mutex<Interpreters>>,
}

#[derive(Clone)]
pub(crate) struct LiveProcess {
    pub space: AddressSpace,
    /// Set only if its frames can be read.
    pub interpreter: Option<Arc<Interpreter>>,
}

/// The interpreters that the recorded processes have mapped.
#[derive(Clone, Debug, Default)]
pub struct Interpreters {
    /// Whether the frames of any can be read.
    pub has_known: bool,
    /// The binaries of the others.
    pub unknown: BTreeSet<String>,
}

impl LiveSpaces {
    /// Those so far.
    pub fn interpreters(&self) -> Interpreters {
        lock(&self.interpreters).clone()
    }

    pub(crate) fn get(&self, pid: i32) -> Option<LiveProcess> {
        lock(&self.processes).get(&pid).cloned()
    }

    /// The process keeps the interpreter that `heir_of` has, while that is mapped. Else it gets `new`.
    pub(crate) fn set(
        &self,
        pid: i32,
        space: Option<&AddressSpace>,
        heir_of: i32,
        new: Option<Interpreter>,
    ) {
        let new = new.filter(|new| {
            let mut all = lock(&self.interpreters);
            all.has_known |= new.version().is_some();
            all.unknown.extend(new.version().is_none().then(|| new.name()));
            new.version().is_some()
        });
        let process = space.map(|space| {
            let old = self.get(heir_of).and_then(|it| it.interpreter).filter(|it| it.is_in(space));
            LiveProcess { space: space.clone(), interpreter: old.or(new.map(Arc::new)) }
        });
        // A walker must not wait while the old one is freed.
        let _old = match process {
            Some(process) => lock(&self.processes).insert(pid, process),
            None => lock(&self.processes).remove(&pid),
        };
    }
}

/// Finds the threads whose stacks are cut for want of memory, or have an interpreter in them.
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
        let space = machine.space_of(sample.pid)?;
        let interpreter = self.access.spaces.get(sample.pid).and_then(|it| it.interpreter);
        let mut frames = Vec::new();
        let last = self.unwinder.walk(&sample, space, &mut |_| None, |cursor| {
            frames.extend(interpreter.as_ref().map(|it| it.frame_at(cursor, space)));
        });
        let stack =
            NativeStack { tid: sample.tid, frames: &frames, is_whole: last == Step::Root, end: 0 };
        let is_interpreted = interpreter.is_some() && stack.may_be_interpreted();
        let start = self.unwinder.stack_pointer(&sample)?;
        let address = match last {
            Step::NeedsMemory(address) => address,
            _ => is_interpreted.then_some(start)?,
        };
        let end = start.saturating_add(sample.user_stack.len() as u64);
        if (1..copy_size.into()).contains(&address.wrapping_sub(start)) {
            // The kernel's copy stops at a page that was never touched. Reading it maps the shared
            // page of zeros there, and later copies go through.
            let pages = (end..address).step_by(PAGE_SIZE).chain([address]);
            // If that is refused, so is the held read, which tells why.
            let _ = (self.access.touch)(sample.tid, &Vec::from_iter(pages));
        }
        (self.access.hold)(sample.tid, address, is_interpreted);
        Some(())
    }
}
