//! The few instruction sequences that unwinding has to recognise.

use std::sync::Arc;

use super::rule::{Guess, Offsets, Rule};
use crate::elf::Elf;
use crate::plt::{X86_ENDBR, arm64_instructions};
use crate::{Arch, ElfAddress};

const X86_PUSH_FP: u8 = 0x55;
const X86_SET_FP: &[u8] = &[0x48, 0x89, 0xe5];
const X86_SYSCALL: &[u8] = &[0x0f, 0x05];
/// `mov $15, %rax; syscall`
const X86_SIGRETURN: &[u8] = &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
/// glibc's `mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi`
const X86_CONTEXT_END: &[u8] = &[0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24, 0x48, 0x85, 0xff];
/// `mov x8, #139; svc #0`
const ARM64_SIGRETURN: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];

const ARM64_RET: u32 = 0xd65f_03c0;
/// How far into a function its frame may be set up.
const MAX_PROLOGUE_SIZE: usize = 64;
/// How much of a function is searched for further changes to the stack pointer.
const MAX_READ_SIZE: u64 = 4096;

/// Code that is returned to though it made no call.
pub(crate) enum Landing {
    SignalReturn,
    /// Where the function given to `makecontext` returns.
    ContextEnd,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Call {
    None,
    /// No call, but the kernel or the runtime makes functions return here.
    Implied,
    Indirect,
    /// With the distance from the return address to the target.
    Direct(i32),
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
                && call_before(elf, Arch::Arm64, pc) == Call::None
        }
    };
    is_context_end.then_some(Landing::ContextEnd)
}

fn before(elf: &Elf, pc: ElfAddress, size: usize) -> Option<&[u8]> {
    elf.bytes_from(ElfAddress(pc.0.checked_sub(size as u64)?)).get(..size)
}

fn follows(elf: &Elf, pc: ElfAddress, code: &[u8]) -> bool {
    before(elf, pc, code.len()) == Some(code)
}

/// The call that ends at `pc`, if the bytes there can be one.
pub(super) fn call_before(elf: &Elf, arch: Arch, pc: ElfAddress) -> Call {
    if arch == Arch::Arm64 {
        return match before(elf, pc, 4).and_then(|code| arm64_instructions(code).next()) {
            Some(bl) if bl >> 26 == 0x25 => Call::Direct(((bl << 6) as i32 >> 4) - 4),
            Some(blr) if blr & 0xfeff_f000 == 0xd63f_0000 => Call::Indirect,
            _ => Call::None,
        };
    }
    if let Some(&[0xe8, a, b, c, d]) = before(elf, pc, 5) {
        return Call::Direct(i32::from_le_bytes([a, b, c, d]));
    }
    let is_indirect = (2..=7).any(|size| match before(elf, pc, size) {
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
    });
    if is_indirect { Call::Indirect } else { Call::None }
}

/// Works out a frame from the instructions at `pc` and at the `start` of its function.
pub(super) fn read_frame(
    elf: &Elf,
    arch: Arch,
    start: Option<ElfAddress>,
    pc: ElfAddress,
    is_exact: bool,
) -> Rule {
    let into_function = start.map(|start| pc.0 - start.0);
    let prologue = start.zip(into_function).map(|(start, executed)| {
        let code = elf.bytes_from(start);
        &code[..code.len().min(executed.min(MAX_READ_SIZE) as usize)]
    });
    let guess = |offsets| Rule::Unknown(Some(Arc::new(Guess { offsets, into_function })));
    let empty = Offsets::frame(arch, 0);
    let guess_anywhere =
        || Rule::Unknown(Some(Arc::new(Guess { offsets: empty, into_function: None })));
    let code = elf.bytes_from(pc);
    if is_exact && into_function == Some(0) {
        return Rule::Offsets(empty);
    }

    if arch == Arch::Arm64 {
        let sets_fp = |word: u32| word & 0xffc0_03ff == 0x9100_03fd;
        let moves_sp =
            |word: u32| word & 0xff00_03ff == 0xd100_03ff || word & 0x3bc0_03e0 == 0x2980_03e0;
        return match prologue {
            _ if is_exact && arm64_instructions(code).next() == Some(ARM64_RET) => {
                Rule::Offsets(empty)
            }
            Some(prologue) if arm64_instructions(head(prologue)).any(sets_fp) => {
                Rule::FramePointer { is_realigned: false }
            }
            Some(prologue) if is_exact && !arm64_instructions(prologue).any(moves_sp) => {
                guess(empty)
            }
            _ => Rule::Unknown(None),
        };
    }

    if is_exact {
        let entry = code.strip_prefix(X86_ENDBR).unwrap_or(code).strip_prefix(&[X86_PUSH_FP]);
        let is_returning = matches!(code, [0xc3 | 0xc2, ..] | [0xf3, 0xc3, ..]);
        if is_returning || entry.is_some_and(|rest| rest.starts_with(X86_SET_FP)) {
            return Rule::Offsets(empty);
        }
        if code.starts_with(X86_SET_FP) && follows(elf, pc, &[X86_PUSH_FP]) {
            return Rule::Offsets(Offsets::frame(arch, 8));
        }
    }
    match prologue {
        Some(prologue) if x86_sets_frame_pointer(head(prologue)) => {
            // Between `pop %rbp` or `leave` and a tail call, the frame is gone again.
            let may_have_left =
                is_exact && (follows(elf, pc, &[0x5d]) || follows(elf, pc, &[0xc9]));
            // GCC realigns the stack first, and pushes a copy of the return address.
            let is_realigned = head(prologue)
                .windows(5)
                .any(|it| matches!(it, [0x41, 0xff, _, 0xf8, X86_PUSH_FP]));
            if may_have_left { guess(empty) } else { Rule::FramePointer { is_realigned } }
        }
        Some(prologue) => match x86_pushes(prologue) {
            // With no frame there is nothing stale to read, so the function may be a tail call's target.
            Some(frame) if is_exact && frame == empty => guess_anywhere(),
            // An epilogue has taken part of the frame down.
            Some(_) if is_exact && matches!(code, [0x58..=0x5f, ..] | [0x41, 0x58..=0x5f, ..]) => {
                Rule::Unknown(None)
            }
            frame => frame.map_or(Rule::Unknown(None), guess),
        },
        // glibc's description of `clone` stops short of the system call.
        None if is_exact && follows(elf, pc, X86_SYSCALL) => guess(empty),
        None => Rule::Unknown(None),
    }
}

fn head(function: &[u8]) -> &[u8] {
    &function[..function.len().min(MAX_PROLOGUE_SIZE)]
}

/// Compilers may put other instructions before and between the two that set up the frame.
fn x86_sets_frame_pointer(prologue: &[u8]) -> bool {
    let push = memchr::memchr(X86_PUSH_FP, prologue);
    push.is_some_and(|push| memchr::memmem::find(&prologue[push..], X86_SET_FP).is_some())
}

/// The frame that the pushes and the subtraction at the start of a function build.
fn x86_pushes(prologue: &[u8]) -> Option<Offsets> {
    let mut rest = prologue.strip_prefix(X86_ENDBR).unwrap_or(prologue);
    let mut pushed = Vec::new();
    let (locals, body) = loop {
        let (register, after) = match *rest {
            [opcode @ 0x50..=0x57, ref after @ ..] => {
                ([0, 2, 1, 3, 7, 6, 4, 5][usize::from(opcode - 0x50)], after)
            }
            [0x41, opcode @ 0x50..=0x57, ref after @ ..] => (opcode - 0x48, after),
            // Moves between registers are scheduled among the pushes.
            [0x48 | 0x49 | 0x4c | 0x4d | 0x41, 0x89, 0xc0..=0xff, ref after @ ..]
            | [0x89, 0xc0..=0xff, ref after @ ..] => {
                rest = after;
                continue;
            }
            [0x48, 0x83, 0xec, size, ref after @ ..] => break (i32::from(size as i8), after),
            [0x48, 0x81, 0xec, a, b, c, d, ref after @ ..] => {
                break (i32::from_le_bytes([a, b, c, d]), after);
            }
            _ => break (0, rest),
        };
        pushed.push(register);
        rest = after;
    };
    // Space that is made later is not initialised, and may hold old return addresses.
    let moves_sp = |code: &[u8]| {
        matches!(code, [0x48, 0x81 | 0x83, 0xec | 0xe4] | [0x48 | 0x4c, 0x29, 0xc4 | 0xd4 | 0xcc])
    };
    if body.windows(3).any(moves_sp) {
        return None;
    }
    let frame = Offsets::frame(Arch::X86_64, locals.checked_add(8 * pushed.len() as i32)?);
    pushed.iter().zip(2..).try_fold(frame, |frame, (&register, word)| frame.with(register, -word))
}
