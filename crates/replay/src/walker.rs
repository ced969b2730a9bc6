//! Following a stack with the memory of its running process.

use std::sync::Arc;

use foldhash::HashMap;
use tison_binary::unwind::{Cursor, Step};
use tison_format::{Header, Jump, Memory, Place, Sample, Walk};
use tison_runtimes::{Java, JavaScript, NativeFrame, NativeStack, Python, Registers, Role};

use crate::Options;
use crate::interpreter::{Interpreter, Language, is_generated};
use crate::processes::{LiveProcess, LiveSpaces};
use crate::unwind::StackUnwinder;

/// What is known of more processes than this is forgotten, and read again.
const MOST_READERS: usize = 64;

enum Reader {
    Python(Box<Python>),
    Java(Box<Java>),
    JavaScript(Box<JavaScript>),
}

/// Finds what a sample needs beside the kernel's copy of its stack.
pub struct Walker {
    spaces: LiveSpaces,
    pub(crate) unwinder: StackUnwinder,
    /// By process.
    readers: HashMap<i32, (Arc<Interpreter>, Reader)>,
    natives: Vec<NativeFrame>,
    round: u64,
}

/// The copy of the stack, and the process for the rest.
struct WithCopy<'a> {
    start: u64,
    copy: &'a [u8],
    process: &'a mut dyn Memory,
    has_read: &'a std::cell::Cell<bool>,
}

impl Memory for WithCopy<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        let rest =
            address.checked_sub(self.start).and_then(|offset| self.copy.get(offset as usize..));
        let copied = rest.and_then(<[u8]>::first_chunk).copied().map(u64::from_le_bytes);
        copied.or_else(|| self.process.word(address).inspect(|_| self.has_read.set(true)))
    }

    fn gather(&mut self, ranges: &[(u64, usize)], bytes: &mut [u8]) -> usize {
        self.process.gather(ranges, bytes)
    }
}

impl Walker {
    /// For samples of the header's events.
    pub fn new(spaces: LiveSpaces, header: &Header) -> Self {
        let unwinder = StackUnwinder::new(header, &Options::live().symbols.search);
        Self { spaces, unwinder, readers: HashMap::default(), natives: Vec::new(), round: 0 }
    }

    /// Unwinds a sample whose thread stands still, and reads the frames of any interpreter on it.
    pub fn walk(&mut self, sample: &Sample, memory: &mut dyn Memory) -> Walk {
        self.start_round();
        self.walk_in_round(sample, memory)
    }

    /// What has been read of a virtual machine's code will be checked again.
    pub(crate) fn start_round(&mut self) {
        self.round += 1;
    }

    /// Whether the process is a virtual machine whose frames can be read.
    pub(crate) fn understands(&self, pid: i32) -> bool {
        matches!(self.readers.get(&pid), Some((_, Reader::Java(java))) if java.is_understood())
    }

    pub(crate) fn walk_in_round(&mut self, sample: &Sample, process: &mut dyn Memory) -> Walk {
        let Self { spaces, unwinder, readers, natives, round } = self;
        let Some(LiveProcess { space, interpreter }) = spaces.get(sample.pid) else {
            return Walk::default();
        };
        let mut reader = interpreter.as_ref().and_then(|it| reader_for(readers, sample.pid, it));
        let start = unwinder.stack_pointer(sample).unwrap_or(0);
        let has_read = &false.into();
        let memory = &mut WithCopy { start, copy: sample.user_stack, process, has_read };
        let mut walk = Walk { stack_pointer: start, ..Walk::default() };
        natives.clear();
        if let Some(Reader::JavaScript(v8)) = &mut reader {
            v8.begin();
        }
        let last = unwinder.walk(sample, &space, memory, |cursor, memory| {
            walk.has_gained |= has_read.get();
            let native = interpreter.as_ref().and_then(|it| it.frame_at(cursor, &space));
            natives.extend(native);
            let is_generated = |address| is_generated(&space, address);
            let to = match reader.as_mut()? {
                Reader::Java(java) if is_generated(cursor.instruction()) => {
                    let to = java.step(&registers(cursor), *round, memory, &mut walk.frames);
                    java.is_understood().then_some(to)?
                }
                Reader::JavaScript(v8) if native?.role == Role::Eval => Some(v8.step(
                    &registers(cursor),
                    sample.tid,
                    is_generated,
                    memory,
                    &mut walk.frames,
                )?),
                _ => return None,
            };
            walk.jumps.push(Jump { from: cursor.sp(), to });
            walk.jumps.last().copied()
        });
        walk.is_whole = last == Step::Root;
        walk.has_gained |= walk.is_whole && has_read.get();

        let end = start.saturating_add(sample.user_stack.len() as u64);
        let stack = NativeStack { tid: sample.tid, frames: natives, is_whole: walk.is_whole, end };
        if let Some(Reader::Python(python)) = reader.filter(|_| stack.may_be_interpreted()) {
            walk.frames = python.frames(stack, memory).unwrap_or_default();
        }
        // A JVM's frames can be read later as well.
        let needs_holding = !natives.is_empty() && !walk.frames.is_empty();
        walk.has_gained |= needs_holding;
        walk.is_interpreted = needs_holding || natives.iter().any(|it| it.role == Role::Eval);
        walk
    }
}

fn reader_for<'a>(
    readers: &'a mut HashMap<i32, (Arc<Interpreter>, Reader)>,
    pid: i32,
    interpreter: &Arc<Interpreter>,
) -> Option<&'a mut Reader> {
    // After an exec it is another, even if it is of the same binary.
    if readers.get(&pid).is_none_or(|known| !Arc::ptr_eq(&known.0, interpreter)) {
        if readers.len() >= MOST_READERS {
            readers.clear();
        }
        let reader = match interpreter.language {
            Language::Python { minor, runtime } => {
                Reader::Python(Python::new(minor, runtime).into())
            }
            Language::Java { tables } => Reader::Java(Java::new(tables).into()),
            Language::JavaScript(layout) => Reader::JavaScript(JavaScript::new(layout).into()),
            Language::Unknown => return None,
        };
        readers.insert(pid, (Arc::clone(interpreter), reader));
    }
    Some(&mut readers.get_mut(&pid)?.1)
}

fn registers(cursor: &Cursor) -> Registers {
    Registers {
        place: Place { pc: cursor.pc(), sp: cursor.sp(), fp: cursor.fp() },
        is_exact: cursor.is_exact(),
        rax: cursor.register(0),
        r13: cursor.register(13),
    }
}
