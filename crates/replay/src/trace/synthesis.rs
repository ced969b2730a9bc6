//! The events that are made of a trace, as `--itrace` chooses them.

use tison_format::{Attr, AttrFlags, EventDesc, Header, SampleType};
use tison_pt::{Branch, BranchKind, Run};

use super::calls::Stack;
use super::gaps::Cause;
use super::listing::Batch;
use super::memory::Memory;
use super::ring::traced_attr;
use crate::machine::Context;

/// What to make of a trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Synthesis {
    /// Samples of instructions, this far apart.
    pub instructions: Option<Period>,
    /// Calls, interrupts, and the places where tracing stops.
    pub calls: bool,
    /// Returns, and the places where tracing starts.
    pub returns: bool,
    /// The other branches that were taken.
    pub jumps: bool,
    /// The operands of PTWRITE.
    pub ptwrites: bool,
    /// An entry for each gap. Gaps are counted in the warnings in any case.
    pub gaps: bool,
    /// Stacks of at most this many frames for instructions and PTWRITE.
    pub stacks: Option<usize>,
    /// For each branch of a stream, the stack that it leads to.
    pub branch_stacks: bool,
    /// The bytes of each instruction of a stream.
    pub bytes: bool,
}

/// The distance between two samples. 0 means every instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    /// A number of instructions.
    Instructions(u64),
    /// Ticks of the time stamp counter. In a trace without time, an instruction takes one.
    Ticks(u64),
    /// Nanoseconds. In a trace without time, an instruction takes one.
    Nanoseconds(u64),
}

/// The kinds of event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Made {
    /// An instruction ran.
    Instruction,
    /// A branch was taken.
    Branch,
    /// PTWRITE wrote a value.
    Ptwrite,
    /// The flow is not known from here on.
    Gap,
}

impl Synthesis {
    /// Every instruction, with its whole stack.
    pub fn exact() -> Self {
        let instructions = Some(Period::Instructions(1));
        Self { instructions, stacks: Some(usize::MAX), ..Self::default() }
    }

    /// The kinds of sample that it makes.
    pub fn kinds(&self) -> impl Iterator<Item = Made> + use<> {
        let has_branches = self.calls || self.returns || self.jumps;
        let kinds = [
            (Made::Instruction, self.instructions.is_some()),
            (Made::Branch, has_branches),
            (Made::Ptwrite, self.ptwrites),
        ];
        kinds.into_iter().filter_map(|(kind, is_made)| is_made.then_some(kind))
    }

    #[inline]
    pub(super) fn wants(&self, branch: Branch) -> bool {
        use BranchKind::*;
        let (is_call, is_return) = match branch.kind {
            TransactionBegin | TransactionCommit => return false,
            NotTaken if !branch.ends_trace => return false,
            Call | Syscall | Interrupt | Asynchronous | VmEntry => (true, false),
            Return | Sysret | Iret | Begin => (branch.ends_trace, true),
            _ => (branch.ends_trace, false),
        };
        is_call && self.calls || is_return && self.returns || !is_call && !is_return && self.jumps
    }

    pub(super) fn is_exact(&self) -> bool {
        use Period::*;
        matches!(self.instructions, Some(Instructions(0 | 1) | Ticks(0) | Nanoseconds(0)))
    }
}

/// The event that samples of one kind belong to, as if the kernel had taken them.
pub fn trace_event(header: &Header, kind: Made) -> EventDesc {
    let traced = traced_attr(header).cloned().unwrap_or_default();
    let modifier = match traced.flags {
        flags if flags.contains(AttrFlags::EXCLUDE_KERNEL) => ":u",
        flags if flags.contains(AttrFlags::EXCLUDE_USER) => ":k",
        _ => "",
    };
    let name = match kind {
        Made::Instruction => format!("instructions{modifier}"),
        Made::Branch => format!("branches{modifier}"),
        Made::Ptwrite | Made::Gap => "ptwrite".into(),
    };
    let mut fields = SampleType::IP | SampleType::TID | SampleType::ADDR | SampleType::AUX;
    fields.set(SampleType::TIME, super::ring::has_time(header));
    fields.set(SampleType::CPU, header.trace.as_ref().is_some_and(|info| info.is_per_cpu));
    let attr = Attr { kind: Attr::TYPE_HARDWARE, sample_type: fields, ..Attr::default() };
    EventDesc { name, attr, ids: Vec::new() }
}

/// The thread that runs, and when.
pub(crate) struct Scene<'a, 'm> {
    pub context: &'a Context,
    pub thread: (i32, i32),
    pub cpu: Option<u32>,
    pub time: Option<u64>,
    pub stack: &'a mut Stack,
    pub memory: &'a mut Memory<'m>,
    /// How many instructions the thread has run before this run.
    pub instructions: u64,
}

/// One event that is not a gap.
#[derive(Clone, Copy)]
pub(crate) struct Event {
    pub kind: Made,
    pub address: u64,
    /// 0 if it is no instruction.
    pub length: u8,
    pub branch: Option<Branch>,
    pub in_transaction: bool,
    /// The instructions that it stands for, or 1.
    pub period: u64,
    /// What PTWRITE wrote, and whether the trace gave its address.
    pub payload: (u64, bool),
    /// The instructions and cycles since the last event of its kind that had them.
    pub progress: Option<(u64, u64)>,
}

impl Event {
    pub fn new(kind: Made, address: u64, length: u8) -> Self {
        let (branch, in_transaction, payload, progress) = Default::default();
        Self { kind, address, length, branch, in_transaction, period: 1, payload, progress }
    }
}

/// What takes the events.
pub(crate) trait Sink {
    fn synthesis(&self) -> Synthesis;

    /// Tells that the thread, its mappings or the time have changed.
    fn enter(&mut self, scene: &Scene);

    fn event(&mut self, event: Event, scene: &mut Scene);

    /// Offers all instructions of a run at once. With false, each comes as an event.
    fn takes_run(&mut self, _run: &Run, _scene: &mut Scene) -> bool {
        false
    }

    fn gap(&mut self, _cause: &Cause, _address: u64, _scene: &mut Scene) {}

    /// What is ready to be sent: anything with `is_urgent`, or else a full batch.
    fn batch(&mut self, _is_urgent: bool) -> Option<Batch> {
        None
    }

    /// Whether records other than samples appear among its events.
    fn shows_records(&self) -> bool {
        false
    }
}

/// How far a ring has come, and where it last made events.
#[derive(Default)]
pub(super) struct Pace {
    instructions: u64,
    sampled_at: u64,
    /// The number of the period in which that was.
    sampled_period: Option<u64>,
    /// The instructions and cycles at the last instruction and branch that told them.
    told: [(u64, u64); 2],
    cycles: u64,
}

/// A ring's clocks at a run.
#[derive(Clone, Copy)]
pub(super) struct Clocks {
    /// Ticks and nanoseconds.
    pub time: Option<(u64, u64)>,
    /// Core cycles, if they were measured at its end.
    pub cycles: Option<u64>,
}

impl Pace {
    /// The decoder's count of cycles, if it is new with this run. Those not traced are left out.
    #[inline]
    pub fn measure(&mut self, run: &Run, cycles: u64) -> Option<u64> {
        if run.branch.is_some_and(|branch| branch.kind == BranchKind::Begin) {
            self.told = [(self.instructions, cycles); 2];
        }
        (std::mem::replace(&mut self.cycles, cycles) != cycles).then_some(cycles)
    }

    /// Gives the sink the samples of instructions that fall in a run.
    #[inline]
    pub fn sample(&mut self, run: &Run, clocks: Clocks, scene: &mut Scene, sink: &mut impl Sink) {
        let (synthesis, before) = (sink.synthesis(), self.instructions);
        self.instructions += run.lengths.len() as u64;
        let Some(period) = synthesis.instructions.filter(|_| !run.lengths.is_empty()) else {
            return;
        };
        let (first, stride) = match (period, clocks.time) {
            _ if synthesis.is_exact() && sink.takes_run(run, scene) => return,
            _ if synthesis.is_exact() => (0, 1),
            (Period::Ticks(length), Some((now, _)))
            | (Period::Nanoseconds(length), Some((_, now))) => {
                let period = now / length;
                if self.sampled_period.replace(period).is_none_or(|last| last == period) {
                    return;
                }
                (0, u64::MAX)
            }
            (
                Period::Instructions(count) | Period::Ticks(count) | Period::Nanoseconds(count),
                _,
            ) => (self.sampled_at.saturating_add(count) - before - 1, count),
        };
        if first >= run.lengths.len() as u64 {
            return;
        }
        let chosen = (before + 1..).zip(run.instructions()).skip(first as usize);
        for (count, (address, length)) in chosen.step_by(stride as usize) {
            let branch = run.branch.filter(|it| it.kind.is_instruction() && it.from == address);
            let event = Event {
                branch,
                in_transaction: run.in_transaction,
                period: count - std::mem::replace(&mut self.sampled_at, count),
                progress: branch.and_then(|_| self.progress(Made::Instruction, clocks.cycles)),
                ..Event::new(Made::Instruction, address, length)
            };
            sink.event(event, scene);
        }
    }

    /// The event for the branch that ends a run.
    #[inline]
    pub fn branch(&mut self, run: &Run, branch: Branch, cycles: Option<u64>) -> Event {
        let length = run.lengths.last().copied().filter(|_| branch.kind.is_instruction());
        Event {
            branch: Some(branch),
            in_transaction: run.in_transaction,
            progress: self.progress(Made::Branch, cycles),
            ..Event::new(Made::Branch, branch.from, length.unwrap_or(0))
        }
    }

    #[inline]
    fn progress(&mut self, kind: Made, cycles: Option<u64>) -> Option<(u64, u64)> {
        let cycles = cycles?;
        let told = &mut self.told[usize::from(kind == Made::Branch)];
        let before =
            (cycles > told.1).then(|| std::mem::replace(told, (self.instructions, cycles)))?;
        Some((self.instructions - before.0, cycles - before.1))
    }
}
