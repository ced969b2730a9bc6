//! From the running kernel's records to those of a file: call chains in place of stack copies.

use std::ops::ControlFlow;

use tison_format::trailer::Trailer;
use tison_format::{Batch, ByteOrder, Error, Header, RawRecord};
use tison_profile::Quality;

use crate::decode::{Decoded, Decoder, Tally};
use crate::inference::{Histories, LiveMemory, Scout};
use crate::lookout::Lookout;
use crate::names::Namer;
use crate::sequence::{Chunk, Consumer, Sequencer};
use crate::unwind::StackUnwinder;
use crate::{Options, pipeline};

/// Waking the workers costs more than a few samples do.
const CHUNK_NANOSECONDS: u64 = 90_000_000;

/// What becomes of the samples' copies of the stack.
#[derive(Clone, Copy)]
pub enum StackCopies<'a> {
    /// They become call chains, as `Attr::unwound` describes. Given the processes' memory, frames
    /// beyond the copies are inferred; batches must then come within milliseconds.
    Unwind(Option<&'a dyn LiveMemory>),
    /// They stay. They are still unwound, to learn which names the trailer needs.
    Keep,
}

/// A finished recording, whose addresses have no names yet.
pub struct Transcript {
    /// The counts of samples and of trouble.
    pub quality: Quality,
    /// The times of the first and the last sample.
    pub time_range: Option<(u64, u64)>,
    /// Whether stacks were cut because a process's memory may not be read.
    pub was_memory_refused: bool,
    namer: Namer,
    /// How many samples hit each location.
    hits: Vec<u64>,
}

/// The names of a recording, ready for its file.
pub struct Named {
    /// The names of every address hit.
    pub trailer: Trailer,
    /// The `BUILD_ID` feature section, for the modules that were hit.
    pub build_id_table: Vec<u8>,
    /// How many samples have no name for the function that was running.
    pub unnamed_samples: u64,
}

impl Transcript {
    /// Reads symbols and debug files. This is the slow part of ending a recording.
    pub fn name(mut self) -> Named {
        self.namer.name_new_locations();
        let locations = self.namer.code().locations.values().iter().zip(&self.hits);
        let unnamed = locations.filter(|(location, _)| location.unnamed.is_some());
        Named {
            unnamed_samples: unnamed.map(|(_, hits)| hits).sum(),
            trailer: self.namer.trailer(),
            build_id_table: self.namer.build_id_table(),
        }
    }
}

/// Orders and unwinds `batches`, whose events are the header's, and gives `sink` whole records in
/// order of time, about ten times a second.
pub fn transcribe(
    header: &Header,
    batches: impl Iterator<Item = Batch> + Send,
    copies: StackCopies,
    mut sink: impl FnMut(&[u8]),
) -> Result<Transcript, Error> {
    let options =
        &Options { symbols: true, inlines: true, lines: true, stacks: true, ..Options::default() };
    let mut namer = Namer::new(header, options);
    let (mut tally, mut hits) = (Tally::default(), Vec::new());
    let mut time_range = None;
    let histories = &Histories::default();
    let (memory, keeps_copies) = match copies {
        StackCopies::Unwind(memory) => (memory, false),
        StackCopies::Keep => (None, true),
    };
    let (mut totals, was_memory_refused) = pipeline::run(
        |send| {
            let consumer = Consumer { send, wants_records: true, wants_groups_whole: true };
            let mut sequencer = Sequencer::new(header, consumer);
            let unwinder = StackUnwinder::new(header, &options.search, None);
            let scout = memory.map(|memory| Scout::new(memory, histories, unwinder));
            let mut lookout = Lookout::new(header, &options.search, scout);
            let (mut arrived, mut flushed) = (Vec::new(), 0);
            for Batch { mut records, watermark } in batches {
                let next = || RawRecord::split_from(&mut records, ByteOrder::Little, 0).ok()?;
                arrived.extend(std::iter::from_fn(next));
                lookout.see(&arrived, sequencer.images());
                arrived.drain(..).for_each(|record| sequencer.push(record));
                if watermark.saturating_sub(flushed) >= CHUNK_NANOSECONDS {
                    flushed = watermark;
                    sequencer.release(watermark);
                    sequencer.flush();
                }
            }
            (sequencer.finish(), lookout.scout.is_some_and(|scout| scout.was_refused))
        },
        || {
            let mut decoder = Decoder::new(header, options, Some(histories));
            move |chunk| Rewritten::new(&mut decoder, &chunk, keeps_copies)
        },
        |mut rewritten: Rewritten| {
            sink(&rewritten.records);
            tally.add(&mut rewritten.decoded);
            let locations = namer.locate(&rewritten.decoded.sites);
            hits.resize(namer.code().locations.len(), 0);
            for (leaf, time) in rewritten.samples {
                hits[usize::from(locations[leaf as usize])] += 1;
                if let Some(time) = time {
                    let (first, last): &mut (u64, u64) = time_range.get_or_insert((time, time));
                    (*first, *last) = (time.min(*first), time.max(*last));
                }
            }
            ControlFlow::Continue(())
        },
    );
    let quality = tally.finish(&mut totals);
    totals
        .outcome
        .damage
        .map_or(Ok(Transcript { quality, time_range, was_memory_refused, namer, hits }), Err)
}

struct Rewritten {
    records: Vec<u8>,
    decoded: Decoded,
    /// The leaf and the time of each.
    samples: Vec<(u32, Option<u64>)>,
}

impl Rewritten {
    fn new(decoder: &mut Decoder, chunk: &Chunk, keeps_copies: bool) -> Self {
        let (mut records, mut samples) = (Vec::new(), Vec::new());
        let decoded = decoder.decode(chunk, |_, item, resolved| {
            samples.extend(resolved.as_ref().map(|resolved| (resolved.leaf, resolved.sample.time)));
            match resolved.and_then(|resolved| Some((resolved.sample, resolved.unwound?))) {
                Some((sample, chain)) if !keeps_copies => {
                    sample.encode_unwound(chain, &mut records)
                }
                _ => records.extend_from_slice(&chunk.items[item].record.bytes),
            }
        });
        Self { records, decoded, samples }
    }
}
