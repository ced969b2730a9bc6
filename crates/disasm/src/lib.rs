//! Machine code as instructions, on either host: x86-64 with AVX-512, and arm64 with SVE and SME.
//!
//! [`steps`] gives lengths and targets alone. A [`Disassembler`] adds text, spelled as objdump
//! spells it. Both cover every byte: what cannot be decoded comes out as bytes.

mod arm64;
mod instruction;
mod x86;

pub use instruction::{Arithmetic, Flow, Instruction, Operation, Step, Width};
pub use tison_profile::Arch;

/// How x86-64 is written. arm64 has one syntax.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    /// `mov %rax,0x8(%rsp)`
    #[default]
    Att,
    /// `mov QWORD PTR [rsp+0x8],rax`
    Intel,
}

/// The outline of each instruction in `bytes`, which start at `address`. It formats no text.
pub fn steps(arch: Arch, bytes: &[u8], address: u64) -> impl Iterator<Item = Step> + '_ {
    let mut position = 0;
    std::iter::from_fn(move || {
        let rest = Some(&bytes[position..]).filter(|rest| !rest.is_empty())?;
        let address = address.wrapping_add(position as u64);
        let step = match arch {
            Arch::X86_64 => x86::step(rest, address),
            Arch::Arm64 => arm64::step(rest, address),
        };
        position += usize::from(step.length);
        Some(step)
    })
}

/// Decodes instructions and writes their text. Keep one for many calls.
pub struct Disassembler(Decoder);

enum Decoder {
    X86(x86::Speller),
    Arm64,
}

impl Disassembler {
    /// The first one for x86-64 builds the decoder's tables.
    pub fn new(arch: Arch, syntax: Syntax) -> Self {
        Self(match arch {
            Arch::X86_64 => Decoder::X86(x86::Speller::new(syntax)),
            Arch::Arm64 => Decoder::Arm64,
        })
    }

    /// The instruction that `bytes` begin with, if there is a byte.
    pub fn first(&mut self, bytes: &[u8], address: u64) -> Option<Instruction> {
        (!bytes.is_empty()).then(|| match &mut self.0 {
            Decoder::X86(speller) => speller.instruction(bytes, address),
            Decoder::Arm64 => arm64::instruction(bytes, address),
        })
    }

    /// Every instruction in `bytes`, which start at `address`.
    pub fn all(&mut self, mut bytes: &[u8], mut address: u64) -> Vec<Instruction> {
        let mut instructions = Vec::with_capacity(bytes.len() / 4);
        while let Some(instruction) = self.first(bytes, address) {
            bytes = &bytes[instruction.step.length.into()..];
            address = instruction.step.end();
            instructions.push(instruction);
        }
        instructions
    }
}
