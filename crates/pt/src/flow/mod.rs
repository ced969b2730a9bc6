//! Packets and code to the flow of execution.
//!
//! The decoder takes turns. It reads packets until one says something about the flow (`listen`),
//! then follows the code until that is used up (`walk`). So it shows no instruction that the trace
//! does not vouch for, and it can stop at any byte to wait for more.

mod input;
mod listen;
mod returns;
mod walk;

use std::collections::VecDeque;

use crate::blocks::{Blocks, Code};
use crate::clock::{Clock, Timing};
use crate::packet::Tnt;
use crate::step::{Branch, BranchKind, GapReason, Run, Step};
use input::Input;
use listen::{Binding, Status};
use returns::Returns;
use walk::{LoopWatch, Stuck};

/// What is shown the flow, and has the code.
pub trait Follower: Code {
    /// Takes each run in the order of execution. It is called from a place of its own for each kind
    /// of branch, so that most of it folds away when it is inlined.
    fn ran(&mut self, run: Run);
}

/// What is known of the flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// Tracing is on, and `ip` runs next.
    On,
    Off,
    /// After a gap. Branches are skipped until a packet gives an address that is safe to start at.
    /// A plain TIP is not: it may have been deferred, behind outcomes that come after it.
    Lost,
}

/// What the code must lead to, once the outcomes in hand are used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Goal {
    /// An indirect branch to this address.
    Tip(u64),
    /// A branch that ends the trace.
    Disable(Option<u64>),
    /// A PTWRITE instruction, with this operand.
    Ptwrite(u64),
    /// The instruction at this address, before which something happens.
    At(u64, Event),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Event {
    /// An interrupt or an abort.
    Transfer {
        kind: BranchKind,
        to: u64,
        ends_trace: bool,
    },
    Transaction {
        begins: bool,
    },
    Ptwrite(u64),
    Psb,
    Mode,
}

/// What waits to be told.
#[derive(Clone, Copy, Debug)]
enum Ready {
    /// One without instructions.
    Run(Run<'static>),
    Step(Step),
}

/// Follows one stream of trace: that of a CPU, or of a thread.
///
/// [`feed`](Self::feed) it, and call [`follow`](Self::follow) until that wants more.
#[derive(Debug)]
pub struct Decoder {
    input: Input,
    clock: Clock,
    state: State,
    ip: u64,
    /// The base of compressed addresses.
    last_ip: u64,
    bits: u8,
    /// Takes effect with the next packet that has an address.
    next_bits: u8,
    in_transaction: bool,
    outcomes: Tnt,
    goal: Option<Goal>,
    /// The walk is at an indirect branch whose TIP comes after the outcomes in hand.
    awaits_tip: bool,
    binding: Binding,
    /// Only a PSB, or the FUP after an overflow, has said that tracing is on.
    is_presumed_on: bool,
    /// Set between a PSB and its end.
    status: Option<Status>,
    returns: Returns,
    watch: LoopWatch,
    cycles: u64,
    ready: VecDeque<Ready>,
}

impl Decoder {
    /// A decoder that starts at the first PSB it is fed.
    pub fn new(timing: Timing) -> Self {
        Self {
            input: Input::default(),
            clock: Clock::new(timing),
            state: State::Lost,
            ip: 0,
            last_ip: 0,
            bits: 64,
            next_bits: 64,
            in_transaction: false,
            outcomes: Tnt::default(),
            goal: None,
            awaits_tip: false,
            binding: Binding::None,
            is_presumed_on: false,
            status: None,
            returns: Returns::default(),
            watch: LoopWatch::default(),
            cycles: 0,
            ready: VecDeque::new(),
        }
    }

    /// Adds bytes that continue those before. They are copied, and may end inside a packet, so a
    /// large buffer is best fed in pieces.
    pub fn feed(&mut self, trace: &[u8]) {
        self.input.feed(trace);
    }

    /// Says that the next bytes do not continue those before, as after lost data. Whatever has not
    /// been decoded is dropped, and decoding starts again at a PSB. No gap is told.
    pub fn restart(&mut self) {
        self.input.restart();
        self.clock.lose_track();
        self.ready.clear();
        self.status = None;
        self.forget_flow();
    }

    /// Gives a full TSC value from about the time of the trace, as its packets lack the top 8 bits.
    pub fn set_reference(&mut self, tsc: u64) {
        self.clock.reference = tsc;
    }

    /// Shows `follower` the runs up to the next step, and returns that. `None` means that the bytes
    /// that were fed tell no more.
    #[inline]
    pub fn follow(&mut self, blocks: &mut Blocks, follower: &mut impl Follower) -> Option<Step> {
        loop {
            if !self.ready.is_empty() {
                match self.ready.pop_front()? {
                    Ready::Run(run) => follower.ran(run),
                    Ready::Step(step) => return Some(step),
                }
            } else if self.goal.is_none() && (self.outcomes.is_empty() || self.awaits_tip) {
                self.listen()?;
            } else if let Err(Stuck::Lost(reason)) = self.walk(blocks, follower) {
                self.fail(reason);
            }
        }
    }

    fn begin(&mut self, ip: u64) {
        self.state = State::On;
        self.ip = ip;
        self.bits = self.next_bits;
        self.progress();
        let branch = Branch { from: 0, to: ip, kind: BranchKind::Begin, ends_trace: false };
        self.tell_branch(ip, branch);
    }

    fn presume_on(&mut self, ip: u64) {
        self.begin(ip);
        self.is_presumed_on = true;
    }

    fn tell(&mut self, step: Step) {
        self.ready.push_back(Ready::Step(step));
    }

    fn tell_branch(&mut self, start: u64, branch: Branch) {
        self.ready.push_back(Ready::Run(self.stamp(Run::plain(start, &[]), Some(branch))));
    }

    #[inline(always)]
    fn stamp<'a>(&self, run: Run<'a>, branch: Option<Branch>) -> Run<'a> {
        Run { branch, in_transaction: self.in_transaction, cycles: self.cycles, ..run }
    }

    /// A packet has been matched with the code.
    #[inline]
    fn progress(&mut self) {
        self.cycles = self.clock.cycles;
        self.watch = LoopWatch::default();
        self.is_presumed_on = false;
    }

    #[cold]
    fn lose(&mut self, reason: GapReason) {
        let ip = (self.state == State::On).then_some(self.ip);
        self.tell(Step::Gap { reason, ip });
        self.forget_flow();
    }

    fn forget_flow(&mut self) {
        self.state = State::Lost;
        self.outcomes = Tnt::default();
        self.goal = None;
        self.awaits_tip = false;
        self.binding = Binding::None;
        self.returns.clear();
    }
}
