//! The few instruction sequences that unwinding has to recognise.

use crate::elf::Elf;
use crate::plt::{X86_ENDBR, arm64_instructions};
use crate::{Arch, ElfAddress};

const X86_PUSH_FP: u8 = 0x55;
/// `mov %rsp, %rbp`
const X86_SET_FP: &[u8] = &[0x48, 0x89, 0xe5];
/// Compilers put other instructions between those two.
const MAX_PROLOGUE_SIZE: usize = 32;
/// `mov $15, %rax; syscall`
const X86_SIGRETURN: &[u8] = &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
/// glibc's `mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi`
const X86_CONTEXT_END: &[u8] = &[0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24, 0x48, 0x85, 0xff];
/// `mov x8, #139; svc #0`
const ARM64_SIGRETURN: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];

/// How far back a prologue is looked for.
const MAX_PROLOGUE_DISTANCE: u64 = 16 << 10;

/// Code that is returned to though it made no call.
pub(crate) enum Landing {
    SignalReturn,
    /// Where the function given to `makecontext` returns.
    ContextEnd,
}

pub(crate) fn landing(elf: &Elf, pc: ElfAddress) -> Option<Landing> {
    let code = elf.bytes_from(pc);
    let (sigreturn, system_call_size) = match elf.arch? {
        Arch::X86_64 => (X86_SIGRETURN, 2),
        Arch::Arm64 => (ARM64_SIGRETURN, 4),
    };
    let (first, system_call) = sigreturn.split_at(sigreturn.len() - system_call_size);
    if code.starts_with(sigreturn) || (code.starts_with(system_call) && follows(elf, pc, first)) {
        return Some(Landing::SignalReturn);
    }
    let is_context_end = match elf.arch? {
        Arch::X86_64 => code.strip_prefix(X86_ENDBR).unwrap_or(code).starts_with(X86_CONTEXT_END),
        // glibc's `mov x0, x19; cbnz x0, setcontext`, perhaps after a hint. Ordinary code that
        // looks the same follows a call.
        Arch::Arm64 => {
            let code = if let [_, _, 0x03, 0xd5, rest @ ..] = code { rest } else { code };
            matches!(code, [0xe0, 0x03, 0x13, 0xaa, _, _, _, 0xb5, ..])
                && !follows_call(elf, Arch::Arm64, pc)
        }
    };
    is_context_end.then_some(Landing::ContextEnd)
}

fn before(elf: &Elf, pc: ElfAddress, size: usize) -> Option<&[u8]> {
    elf.bytes_from(ElfAddress(pc.0.checked_sub(size as u64)?)).get(..size)
}

pub(super) fn follows(elf: &Elf, pc: ElfAddress, code: &[u8]) -> bool {
    before(elf, pc, code.len()) == Some(code)
}

/// The target of the call that ends at `pc`, if the bytes there can be a direct one.
pub(crate) fn direct_call_before(elf: &Elf, pc: ElfAddress) -> Option<ElfAddress> {
    let distance = match elf.arch.or(elf.is_i386.then_some(Arch::X86_64))? {
        Arch::X86_64 => match *before(elf, pc, 5)? {
            [0xe8, a, b, c, d] => i32::from_le_bytes([a, b, c, d]),
            _ => return None,
        },
        Arch::Arm64 => {
            let word = arm64_instructions(before(elf, pc, 4)?).find(|word| word >> 26 == 0x25)?;
            ((word << 6).cast_signed() >> 4) - 4
        }
    };
    Some(ElfAddress(pc.0.wrapping_add_signed(distance.into())))
}

/// Whether the bytes before `pc` can be a call.
pub(super) fn follows_call(elf: &Elf, arch: Arch, pc: ElfAddress) -> bool {
    direct_call_before(elf, pc).is_some() || follows_indirect_call(elf, arch, pc)
}

/// Whether they can be a call of a function that the compiler did not know.
pub(super) fn follows_call_of_pointer(elf: &Elf, arch: Arch, pc: ElfAddress) -> bool {
    let is_through_table = matches!(before(elf, pc, 6), Some([0xff, 0x15, ..]));
    let is_named = is_through_table || direct_call_before(elf, pc).is_some();
    !is_named && follows_indirect_call(elf, arch, pc)
}

fn follows_indirect_call(elf: &Elf, arch: Arch, pc: ElfAddress) -> bool {
    if arch == Arch::Arm64 {
        let word = before(elf, pc, 4).and_then(|code| arm64_instructions(code).next());
        return word.is_some_and(|word| word & 0xfeff_f000 == 0xd63f_0000);
    }
    (2..=7).any(|size| match before(elf, pc, size) {
        Some(&[0xff, operand, ref rest @ ..]) if operand >> 3 & 7 == 2 => {
            let has_index = operand >> 6 != 3 && operand & 7 == 4;
            let base =
                if has_index { rest.first().map_or(0, |index| index & 7) } else { operand & 7 };
            let displacement = match (operand >> 6, base) {
                (1, _) => 1,
                (2, _) | (0, 5) => 4,
                _ => 0,
            };
            rest.len() == usize::from(has_index) + displacement
        }
        _ => false,
    })
}

/// The nearest x86-64 code at or before `address` that sets up a frame pointer.
pub(super) fn prologue_before(elf: &Elf, address: ElfAddress) -> Option<ElfAddress> {
    let nearest_first = (address.0.saturating_sub(MAX_PROLOGUE_DISTANCE)..=address.0).rev();
    nearest_first.map(ElfAddress).find(|&start| match elf.bytes_from(start) {
        [X86_PUSH_FP, rest @ ..] => {
            memchr::memmem::find(&rest[..rest.len().min(MAX_PROLOGUE_SIZE)], X86_SET_FP).is_some()
        }
        _ => false,
    })
}
