//! Stretches of a thread's time, as samples.

use std::sync::Arc;

use tison_format::{
    Announcer, CpuMode, EventDesc, HeldRead, NewSample, Runtime, RuntimeFunction, SampleId, context,
};
use tison_profile::{StateTimes, ThreadState};

use super::catcher::{Catch, Stack};
use super::{Events, Waits};

/// Past this many distinct frames, new ones have no path or peer.
const MOST_DETAILS: usize = 10_000;

/// Time that a thread spent in one state.
#[derive(Clone)]
pub(crate) struct Piece {
    /// When it ended.
    pub time: u64,
    pub length: u64,
    pub state: ThreadState,
    pub catch: Option<Arc<Catch>>,
}

pub(crate) struct Writer {
    pub events: Events,
    announcer: Announcer,
    /// No two samples have one time, since that is how they find their memory.
    latest: u64,
    pub times: StateTimes,
}

/// Where a sample goes.
struct Target<'a> {
    event: &'a EventDesc,
    thread: (i32, i32),
    records: &'a mut Vec<u8>,
    held: &'a mut Vec<HeldRead>,
}

impl Writer {
    pub fn new(events: Events) -> Self {
        Self { events, announcer: Announcer::default(), latest: 0, times: StateTimes::default() }
    }

    /// Call it when a process loses its mappings.
    pub fn forget(&mut self, pid: i32) {
        self.announcer.forget(pid);
    }

    /// Counts the time of a sample that was written elsewhere.
    pub fn count(&mut self, state: ThreadState, length: u64) {
        if self.events.waits == Waits::WallClock {
            self.times.add((state, ""), length);
        }
    }

    /// Counts a sample whose mode is not known. If it was taken in a system call, this gives the
    /// start of a chain that says so.
    pub fn note_running(
        &mut self,
        stamp: &SampleId,
        period: u64,
        is_in_call: bool,
        records: &mut Vec<u8>,
    ) -> Vec<u64> {
        let state = if is_in_call { ThreadState::Kernel } else { ThreadState::Running };
        self.count(state, period);
        if !is_in_call || self.events.waits != Waits::WallClock {
            return Vec::new();
        }
        let attr = &self.events.of_waits().attr;
        vec![
            context::USER,
            self.announcer.address(&function_of(state, ""), 0, attr, stamp, records),
        ]
    }

    /// Pieces must come in order of time.
    pub fn write(
        &mut self,
        thread: (i32, i32),
        piece: &Piece,
        records: &mut Vec<u8>,
        held: &mut Vec<HeldRead>,
    ) {
        let is_wall = self.events.waits == Waits::WallClock;
        if piece.length == 0 || !(is_wall || piece.state.is_blocked()) {
            return;
        }
        let Self { events, announcer, latest, times } = self;
        let mut write = |target: Target, state, catch: Option<&Catch>| {
            *latest = piece.time.max(*latest + 1);
            let frame = frame_of(state, catch);
            write_sample(
                announcer,
                target,
                (*latest, piece.length),
                frame,
                catch.map(|it| &it.stack),
            );
        };
        let catch = piece.catch.as_deref();
        write(Target { event: events.of_waits(), thread, records, held }, piece.state, catch);
        if is_wall {
            times.add(frame_of(piece.state, catch), piece.length);
        }
        let holder =
            catch.and_then(|catch| catch.holder.as_ref()).filter(|_| piece.state.is_blocked());
        if let Some((holder, event)) = holder.zip(events.of_holders()) {
            let doing = holder.doing.get();
            let target = Target { event, thread: (thread.0, holder.tid()), records, held };
            write(target, doing.map_or(ThreadState::Unknown, |it| it.state), doing);
        }
    }
}

fn function_of(state: ThreadState, detail: &str) -> RuntimeFunction<'static> {
    RuntimeFunction { runtime: Runtime::State, name: state.frame(detail).into(), file: "".into() }
}

fn frame_of(state: ThreadState, catch: Option<&Catch>) -> (ThreadState, &str) {
    match catch {
        Some(catch) if catch.state == state => (state, &catch.detail),
        Some(_) => (state, ""),
        None => (state, ThreadState::NOT_CAUGHT),
    }
}

fn write_sample(
    announcer: &mut Announcer,
    Target { event, thread, records, held }: Target,
    (time, period): (u64, u64),
    (state, detail): (ThreadState, &str),
    stack: Option<&Stack>,
) {
    let none = Stack::default();
    let Stack { mut mode, mut ip, ref chain, ref registers, ref copy, ref beyond, .. } =
        *stack.unwrap_or(&none);
    let mut chain = chain.clone();
    let id = event.ids[0];
    // The frames of a thread on a CPU tell its state themselves.
    let is_plain =
        state == ThreadState::Running || (state, mode) == (ThreadState::Kernel, CpuMode::Kernel);
    if stack.is_none() || !is_plain {
        let mut frame = function_of(state, detail);
        if announcer.count() >= MOST_DETAILS && stack.is_some() && !announcer.knows(&frame) {
            frame = function_of(state, "");
        }
        let stamp = SampleId { thread: Some(thread), time: Some(time), id: Some(id), cpu: None };
        ip = announcer.address(&frame, 0, &event.attr, &stamp, records);
        mode = CpuMode::User;
        chain.splice(..0, [context::USER, ip]);
    }
    let (pid, tid) = thread;
    let sample = NewSample {
        mode,
        id,
        ip,
        pid,
        tid,
        time,
        cpu: u32::MAX,
        period,
        chain: &chain,
        user_registers: registers,
        user_stack: copy,
        ..NewSample::default()
    };
    sample.encode(&event.attr, records);
    held.extend(beyond.clone().map(|beyond| HeldRead {
        tid,
        time,
        is_of_interrupt: false,
        beyond,
    }));
}
