//! Which instructions of a ring are sampled, and how many cycles they took.

use tison_pt::{Branch, BranchKind, Run};

use super::sink::{Event, Scene, Sink};
use crate::synthesis::{Made, Period};

/// How far a ring has come, and where it last made events.
#[derive(Default)]
pub(super) struct Pace {
    instructions: u64,
    /// No sample is taken until `instructions` reaches this.
    due: u64,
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
    #[inline(always)]
    pub fn measure(&mut self, run: &Run) -> Option<u64> {
        let cycles = run.cycles;
        if run.branch.is_some_and(|branch| branch.kind == BranchKind::Begin) {
            self.told = [(self.instructions, cycles); 2];
        }
        (std::mem::replace(&mut self.cycles, cycles) != cycles).then_some(cycles)
    }

    /// Tells that time has passed, so that a period may be over.
    pub fn tick(&mut self) {
        self.due = 0;
    }

    /// Counts a run, and returns whether to [`sample`](Self::sample) it.
    #[inline(always)]
    pub fn count(&mut self, run: &Run) -> bool {
        self.instructions += run.lengths.len() as u64;
        self.instructions >= self.due && !run.lengths.is_empty()
    }

    /// Gives the sink the samples of instructions that fall in the run that was just counted.
    #[inline]
    pub fn sample(&mut self, run: &Run, clocks: Clocks, scene: &mut Scene, sink: &mut impl Sink) {
        let synthesis = sink.synthesis();
        let before = self.instructions - run.lengths.len() as u64;
        let Some(period) = synthesis.instructions else {
            self.due = u64::MAX;
            return;
        };
        let (first, stride) = match (period, clocks.time) {
            _ if synthesis.is_exact() && sink.takes_run(run, scene) => return,
            _ if synthesis.is_exact() => (0, 1),
            (Period::Ticks(length), Some((now, _)))
            | (Period::Nanoseconds(length), Some((_, now))) => {
                let period = now / length;
                self.due = u64::MAX;
                if self.sampled_period.replace(period).is_none_or(|last| last == period) {
                    return;
                }
                (0, u64::MAX)
            }
            (
                Period::Instructions(count) | Period::Ticks(count) | Period::Nanoseconds(count),
                _,
            ) => {
                self.due = self.sampled_at.saturating_add(count);
                (self.due - before - 1, count)
            }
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
    #[inline(always)]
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
