//! HotSpot.
//!
//! Frames are unwound through the sample's copy of the stack. Only what describes the code is read
//! from the process, so the thread need not stand still.

mod blob;
mod layout;
mod method;
mod step;
mod vm;
mod x86;

use tison_format::{Memory, Place, RuntimeFrame};

use self::blob::Blobs;
use self::layout::{Layout, Tables};
use self::method::Methods;
use self::step::Stepper;
use self::vm::Vm;
use crate::Registers;
use crate::cached::{Blocks, Cached};

/// A JVM that has not been understood after this many tries never will be.
const MOST_TRIES: u32 = 50;

/// Unwinds the generated code of one process on x86-64.
pub struct Java {
    tables: [u64; 2],
    vm: Option<Vm>,
    tries: u32,
    /// The last round that was asked for, and the last in which the process was still there.
    asked: u64,
    round: u64,
    blobs: Blobs,
    methods: Methods,
}

impl Java {
    /// `tables` are the addresses of `gHotSpotVMStructs` and `gHotSpotVMTypes`.
    pub fn new(tables: [u64; 2]) -> Self {
        Self {
            tables,
            vm: None,
            tries: 0,
            asked: 0,
            round: 0,
            blobs: Blobs::default(),
            methods: Methods::default(),
        }
    }

    /// Whether the JVM's layout has been understood.
    pub fn is_understood(&self) -> bool {
        self.vm.is_some()
    }

    /// Appends what a frame of generated code runs, and returns its caller. Code is freed and replaced,
    /// so what is known of it is checked once in each `round`.
    pub fn step(
        &mut self,
        frame: &Registers,
        round: u64,
        memory: &mut dyn Memory,
        frames: &mut Vec<RuntimeFrame>,
    ) -> Option<Place> {
        let blocks = &mut Blocks::default();
        let memory = &mut Cached::new(memory, blocks);
        let is_new_round = std::mem::replace(&mut self.asked, round) != round;
        if self.vm.is_none() && is_new_round && self.tries < MOST_TRIES {
            self.tries += 1;
            self.vm = Vm::read(Layout::new(&Tables::read(self.tables, memory)?)?, memory);
        }
        // The last samples of a process are read after its end, with what was known just before.
        if is_new_round && memory.word(self.tables[0], 0).is_some() {
            self.round = round;
        }
        let round = self.round;
        let Self { vm, blobs, methods, .. } = self;
        let (scopes, caller) =
            Stepper { vm: vm.as_ref()?, blobs, methods, round, memory }.step(frame)?;
        let stack_address = frame.place.sp;
        frames.extend(scopes.into_iter().map(|(function, line)| RuntimeFrame {
            function,
            line,
            stack_address,
        }));
        Some(caller)
    }
}
