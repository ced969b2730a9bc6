//! The stubs through which a module calls others. They have no symbols, and from some linkers no
//! call frame information, so both come from their instructions.

use std::ops::Range;

use foldhash::HashMap;

use crate::elf::{Elf, Section, SlotTarget};
use crate::symbols::Symbols;
use crate::{Arch, ElfAddress};

pub(crate) const X86_ENDBR: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
const ARM64_BTI: u32 = 0xd503_245f;
const ARM64_BR_X17: u32 = 0xd61f_0220;
const ARM64_PUSH_X16_X30: u32 = 0xa9bf_7bf0;

pub(crate) struct Stub {
    pub addresses: Range<u64>,
    /// The mangled name of the function that it leads to.
    pub target: String,
}

impl<'a> SlotTarget<'a> {
    /// Mangled.
    pub fn name(self, symbols: &'a Symbols) -> Option<&'a [u8]> {
        match self {
            Self::Named(name) => Some(name),
            Self::Own(start) => {
                symbols.find(start).filter(|it| it.start == start).map(|it| it.name)
            }
        }
    }
}

fn is_plt(section: &Section) -> bool {
    section.is_code && matches!(&*section.name, ".plt" | ".plt.sec" | ".plt.got" | ".iplt")
}

pub(crate) fn section_at(elf: &Elf, address: ElfAddress) -> Option<&Section> {
    elf.sections.iter().find(|section| section.addresses.contains(&address.0) && is_plt(section))
}

/// Every stub whose target is known, sorted by address.
pub(crate) fn stubs(elf: &Elf, symbols: &Symbols) -> Vec<Stub> {
    let mut targets = HashMap::default();
    elf.visit_slots(|slot, target| {
        targets.extend(target.name(symbols).map(|name| (slot, name)));
    });
    let mut stubs = Vec::new();
    for section in elf.sections.iter().filter(|section| is_plt(section)).take(4) {
        let base = section.addresses.start;
        let code = elf.data(section).unwrap_or_default();
        let mut found = |offsets: Range<usize>, slot| {
            let Some(name) = targets.get(&slot) else { return };
            let at = |offset| base.wrapping_add(offset as u64);
            let target = String::from_utf8_lossy(&name[..name.len().min(4096)]).into_owned();
            stubs.push(Stub { addresses: at(offsets.start)..at(offsets.end), target });
        };
        match elf.arch {
            Some(Arch::X86_64) => x86_jumps(base, code, &mut found),
            Some(Arch::Arm64) => arm64_jumps(base, code, &mut found),
            None => {}
        }
    }
    stubs.sort_by_key(|stub| stub.addresses.start);
    stubs
}

/// Reports each entry with the slot of its `jmp *slot(%rip)`.
fn x86_jumps(base: u64, code: &[u8], found: &mut impl FnMut(Range<usize>, u64)) {
    let is_short = matches!(code, [0xff, 0x25, _, _, _, _, _, _, 0xff, 0x25, ..]);
    let size = if is_short { 8 } else { 16 };
    for (start, entry) in (0..).step_by(size).zip(code.chunks(size)) {
        for (end, bytes) in (start + 6..).zip(entry.windows(6)) {
            if let &[0xff, 0x25, a, b, c, d] = bytes {
                let distance = i32::from_le_bytes([a, b, c, d]);
                let slot = base.wrapping_add(end as u64).wrapping_add_signed(distance.into());
                found(start..start + entry.len(), slot);
            }
        }
    }
}

/// Reports each entry with the slot of its `adrp x16, page; ldr x17, [x16, offset]`.
fn arm64_jumps(base: u64, code: &[u8], found: &mut impl FnMut(Range<usize>, u64)) {
    let words: Vec<u32> = arm64_instructions(code).collect();
    for (index, pair) in words.windows(2).enumerate() {
        let adrp = pair[0];
        let ldr = pair[1];
        if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
            continue;
        }
        let pages = (((adrp >> 3 & 0x1f_fffc | adrp >> 29 & 3) << 11) as i32) >> 11;
        let page = base.wrapping_add(4 * index as u64) & !0xfff;
        let slot = page.wrapping_add_signed(i64::from(pages) << 12);
        let first = index - usize::from(words[..index].last() == Some(&ARM64_BTI));
        if let Some(jump) = words[index..].iter().take(5).position(|&word| word == ARM64_BR_X17) {
            let slot = slot.wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8);
            found(4 * first..4 * (index + jump + 1), slot);
        }
    }
}

pub(crate) fn arm64_instructions(code: &[u8]) -> impl Iterator<Item = u32> {
    code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes))
}

/// How many bytes the stubs have pushed since the call, if `address` is in one. Only the path
/// to lazy binding pushes any.
pub(crate) fn pushed_at(elf: &Elf, address: ElfAddress) -> Option<i32> {
    let section = section_at(elf, address)?;
    let code = elf.data(section)?;
    let offset = usize::try_from(address.0 - section.addresses.start).ok()?;
    if elf.arch? == Arch::Arm64 {
        let header = code.get(..offset).filter(|_| offset < 32).unwrap_or_default();
        let has_pushed = arm64_instructions(header).any(|word| word == ARM64_PUSH_X16_X30);
        return Some(if has_pushed { 16 } else { 0 });
    }
    // A header that starts by pushing the module's handle was entered with the index pushed.
    let mut pushed = if offset < 16 && code.starts_with(&[0xff, 0x35]) { 8 } else { 0 };
    let mut executed = code.get(offset & !15..offset)?;
    loop {
        let (size, pushes) = match executed {
            _ if executed.starts_with(X86_ENDBR) => (4, 0),
            [0xff, 0x25, ..] | [0x41, 0xbb, ..] => (6, 0),
            [0xff, 0x35, ..] => (6, 8),
            [0x68, ..] => (5, 8),
            [0x41, 0x53, ..] => (2, 8),
            _ => return Some(pushed),
        };
        pushed += pushes;
        executed = executed.get(size..)?;
    }
}
