//! Decoding the rings in order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use tison_format::{Header, RawRecord, Record};
use tison_pt::{Blocks, BranchKind, Code, GapReason, Run, Step};

use super::calls::Calls;
use super::gaps::{Cause, Gaps};
use super::memory::{Memory, is_kernel};
use super::ring::{Fed, Ring};
use super::sideband::{Sideband, switch_in};
use super::synthesis::{Clocks, Event, Made, Scene, Sink};
use crate::Options;
use crate::machine::Context;
use crate::options::within;
use crate::sequence::{Sequencer, Totals};

/// The thread of a CPU on which several ran, in a trace that cannot tell when.
const SEVERAL: (i32, i32) = (-2, -1);

#[derive(Default)]
struct Thread {
    calls: Calls,
    instructions: u64,
}

pub(super) struct Tracer<'a, 's, S> {
    pub sequencer: Sequencer<'s>,
    pub sink: &'a mut S,
    header: &'a Header,
    options: &'a Options,
    sideband: &'a Sideband,
    /// A ring is taken out while it runs.
    rings: Vec<Option<Box<Ring>>>,
    by_cpu: HashMap<u32, usize>,
    /// The rings that have time, by how far they have come.
    waiting: BinaryHeap<Reverse<(u64, usize)>>,
    threads: HashMap<i32, Thread>,
    memory: Memory<'a>,
    blocks: Blocks,
    gaps: Gaps,
    bytes_read: u64,
}

/// A ring while it runs.
struct Turn {
    ring: Box<Ring>,
    thread: Thread,
    context: Context,
    is_selected: bool,
}

impl<'a, 's, S: Sink> Tracer<'a, 's, S> {
    pub fn new(
        header: &'a Header,
        options: &'a Options,
        sideband: &'a Sideband,
        rings: Vec<Ring>,
        sequencer: Sequencer<'s>,
        sink: &'a mut S,
    ) -> Self {
        let numbered = || rings.iter().enumerate();
        let timed = numbered().filter(|(_, ring)| ring.conversion.is_some());
        Self {
            by_cpu: numbered().filter_map(|(index, ring)| Some((ring.cpu?, index))).collect(),
            waiting: timed.map(|(index, _)| Reverse((0, index))).collect(),
            rings: rings.into_iter().map(|ring| Some(ring.into())).collect(),
            memory: Memory::new(header, options),
            threads: HashMap::default(),
            blocks: Blocks::default(),
            gaps: Gaps::default(),
            bytes_read: 0,
            sequencer,
            sink,
            header,
            options,
            sideband,
        }
    }

    /// Decodes all that happened before `time`.
    pub fn run_until(&mut self, time: u64) {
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
    pub fn note(&mut self, record: &RawRecord) {
        if let Some((cpu, thread)) = switch_in(self.header, record) {
            return self.switch(cpu, thread);
        }
        match self.header.decode(record) {
            Ok(Record::Fork(task)) => {
                let parent = self.threads.get(&task.parent_tid).filter(|_| !task.is_synthesized);
                let calls = parent.map(|parent| parent.calls.child(task.pid != task.parent_pid));
                let thread = Thread { calls: calls.unwrap_or_default(), instructions: 0 };
                self.threads.insert(task.tid, thread);
            }
            // Without time, a thread is decoded with all that it ever mapped.
            Ok(Record::Exit(task)) => {
                self.run_timeless(|ring| ring.cpu.is_none() && ring.thread.1 == task.tid)
            }
            _ => {}
        }
    }

    fn switch(&mut self, cpu: u32, thread: (i32, i32)) {
        let ring = self.by_cpu.get(&cpu).and_then(|&index| self.rings[index].as_mut());
        let Some(ring) = ring.filter(|ring| ring.thread.1 != thread.1) else { return };
        if ring.is_blind {
            self.threads.entry(thread.1).or_default().calls = Calls::default();
        }
        if ring.is_on {
            // The kernel is traced, and the record does not tell at which instruction it switched.
            for tid in [ring.thread.1, thread.1] {
                self.threads.entry(tid).or_default().calls.lose_kernel_frames();
            }
        }
        let is_certain = ring.conversion.is_some() || ring.thread == (-1, -1);
        ring.thread = if is_certain { thread } else { SEVERAL };
    }

    fn run_timeless(&mut self, is_chosen: impl Fn(&Ring) -> bool) {
        for index in 0..self.rings.len() {
            let ring = self.rings[index].as_ref();
            if ring.is_some_and(|ring| ring.conversion.is_none() && is_chosen(ring)) {
                self.run(index, u64::MAX);
            }
        }
    }

    pub fn send(&mut self, is_urgent: bool) {
        if let Some(batch) = self.sink.batch(is_urgent) {
            self.sequencer.send_traced(batch);
        }
    }

    pub fn finish(mut self) -> Totals {
        self.run_until(u64::MAX);
        self.run_timeless(|_| true);
        self.send(true);
        let warnings = &mut self.sequencer.outcome().warnings;
        warnings.extend(self.gaps.warnings().chain(self.memory.warnings()));
        self.sequencer.finish()
    }

    /// Decodes a ring until its time is `limit` or later, and returns that unless it has ended.
    fn run(&mut self, index: usize, limit: u64) -> Option<u64> {
        let mut ring = self.rings[index].take()?;
        let context = context_of(&mut ring, &mut self.sequencer, &mut self.memory);
        let thread = self.threads.remove(&ring.thread.1).unwrap_or_default();
        let mut turn = Turn { ring, thread, context, is_selected: false };
        self.enter(&mut turn);
        let mut blocks = std::mem::take(&mut self.blocks);
        let has_more = self.follow(&mut turn, &mut blocks, limit);
        self.blocks = blocks;
        self.threads.insert(turn.ring.thread.1, turn.thread);
        let time = turn.ring.time;
        self.rings[index] = has_more.then_some(turn.ring);
        has_more.then_some(time)
    }

    fn follow(&mut self, turn: &mut Turn, blocks: &mut Blocks, limit: u64) -> bool {
        while self.sequencer.is_open() {
            let ring = &mut *turn.ring;
            let mut text = Text { tracer: self, early: ring.coarse_moment() };
            match ring.decoder.next(blocks, &mut text) {
                Some(Step::Run(run)) => self.ran(&run, turn),
                Some(Step::Time(counter)) => {
                    let Some(conversion) = ring.conversion else { continue };
                    (ring.counter, ring.time) = (counter, conversion.time(counter));
                    if ring.time >= limit {
                        return true;
                    }
                    self.enter(turn);
                }
                Some(Step::Ptwrite { ip, payload, exact_ip }) => {
                    if turn.is_selected && self.sink.synthesis().ptwrites {
                        let event = Event::new(Made::Ptwrite, ip.unwrap_or(0), 0);
                        let scene = &mut turn.scene(&mut self.memory).0;
                        self.sink.event(Event { payload: (payload, exact_ip), ..event }, scene);
                    }
                }
                Some(Step::Gap(gap)) => {
                    let cause = self.explain(gap.reason, gap.ip, ring);
                    self.gap(cause, gap.ip, turn);
                }
                Some(_) => {}
                None => match ring.feed() {
                    Fed::Bytes(count) => {
                        self.bytes_read += count as u64;
                        self.options.progress.iter().for_each(|show| show(self.bytes_read));
                    }
                    Fed::Hole(cause) => self.gap(cause, None, turn),
                    Fed::End => break,
                },
            }
            self.send(false);
        }
        false
    }

    fn enter(&mut self, turn: &mut Turn) {
        let scene = turn.scene(&mut self.memory).0;
        self.sink.enter(&scene);
        turn.is_selected =
            within(&self.options.cpus, scene.cpu) && within(&self.options.times, scene.time);
    }

    #[inline]
    fn ran(&mut self, run: &Run, turn: &mut Turn) {
        let ring = &mut turn.ring;
        let time = ring.conversion.map(|_| (ring.counter, ring.time));
        let clocks = Clocks { time, cycles: ring.pace.measure(run, ring.decoder.cycles()) };
        if turn.is_selected {
            let (mut scene, ring) = turn.scene(&mut self.memory);
            ring.pace.sample(run, clocks, &mut scene, self.sink);
        }
        turn.thread.instructions += run.lengths.len() as u64;
        let Some(branch) = run.branch else { return };
        turn.ring.is_on = !branch.ends_trace;
        turn.ring.is_blind &= branch.kind != BranchKind::Begin;
        self.map_early(turn.ring.coarse_moment(), branch.to);
        turn.thread.calls.follow(run, branch, &mut self.memory);
        if turn.is_selected && self.sink.synthesis().wants(branch) {
            let (mut scene, ring) = turn.scene(&mut self.memory);
            self.sink.event(ring.pace.branch(run, branch, clocks.cycles), &mut scene);
        }
    }

    /// Applies the next mapping of an address that has none, if the trace's clock may be behind.
    #[inline]
    fn map_early(&mut self, moment: Option<(i32, u64)>, address: u64) {
        if let Some((pid, time)) = moment
            && self.memory.mapping(address).is_none()
            && let Some(mmap) = self.sideband.later_mapping(self.header, pid, time, address)
        {
            let (tid, (machine, images)) = (mmap.tid, self.sequencer.machine());
            machine.apply(&Record::Mmap(mmap), images);
            self.memory.enter(pid, &machine.context(pid, tid, false));
        }
    }

    fn explain(&mut self, reason: GapReason, address: Option<u64>, ring: &Ring) -> Cause {
        match address.filter(|_| reason == GapReason::NoCode) {
            Some(address) if ring.thread.1 == -1 && !is_kernel(address) => Cause::UnknownThread,
            Some(address) => self.memory.code(address).err().unwrap_or(Cause::Unmapped),
            None => Cause::Decoder(reason),
        }
    }

    fn gap(&mut self, cause: Cause, address: Option<u64>, turn: &mut Turn) {
        turn.thread.calls = Calls::default();
        turn.ring.is_on = false;
        turn.ring.is_blind |= cause.loses_packets();
        if turn.is_selected {
            self.sink.gap(&cause, address.unwrap_or(0), &mut turn.scene(&mut self.memory).0);
            self.gaps.add(cause);
        }
    }
}

fn context_of(ring: &mut Ring, sequencer: &mut Sequencer, memory: &mut Memory) -> Context {
    let (machine, (pid, tid)) = (sequencer.machine().0, &mut ring.thread);
    if *pid == -1 && *tid != -1 {
        *pid = machine.pid_of(*tid);
    }
    let context = machine.context((*pid).max(-1), *tid, true);
    memory.enter(*pid, &context);
    context
}

impl Turn {
    #[inline]
    fn scene<'a, 'm>(&'a mut self, memory: &'a mut Memory<'m>) -> (Scene<'a, 'm>, &'a mut Ring) {
        let Self { ring, thread, context, .. } = self;
        let scene = Scene {
            context,
            thread: (ring.thread.0.max(-1), ring.thread.1),
            cpu: ring.cpu,
            time: ring.conversion.map(|_| ring.time),
            stack: &mut thread.calls.stack,
            instructions: thread.instructions,
            memory,
        };
        (scene, ring)
    }
}

/// The running thread's code, for the decoder.
struct Text<'t, 'a, 's, S> {
    tracer: &'t mut Tracer<'a, 's, S>,
    early: Option<(i32, u64)>,
}

impl<S: Sink> Code for Text<'_, '_, '_, S> {
    #[inline]
    fn key(&self, address: u64) -> u64 {
        self.tracer.memory.key(address).into()
    }

    fn read(&mut self, address: u64, into: &mut [u8]) -> usize {
        self.tracer.map_early(self.early, address);
        self.tracer.memory.read(address, into)
    }
}
