//! Following a stack while its thread stands still.

use std::cell::Cell;

use foldhash::HashMap;
use tison_binary::unwind::Step;
use tison_format::{Header, Memory, Sample, Walk};
use tison_runtimes::{NativeFrame, NativeStack, Python, Role};

use crate::access::LiveProcess;
use crate::unwind::StackUnwinder;
use crate::{LiveSpaces, Options};

/// What is known of more processes than this is forgotten, and read again.
const MOST_INTERPRETERS: usize = 64;

/// Finds what a sample needs beside the kernel's copy of its stack.
pub struct Walker {
    spaces: LiveSpaces,
    unwinder: StackUnwinder,
    /// By process.
    pythons: HashMap<i32, Python>,
    natives: Vec<NativeFrame>,
}

impl Walker {
    /// For samples of the header's events.
    pub fn new(spaces: LiveSpaces, header: &Header) -> Self {
        let unwinder = StackUnwinder::new(header, &Options::live().symbols.search);
        Self { spaces, unwinder, pythons: HashMap::default(), natives: Vec::new() }
    }

    /// Unwinds `sample`, and reads the frames of any interpreter that runs on its thread.
    pub fn walk(&mut self, sample: &Sample, memory: &mut dyn Memory) -> Walk {
        let Self { spaces, unwinder, pythons, natives } = self;
        let Some(LiveProcess { space, interpreter }) = spaces.get(sample.pid) else {
            return Walk::default();
        };
        let has_read = Cell::new(false);
        let read = &mut |address| memory.word(address).inspect(|_| has_read.set(true));
        let mut has_gained = false;
        natives.clear();
        let last = unwinder.walk(sample, &space, read, |cursor| {
            has_gained |= has_read.get();
            natives.extend(interpreter.as_ref().map(|it| it.frame_at(cursor, &space)));
        });
        let is_whole = last == Step::Root;
        let stack_pointer = unwinder.stack_pointer(sample).unwrap_or(0);
        let end = stack_pointer.saturating_add(sample.user_stack.len() as u64);
        let stack = NativeStack { tid: sample.tid, frames: natives, is_whole, end };
        let mut frames = Vec::new();
        if let Some(interpreter) = interpreter.filter(|_| stack.may_be_interpreted())
            && let Some(version) = interpreter.version()
        {
            let runtime = interpreter.runtime();
            if pythons.len() > MOST_INTERPRETERS {
                pythons.clear();
            }
            let python = pythons.entry(sample.pid).or_insert_with(|| Python::new(version, runtime));
            if !python.is_for(version, runtime) {
                *python = Python::new(version, runtime);
            }
            frames = python.frames(stack, memory).unwrap_or_default();
        }
        Walk {
            stack_pointer,
            has_gained: has_gained || (is_whole && has_read.get()) || !frames.is_empty(),
            is_whole,
            is_interpreted: !frames.is_empty() || natives.iter().any(|it| it.role == Role::Eval),
            frames,
        }
    }
}
