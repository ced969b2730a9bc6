//! A ring while it runs: its flow becomes stacks, events and gaps.

use tison_format::{Header, Record};
use tison_pt::{Blocks, Branch, BranchKind, Code, Follower, GapReason, Run, Step};

use super::calls::Calls;
use super::gaps::{Cause, Gaps};
use super::memory::{Memory, is_kernel};
use super::pace::{Clocks, Pace};
use super::ring::Ring;
use super::sideband::Sideband;
use super::sink::{Event, Scene, Sink};
use super::stream::{Fed, Stream};
use crate::Options;
use crate::machine::Context;
use crate::options::within;
use crate::sequence::Sequencer;
use crate::synthesis::{Made, Synthesis};

/// What all turns share.
pub(super) struct Stage<'a, 's, S> {
    pub sequencer: Sequencer<'s>,
    pub sink: &'a mut S,
    pub header: &'a Header,
    pub options: &'a Options,
    pub sideband: &'a Sideband,
    pub memory: Memory<'a>,
    pub gaps: Gaps,
    pub bytes_read: u64,
}

impl<S: Sink> Stage<'_, '_, S> {
    pub fn send(&mut self) {
        if self.sink.end_batch() {
            self.sequencer.flush();
        }
    }
}

#[derive(Default)]
pub(super) struct Thread {
    pub calls: Calls,
    pub instructions: u64,
}

pub(super) struct Turn<'t, 'a, 's, S> {
    stage: &'t mut Stage<'a, 's, S>,
    ring: &'t mut Ring,
    thread: &'t mut Thread,
    context: Context,
    synthesis: Synthesis,
    /// Whether the CPU and the time are among those that were asked for.
    is_selected: bool,
    tells_branches: bool,
}

impl<'t, 'a, 's, S: Sink> Turn<'t, 'a, 's, S> {
    pub fn new(
        stage: &'t mut Stage<'a, 's, S>,
        ring: &'t mut Ring,
        thread: &'t mut Thread,
    ) -> Self {
        let (machine, (pid, tid)) = (stage.sequencer.machine().0, &mut ring.thread);
        if *pid == -1 && *tid != -1 {
            *pid = machine.pid_of(*tid);
        }
        let context = machine.context((*pid).max(-1), *tid, true);
        stage.memory.enter(*pid, &context);
        let synthesis = stage.sink.synthesis();
        Self { stage, ring, thread, context, synthesis, is_selected: false, tells_branches: false }
    }

    /// Decodes until the ring's time is `limit` or later, and returns that unless it has ended.
    pub fn play(&mut self, stream: &mut Stream, blocks: &mut Blocks, limit: u64) -> Option<u64> {
        self.enter();
        while self.stage.sequencer.is_open() {
            match stream.decoder.follow(blocks, self) {
                Some(Step::Time(counter)) => {
                    let Some(conversion) = self.ring.conversion else { continue };
                    self.ring.counter = counter;
                    self.ring.time = conversion.time(counter);
                    if self.ring.time >= limit {
                        return Some(self.ring.time);
                    }
                    self.enter();
                }
                Some(Step::Ptwrite { ip, payload, exact_ip }) => {
                    if self.is_selected && self.synthesis.ptwrites {
                        let event = Event::new(Made::Ptwrite, ip.unwrap_or(0), 0);
                        let event = Event { payload: (payload, exact_ip), ..event };
                        self.show(|sink, scene, _| sink.event(event, scene));
                    }
                }
                Some(Step::Gap { reason, ip }) => {
                    let cause = self.explain(reason, ip);
                    self.gap(cause, ip);
                }
                None => match stream.feed() {
                    Fed::Bytes(count) => {
                        self.stage.bytes_read += count as u64;
                        let Stage { options, bytes_read, .. } = *self.stage;
                        options.progress.iter().for_each(|show| show(bytes_read));
                    }
                    Fed::Hole(cause) => self.gap(cause, None),
                    Fed::End => break,
                },
            }
        }
        None
    }

    /// Takes up the thread, or a new time.
    fn enter(&mut self) {
        let options = self.stage.options;
        let time = self.ring.moment().map(|(_, time)| time);
        self.is_selected = within(&options.cpus, self.ring.cpu) && within(&options.times, time);
        self.tells_branches = self.is_selected && self.synthesis.has_branches();
        self.ring.pace.tick();
        self.show(|sink, scene, _| sink.enter(scene));
    }

    /// Lets `tell` give the sink something about the present.
    #[inline(always)]
    fn show(&mut self, tell: impl FnOnce(&mut S, &mut Scene, &mut Pace)) {
        let Self { stage, ring, thread, context, .. } = self;
        let mut scene = Scene {
            context,
            thread: (ring.thread.0.max(-1), ring.thread.1),
            cpu: ring.cpu,
            time: ring.moment().map(|(_, time)| time),
            stack: &mut thread.calls.stack,
            instructions: thread.instructions,
            memory: &mut stage.memory,
        };
        tell(stage.sink, &mut scene, &mut ring.pace);
        if stage.sink.is_full() {
            stage.send();
        }
    }

    #[inline(never)]
    fn sample(&mut self, run: Run, cycles: Option<u64>) {
        let clocks = Clocks { time: self.ring.moment(), cycles };
        self.show(|sink, scene, pace| pace.sample(&run, clocks, scene, sink));
    }

    #[inline(never)]
    fn tell_branch(&mut self, run: Run, branch: Branch, cycles: Option<u64>) {
        self.show(|sink, scene, pace| sink.event(pace.branch(&run, branch, cycles), scene));
    }

    /// Applies the next mapping of an address that has none, as the trace's clock may be behind.
    #[inline(never)]
    fn map_early(&mut self, address: u64) {
        let Stage { memory, sideband, header, sequencer, .. } = &mut *self.stage;
        let pid = self.ring.thread.0;
        let time = self.ring.time;
        if memory.mapping(address).is_none()
            && let Some(mmap) = sideband.later_mapping(header, pid, time, address)
        {
            let (tid, (machine, images)) = (mmap.tid, sequencer.machine());
            machine.apply(&Record::Mmap(mmap), images);
            memory.enter(pid, &machine.context(pid, tid, false));
        }
    }

    fn explain(&mut self, reason: GapReason, address: Option<u64>) -> Cause {
        match address.filter(|_| reason == GapReason::NoCode) {
            Some(address) if self.ring.thread.1 == -1 && !is_kernel(address) => {
                Cause::UnknownThread
            }
            Some(address) => self.stage.memory.code(address).err().unwrap_or(Cause::Unmapped),
            None => Cause::Decoder(reason),
        }
    }

    fn gap(&mut self, cause: Cause, address: Option<u64>) {
        self.thread.calls = Calls::default();
        self.ring.is_on = false;
        self.ring.is_blind |= cause.loses_packets();
        if self.is_selected {
            self.show(|sink, scene, _| sink.gap(&cause, address.unwrap_or(0), scene));
            self.stage.gaps.add(cause);
        }
    }
}

impl<S: Sink> Code for Turn<'_, '_, '_, S> {
    #[inline(always)]
    fn key(&self, address: u64) -> u64 {
        self.stage.memory.key(address).into()
    }

    fn read(&mut self, address: u64, into: &mut [u8]) -> usize {
        if self.ring.has_coarse_time {
            self.map_early(address);
        }
        self.stage.memory.read(address, into)
    }
}

impl<S: Sink> Follower for Turn<'_, '_, '_, S> {
    /// Most runs make no event, so all else is kept out of line.
    #[inline(always)]
    fn ran(&mut self, run: Run) {
        let cycles = self.ring.pace.measure(&run);
        if self.is_selected && self.ring.pace.count(&run) {
            self.sample(run, cycles);
        }
        self.thread.instructions += run.lengths.len() as u64;
        let Some(branch) = run.branch else { return };
        self.ring.is_on = !branch.ends_trace;
        self.ring.is_blind &= branch.kind != BranchKind::Begin;
        if self.ring.has_coarse_time {
            self.map_early(branch.to);
        }
        self.thread.calls.follow(&run, branch, &mut self.stage.memory);
        if self.tells_branches && self.synthesis.wants(branch) {
            self.tell_branch(run, branch, cycles);
        }
    }
}
