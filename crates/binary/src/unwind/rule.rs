//! Choosing the rule for an address, and the rules that need no interpreter.

use std::sync::Arc;

use gimli::UnwindContext;

use super::cursor::{ARM64_LR, bits};
use super::dwarf_rule::{self, DwarfRule};
use super::instructions::{self, Call, Landing, landing};
use super::{Caller, Cursor, Memory, Step, Transfer, read};
use crate::go::GoFunction;
use crate::symbols::Extent;
use crate::{Arch, Binary, ElfAddress, FileOffset, plt};

/// Where C libraries start a process, a thread or a context, for those that do not say so in
/// their call frame information.
const ENTRIES: [&[u8]; 6] = [
    b"libc_start_main_stage2",
    b"_start",
    b"_dl_start_user",
    b"_dlstart",
    b"__start_context",
    b"__startcontext",
];
/// These start a thread when they make a call, and are ordinary functions otherwise.
const CLONES: [&[u8]; 4] = [b"clone", b"__clone", b"clone3", b"__clone3"];
/// The Go functions that make the first call on a thread's system stack.
const GO_SYSTEM_ENTRIES: [&[u8]; 5] = [
    b"runtime.mcall",
    b"runtime.morestack",
    b"runtime.systemstack",
    b"runtime.asmcgocall",
    b"runtime.clone",
];
/// A bound on the size of the assembly code at a file's entry point.
const MAX_ENTRY_SIZE: u64 = 96;

pub(super) struct Site {
    pub rule: Rule,
    /// For a return address, the instruction before it.
    pub call: Call,
}

#[derive(Clone)]
pub(super) enum Rule {
    Offsets(Offsets),
    Dwarf(Arc<DwarfRule>),
    SignalReturn,
    /// The function has set up a frame pointer.
    FramePointer {
        /// The frame pointer then does not tell where the caller's frame starts.
        is_realigned: bool,
    },
    /// The same, above this many bytes of locals, and may since have moved to another stack.
    SwitchedStack {
        locals: u32,
    },
    Jit,
    /// No call frame information and no frame pointer in sight; perhaps a reading of the prologue.
    Unknown(Option<Arc<Guess>>),
    Root,
    Lost,
}

pub(super) struct Guess {
    pub offsets: Offsets,
    /// How far the address is from the start of its function, if a direct call must lead there.
    pub into_function: Option<u64>,
}

/// The rule of nearly every frame: the caller's stack pointer, called the CFA, is a register plus
/// a constant, and everything saved is at a constant distance from it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Offsets {
    base: u8,
    offset: i32,
    /// In words from the CFA. `None` if it is still in arm64's link register.
    return_address: Option<i16>,
    /// A bit for each register in `slots`.
    saved: u32,
    slots: [i16; 11],
}

impl Offsets {
    pub fn new(base: u8, offset: i32, return_address: Option<i16>) -> Offsets {
        Offsets { base, offset, return_address, saved: 0, slots: [0; 11] }
    }

    /// A function that has moved the stack pointer by `size`, and left the return address alone.
    pub fn frame(arch: Arch, size: i32) -> Offsets {
        match arch {
            Arch::X86_64 => Offsets::new(arch.sp(), size.saturating_add(8), Some(-1)),
            Arch::Arm64 => Offsets::new(arch.sp(), size, None),
        }
    }

    /// Adds a register saved `slot` words from the CFA, if there is room.
    pub fn with(mut self, register: u8, slot: i16) -> Option<Offsets> {
        let bit = 1u32.checked_shl(register.into()).filter(|bit| self.saved & bit == 0)?;
        let index = (self.saved & (bit - 1)).count_ones() as usize;
        let moved = self.slots.get_mut(index..=self.saved.count_ones() as usize)?;
        moved.rotate_right(1);
        moved[0] = slot;
        self.saved |= bit;
        Some(self)
    }

    #[inline]
    fn saved(&self) -> impl Iterator<Item = (u8, i64)> {
        bits(self.saved.into()).zip(&self.slots).map(|(bit, &slot)| (bit, i64::from(slot) * 8))
    }

    #[inline]
    pub fn caller(&self, cursor: &Cursor, memory: &mut impl Memory) -> Result<Caller, Step> {
        let arch = cursor.arch;
        let cfa = if cursor.has_loose_sp && self.base == arch.sp() {
            // arm64's frame pointer points to where its own last value is saved.
            let saved = self.saved().find(|it| it.0 == arch.fp() && arch == Arch::Arm64);
            let (_, slot) = saved.ok_or(Step::Lost)?;
            cursor.get(arch.fp(), memory)?.wrapping_add_signed(-slot)
        } else {
            cursor.get(self.base, memory)?.wrapping_add_signed(self.offset.into())
        };
        if cfa < cursor.sp() {
            return Err(Step::Lost);
        }
        let pc = match self.return_address.map(|it| cfa.wrapping_add_signed(i64::from(it) * 8)) {
            Some(address) if address >= cursor.sp() => read(memory, address)?,
            _ => cursor.get(ARM64_LR, memory)?,
        };
        Ok(Caller { pc, sp: cfa, kind: Transfer::Call })
    }

    #[inline]
    pub fn restore(&self, cursor: &mut Cursor, cfa: u64, memory: &mut impl Memory) {
        let sp = cursor.sp();
        for (register, distance) in self.saved() {
            let address = cfa.wrapping_add_signed(distance);
            // Compilers do not describe an epilogue's pops. What is below the stack pointer is
            // back in its register.
            if address >= sp {
                cursor.load(register, address, memory);
            }
        }
    }

    pub fn apply(&self, cursor: &mut Cursor, memory: &mut impl Memory) -> Result<Caller, Step> {
        let caller = self.caller(cursor, memory)?;
        self.restore(cursor, caller.sp, memory);
        Ok(caller)
    }
}

/// Reads the registers that the kernel saved on the stack when it delivered a signal.
pub(super) fn return_from_signal(
    cursor: &mut Cursor,
    memory: &mut impl Memory,
) -> Result<Caller, Step> {
    const X86_ORDER: [u8; 15] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2];
    // In both layouts the stack pointer and the program counter follow the general registers.
    let (start, count) = match cursor.arch {
        Arch::X86_64 => (cursor.sp().wrapping_add(40), 15),
        Arch::Arm64 => (arm64_signal_registers(cursor, memory)?, 31),
    };
    let slot = |index: u8| start.wrapping_add(8 * u64::from(index));
    for index in 0..count {
        let register =
            if cursor.arch == Arch::X86_64 { X86_ORDER[usize::from(index)] } else { index };
        cursor.load(register, slot(index), memory);
    }
    let (sp, pc) = (read(memory, slot(count))?, read(memory, slot(count + 1))?);
    Ok(Caller { pc, sp, kind: Transfer::Signal })
}

fn arm64_signal_registers(cursor: &Cursor, memory: &mut impl Memory) -> Result<u64, Step> {
    const REGISTERS_OFFSET: u64 = 312;
    const USUAL_FRAME_SIZE: u64 = 4688;
    if !cursor.has_loose_sp {
        return Ok(cursor.sp().wrapping_add(REGISTERS_OFFSET));
    }
    // Above the signal frame is a frame record, which repeats two of its registers.
    let record = cursor.get(Arch::Arm64.fp(), memory)?;
    let registers = record.wrapping_sub(USUAL_FRAME_SIZE - REGISTERS_OFFSET);
    for word in 0..2 {
        let saved = read(memory, registers.wrapping_add(8 * (29 + word)))?;
        if saved != read(memory, record.wrapping_add(8 * word))? {
            return Err(Step::Lost);
        }
    }
    Ok(registers)
}

impl Site {
    /// `offset` is the instruction's if `is_exact`, or else one less than a return address.
    pub fn examine(
        binary: &Binary,
        arch: Arch,
        offset: FileOffset,
        is_exact: bool,
        context: &mut UnwindContext<usize>,
    ) -> Site {
        let elf = &binary.elf;
        let address = elf.address_of(offset).filter(|_| elf.arch == Some(arch) && elf.is_intact());
        let Some(address) = address else { return Site { rule: Rule::Lost, call: Call::None } };
        let pc = ElfAddress(address.0.saturating_add(u64::from(!is_exact)));
        let rule = match landing(elf, pc) {
            Some(Landing::SignalReturn) => Rule::SignalReturn,
            Some(Landing::ContextEnd) if !is_exact => Rule::Root,
            _ => {
                if let Some(pushed) = plt::pushed_at(elf, address) {
                    Rule::Offsets(Offsets::frame(arch, pushed))
                } else if let Some(function) = binary.go_function_at(address) {
                    go_rule(arch, &function, address, is_exact).unwrap_or(Rule::Lost)
                } else if let Some(fde) = binary.fde_at(address) {
                    dwarf_rule::compile(arch, &fde, address, context).unwrap_or(Rule::Lost)
                } else {
                    undescribed_rule(binary, arch, address, pc)
                }
            }
        };
        let call = match rule {
            _ if is_exact => Call::None,
            Rule::SignalReturn | Rule::Root => Call::Implied,
            _ => instructions::call_before(elf, arch, pc),
        };
        // The file may have been overwritten while it was read.
        if elf.was_cut() {
            return Site { rule: Rule::Lost, call: Call::None };
        }
        Site { rule, call }
    }
}

fn go_rule(
    arch: Arch,
    function: &GoFunction<'_>,
    address: ElfAddress,
    is_exact: bool,
) -> Option<Rule> {
    if function.is_top_frame() && function.name != b"runtime.sigtramp" {
        return Some(Rule::Root);
    }
    let size = function.frame_size(address)?;
    if function.writes_sp() && function.start != address {
        return Some(match size {
            _ if !is_exact && GO_SYSTEM_ENTRIES.contains(&function.name) => Rule::Root,
            8.. if arch == Arch::X86_64 => Rule::SwitchedStack { locals: size as u32 - 8 },
            _ => Rule::Lost,
        });
    }
    Some(Rule::Offsets(match arch {
        _ if size == 0 => Offsets::frame(arch, 0),
        Arch::X86_64 => Offsets::frame(arch, size).with(arch.fp(), -2)?,
        // The link register is saved at the bottom of the frame.
        Arch::Arm64 => Offsets::new(arch.sp(), size, Some((size / -8).try_into().ok()?)),
    }))
}

/// The rule for code that has no call frame information.
fn undescribed_rule(binary: &Binary, arch: Arch, address: ElfAddress, pc: ElfAddress) -> Rule {
    let is_exact = address == pc;
    let symbol = binary.symbols().find(address).filter(|it| it.extent != Extent::Unknown);
    let is_entry = match &symbol {
        Some(symbol) => {
            ENTRIES.contains(&symbol.name)
                || (CLONES.contains(&symbol.name) && !is_exact)
                || (symbol.start == binary.elf.entry && is_started_by_kernel(binary))
        }
        None => is_in_unnamed_entry(binary, address),
    };
    if is_entry {
        return Rule::Root;
    }
    instructions::read_frame(&binary.elf, arch, symbol.map(|it| it.start), pc, is_exact)
}

/// Libraries have an entry point too, but it is arbitrary.
fn is_started_by_kernel(binary: &Binary) -> bool {
    let name = binary.path.file_name().unwrap_or_default();
    binary.is_application() || name.as_encoded_bytes().starts_with(b"ld-")
}

/// Whether nothing but undescribed code lies between the entry point and `address`.
fn is_in_unnamed_entry(binary: &Binary, address: ElfAddress) -> bool {
    let entry = binary.elf.entry.0;
    is_started_by_kernel(binary)
        && address.0.checked_sub(entry).is_some_and(|distance| distance < MAX_ENTRY_SIZE)
        && binary.elf.section(".eh_frame").is_some()
        && (entry..address.0).all(|between| binary.fde_at(ElfAddress(between)).is_none())
}
