//! The packets, by the SDM's names.

/// The outcomes of up to 47 conditional branches and compressed returns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tnt {
    /// The oldest is in bit `count - 1`.
    bits: u64,
    count: u32,
}

impl Tnt {
    /// The highest set bit of `payload` marks where the outcomes start.
    #[inline]
    pub(crate) fn below_stop_bit(payload: u64) -> Option<Self> {
        Some(Self { bits: payload, count: payload.checked_ilog2()? })
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0
    }
}

/// Yields whether each branch was taken, oldest first.
impl Iterator for Tnt {
    type Item = bool;

    #[inline]
    fn next(&mut self) -> Option<bool> {
        self.count = self.count.checked_sub(1)?;
        Some(self.bits >> self.count & 1 != 0)
    }
}

/// An address, as a change to the last one in the trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ip {
    /// The address is outside what is traced.
    Suppressed,
    /// Replaces the low 16 bits.
    Low16(u16),
    /// Replaces the low 32 bits.
    Low32(u32),
    /// Replaces the low 48 bits.
    Low48(u64),
    /// 48 bits, of which the highest fills the rest.
    Extended48(u64),
    /// All 64 bits.
    Full(u64),
}

impl Ip {
    /// The whole address, given the last one.
    #[inline]
    pub fn expand(self, last: u64) -> Option<u64> {
        Some(match self {
            Self::Suppressed => return None,
            Self::Low16(low) => last >> 16 << 16 | u64::from(low),
            Self::Low32(low) => last >> 32 << 32 | u64::from(low),
            Self::Low48(low) => last >> 48 << 48 | low,
            Self::Extended48(low) => ((low << 16).cast_signed() >> 16).cast_unsigned(),
            Self::Full(ip) => ip,
        })
    }
}

/// One packet. A field named `fup` says that a FUP follows with the packet's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Packet {
    /// Padding.
    Pad,
    /// A point at which decoding can start. Packets up to `PsbEnd` restate the state.
    Psb,
    /// The end of the state that follows a `Psb`.
    PsbEnd,
    /// Branches taken and not taken, from a short or a long packet.
    Tnt(Tnt),
    /// The target of an indirect branch or an interrupt.
    Tip(Ip),
    /// Tracing starts at this address.
    TipPge(Ip),
    /// Tracing stops, on the way to this address.
    TipPgd(Ip),
    /// Where an event happened.
    Fup(Ip),
    /// The width of the code in bits, and the interrupt flag, which only event tracing sets.
    ModeExec { bits: u8, interrupts: bool },
    /// The state of a transaction.
    ModeTsx { in_transaction: bool, abort: bool },
    /// A new CR3, and whether it is a guest's.
    Pip { cr3: u64, non_root: bool },
    /// The page number of a virtual machine's control structure.
    Vmcs(u64),
    /// The ratio of the core's clock to the bus clock.
    Cbr(u8),
    /// The low 56 bits of the time stamp counter.
    Tsc(u64),
    /// The crystal clock's low 16 bits at the last `Tsc`, and the TSC ticks since it changed.
    Tma { ctc: u16, fast_counter: u16 },
    /// Eight bits of the crystal clock.
    Mtc(u8),
    /// Core cycles since the last such packet.
    Cyc(u64),
    /// The processor dropped packets.
    Ovf,
    /// Execution entered a range that stops the trace.
    Stop,
    /// Model-specific maintenance data.
    Mnt(u64),
    /// The operand of a PTWRITE.
    Ptw { payload: u64, fup: bool },
    /// Execution stopped, to save power.
    ExStop { fup: bool },
    /// The hints (low half) and extensions (high half) of an MWAIT.
    Mwait(u64),
    /// Entry to a C-state.
    Pwre(u16),
    /// Exit from a C-state.
    Pwrx(u64),
    /// A block of items begins, each of 8 bytes if `wide` and else 4.
    Bbp { kind: u8, wide: bool },
    /// An item of a block.
    Bip { id: u8, value: u64 },
    /// The end of a block.
    Bep { fup: bool },
    /// A control flow event, such as an interrupt with its vector.
    Cfe { kind: u8, vector: u8, fup: bool },
    /// Data for the next `Cfe`.
    Evd { kind: u8, payload: u64 },
}
