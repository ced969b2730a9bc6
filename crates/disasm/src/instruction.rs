//! An instruction as plain data, whatever the instruction set.

use std::fmt;

/// An instruction's outline: where it is, and where it leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// Of its first byte.
    pub address: u64,
    /// In bytes. Never 0.
    pub length: u8,
    /// What runs after it.
    pub flow: Flow,
    /// The address of an operand that is relative to the instruction pointer.
    pub reference: Option<u64>,
}

impl Step {
    pub(crate) fn undecoded(address: u64, length: u8) -> Self {
        Self { address, length, flow: Flow::Undecoded, reference: None }
    }

    /// The address after its last byte.
    pub(crate) fn end(&self) -> u64 {
        self.address.wrapping_add(self.length.into())
    }
}

/// What runs after an instruction. A target is `None` when it is in a register or in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// The next one.
    Next,
    /// The target, always.
    Jump(Option<u64>),
    /// The target or the next one.
    Branch(u64),
    /// The target, which returns to the next one.
    Call(Option<u64>),
    /// The kernel, which returns to the next one.
    SystemCall,
    /// The caller, or the code that was interrupted.
    Return,
    /// A handler: the instruction always faults.
    Trap,
    /// Not known, as these bytes are no instruction.
    Undecoded,
}

impl Flow {
    /// Where a direct jump, branch or call goes.
    pub fn target(self) -> Option<u64> {
        match self {
            Self::Jump(target) | Self::Call(target) => target,
            Self::Branch(target) => Some(target),
            _ => None,
        }
    }
}

/// An instruction with its text. It displays as `add    $0x1,%eax`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    /// Its outline.
    pub step: Step,
    /// With prefixes, as in `lock xadd`. `.byte` or `.inst` for what cannot be decoded.
    pub mnemonic: String,
    /// A direct target comes last, in hexadecimal without `0x`.
    pub operands: String,
    /// `None` for what computes nothing: jumps, conversions, shuffles and moves of scalars.
    pub arithmetic: Option<Arithmetic>,
}

impl Instruction {
    pub(crate) fn byte(address: u64, byte: u8) -> Self {
        let mnemonic = ".byte".into();
        let operands = format!("{byte:#04x}");
        Self { step: Step::undecoded(address, 1), mnemonic, operands, arithmetic: None }
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.operands.as_str() {
            "" => out.write_str(&self.mnemonic),
            operands => write!(out, "{:6} {operands}", self.mnemonic),
        }
    }
}

/// What an instruction does with data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arithmetic {
    /// On what kind of number.
    pub operation: Operation,
    /// On how much at once.
    pub width: Width,
    /// The size of one floating-point number; 0 for the other operations.
    pub float_bits: u16,
}

impl Arithmetic {
    pub(crate) fn float(width: Width, float_bits: u16) -> Self {
        Self { operation: Operation::Float, width, float_bits }
    }

    pub(crate) fn integer(width: Width) -> Self {
        Self { operation: Operation::Integer, width, float_bits: 0 }
    }

    pub(crate) fn transfer(width: Width) -> Self {
        Self { operation: Operation::Transfer, width, float_bits: 0 }
    }
}

/// A kind of work on data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operation {
    /// A load or store of a whole vector: all that a loop which copies or fills has.
    Transfer,
    /// Integer arithmetic, logic and shifts, and comparisons of vectors.
    Integer,
    /// Floating-point arithmetic and comparisons.
    Float,
}

/// How much data an instruction works on. Wider is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Width {
    /// One number, even if in a vector register.
    Scalar,
    /// A vector of this many bits.
    Bits(u16),
    /// An SVE vector, whose length the processor chooses.
    Scalable,
}

pub(crate) fn has_stem(mnemonic: &str, stems: &[&str]) -> bool {
    stems.iter().any(|stem| mnemonic.starts_with(stem))
}
