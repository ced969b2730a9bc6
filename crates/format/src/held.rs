//! Memory that was read while a sampled thread stood still.

use std::sync::Arc;

use crate::RuntimeFunction;

/// The memory of a process, one of whose threads stands still.
pub trait Memory {
    /// A word that unwinding needs. It becomes part of the [`HeldRead`].
    fn word(&mut self, address: u64) -> Option<u64>;

    /// Fills `bytes` from `ranges`, each an address and a length, up to the first byte that cannot
    /// be read. Returns how many it read.
    fn gather(&mut self, ranges: &[(u64, usize)], bytes: &mut [u8]) -> usize;
}

/// A frame of an interpreter or a virtual machine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuntimeFrame {
    /// What it runs.
    pub function: Arc<RuntimeFunction<'static>>,
    /// 0 when unknown.
    pub line: u32,
    /// An address on the stack, in the native frame that interprets it.
    pub stack_address: u64,
}

/// The registers that say where a frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The program counter.
    pub pc: u64,
    /// The stack pointer.
    pub sp: u64,
    /// The frame pointer's register, if it is known.
    pub fp: Option<u64>,
}

/// A step that only a virtual machine's own data shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Jump {
    /// The stack pointer of the frame that it leaves.
    pub from: u64,
    /// That frame's caller. With `None` the stack is cut, since other ways would be guesses.
    pub to: Option<Place>,
}

/// What came of following a sample's stack through its process's [`Memory`].
#[derive(Debug, Default)]
pub struct Walk {
    /// The sample's.
    pub stack_pointer: u64,
    /// Whether it found frames that could not be found once the thread has run on.
    pub has_gained: bool,
    /// Whether the native frames reach the root.
    pub is_whole: bool,
    /// Whether an interpreter is among them.
    pub is_interpreted: bool,
    /// Those of an interpreter or a virtual machine, leaf first.
    pub frames: Vec<RuntimeFrame>,
    /// The steps through the latter's.
    pub jumps: Vec<Jump>,
}

/// What a sample's stack needs beside the kernel's copy.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Beyond {
    /// Each address with its value, sorted.
    pub words: Vec<(u64, u64)>,
    /// The frames of an interpreter or a virtual machine, leaf first.
    pub frames: Vec<RuntimeFrame>,
    /// The steps through the latter's.
    pub jumps: Vec<Jump>,
}

impl Beyond {
    /// The word at `address`, if it was read.
    pub fn word(&self, address: u64) -> Option<u64> {
        let index = self.words.binary_search_by_key(&address, |&(address, _)| address).ok()?;
        Some(self.words[index].1)
    }
}

/// What was read with a sample. It is never written to a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeldRead {
    /// The sample's thread.
    pub tid: i32,
    /// The sample's time.
    pub time: u64,
    /// Whether the thread was running, and not blocked.
    pub is_of_interrupt: bool,
    /// What was read.
    pub beyond: Beyond,
}
