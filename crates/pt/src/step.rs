//! What a decoder yields.

/// What a trace tells between two [`Run`]s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The time stamp counter has reached this value. No code has been read since the last run,
    /// so this is the place to apply mappings and context switches, or turn to another CPU.
    Time(u64),
    /// A PTWRITE instruction ran.
    Ptwrite {
        /// Its address, if the trace tells.
        ip: Option<u64>,
        /// Its operand.
        payload: u64,
        /// Whether the trace gave the address in a packet of its own.
        exact_ip: bool,
    },
    /// The flow is unknown from here to the next [`BranchKind::Begin`].
    Gap {
        /// Why.
        reason: GapReason,
        /// The address that decoding had reached, if any.
        ip: Option<u64>,
    },
}

/// Instructions that follow each other in memory, and ran one after the other.
///
/// It has none if only a branch happened that is no instruction, such as an interrupt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run<'a> {
    /// The address of the first.
    pub start: u64,
    /// The length in bytes of each.
    pub lengths: &'a [u8],
    /// What ended the run. Without one, the next run goes on where this one ends.
    pub branch: Option<Branch>,
    /// Whether the instructions ran inside a transaction.
    pub in_transaction: bool,
    /// Whether they load the stack pointer and then jump to a computed address, as `longjmp` does.
    pub is_leap: bool,
    /// Whether they take the stack pointer from memory outside the stack, as `swapcontext` does.
    pub takes_saved_stack: bool,
    /// The core cycles that CYC packets have counted. It changes with the runs that they time.
    pub cycles: u64,
}

impl<'a> Run<'a> {
    /// Instructions with nothing else to tell.
    #[inline]
    pub fn plain(start: u64, lengths: &'a [u8]) -> Self {
        Self {
            start,
            lengths,
            branch: None,
            in_transaction: false,
            is_leap: false,
            takes_saved_stack: false,
            cycles: 0,
        }
    }

    /// The address and length of each instruction.
    pub fn instructions(&self) -> impl Iterator<Item = (u64, u8)> + use<'a> {
        self.lengths.iter().scan(self.start, |next, &length| {
            let address = *next;
            *next = address.wrapping_add(length.into());
            Some((address, length))
        })
    }
}

/// A change of flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Branch {
    /// The run's last instruction, if [`BranchKind::is_instruction`]. Otherwise the instruction
    /// that was to run next, or 0 for [`BranchKind::Begin`].
    pub from: u64,
    /// Where execution went on, or 0 if the trace ends here and does not say.
    pub to: u64,
    /// What it was.
    pub kind: BranchKind,
    /// Tracing stopped with this branch, until the next [`BranchKind::Begin`].
    pub ends_trace: bool,
}

/// What changed the flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchKind {
    /// A call, near or far.
    Call,
    /// A return, near or far.
    Return,
    /// A conditional branch that was taken.
    Taken,
    /// A conditional branch that was not.
    NotTaken,
    /// An unconditional jump.
    Jump,
    /// SYSCALL or SYSENTER.
    Syscall,
    /// SYSRET or SYSEXIT.
    Sysret,
    /// A software interrupt.
    Interrupt,
    /// A return from an interrupt.
    Iret,
    /// VMLAUNCH or VMRESUME.
    VmEntry,
    /// An interrupt, an exception, or tracing turned off, between two instructions.
    Asynchronous,
    /// Tracing starts, or the flow is known again after a gap.
    Begin,
    /// A transaction begins. `from` and `to` are equal.
    TransactionBegin,
    /// A transaction commits. `from` and `to` are equal.
    TransactionCommit,
    /// A transaction aborts.
    TransactionAbort,
}

impl BranchKind {
    /// Whether the last instruction of the run is the branch.
    #[inline]
    pub fn is_instruction(self) -> bool {
        use BranchKind::*;
        !matches!(
            self,
            Asynchronous | Begin | TransactionBegin | TransactionCommit | TransactionAbort
        )
    }
}

/// Why the flow was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, thiserror::Error)]
pub enum GapReason {
    /// An OVF packet.
    #[error("the processor dropped packets")]
    Overflow,
    /// Bytes that are no packet, or a branch while tracing is off.
    #[error("the trace is damaged")]
    BadPacket,
    /// [`Code`](crate::Code) has nothing at the address.
    #[error("the code is missing")]
    NoCode,
    /// The code is no instruction, or not the branch that the packets call for.
    #[error("the trace and the code disagree")]
    Mismatch,
    /// A compressed return whose call was not seen.
    #[error("a return's call is not in the trace")]
    UnknownReturn,
    /// The code loops without a branch that would use the next packet.
    #[error("the code loops forever, but the trace goes on")]
    EndlessLoop,
}
