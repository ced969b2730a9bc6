//! Giving addresses to the frames that were read from an interpreter.

use foldhash::HashMap;
use tison_format::{Announcer, Attr, Beyond, FileIdentity, RuntimeFunction, SampleId};
use tison_profile::NATIVE_GAP;

use crate::machine::AddressSpace;

/// What was read with a sample, as the workers need it.
#[derive(Default)]
pub(crate) struct Held {
    /// Its frames have become the next field's.
    pub beyond: Beyond,
    /// Leaf first.
    pub frames: Vec<PlacedFrame>,
    /// The address of the frame that stands for native ones which could not be unwound.
    pub gap: u64,
}

pub(crate) struct PlacedFrame {
    /// What stands for it in a chain.
    pub address: u64,
    pub stack_address: u64,
}

#[derive(Default)]
pub(super) struct Placer {
    announcer: Announcer,
    /// Those of source files, by path.
    identities: HashMap<String, FileIdentity>,
}

impl Placer {
    /// Appends to `records` the mappings that `space` lacks for the frames.
    pub fn place(
        &mut self,
        mut beyond: Beyond,
        space: Option<&AddressSpace>,
        attr: &Attr,
        stamp: &SampleId,
        records: &mut Vec<u8>,
    ) -> Held {
        let frames = std::mem::take(&mut beyond.frames);
        let Some(runtime) = frames.first().map(|frame| frame.function.runtime) else {
            return Held { beyond, ..Held::default() };
        };
        let pid = stamp.thread.unwrap_or_default().0;
        let mut added = Vec::new();
        let mut address = |function: &RuntimeFunction<'static>, line| {
            let start = self.announcer.start_of(function);
            if space.and_then(|space| space.find(start)).is_none() && !added.contains(&start) {
                added.push(start);
                let identity = self.identities.entry(function.file.to_string());
                let identity =
                    identity.or_insert_with_key(|path| tison_symbolize::script_identity(path, pid));
                function.announce(start, identity.clone(), attr, stamp, records);
            }
            start + RuntimeFunction::offset_of(line)
        };
        let gap =
            address(&RuntimeFunction { runtime, name: NATIVE_GAP.into(), file: "".into() }, 0);
        let frames = frames.iter().map(|frame| PlacedFrame {
            address: address(&frame.function, frame.line),
            stack_address: frame.stack_address,
        });
        Held { beyond, frames: frames.collect(), gap }
    }
}
