//! Frames from an interpreter's memory.
//!
//! The thread whose frames are read must stand still. Other threads may run, and the memory may hold
//! anything: each read is bounded, and what does not fit together gives no frames at all.

mod cached;
mod python;

pub use python::Python;

/// A frame of machine code.
#[derive(Clone, Copy, Debug)]
pub struct NativeFrame {
    /// Its stack pointer.
    pub sp: u64,
    /// Whose code it is.
    pub role: Role,
}

/// What a frame's code is to the interpreter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The function that runs bytecode.
    Eval,
    /// Any other in the interpreter's binary.
    Interpreter,
    /// That of another binary.
    Other,
}

/// What unwinding has found of a thread.
#[derive(Clone, Copy, Debug)]
pub struct NativeStack<'a> {
    /// The thread.
    pub tid: i32,
    /// Leaf first.
    pub frames: &'a [NativeFrame],
    /// Whether they reach the root.
    pub is_whole: bool,
    /// The memory from the leaf up to here is known to be the thread's stack.
    pub end: u64,
}

impl NativeStack<'_> {
    /// Whether the interpreter is among the callers, or may be.
    pub fn may_be_interpreted(&self) -> bool {
        !self.is_whole || self.frames.iter().any(|frame| frame.role != Role::Other)
    }

    /// Whether `address` is in one of the interpreter's frames, or in the part that was not unwound.
    fn holds(&self, address: u64) -> bool {
        let is_in = |pair: &[NativeFrame]| {
            pair[0].role != Role::Other && (pair[0].sp..pair[1].sp).contains(&address)
        };
        let last = self.frames.last().filter(|_| !self.is_whole);
        self.frames.windows(2).any(is_in)
            || last.is_some_and(|it| (it.sp..self.end).contains(&address))
    }
}
