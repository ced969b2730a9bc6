//! musl's shared library on x86-64, as distributions ship it: without unwind tables, and with
//! symbols for its exported functions only.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Mnemonic};

use super::instructions::follows;
use crate::elf::Elf;
use crate::{Arch, Binary, ElfAddress};

/// `xor %ebp, %ebp; pop %rdi; call *%r9`, with which `__clone` starts a thread.
const THREAD_START: &[u8] = &[0x31, 0xed, 0x5f, 0x41, 0xff, 0xd1];
/// The last stage of its dynamic linker.
const OWN_SYMBOL: &[u8] = b"__dls3";

pub(super) fn follows_thread_start(elf: &Elf, pc: ElfAddress) -> bool {
    elf.arch == Some(Arch::X86_64) && follows(elf, pc, THREAD_START)
}

/// Where its functions start, sorted. Empty for any other binary.
pub(super) struct Entries(Vec<u64>);

impl Entries {
    /// Its C has no computed jumps, so code that is called or whose address is taken is a function.
    pub fn of(binary: &Binary) -> Self {
        let elf = &binary.elf;
        let symbols = binary.symbols();
        let is_musl =
            elf.arch == Some(Arch::X86_64) && symbols.iter().any(|it| it.name == OWN_SYMBOL);
        let text = elf.section(".text").filter(|_| is_musl);
        let Some((text, code)) = text.and_then(|text| Some((text, elf.data(text)?))) else {
            return Self(Vec::new());
        };
        let Range { start, end } = text.addresses;
        let instructions = Decoder::with_ip(64, code, start, DecoderOptions::NONE).into_iter();
        let targets = instructions.filter_map(|it| match it.mnemonic() {
            Mnemonic::Call => Some(it.near_branch_target()),
            Mnemonic::Lea if it.is_ip_rel_memory_operand() => Some(it.ip_rel_memory_address()),
            _ => None,
        });
        let named = symbols.iter().map(|symbol| symbol.start.0);
        let mut entries: Vec<_> = targets
            .chain(named)
            .filter(|entry| (start..end).contains(entry))
            .chain([end])
            .collect();
        entries.sort_unstable();
        entries.dedup();
        Self(entries)
    }

    /// From the entry at or before `address` to the next.
    pub fn around(&self, address: ElfAddress) -> Option<Range<u64>> {
        let next = self.0.partition_point(|&entry| entry <= address.0);
        Some(*self.0[..next].last()?..*self.0.get(next)?)
    }
}
