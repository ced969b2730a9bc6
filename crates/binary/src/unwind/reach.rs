//! Whether a call instruction can have led to a function: the test that tells a live return
//! address from one that an earlier call left in the same place.

use std::ops::Range;

use super::instructions::{Call, call_before, landing};
use crate::plt::{self, arm64_instructions};
use crate::{Arch, Binary, ElfAddress, FileOffset};

/// How many functions a search through tail calls looks into.
const MOST_FUNCTIONS: usize = 16;

enum Jump {
    To(u64),
    Indirect,
}

/// False only if the call that holds `call` cannot lead to the code at `callee`, which is `None`
/// when it is in another file.
pub(super) fn can_reach(
    binary: &Binary,
    arch: Arch,
    call: FileOffset,
    callee: Option<FileOffset>,
) -> bool {
    let elf = &binary.elf;
    let Some(call) = elf.address_of(call).filter(|_| elf.is_intact()) else { return false };
    let pc = ElfAddress(call.0.saturating_add(1));
    let target = match call_before(elf, arch, pc) {
        Call::Direct(distance) => pc.0.wrapping_add_signed(distance.into()),
        // Go's runtime makes up return addresses, as the kernel does for signals.
        Call::None => return landing(elf, pc).is_some() || binary.go_function_at(call).is_some(),
        Call::Indirect | Call::Implied => return true,
    };
    let callee = callee.and_then(|offset| elf.address_of(offset));
    let goal = callee.and_then(|callee| function_at(binary, callee.0));
    let is_plt = |address| plt::section_at(elf, ElfAddress(address)).is_some();

    let mut functions = vec![target];
    for index in 0..MOST_FUNCTIONS {
        let Some(&start) = functions.get(index) else { return false };
        if is_plt(start) {
            // A program's own functions are not called through its PLT.
            if callee.is_none() || !binary.is_application() {
                return true;
            }
            continue;
        }
        let Some(range) = function_at(binary, start) else { return true };
        if callee.is_some_and(|callee| range.contains(&callee.0)) {
            return true;
        }
        let code = elf.bytes_from(ElfAddress(range.start));
        let code = &code[..code.len().min((range.end - range.start) as usize)];
        for jump in jumps(arch, range.start, code) {
            let Jump::To(to) = jump else { return true };
            // The cold part of a function is entered anywhere.
            if goal.as_ref().is_some_and(|goal| goal.contains(&to)) {
                return true;
            }
            let starts_function = || function_at(binary, to).is_some_and(|found| found.start == to);
            if !range.contains(&to) && !functions.contains(&to) && (is_plt(to) || starts_function())
            {
                functions.push(to);
            }
        }
    }
    true
}

fn function_at(binary: &Binary, address: u64) -> Option<Range<u64>> {
    let range = binary.fde_at(ElfAddress(address))?.addresses();
    Some(range.start.0..range.end.0)
}

/// On x86 every byte is tried as the start of a jump, which finds all of them and a few more.
fn jumps(arch: Arch, start: u64, code: &[u8]) -> Vec<Jump> {
    let relative = |end: usize, distance: i32| {
        Jump::To(start.wrapping_add(end as u64).wrapping_add_signed(distance.into()))
    };
    if arch == Arch::Arm64 {
        let jump = |(index, word): (usize, u32)| match word {
            _ if word >> 26 == 0x05 => Some(relative(index * 4, (word << 6) as i32 >> 4)),
            _ if word >> 24 == 0x54 || word >> 25 & 0x3f == 0x1a => {
                Some(relative(index * 4, ((word << 8) as i32 >> 13) * 4))
            }
            _ => (word & 0xfeff_f000 == 0xd61f_0000).then_some(Jump::Indirect),
        };
        return arm64_instructions(code).enumerate().filter_map(jump).collect();
    }
    let jump = |at: usize| match code[at..] {
        [0xe9, a, b, c, d, ..] => Some(relative(at + 5, i32::from_le_bytes([a, b, c, d]))),
        [0x0f, 0x80..=0x8f, a, b, c, d, ..] => {
            Some(relative(at + 6, i32::from_le_bytes([a, b, c, d])))
        }
        [0xeb | 0x70..=0x7f, distance, ..] => Some(relative(at + 2, (distance as i8).into())),
        // Negative displacements end in two such bytes, whatever instruction follows.
        [0xff, operand, ..] if operand >> 3 & 7 == 4 && (at == 0 || code[at - 1] != 0xff) => {
            Some(Jump::Indirect)
        }
        _ => None,
    };
    (0..code.len()).filter_map(jump).collect()
}
