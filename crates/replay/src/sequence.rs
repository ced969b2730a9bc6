//! The serial stage: records in order of time, each tagged with its thread's state.

use foldhash::HashMap;
use tison_format::{
    Attr, AttrFlags, Form, Header, Malformed, RawRecord, Reader, Record, SampleId, SampleType,
    context, kind,
};
use tison_profile::{Table, Thread, ThreadId};

use crate::image::Images;
use crate::machine::{Context, Machine};
use crate::order::Queue;
use crate::trace::Batch;
use crate::{Options, Outcome};

const CHUNK_ITEMS: usize = 16_384;
const CHUNK_BYTES: usize = 2 << 20;
/// A file without rounds is sorted whole up to this size. Past it, the older half goes.
const LONGEST_QUEUE_BYTES: usize = 1 << 30;
const MOST_DEFERRED_SAMPLES: usize = 1 << 16;

/// A run of records for one worker.
#[derive(Default)]
pub(crate) struct Chunk {
    pub items: Vec<Item>,
    pub contexts: Vec<Context>,
    /// The records that hold the user frames of items with deferred call chains.
    pub deferred: HashMap<usize, RawRecord>,
    /// What a trace tells after the items.
    pub traced: Batch,
}

pub(crate) struct Item {
    pub record: RawRecord,
    /// The event whose layout the record has.
    pub event: u32,
    pub context: u32,
    /// The event and period that a counter read with the sample stands for.
    pub counter: Option<(u32, u64)>,
}

/// What the sequencer learned from records other than samples.
#[derive(Default)]
pub(crate) struct Totals {
    pub threads: Table<ThreadId, Thread>,
    pub lost_by_event: Vec<u64>,
    pub lost_in_rings: u64,
    pub throttles: u64,
    pub outcome: Outcome,
}

impl Totals {
    /// A recorder's closing count and the kernel's LOST records describe the same drops.
    pub fn lost(&self) -> u64 {
        let by_event =
            self.lost_by_event.iter().fold(0, |sum: u64, &lost| sum.saturating_add(lost));
        by_event.max(self.lost_in_rings)
    }
}

#[derive(Clone)]
struct Stamped {
    record: RawRecord,
    event: u32,
    thread: (i32, i32),
}

/// Who takes the chunks, and what they should hold.
pub(crate) struct Consumer<'a> {
    /// Returns false to end the replay.
    pub send: &'a mut dyn FnMut(Chunk) -> bool,
    /// Whether records other than samples are wanted.
    pub wants_records: bool,
    /// Whether the records are on their way into a file. Each sample is then wanted once, and not
    /// once for each counter read with it, and nothing may grow with the length of the run.
    pub is_live: bool,
}

pub(crate) struct Sequencer<'a> {
    header: &'a Header,
    is_ordered: bool,
    queue: Queue<Stamped>,
    queued_bytes: usize,
    tagger: Tagger<'a>,
}

impl<'a> Sequencer<'a> {
    pub fn new(header: &'a Header, consumer: Consumer<'a>) -> Self {
        // When mmap records have no time, only the order of the file relates them to samples.
        let has_times = |attr: &Attr| attr.flags.contains(AttrFlags::SAMPLE_ID_ALL);
        let first = header.events().first();
        let is_ordered =
            header.form == Form::Pipe || first.is_some_and(|first| has_times(&first.attr));
        let mut images = Images::new(header);
        images.is_live = consumer.is_live;
        let tagger = Tagger {
            header,
            consumer,
            images,
            machine: Machine::new(header),
            totals: Totals { lost_by_event: vec![0; header.events().len()], ..Totals::default() },
            chunk: Chunk::default(),
            chunk_bytes: 0,
            contexts: HashMap::default(),
            counters: HashMap::default(),
            awaiting_frames: HashMap::default(),
            awaiting_count: 0,
            is_open: true,
        };
        Self { header, is_ordered, queue: Queue::new(), queued_bytes: 0, tagger }
    }

    pub fn read(mut self, mut reader: Reader, options: &Options) -> Totals {
        let mut count = 0_u32;
        while let Some(record) = reader.next().filter(|_| self.tagger.is_open) {
            match record {
                Ok(record) => self.push(record),
                Err(error) => self.tagger.totals.outcome.note_damage(error),
            }
            count = count.wrapping_add(1);
            if let (0, Some(progress)) = (count % 4096, &options.progress) {
                progress(reader.position());
            }
        }
        self.finish()
    }

    #[inline]
    pub fn push(&mut self, record: RawRecord) {
        let offset = record.offset;
        if let Err(malformed) = self.try_push(record) {
            self.tagger.totals.outcome.note_damage(malformed.at(offset));
        }
    }

    #[inline]
    fn try_push(&mut self, record: RawRecord) -> Result<(), Malformed> {
        let outcome = &mut self.tagger.totals.outcome;
        if record.kind != kind::SAMPLE && kind::name(record.kind).is_none() {
            outcome.unknown_records += 1;
            return Ok(());
        }
        outcome.trace_buffers += u64::from(record.kind == kind::AUXTRACE);
        let (mut event, mut stamp) = (0, SampleId::default());
        if record.kind == kind::FINISHED_ROUND {
            let limit = self.queue.end_round();
            self.release(limit);
        } else if kind::is_from_kernel(record.kind) {
            let Some(known) = self.header.event_of(&record).or_else(|| {
                (record.kind != kind::SAMPLE && !self.header.events().is_empty()).then_some(0)
            }) else {
                outcome.unknown_samples += 1;
                return Ok(());
            };
            (event, stamp) = (known, self.header.stamp(&record, known)?);
        }
        let stamped =
            Stamped { record, event: event as u32, thread: stamp.thread.unwrap_or((-1, -1)) };
        match stamp.time {
            Some(time) if self.is_ordered && time != 0 && time != u64::MAX => {
                self.queued_bytes += stamped.record.bytes.len() + size_of::<Stamped>();
                self.queue.push(time, stamped);
                if self.queued_bytes > LONGEST_QUEUE_BYTES {
                    let limit = self.queue.median();
                    self.release(limit);
                }
            }
            _ => self.tagger.take(stamped),
        }
        Ok(())
    }

    pub fn images(&mut self) -> &mut Images {
        &mut self.tagger.images
    }

    pub fn machine(&mut self) -> (&mut Machine, &mut Images) {
        (&mut self.tagger.machine, &mut self.tagger.images)
    }

    pub fn outcome(&mut self) -> &mut Outcome {
        &mut self.tagger.totals.outcome
    }

    /// Whether the consumer wants more.
    pub fn is_open(&self) -> bool {
        self.tagger.is_open
    }

    /// Sends the current chunk, followed by a part of a trace.
    pub fn send_traced(&mut self, batch: Batch) {
        self.tagger.chunk.traced = batch;
        self.tagger.flush();
    }

    pub fn release(&mut self, limit: u64) {
        for stamped in self.queue.release(limit) {
            self.queued_bytes -= stamped.record.bytes.len() + size_of::<Stamped>();
            self.tagger.take(stamped);
        }
    }

    /// Sends the current chunk, even an empty one.
    pub fn flush(&mut self) {
        self.tagger.flush();
    }

    pub fn finish(mut self) -> Totals {
        self.release(u64::MAX);
        self.tagger.give_up_on_frames();
        self.tagger.flush();
        Totals { threads: self.tagger.machine.finish(), ..self.tagger.totals }
    }
}

struct Tagger<'a> {
    header: &'a Header,
    consumer: Consumer<'a>,
    images: Images,
    machine: Machine,
    totals: Totals,
    chunk: Chunk,
    chunk_bytes: usize,
    /// Each thread's context in this chunk, until a record changes the machine.
    contexts: HashMap<(i32, i32), u32>,
    /// The last total of each counter, by id and, when it is inherited, by thread.
    counters: HashMap<(u64, i32), u64>,
    /// Samples whose user frames are still to come, by tid and cookie.
    awaiting_frames: HashMap<(i32, u64), Vec<(usize, Stamped)>>,
    awaiting_count: usize,
    is_open: bool,
}

impl Tagger<'_> {
    #[inline]
    fn take(&mut self, stamped: Stamped) {
        let offset = stamped.record.offset;
        let taken = match stamped.record.kind {
            kind::SAMPLE => self.take_sample(stamped),
            _ => self.take_other(stamped),
        };
        if let Err(malformed) = taken {
            self.totals.outcome.note_damage(malformed.at(offset));
        }
    }

    #[inline]
    fn take_sample(&mut self, stamped: Stamped) -> Result<(), Malformed> {
        let event = stamped.event as usize;
        if self.header.events()[event].attr.flags.contains(AttrFlags::DEFER_CALLCHAIN) {
            let mut end = self.header.sample(&stamped.record, event)?.chain.iter().rev();
            if let (Some(cookie), Some(context::USER_DEFERRED)) = (end.next(), end.next()) {
                drop(end);
                let waiting = self.awaiting_frames.entry((stamped.thread.1, cookie)).or_default();
                waiting.push((self.awaiting_count, stamped));
                self.awaiting_count += 1;
                if waiting.len() > MOST_DEFERRED_SAMPLES
                    || self.awaiting_frames.len() > MOST_DEFERRED_SAMPLES
                {
                    self.give_up_on_frames();
                }
                return Ok(());
            }
        }
        self.deliver(stamped, None)
    }

    /// Adds a sample to the chunk: once, or once for each counter that advanced.
    #[inline]
    fn deliver(&mut self, stamped: Stamped, frames: Option<&RawRecord>) -> Result<(), Malformed> {
        let header = self.header;
        let attr = &header.events()[stamped.event as usize].attr;
        if !attr.sample_type.contains(SampleType::READ) || self.consumer.is_live {
            self.add(stamped, None, frames);
            return Ok(());
        }
        let tid = if attr.flags.contains(AttrFlags::INHERIT) { stamped.thread.1 } else { -1 };
        let sample = header.sample(&stamped.record, stamped.event as usize)?;
        for counter in sample.counters() {
            let id = counter.id.or(sample.id).unwrap_or(0);
            let Some(event) = header.event_with_id(id) else {
                self.totals.outcome.unknown_samples += 1;
                continue;
            };
            let before = self.counters.insert((id, tid), counter.value).unwrap_or(0);
            if counter.value > before {
                self.add(stamped.clone(), Some((event as u32, counter.value - before)), frames);
            }
        }
        Ok(())
    }

    /// Delivers the samples that still wait for user frames, without them.
    fn give_up_on_frames(&mut self) {
        let mut waiting: Vec<_> = self.awaiting_frames.drain().flat_map(|(_, list)| list).collect();
        waiting.sort_by_key(|&(arrival, _)| arrival);
        for (_, stamped) in waiting {
            // It was decoded once already, to find its cookie.
            let _ = self.deliver(stamped, None);
        }
    }

    fn take_other(&mut self, mut stamped: Stamped) -> Result<(), Malformed> {
        let record = self.header.decode(&stamped.record)?;
        // A thread's last record still bears its name.
        let is_exit = matches!(record, Record::Exit(_));
        if self.consumer.wants_records && is_exit {
            self.add(stamped.clone(), None, None);
        }
        match record {
            Record::Lost { count, .. } => {
                self.totals.lost_in_rings = self.totals.lost_in_rings.saturating_add(count);
            }
            Record::LostSamples(count) => {
                let lost = &mut self.totals.lost_by_event[stamped.event as usize];
                *lost = lost.saturating_add(count);
            }
            Record::Throttle => self.totals.throttles += 1,
            Record::DeferredChain { cookie, .. } => {
                let waiting = self.awaiting_frames.remove(&(stamped.thread.1, cookie));
                for (_, sample) in waiting.into_iter().flatten() {
                    self.deliver(sample, Some(&stamped.record))?;
                }
            }
            Record::Other | Record::Switch(_) => {}
            _ => {
                self.machine.apply(&record, &mut self.images);
                if !self.contexts.is_empty() {
                    self.contexts = HashMap::default();
                }
            }
        }
        if self.consumer.wants_records && !is_exit {
            if let Record::Comm(comm) = record {
                stamped.thread = (comm.pid, comm.tid);
            }
            self.add(stamped, None, None);
        }
        Ok(())
    }

    #[inline]
    fn add(&mut self, stamped: Stamped, counter: Option<(u32, u64)>, frames: Option<&RawRecord>) {
        let Stamped { record, event, thread } = stamped;
        let context = *self.contexts.entry(thread).or_insert_with(|| {
            self.chunk.contexts.push(self.machine.context(
                thread.0,
                thread.1,
                !self.consumer.is_live,
            ));
            self.chunk.contexts.len() as u32 - 1
        });
        if let Some(frames) = frames {
            self.chunk.deferred.insert(self.chunk.items.len(), frames.clone());
        }
        self.chunk_bytes += record.bytes.len();
        self.chunk.items.push(Item { record, event, context, counter });
        if self.chunk.items.len() >= CHUNK_ITEMS || self.chunk_bytes >= CHUNK_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let next = Chunk { items: Vec::with_capacity(self.chunk.items.len()), ..Chunk::default() };
        let chunk = std::mem::replace(&mut self.chunk, next);
        self.is_open = self.is_open && (self.consumer.send)(chunk);
        self.chunk_bytes = 0;
        self.contexts.clear();
    }
}
