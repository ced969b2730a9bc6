//! The events that are made of a trace, as `--itrace` chooses them.

use tison_format::{Attr, AttrFlags, EventDesc, Header, SampleType};
use tison_pt::{Branch, BranchKind};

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
        let kinds = [
            (Made::Instruction, self.instructions.is_some()),
            (Made::Branch, self.has_branches()),
            (Made::Ptwrite, self.ptwrites),
        ];
        kinds.into_iter().filter_map(|(kind, is_made)| is_made.then_some(kind))
    }

    pub(crate) fn has_branches(&self) -> bool {
        self.calls || self.returns || self.jumps
    }

    #[inline(always)]
    pub(crate) fn wants(&self, branch: Branch) -> bool {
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

    #[inline]
    pub(crate) fn is_exact(&self) -> bool {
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
    fields.set(SampleType::TIME, has_time(header));
    fields.set(SampleType::CPU, header.trace.as_ref().is_some_and(|info| info.is_per_cpu));
    let attr = Attr { kind: Attr::TYPE_HARDWARE, sample_type: fields, ..Attr::default() };
    EventDesc { name, attr, ids: Vec::new() }
}

/// The event that made the trace.
pub(crate) fn traced_attr(header: &Header) -> Option<&Attr> {
    let kind = header.trace.as_ref()?.pmu_type;
    header.events().iter().map(|event| &event.attr).find(|attr| u64::from(attr.kind) == kind)
}

/// Whether the trace has time stamps, and the records have times to set them against.
pub(crate) fn has_time(header: &Header) -> bool {
    header.trace.as_ref().zip(traced_attr(header)).is_some_and(|(info, attr)| {
        info.has_conversion
            && attr.config & info.tsc_bit != 0
            && attr.sample_type.contains(SampleType::TIME)
    })
}
