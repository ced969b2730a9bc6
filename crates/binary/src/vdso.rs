//! Names for the vDSO's inner functions. It has symbols only for its entries, so each other
//! function is called after the entries that lead to it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::plt::X86_ENDBR;
use crate::symbols::Symbols;
use crate::{Arch, Binary, ElfAddress};

/// No vDSO has this much code.
const MOST_CODE: usize = 64 << 10;

/// The addresses and the name of the inner function that holds `address`.
pub(crate) fn inner_function(
    binary: &Binary,
    symbols: &Symbols,
    address: ElfAddress,
) -> Option<(Range<ElfAddress>, String)> {
    let jumps = jumps(binary, symbols)?;
    let start_of = |address: u64| {
        let described = |address| {
            let symbol = symbols.find(ElfAddress(address)).map(|symbol| symbol.start);
            symbol.or_else(|| Some(binary.fde_at(ElfAddress(address))?.addresses().start))
        };
        // Code written in assembly has no call frame information, but it starts where it is called.
        let called = || {
            let calls = jumps.iter().filter(|jump| jump.is_call && jump.to <= address);
            let start = calls.map(|call| call.to).filter(|to| to.is_multiple_of(16)).max()?;
            described(start).is_none().then_some(ElfAddress(start))
        };
        described(address).or_else(called)
    };
    let start = start_of(address.0)?;
    let end = binary.fde_at(start).map(|fde| fde.addresses().end).or_else(|| {
        let last = binary.elf.section(".text")?.addresses.end;
        let mut later = (start.0..last).step_by(16).take(MOST_CODE / 16);
        Some(ElfAddress(later.find(|&next| start_of(next) != Some(start)).unwrap_or(last)))
    })?;

    let mut entries = BTreeMap::new();
    let mut seen = BTreeSet::new();
    let mut pending = vec![start];
    while let Some(callee) = pending.pop().filter(|_| seen.len() < 64) {
        for jump in jumps.iter().filter(|jump| jump.to == callee.0) {
            match symbols.find(ElfAddress(jump.from)) {
                Some(entry) => {
                    let name = String::from_utf8_lossy(entry.name);
                    let code = binary.elf.bytes_from(entry.start);
                    let before = code.get(..(jump.from - entry.start.0) as usize)?;
                    // An entry that is nothing but a jump lends its name to the function behind it.
                    if callee == start && !jump.is_call && matches!(before, [] | X86_ENDBR) {
                        return Some((start..end, name.into()));
                    }
                    entries.insert(entry.name, name);
                }
                None => pending.extend(start_of(jump.from).filter(|&caller| seen.insert(caller))),
            }
        }
    }
    let mut names = entries.values();
    let mut name = names.next()?.to_string();
    for other in names {
        name += "/";
        name += other.trim_start_matches("__vdso_").trim_start_matches("__kernel_");
    }
    Some((start..end, name + ".inner"))
}

struct Jump {
    from: u64,
    to: u64,
    is_call: bool,
}

/// The direct calls and jumps. On x86 every byte is tried as an opcode: a false one counts only if
/// it happens to lead to the very start of a function.
fn jumps(binary: &Binary, symbols: &Symbols) -> Option<Vec<Jump>> {
    let text = &binary.elf.section(".text")?.addresses;
    let code = binary.elf.bytes_from(ElfAddress(text.start));
    let code = code.get(..usize::try_from(text.end - text.start).ok()?.min(MOST_CODE))?;
    let arch = binary.arch()?;
    let jump = |at: usize| {
        let from = text.start + at as u64;
        let (distance, is_call) = match (arch, &code[at..]) {
            (Arch::X86_64, &[opcode @ (0xe8 | 0xe9), a, b, c, d, ..]) => {
                (5 + i64::from(i32::from_le_bytes([a, b, c, d])), opcode == 0xe8)
            }
            // Short jumps are too easily seen where there are none, except at a symbol's end.
            (Arch::X86_64, &[0xeb, a, ..]) if symbols.iter().any(|it| it.end.0 == from + 2) => {
                (2 + i64::from(a as i8), false)
            }
            (Arch::Arm64, &[a, b, c, d, ..]) if at.is_multiple_of(4) && d & 0x7c == 0x14 => {
                (i64::from(i32::from_le_bytes([a, b, c, d]) << 6 >> 4), d & 0x80 != 0)
            }
            _ => return None,
        };
        let to = from.checked_add_signed(distance).filter(|to| text.contains(to))?;
        Some(Jump { from, to, is_call })
    };
    Some((0..code.len()).filter_map(jump).collect())
}
