//! Following the code, one block at a time, to where the packets say.

use super::{Decoder, Event, Follower, Goal, State};
use crate::blocks::{Block, Blocks, Exit};
use crate::step::{Branch, BranchKind, GapReason, Run, Step};

/// Finds a cycle among the blocks that are passed without using a packet, by Brent's method.
#[derive(Debug, Default)]
pub(super) struct LoopWatch {
    steps: u64,
    mark: Option<u64>,
}

impl LoopWatch {
    #[inline]
    fn is_back_at(&mut self, ip: u64) -> bool {
        let is_back = self.mark == Some(ip);
        self.steps += 1;
        if self.steps.is_power_of_two() {
            self.mark = Some(ip);
        }
        is_back
    }
}

/// A block at its address.
#[derive(Clone, Copy)]
struct Placed<'a> {
    run: Run<'a>,
    exit: Exit,
    last: u64,
    end: u64,
    target: u64,
}

impl<'a> Placed<'a> {
    #[inline]
    fn new(block: Block, start: u64, blocks: &'a Blocks) -> Self {
        let run = Run::plain(start, blocks.lengths(block.first, block.count));
        let run = Run { takes_saved_stack: block.takes_saved_stack, ..run };
        let end = start.wrapping_add(block.size.into());
        let last = end.wrapping_sub(block.last_length.into());
        Self { run, exit: block.exit, last, end, target: block.target }
    }

    #[inline]
    fn branch(self, kind: BranchKind, to: u64) -> Branch {
        Branch { from: self.last, to, kind, ends_trace: false }
    }

    /// The branch, if this block can be the one that leaves what is traced for `to`.
    #[inline]
    fn leaving_for(self, to: Option<u64>) -> Option<Branch> {
        let direct = to == Some(self.target);
        let kind = match self.exit {
            Exit::Conditional if direct => BranchKind::Taken,
            Exit::Conditional if to == Some(self.end) => BranchKind::NotTaken,
            Exit::Jump if direct => BranchKind::Jump,
            Exit::Call if direct => BranchKind::Call,
            Exit::IndirectCall => BranchKind::Call,
            Exit::Return => BranchKind::Return,
            Exit::Leap => BranchKind::Jump,
            Exit::Indirect(kind) => kind,
            _ => return None,
        };
        Some(Branch { ends_trace: true, ..self.branch(kind, to.unwrap_or(0)) })
    }
}

/// Why a block cannot be left.
pub(super) enum Stuck {
    /// More packets will tell.
    Waiting,
    Lost(GapReason),
}

impl Decoder {
    /// Goes through one block at most.
    #[inline(always)]
    pub(super) fn walk(
        &mut self,
        blocks: &mut Blocks,
        follower: &mut impl Follower,
    ) -> Result<(), Stuck> {
        let start = self.ip;
        if let Some(Goal::At(ip, event)) = self.goal
            && ip == start
        {
            self.goal = None;
            self.happen(ip, event);
            return Ok(());
        }
        let block = blocks.at(start, self.bits, follower).map_err(Stuck::Lost)?;
        let block = Placed::new(block, start, blocks);
        match self.goal {
            Some(Goal::At(ip, _)) if ip.wrapping_sub(start) < block.end.wrapping_sub(start) => {
                let count = block.run.instructions().position(|(address, _)| address == ip);
                let count = count.ok_or(Stuck::Lost(GapReason::Mismatch))?;
                self.ip = ip;
                follower.ran(self.stamp(Run::plain(start, &block.run.lengths[..count]), None));
                return Ok(());
            }
            Some(Goal::Disable(to)) => {
                if let Some(branch) = block.leaving_for(to) {
                    // The other half of a call or return is not traced, so the stack stays as it is.
                    self.state = State::Off;
                    self.goal = None;
                    self.progress();
                    follower.ran(self.stamp(block.run, Some(branch)));
                    return Ok(());
                }
            }
            _ => {}
        }
        self.leave(block, follower)
    }

    /// Gives up the walk, but not what the packet in hand says by itself.
    #[cold]
    pub(super) fn fail(&mut self, reason: GapReason) {
        let goal = self.goal;
        self.lose(reason);
        match goal {
            Some(Goal::At(ip, event)) => self.happen(ip, event),
            Some(Goal::Ptwrite(payload)) => self.tell_ptwrite(None, payload),
            _ => {}
        }
    }

    fn tell_ptwrite(&mut self, ip: Option<u64>, payload: u64) {
        self.goal = None;
        self.tell(Step::Ptwrite { ip, payload, exact_ip: false });
    }

    #[inline(always)]
    fn leave(&mut self, block: Placed, follower: &mut impl Follower) -> Result<(), Stuck> {
        match block.exit {
            Exit::Conditional => {
                let (kind, to) = match self.outcome()? {
                    true => (BranchKind::Taken, block.target),
                    false => (BranchKind::NotTaken, block.end),
                };
                follower.ran(self.go(block, kind, to));
            }
            Exit::Jump => {
                let to = self.unaided(block.target)?;
                follower.ran(self.go(block, BranchKind::Jump, to));
            }
            Exit::Call => {
                // A call of the next instruction only reads the address, and never returns.
                if block.target != block.end {
                    self.returns.push(block.end);
                }
                let to = self.unaided(block.target)?;
                follower.ran(self.go(block, BranchKind::Call, to));
            }
            Exit::IndirectCall => {
                let to = self.indirect()?;
                self.returns.push(block.end);
                follower.ran(self.go(block, BranchKind::Call, to));
            }
            Exit::Return => {
                let to = self.return_address()?;
                follower.ran(self.go(block, BranchKind::Return, to));
            }
            Exit::Leap => {
                let to = self.indirect()?;
                follower.ran(Run { is_leap: true, ..self.go(block, BranchKind::Jump, to) });
            }
            Exit::Indirect(kind) => {
                let to = self.indirect()?;
                follower.ran(self.go(block, kind, to));
            }
            Exit::Onward | Exit::Ptwrite => {
                self.run_on(block)?;
                follower.ran(self.stamp(block.run, None));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn go<'a>(&mut self, block: Placed<'a>, kind: BranchKind, to: u64) -> Run<'a> {
        self.ip = to;
        self.stamp(block.run, Some(block.branch(kind, to)))
    }

    #[inline]
    fn run_on(&mut self, block: Placed) -> Result<(), Stuck> {
        if let (Exit::Ptwrite, Some(Goal::Ptwrite(payload))) = (block.exit, self.goal) {
            self.tell_ptwrite(Some(block.last), payload);
            self.progress();
        }
        self.ip = self.unaided(block.end)?;
        Ok(())
    }

    /// A step that takes no packet.
    #[inline]
    fn unaided(&mut self, to: u64) -> Result<u64, Stuck> {
        if self.watch.is_back_at(to) { Err(Stuck::Lost(GapReason::EndlessLoop)) } else { Ok(to) }
    }

    #[inline]
    fn outcome(&mut self) -> Result<bool, Stuck> {
        let taken = self.outcomes.next().ok_or_else(|| self.lacks_packet())?;
        self.progress();
        Ok(taken)
    }

    #[inline]
    fn indirect(&mut self) -> Result<u64, Stuck> {
        self.awaits_tip = self.goal.is_none();
        match self.goal {
            Some(Goal::Tip(to)) => {
                self.goal = None;
                self.bits = self.next_bits;
                self.progress();
                Ok(to)
            }
            Some(_) => Err(self.lacks_packet()),
            None => Err(Stuck::Waiting),
        }
    }

    /// The TIP of a return is never deferred, so with outcomes in hand it is compressed.
    #[inline]
    fn return_address(&mut self) -> Result<u64, Stuck> {
        if self.outcomes.is_empty() {
            let to = self.indirect()?;
            self.returns.pop();
            return Ok(to);
        }
        match self.outcome()? {
            true => self.returns.pop().ok_or(Stuck::Lost(GapReason::UnknownReturn)),
            false => Err(Stuck::Lost(GapReason::Mismatch)),
        }
    }

    /// The code branches, and the packet in hand is not for that.
    #[cold]
    fn lacks_packet(&mut self) -> Stuck {
        let Some(Goal::Ptwrite(payload)) = self.goal else {
            return Stuck::Lost(GapReason::Mismatch);
        };
        // It has overtaken outcomes that the processor was still gathering.
        self.tell_ptwrite(None, payload);
        Stuck::Waiting
    }

    /// Applies an event. The walk has reached its address, unless the flow is not known.
    pub(super) fn happen(&mut self, ip: u64, event: Event) {
        let is_on = self.state == State::On;
        self.progress();
        match event {
            Event::Transfer { kind, to, ends_trace } => {
                if is_on {
                    self.tell_branch(ip, Branch { from: ip, to, kind, ends_trace });
                }
                self.in_transaction &= kind != BranchKind::TransactionAbort;
                match (ends_trace, is_on) {
                    (true, _) => self.state = State::Off,
                    (false, true) => (self.ip, self.bits) = (to, self.next_bits),
                    (false, false) => self.begin(to),
                }
            }
            Event::Transaction { begins } => {
                self.in_transaction = begins;
                let kind = if begins {
                    BranchKind::TransactionBegin
                } else {
                    BranchKind::TransactionCommit
                };
                if is_on {
                    self.tell_branch(ip, Branch { from: ip, to: ip, kind, ends_trace: false });
                }
            }
            Event::Ptwrite(payload) => {
                self.tell(Step::Ptwrite { ip: Some(ip), payload, exact_ip: true });
            }
            Event::Psb => {
                self.returns.clear();
                self.bits = self.next_bits;
                if !is_on {
                    self.presume_on(ip);
                }
            }
            Event::Mode => self.bits = self.next_bits,
        }
    }
}
