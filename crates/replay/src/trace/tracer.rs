//! Decoding the rings in order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use tison_format::{Header, RawRecord, Record, kind};
use tison_pt::Blocks;

use super::calls::Calls;
use super::gaps::Gaps;
use super::memory::Memory;
use super::ring::Ring;
use super::sideband::Sideband;
use super::sink::Sink;
use super::stream::Stream;
use super::switches::{Switch, switches};
use super::turn::{Stage, Thread, Turn};
use crate::Options;
use crate::sequence::{Sequencer, Totals};

/// The thread of a CPU on which several ran, in a trace that cannot tell when.
const SEVERAL: (i32, i32) = (-2, -1);

/// A tid, with a CPU for those that stand for a thread on each: the idle one, and the unknown one.
type ThreadKey = (i32, Option<u32>);

fn thread_key(tid: i32, cpu: Option<u32>) -> ThreadKey {
    (tid, cpu.filter(|_| tid <= 0))
}

pub(super) struct Tracer<'a, 's, S> {
    stage: Stage<'a, 's, S>,
    rings: Vec<(Ring, Stream)>,
    by_cpu: HashMap<u32, usize>,
    /// The rings that have time, by how far they have come.
    waiting: BinaryHeap<Reverse<(u64, usize)>>,
    threads: HashMap<ThreadKey, Thread>,
    blocks: Blocks,
}

impl<'a, 's, S: Sink> Tracer<'a, 's, S> {
    pub fn new(
        header: &'a Header,
        options: &'a Options,
        sideband: &'a Sideband,
        rings: Vec<(Ring, Stream)>,
        sequencer: Sequencer<'s>,
        sink: &'a mut S,
    ) -> Self {
        let numbered = || rings.iter().map(|(ring, _)| ring).enumerate();
        let timed = numbered().filter(|(_, ring)| ring.conversion.is_some());
        let memory = Memory::new(header, options);
        let gaps = Gaps::default();
        Self {
            stage: Stage {
                sequencer,
                sink,
                header,
                options,
                sideband,
                memory,
                gaps,
                bytes_read: 0,
            },
            by_cpu: numbered().filter_map(|(index, ring)| Some((ring.cpu?, index))).collect(),
            waiting: timed.map(|(index, _)| Reverse((0, index))).collect(),
            rings,
            threads: HashMap::default(),
            blocks: Blocks::default(),
        }
    }

    /// Decodes up to each record in turn, and then the rest.
    pub fn read(mut self) -> Totals {
        let records = &self.stage.sideband.records;
        let mut switches = switches(self.stage.header, records).into_iter().peekable();
        for (index, (time, record)) in records.iter().enumerate() {
            self.run_until(*time);
            self.note(record);
            while let Some(switch) = switches.next_if(|switch| switch.record == index) {
                self.switch(switch);
            }
            if record.kind == kind::SAMPLE || self.stage.sink.shows_records() {
                self.stage.send();
            }
            self.stage.sequencer.push(record.clone());
            self.stage.sequencer.release(u64::MAX);
            if !self.stage.sequencer.is_open() {
                break;
            }
        }
        self.run_until(u64::MAX);
        self.run_timeless(|_| true);
        self.stage.send();
        let Stage { mut sequencer, gaps, memory, .. } = self.stage;
        sequencer.outcome().warnings.extend(gaps.warnings().chain(memory.warnings()));
        sequencer.finish()
    }

    /// Decodes all that happened before `time`.
    fn run_until(&mut self, time: u64) {
        while let Some(&Reverse((reached, index))) = self.waiting.peek()
            && reached < time
        {
            self.waiting.pop();
            let other =
                self.waiting.peek().map_or(time, |&Reverse((other, _))| other.saturating_add(1));
            if let Some(reached) = self.run(index, time.min(other)) {
                self.waiting.push(Reverse((reached, index)));
            }
        }
    }

    /// Takes in a record, before the machine does.
    fn note(&mut self, record: &RawRecord) {
        match self.stage.header.decode(record) {
            Ok(Record::Fork(task)) => {
                let parent = self.threads.get(&thread_key(task.parent_tid, None));
                let parent = parent.filter(|_| !task.is_synthesized);
                let calls = parent.map(|parent| parent.calls.child(task.pid != task.parent_pid));
                let thread = Thread { calls: calls.unwrap_or_default(), instructions: 0 };
                self.threads.insert(thread_key(task.tid, None), thread);
            }
            // Without time, a thread is decoded with all that it ever mapped.
            Ok(Record::Exit(task)) => {
                self.run_timeless(|ring| ring.cpu.is_none() && ring.thread.1 == task.tid)
            }
            _ => {}
        }
    }

    fn switch(&mut self, Switch { cpu, thread, .. }: Switch) {
        let ring = self.by_cpu.get(&cpu).map(|&index| &mut self.rings[index].0);
        let Some(ring) = ring.filter(|ring| ring.thread.1 != thread.1) else { return };
        let [old, new] = [ring.thread.1, thread.1].map(|tid| thread_key(tid, Some(cpu)));
        if ring.is_blind {
            self.threads.entry(new).or_default().calls = Calls::default();
        }
        if ring.is_on {
            // The kernel is traced, and the record does not tell at which instruction it switched.
            for key in [old, new] {
                self.threads.entry(key).or_default().calls.lose_kernel_frames();
            }
        }
        let is_certain = ring.conversion.is_some() || ring.thread == (-1, -1);
        ring.thread = if is_certain { thread } else { SEVERAL };
    }

    fn run_timeless(&mut self, is_chosen: impl Fn(&Ring) -> bool) {
        for index in 0..self.rings.len() {
            let (ring, _) = &self.rings[index];
            if ring.conversion.is_none() && is_chosen(ring) {
                self.run(index, u64::MAX);
            }
        }
    }

    /// Decodes a ring until its time is `limit` or later, and returns that unless it has ended.
    fn run(&mut self, index: usize, limit: u64) -> Option<u64> {
        let (ring, stream) = &mut self.rings[index];
        let thread = self.threads.entry(thread_key(ring.thread.1, ring.cpu)).or_default();
        let reached =
            Turn::new(&mut self.stage, ring, thread).play(stream, &mut self.blocks, limit);
        // A ring that has ended can tell nothing of the threads that come to its CPU.
        if let (None, Some(cpu)) = (reached, ring.cpu) {
            self.by_cpu.remove(&cpu);
        }
        reached
    }
}
