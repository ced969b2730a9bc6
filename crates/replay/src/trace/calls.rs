//! A thread's stack, rebuilt from its calls and returns.
//!
//! It holds only calls that were seen and are still in progress. Whenever that is in doubt, the
//! frames are set aside or dropped, and the stack is no longer whole.

use tison_pt::{Branch, BranchKind, Run};

use super::memory::{Memory, is_kernel};

/// More signal handlers and coroutines than this do not get their frames back.
const MOST_PARKED: usize = 64;
/// Calls that never return would otherwise take all memory.
const MOST_FRAMES: usize = 1 << 20;
/// Thunks call past a trap of at most this size, to instructions of the lengths below.
const LONGEST_TRAP: u64 = 16;
/// `mov %reg,(%rsp); ret`, which is a jump.
const RETPOLINE: &[u8] = &[4, 1];
/// `lea 8(%rsp),%rsp; ret`, which is its caller's return.
const RETURN_THUNK: &[u8] = &[5, 1];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    /// Where execution goes on.
    pub address: u64,
    /// Whether the instruction before that left the frame, and not an interrupt.
    pub is_return: bool,
    /// Where the call led, past any stub.
    callee: u64,
    /// For the sink's own use. It starts as `None`.
    pub node: Option<u32>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Stack {
    /// Outermost first.
    pub frames: Vec<Frame>,
    /// Whether it reaches the start of the thread.
    pub is_whole: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Calls {
    pub stack: Stack,
    /// Where the stack is valid again, while the thread is not traced.
    resume: Option<u64>,
    /// Stacks that were left without a return, each with the address that leads back to it.
    parked: Vec<(u64, Stack)>,
    /// The stack that an abort of the current transaction leads back to.
    before_transaction: Option<Stack>,
    /// Whether the running function has taken up a saved stack, which may be a coroutine's.
    has_saved_stack: bool,
}

impl Calls {
    /// Those of a thread that this one starts. A new process has a copy of the stack.
    pub fn child(&self, is_process: bool) -> Self {
        let user = self.stack.frames.iter().rfind(|frame| !is_kernel(frame.address));
        let resume = self.resume.or(user.map(|frame| frame.address));
        let is_in_kernel = self.resume.is_none();
        let mut child = Self { resume, ..Self::default() };
        if !is_process {
            child.stack.is_whole = resume.is_some();
        } else if is_in_kernel {
            child = self.clone();
            child.lose_kernel_frames();
        } else {
            child.stack = self.stack.clone();
        }
        child
    }

    #[inline(always)]
    pub fn follow(&mut self, run: &Run, branch: Branch, memory: &mut Memory) {
        use BranchKind::*;
        let Branch { from, to, kind, ends_trace } = branch;
        let next = from.wrapping_add(run.lengths.last().copied().unwrap_or(0).into());
        self.has_saved_stack |= run.takes_saved_stack && !is_kernel(from);
        match kind {
            // It undoes any calls and returns since the transaction began.
            TransactionAbort => {
                self.stack = self.before_transaction.take().unwrap_or_default();
                self.resume = ends_trace.then_some(to);
            }
            Call | Syscall | Interrupt | Asynchronous if ends_trace => self.resume = Some(next),
            Return if ends_trace => drop(self.stack.frames.pop()),
            _ if ends_trace => {}
            // A call of the next instruction only reads the address.
            Call if to == next => {}
            Call => {
                self.has_saved_stack &= is_kernel(from);
                self.push(next, true, to);
            }
            Syscall | Interrupt => self.push(next, true, to),
            Asynchronous => self.push(next, false, to),
            Sysret | Iret if !is_kernel(to) => {
                self.leave_kernel();
                self.arrive(to, memory);
            }
            Return | Iret => self.return_to(to, run),
            Begin => self.arrive(to, memory),
            Jump if run.is_leap => self.leap(from, to, memory),
            Jump => {
                let stub = self.stack.frames.last_mut().filter(|top| top.callee == run.start);
                stub.into_iter().for_each(|top| top.callee = to);
            }
            TransactionBegin => self.before_transaction = Some(self.stack.clone()),
            TransactionCommit => self.before_transaction = None,
            _ => {}
        }
    }

    #[inline]
    fn push(&mut self, address: u64, is_return: bool, callee: u64) {
        if self.stack.frames.len() >= MOST_FRAMES {
            self.stack = Stack::default();
        }
        self.stack.frames.push(Frame { address, is_return, callee, node: None });
    }

    #[inline(always)]
    fn return_to(&mut self, to: u64, run: &Run) {
        let frames = &mut self.stack.frames;
        if frames.last().is_none_or(|top| top.address != to) {
            return self.return_elsewhere(to, run);
        }
        frames.pop();
        if self.has_saved_stack || !self.parked.is_empty() {
            self.doubt_return(to);
        }
    }

    /// Coroutines that yield through one function each return to the same place in it.
    fn doubt_return(&mut self, to: u64) {
        let is_shared = self.parked.iter().any(|&(address, _)| address == to);
        if !is_kernel(to) && (std::mem::take(&mut self.has_saved_stack) || is_shared) {
            self.give_up_on_those_at(to);
        }
    }

    #[cold]
    fn return_elsewhere(&mut self, to: u64, run: &Run) {
        let is_behind_trap = |top: &Frame| run.start.wrapping_sub(top.address) <= LONGEST_TRAP;
        let frames = &mut self.stack.frames;
        if matches!(run.lengths, RETPOLINE | RETURN_THUNK)
            && frames.last().is_some_and(is_behind_trap)
        {
            frames.pop();
            if run.lengths == RETURN_THUNK {
                self.return_to(to, &Run::plain(run.start, &[]));
            }
        } else if is_kernel(to) {
            self.lose_kernel_frames();
        } else {
            // As `swapcontext` does. Its own frame leads back here.
            self.has_saved_stack = false;
            self.resume = self.stack.frames.pop().map(|top| top.address);
            self.switch_to(to);
        }
    }

    /// Drops the frames that `longjmp` or an exception abandons, if only one frame can be meant.
    fn leap(&mut self, from: u64, to: u64, memory: &Memory) {
        self.has_saved_stack = false;
        let function = memory.function_around(to).unwrap_or(0..0);
        // The stack pointer is also loaded before a tail call, and where an array goes out of scope.
        if function.start == to || function.contains(&from) {
            return;
        }
        let frames = &self.stack.frames;
        // A function's cold part lies elsewhere, but the call that entered it tells whose it is.
        let mut found = (0..frames.len()).filter(|&index| {
            function.contains(&frames[index].address.wrapping_sub(1))
                || frames[..index].last().is_some_and(|call| function.contains(&call.callee))
        });
        match (found.next(), found.next()) {
            // To just behind its own call: that is how one coroutine yields to another.
            _ if frames.last().is_some_and(|top| top.address == to) => self.give_up_on_those_at(to),
            (Some(index), None) => self.stack.frames.truncate(index),
            _ => self.stack = Stack::default(),
        }
    }

    /// Drops the kernel's frames, and that of the instruction that entered it.
    fn leave_kernel(&mut self) {
        let frames = &mut self.stack.frames;
        let user = frames.iter().rposition(|frame| !is_kernel(frame.address));
        self.resume = user.map(|index| frames[index].address).or(self.resume);
        frames.truncate(user.unwrap_or(0));
    }

    /// The thread is somewhere in the kernel. Its user frames wait for it to come out.
    pub fn lose_kernel_frames(&mut self) {
        if self.resume.is_none() {
            self.leave_kernel();
        }
        self.park();
    }

    /// Tracing starts, or the kernel returns.
    fn arrive(&mut self, to: u64, memory: &mut Memory) {
        const SYSCALL_LENGTH: u64 = 2;
        let frames = &mut self.stack.frames;
        // A system call may be restarted, and an `int` is traced as an interrupt before it.
        let leads_here = |resume: u64| {
            [0, SYSCALL_LENGTH].contains(&resume.wrapping_sub(to))
                || memory.is_interrupt(resume, to)
        };
        if self.resume.is_some_and(leads_here) {
            self.resume = None;
        } else if self.resume.is_none() && frames.last().is_some_and(|top| top.address == to) {
            // Code that a filter leaves out has returned.
            frames.pop();
        } else if memory.is_entry(to) {
            *self = Self::default();
            self.stack.is_whole = true;
        } else {
            self.switch_to(to);
        }
    }

    /// Execution goes on where this stack does not lead, as in a signal handler.
    fn switch_to(&mut self, to: u64) {
        self.park();
        let mut found = (0..self.parked.len()).filter(|&index| self.parked[index].0 == to);
        match (found.next(), found.next()) {
            (Some(index), None) => self.stack = self.parked.remove(index).1,
            (Some(_), Some(_)) => self.give_up_on_those_at(to),
            _ => {}
        }
    }

    /// Coroutines that stopped at the same place cannot be told apart. One entry without frames
    /// stands for those that still wait.
    #[cold]
    fn give_up_on_those_at(&mut self, to: u64) {
        self.parked.retain(|&(address, _)| address != to);
        self.resume = Some(to);
        self.stack = Stack::default();
        self.park();
    }

    fn park(&mut self) {
        let stack = std::mem::take(&mut self.stack);
        if let Some(resume) = self.resume.take() {
            if self.parked.len() >= MOST_PARKED {
                self.parked.remove(0);
            }
            self.parked.push((resume, stack));
        }
    }
}

#[cfg(test)]
mod tests {
    use tison_format::Header;

    use super::BranchKind::*;
    use super::*;
    use crate::Options;

    const KERNEL: u64 = 0xffff_ffff_8100_0000;

    /// Follows branches of two bytes, and gives the stack. A target of 0 ends the trace.
    fn follow(calls: &mut Calls, branches: &[(BranchKind, u64, u64)]) -> (Vec<u64>, bool) {
        let options = Options::default();
        let mut memory = Memory::new(&Header::default(), &options);
        for &(kind, from, to) in branches {
            let branch = Branch { from, to, kind, ends_trace: to == 0 };
            let lengths = if kind.is_instruction() { &[2][..] } else { &[] };
            let run = Run { branch: Some(branch), ..Run::plain(from, lengths) };
            calls.follow(&run, branch, &mut memory);
        }
        (calls.stack.frames.iter().map(|frame| frame.address).collect(), calls.stack.is_whole)
    }

    fn in_one_call() -> Calls {
        let mut calls = Calls::default();
        calls.stack.is_whole = true;
        follow(&mut calls, &[(Call, 100, 200)]);
        calls
    }

    #[test]
    fn user_frames_outlast_a_switch_in_the_traced_kernel() {
        let calls = &mut in_one_call();
        let entry = [(Syscall, 200, KERNEL), (Asynchronous, KERNEL + 8, KERNEL + 64)];
        assert_eq!(follow(calls, &entry), (vec![102, 202, KERNEL + 8], true));
        assert_eq!(follow(calls, &[(Iret, KERNEL + 64, KERNEL + 8)]), (vec![102, 202], true));
        calls.lose_kernel_frames();
        assert_eq!(follow(calls, &[(Return, KERNEL + 8, KERNEL + 32)]), (vec![], false));
        assert_eq!(follow(calls, &[(Sysret, KERNEL + 32, 202)]), (vec![102], true));
    }

    #[test]
    fn a_process_inherits_the_stack_and_a_thread_starts_one() {
        let parent = &mut in_one_call();
        follow(parent, &[(Syscall, 200, 0)]);
        assert_eq!(follow(&mut parent.child(true), &[(Begin, 0, 202)]), (vec![102], true));
        assert_eq!(follow(&mut parent.child(false), &[(Begin, 0, 202)]), (vec![], true));
        assert_eq!(follow(&mut parent.child(true), &[(Begin, 0, 900)]), (vec![], false));
    }

    #[test]
    fn code_outside_a_filter_returns_or_calls_back() {
        let calls = &mut in_one_call();
        assert_eq!(follow(calls, &[(Call, 200, 0), (Begin, 0, 900)]), (vec![], false));
        assert_eq!(follow(calls, &[(Return, 900, 0), (Begin, 0, 202)]), (vec![102], true));
        assert_eq!(follow(calls, &[(Jump, 202, 0), (Begin, 0, 102)]), (vec![], true));
    }
}
