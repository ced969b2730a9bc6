//! Frames from the memory of an interpreter or a virtual machine.
//!
//! Other threads run meanwhile, and the memory may hold anything. Each read is bounded, and what does
//! not fit together gives no frames.

mod cached;
mod java;
mod javascript;
mod python;

use tison_format::Place;

pub use java::Java;
pub use javascript::{JavaScript, V8Layout};
pub use python::Python;

/// What is known of a frame's registers.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// Its program counter, stack pointer and frame pointer.
    pub place: Place,
    /// Whether it was interrupted, and is not in a call.
    pub is_exact: bool,
    /// In HotSpot's interpreter, a return address at times.
    pub rax: Option<u64>,
    /// In HotSpot's interpreter, the present bytecode.
    pub r13: Option<u64>,
}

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
    /// Code that runs the program's: Python's eval function, or any of V8's builtins and generated code.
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

#[cfg(test)]
mod tests;
