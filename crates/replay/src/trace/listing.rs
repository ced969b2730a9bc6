//! A trace's events one by one, on their way from the decoder's thread to the one that names them.

use std::cell::Cell;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use foldhash::HashMap;
use tison_format::SampleId;
use tison_pt::Branch;
use tison_symbolize::{Ending, RawLocation, Symbolizer};

use super::counts::DEEPEST;
use super::gaps::Cause;
use super::sink::{Event, Scene, Sink};
use crate::Options;
use crate::decode::{RawLocations, ResolvedAddress};
use crate::synthesis::{Made, Synthesis};

const BATCH_LINES: usize = 2048;
const BATCH_FRAMES: usize = 1 << 18;
const LONGEST_INSTRUCTION: usize = 15;
const TRUNCATED: u32 = 0;
const TOO_DEEP: u32 = 1;

/// An event that was made of a trace.
pub struct TraceEntry<'a> {
    /// What it is.
    pub kind: Made,
    /// The thread, and the time and the CPU if the trace has them.
    pub stamp: SampleId,
    /// The name that the thread had.
    pub comm: &'a str,
    /// The instruction. Its address is 0 where tracing starts.
    pub ip: ResolvedAddress,
    /// The branch that the instruction is, or that happened before it.
    pub branch: Option<Branch>,
    /// For [`Made::Branch`], where it leads. Otherwise `ip`.
    pub target: ResolvedAddress,
    /// Whether it happened in a hardware transaction.
    pub in_transaction: bool,
    /// The instructions that it stands for, or 1.
    pub period: u64,
    /// The instruction's bytes, if they were asked for.
    pub bytes: &'a [u8],
    /// What PTWRITE wrote, and whether the trace gave its address.
    pub payload: (u64, bool),
    /// The instructions and core cycles since the last entry of its kind that had them.
    pub progress: Option<(u64, u64)>,
    /// Leaf first, if it was asked for.
    pub stack: &'a [ResolvedAddress],
    /// How many calls are known to be in progress; for a branch, after it.
    pub depth: usize,
    /// How many instructions its thread has run in the blocks that are over.
    pub instructions: u64,
    /// For a gap: the number that perf has for its cause, and the cause in words.
    pub gap: (u8, &'a str),
}

struct Line {
    event: Event,
    speaker: u32,
    time: Option<u64>,
    raw_location: u32,
    target: u32,
    /// Of `Batch::stacks`; for a gap, it starts at an index of `Batch::causes`.
    stack: Range<u32>,
    depth: u32,
    instructions: u64,
}

struct Speaker {
    comm: Arc<str>,
    thread: (i32, i32),
    cpu: Option<u32>,
}

/// Locations are numbered across batches, and each comes with the first that uses it.
#[derive(Default)]
pub(crate) struct Batch {
    raw_locations: RawLocations,
    /// The code at each of those, or nothing.
    bytes: Vec<[u8; LONGEST_INSTRUCTION]>,
    speakers: Vec<Speaker>,
    lines: Vec<Line>,
    stacks: Vec<u32>,
    causes: Vec<(u8, String)>,
}

pub(crate) struct Listing<'a> {
    synthesis: Synthesis,
    shows_records: bool,
    batch: Batch,
    /// Where a batch waits for the chunk that it follows.
    outbox: &'a Cell<Batch>,
    /// By address, then key and whether it is a return address.
    raw_locations: HashMap<(u64, u64), u32>,
    /// Whether the last of the batch's speakers is the current one.
    has_speaker: bool,
}

impl<'a> Listing<'a> {
    pub fn new(
        mut synthesis: Synthesis,
        options: &Options,
        shows_records: bool,
        outbox: &'a Cell<Batch>,
    ) -> Self {
        let most = options.max_stack.unwrap_or(usize::MAX);
        synthesis.stacks = synthesis.stacks.map(|size| size.min(most));
        let mut batch = Batch::default();
        for ending in [Ending::Truncated, Ending::TooDeep] {
            batch.raw_locations.list.push((0, RawLocation::Cut(ending)));
            batch.bytes.extend(synthesis.bytes.then_some([0; LONGEST_INSTRUCTION]));
        }
        Self {
            synthesis,
            shows_records,
            batch,
            outbox,
            raw_locations: HashMap::default(),
            has_speaker: false,
        }
    }

    #[inline]
    fn raw_location(&mut self, address: u64, is_return: bool, scene: &mut Scene) -> u32 {
        let key = (address, u64::from(scene.memory.key(address)) << 1 | u64::from(is_return));
        let next = self.raw_locations.len() as u32 + TOO_DEEP + 1;
        *self.raw_locations.entry(key).or_insert_with(|| {
            self.batch.raw_locations.list.push(scene.memory.raw_location(address, is_return));
            if self.synthesis.bytes {
                let mut bytes = [0; LONGEST_INSTRUCTION];
                scene.memory.read(address, &mut bytes);
                self.batch.bytes.push(bytes);
            }
            next
        })
    }

    fn add_stack(&mut self, leaf: u32, size: usize, scene: &mut Scene) {
        let start = self.batch.stacks.len();
        let depth = scene.stack.frames.len();
        self.batch.stacks.push(leaf);
        for index in (0..depth).rev().take(size.min(DEEPEST)) {
            let frame = scene.stack.frames[index];
            let raw_location = frame
                .node
                .unwrap_or_else(|| self.raw_location(frame.address, frame.is_return, scene));
            scene.stack.frames[index].node = Some(raw_location);
            self.batch.stacks.push(raw_location);
        }
        let cut = if depth > DEEPEST {
            Some(TOO_DEEP)
        } else {
            (!scene.stack.is_whole).then_some(TRUNCATED)
        };
        self.batch.stacks.extend(cut);
        self.batch.stacks.truncate(start.saturating_add(size));
    }

    #[inline]
    fn add(
        &mut self,
        event: Event,
        raw_location: u32,
        target: u32,
        stack: Range<usize>,
        scene: &Scene,
    ) {
        if !std::mem::replace(&mut self.has_speaker, true) {
            let comm = Arc::clone(&scene.context.comm);
            self.batch.speakers.push(Speaker { comm, thread: scene.thread, cpu: scene.cpu });
        }
        self.batch.lines.push(Line {
            event,
            speaker: self.batch.speakers.len() as u32 - 1,
            time: scene.time,
            raw_location,
            target,
            stack: stack.start as u32..stack.end as u32,
            depth: scene.stack.frames.len() as u32,
            instructions: scene.instructions,
        });
    }
}

impl Sink for Listing<'_> {
    #[inline]
    fn synthesis(&self) -> Synthesis {
        self.synthesis
    }

    fn enter(&mut self, scene: &Scene) {
        self.has_speaker = self.batch.speakers.last().is_some_and(|last| {
            (last.thread, last.cpu) == (scene.thread, scene.cpu) && last.comm == scene.context.comm
        });
    }

    #[inline]
    fn event(&mut self, event: Event, scene: &mut Scene) {
        let raw_location = self.raw_location(event.address, false, scene);
        let branch = event.branch.filter(|_| event.kind == Made::Branch);
        let target =
            branch.map_or(raw_location, |branch| self.raw_location(branch.to, false, scene));
        let start = self.batch.stacks.len();
        let is_wanted = branch.is_none() || self.synthesis.branch_stacks;
        if let Some(size) = self.synthesis.stacks.filter(|_| is_wanted) {
            self.add_stack(target, size, scene);
        }
        self.add(event, raw_location, target, start..self.batch.stacks.len(), scene);
    }

    fn gap(&mut self, cause: &Cause, address: u64, scene: &mut Scene) {
        if self.synthesis.gaps {
            let raw_location = self.raw_location(address, false, scene);
            let index = self.batch.causes.len();
            self.batch.causes.push((cause.code(), cause.to_string()));
            let event = Event::new(Made::Gap, address, 0);
            self.add(event, raw_location, raw_location, index..index, scene);
        }
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.batch.lines.len() >= BATCH_LINES || self.batch.stacks.len() >= BATCH_FRAMES
    }

    fn end_batch(&mut self) -> bool {
        if self.batch.lines.is_empty() {
            return false;
        }
        self.has_speaker = false;
        let lines = Vec::with_capacity(if self.is_full() { BATCH_LINES + 256 } else { 0 });
        self.outbox.set(std::mem::replace(&mut self.batch, Batch { lines, ..Batch::default() }));
        true
    }

    fn shows_records(&self) -> bool {
        self.shows_records
    }
}

/// The addresses of all batches so far.
#[derive(Default)]
pub(crate) struct KnownAddresses {
    addresses: Vec<ResolvedAddress>,
    bytes: Vec<[u8; LONGEST_INSTRUCTION]>,
}

impl KnownAddresses {
    pub fn add(&mut self, batch: &Batch, symbolizer: &mut Symbolizer) {
        let located = batch.raw_locations.list.iter().zip(batch.raw_locations.locate(symbolizer));
        self.addresses
            .extend(located.map(|(&(address, _), location)| ResolvedAddress { address, location }));
        self.bytes.extend_from_slice(&batch.bytes);
    }

    #[inline]
    pub fn visit(
        &self,
        batch: &Batch,
        mut visit: impl FnMut(&TraceEntry) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let stacks: Vec<ResolvedAddress> =
            batch.stacks.iter().map(|&it| self.addresses[it as usize]).collect();
        for line in &batch.lines {
            let Event { kind, length, branch, in_transaction, period, payload, progress, .. } =
                line.event;
            let Speaker { ref comm, thread, cpu } = batch.speakers[line.speaker as usize];
            let stack = line.stack.start as usize..line.stack.end as usize;
            let cause = batch.causes.get(stack.start).filter(|_| kind == Made::Gap);
            let bytes = self.bytes.get(line.raw_location as usize);
            visit(&TraceEntry {
                kind,
                stamp: SampleId { thread: Some(thread), time: line.time, id: None, cpu },
                comm,
                ip: self.addresses[line.raw_location as usize],
                branch,
                target: self.addresses[line.target as usize],
                in_transaction,
                period,
                bytes: bytes.map_or(&[], |it| &it[..length.into()]),
                payload,
                progress,
                stack: stacks.get(stack).unwrap_or_default(),
                depth: line.depth as usize,
                instructions: line.instructions,
                gap: cause.map_or((0, ""), |(code, text)| (*code, text)),
            })?;
        }
        ControlFlow::Continue(())
    }
}
