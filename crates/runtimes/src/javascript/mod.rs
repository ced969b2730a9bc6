//! V8, as in node.
//!
//! Each frame of JavaScript has a frame pointer, and holds its function. The collector moves
//! functions, so the thread must stand still.

mod code;
mod function;
mod heap;
mod layout;

use std::sync::Arc;

use tison_format::{Memory, Place, RuntimeFrame};

use self::code::{Codes, Scope};
use self::function::{Functions, script_of};
use self::heap::Heap;
use self::layout::FUNCTION_TYPES;
pub use self::layout::V8Layout;
use crate::Registers;
use crate::cached::{Blocks, Cached};

/// Below the frame pointer. Frames that are not JavaScript's have a number in place of the first.
const CONTEXT: u64 = 8;
const FUNCTION: u64 = 16;

/// Reads the frames of one process on x86-64.
pub struct JavaScript {
    layout: V8Layout,
    codes: Codes,
    functions: Functions,
    blocks: Blocks,
}

impl JavaScript {
    /// For a process with this V8.
    pub fn new(layout: V8Layout) -> Self {
        Self {
            layout,
            codes: Codes::default(),
            functions: Functions::default(),
            blocks: Blocks::default(),
        }
    }

    /// Call it before the first step of each sample.
    pub fn begin(&mut self) {
        self.blocks.clear();
    }

    /// Appends what a frame of JavaScript on the thread `tid` runs, and returns its caller. The frame's
    /// code is one of V8's builtins, or else is generated, as `is_generated` tells of any address.
    pub fn step(
        &mut self,
        frame: &Registers,
        tid: i32,
        is_generated: impl Fn(u64) -> bool,
        memory: &mut dyn Memory,
        frames: &mut Vec<RuntimeFrame>,
    ) -> Option<Place> {
        let Place { pc, sp, fp } = frame.place;
        let fp = fp.filter(|fp| fp.saturating_sub(sp) >= FUNCTION)?;
        memory.word(fp - CONTEXT).filter(|context| context & 1 == 1)?;
        let function = memory.word(fp - FUNCTION)?;
        let caller = Place {
            pc: memory.word(fp.checked_add(8)?)?,
            sp: fp.checked_add(16)?,
            fp: memory.word(fp),
        };
        let top = memory.word(sp)?;

        let heap =
            &mut Heap { layout: &self.layout, memory: &mut Cached::new(memory, &mut self.blocks) };
        let (function, kind) = heap.object(function)?;
        (kind.wrapping_sub(self.layout.function_type) < FUNCTION_TYPES).then_some(())?;
        let shared = heap.child_of_type(function, self.layout.shared, self.layout.shared_type)?;
        let mut scopes_at =
            |address| is_generated(address).then(|| self.codes.scopes(address, heap))?;
        let is_own = |scopes: &Vec<Scope>| scopes.last().is_some_and(|scope| scope.0 == shared);
        let mut scopes = scopes_at(pc.wrapping_sub((!frame.is_exact).into())).unwrap_or_default();
        if !is_own(&scopes) {
            // The code has no frame at this moment, or is not optimised. In the first case the frame
            // is its caller's, whose return address is on top of the stack.
            let own =
                frame.is_exact.then(|| scopes_at(top.wrapping_sub(1))).flatten().filter(is_own);
            scopes.truncate(if frame.is_exact { usize::MAX } else { 0 });
            scopes.extend(own.unwrap_or_else(|| vec![(shared, None)]));
        }

        let mut found = Vec::new();
        for (scope, position) in scopes {
            match self.functions.get(scope, tid as u64, heap) {
                Some(it) => found.push(RuntimeFrame {
                    function: Arc::clone(&it.function),
                    line: it.line(position),
                    stack_address: sp,
                }),
                // A builtin such as `Array.map` is left to the unwinder, since its code has a name.
                None if scope == shared || script_of(scope, heap).is_some() => return None,
                None => {}
            }
        }
        frames.append(&mut found);
        Some(caller)
    }
}
