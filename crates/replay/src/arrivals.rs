//! The first stages of the pipeline, for records that come from the running kernel.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use tison_binary::Search;
use tison_format::{Batch, ByteOrder, Header, RawRecord};

use crate::image::Images;
use crate::inference::{Histories, LiveMemory, Scout};
use crate::lookout::Lookout;
use crate::sequence::{Chunk, Consumer, Sequencer, Totals};
use crate::unwind::StackUnwinder;

/// Waking the workers costs more than a few samples do.
const CHUNK_NANOSECONDS: u64 = 90_000_000;

/// What the producer of a live pipeline shares with its workers and its collector.
pub(crate) struct Arrivals<'a> {
    header: &'a Header,
    search: &'a Search,
    memory: Option<&'a dyn LiveMemory>,
    pub histories: Histories,
    was_memory_refused: AtomicBool,
}

impl<'a> Arrivals<'a> {
    pub fn new(header: &'a Header, search: &'a Search, memory: Option<&'a dyn LiveMemory>) -> Self {
        let (histories, was_memory_refused) = Default::default();
        Self { header, search, memory, histories, was_memory_refused }
    }

    pub fn was_memory_refused(&self) -> bool {
        self.was_memory_refused.load(Ordering::Relaxed)
    }

    /// Puts `batches` in order. Each chunk is sent with a time: all earlier records have been sent.
    /// `images` may be those of earlier batches, and is left with those of these too.
    pub fn sequence(
        &self,
        batches: impl Iterator<Item = Batch>,
        images: &mut Images,
        send: &mut dyn FnMut((Chunk, u64)) -> bool,
    ) -> Totals {
        let Self { header, search, .. } = *self;
        let released = Cell::new(0);
        let send = &mut |chunk| send((chunk, released.get()));
        let consumer = Consumer { send, wants_records: true, is_live: true };
        let mut sequencer = Sequencer::new(header, consumer);
        images.is_live = true;
        std::mem::swap(images, sequencer.images());
        let unwinder = StackUnwinder::new(header, search, None);
        let scout = self.memory.map(|memory| Scout::new(memory, &self.histories, unwinder));
        let mut lookout = Lookout::new(header, search, scout);
        let mut arrived = Vec::new();
        for Batch { mut records, watermark } in batches {
            let next = || RawRecord::split_from(&mut records, ByteOrder::Little, 0).ok()?;
            arrived.extend(std::iter::from_fn(next));
            lookout.see(&arrived, sequencer.images());
            arrived.drain(..).for_each(|record| sequencer.push(record));
            if lookout.scout.as_ref().is_some_and(|scout| scout.was_refused) {
                self.was_memory_refused.store(true, Ordering::Relaxed);
            }
            if watermark.saturating_sub(released.get()) >= CHUNK_NANOSECONDS {
                sequencer.release(watermark);
                released.set(watermark);
                sequencer.flush();
            }
        }
        sequencer.release(u64::MAX);
        std::mem::swap(images, sequencer.images());
        sequencer.finish()
    }
}
