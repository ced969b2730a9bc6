//! What takes the events of a trace, and what it is shown of them.

use tison_pt::{Branch, Run};

use super::calls::Stack;
use super::gaps::Cause;
use super::memory::Memory;
use crate::machine::Context;
use crate::synthesis::{Made, Synthesis};

/// The thread that runs, and when.
pub(crate) struct Scene<'a, 'm> {
    pub context: &'a Context,
    pub thread: (i32, i32),
    pub cpu: Option<u32>,
    pub time: Option<u64>,
    pub stack: &'a mut Stack,
    pub memory: &'a mut Memory<'m>,
    /// How many instructions the thread has run before this run.
    pub instructions: u64,
}

/// One event that is not a gap.
#[derive(Clone, Copy)]
pub(crate) struct Event {
    pub kind: Made,
    pub address: u64,
    /// 0 if it is no instruction.
    pub length: u8,
    pub branch: Option<Branch>,
    pub in_transaction: bool,
    /// The instructions that it stands for, or 1.
    pub period: u64,
    /// What PTWRITE wrote, and whether the trace gave its address.
    pub payload: (u64, bool),
    /// The instructions and cycles since the last event of its kind that had them.
    pub progress: Option<(u64, u64)>,
}

impl Event {
    #[inline]
    pub fn new(kind: Made, address: u64, length: u8) -> Self {
        let (branch, in_transaction, payload, progress) = Default::default();
        Self { kind, address, length, branch, in_transaction, period: 1, payload, progress }
    }
}

/// What takes the events.
pub(crate) trait Sink {
    fn synthesis(&self) -> Synthesis;

    /// Tells that the thread, its mappings or the time have changed.
    fn enter(&mut self, scene: &Scene);

    fn event(&mut self, event: Event, scene: &mut Scene);

    /// Offers all instructions of a run at once. With false, each comes as an event.
    fn takes_run(&mut self, _run: &Run, _scene: &mut Scene) -> bool {
        false
    }

    fn gap(&mut self, cause: &Cause, address: u64, scene: &mut Scene);

    /// Whether its batch should be sent before more events come.
    fn is_full(&self) -> bool {
        false
    }

    /// Whether it has left events to be sent with the current chunk, which must then be flushed.
    fn end_batch(&mut self) -> bool {
        false
    }

    /// Whether records other than samples appear among its events.
    fn shows_records(&self) -> bool {
        false
    }
}
