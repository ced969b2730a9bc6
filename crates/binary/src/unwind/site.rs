//! Choosing the rule for an address.

use foldhash::HashMap;
use gimli::UnwindContext;

use super::flow::{Frames, Origin};
use super::instructions::{Landing, follows_call, landing, prologue_before};
use super::rule::{Offsets, Rule};
use super::{JitRuntime, dwarf_rule};
use crate::cfi::Fde;
use crate::go::GoFunction;
use crate::symbols::{Extent, Symbol};
use crate::unwind::cursor::Abi;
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
/// The Go functions that call on a thread's system stack for a goroutine, whose frames are elsewhere.
const GO_STACK_SWITCHES: [&[u8]; 4] =
    [b"runtime.mcall", b"runtime.morestack", b"runtime.systemstack", b"runtime.asmcgocall"];
/// The Go functions whose call a signal handler makes up. They return to the interrupted instruction.
const GO_INJECTED: [&[u8]; 3] =
    [b"runtime.asyncPreempt", b"runtime.sigpanic", b"runtime.sigpanic0"];
/// A bound on the size of the assembly code at a file's entry point.
const MAX_ENTRY_SIZE: u64 = 96;

pub(super) struct Site {
    pub rule: Rule,
    /// Whether a function can return here: after a call, or where a runtime makes it return.
    pub is_return: bool,
}

/// What is kept from one address to the next.
#[derive(Default)]
pub(super) struct Examiner {
    context: UnwindContext<usize>,
    /// By the key of the binary and the start of the paths.
    frames: HashMap<(u32, u64, Origin), Frames>,
}

/// The address being examined.
struct Subject<'a> {
    key: u32,
    binary: &'a Binary,
    arch: Arch,
    address: ElfAddress,
    is_exact: bool,
}

impl Examiner {
    /// `offset` is the instruction's if `is_exact`, or else one less than a return address.
    pub fn examine(
        &mut self,
        (key, binary): (u32, &Binary),
        arch: Arch,
        offset: FileOffset,
        is_exact: bool,
    ) -> Site {
        let elf = &binary.elf;
        let address = elf.address_of(offset).filter(|_| elf.arch == Some(arch) && elf.is_intact());
        let Some(address) = address else { return Site { rule: Rule::Lost, is_return: true } };
        let pc = ElfAddress(address.0.saturating_add(u64::from(!is_exact)));
        let rule = match landing(elf, pc) {
            Some(Landing::SignalReturn) => Some(Rule::SignalReturn),
            Some(Landing::ContextEnd) if !is_exact => Some(Rule::Root),
            _ => self.rule(&Subject { key, binary, arch, address, is_exact }),
        };
        let rule = rule.unwrap_or(Rule::Lost);
        let is_return = match &rule {
            Rule::SignalReturn | Rule::Root => true,
            Rule::Dwarf(rule) if rule.is_signal_frame => true,
            _ => follows_call(elf, arch, pc),
        };
        // The file may have been overwritten while it was read.
        Site { rule: if elf.was_cut() { Rule::Lost } else { rule }, is_return }
    }

    fn rule(&mut self, subject: &Subject) -> Option<Rule> {
        let Subject { binary, arch, address, .. } = *subject;
        if let Some(pushed) = plt::pushed_at(&binary.elf, address) {
            Some(Rule::Offsets(Offsets::frame(arch, pushed)))
        } else if let Some(function) = binary.go_function_at(address) {
            go_rule(subject, &function)
        } else if let Some(fde) = binary.fde_at(address) {
            self.described_rule(subject, &fde)
        } else {
            self.undescribed_rule(subject)
        }
    }

    fn frames(&mut self, subject: &Subject, start: ElfAddress, origin: Origin) -> &Frames {
        let follow = || Frames::of(&subject.binary.elf, subject.arch, start, origin);
        self.frames.entry((subject.key, start.0, origin)).or_insert_with(follow)
    }

    fn described_rule(&mut self, subject: &Subject, fde: &Fde<'_>) -> Option<Rule> {
        let rule = dwarf_rule::compile(subject.arch, fde, subject.address, &mut self.context)?;
        if !matches!(rule, Rule::Offsets(_)) || !fde.is_empty() {
            return Some(rule);
        }
        // Assembly such as OpenBLAS's opens a description, and leaves its frame out of it.
        let frames = self.frames(subject, fde.addresses().start, Origin::Function(fde.entry.len()));
        if frames.needs_frame { frames.at(subject.address).map(Rule::Offsets) } else { Some(rule) }
    }

    /// The rule for code that has no call frame information.
    fn undescribed_rule(&mut self, subject: &Subject) -> Option<Rule> {
        let Subject { binary, arch, address, is_exact, .. } = *subject;
        let symbol = binary.symbols().find(address);
        let bounded = symbol.as_ref().filter(|it| it.extent != Extent::Unknown);
        if is_entry(subject, bounded) {
            return Some(Rule::Root);
        }
        if let Some(symbol) = &symbol
            && let Some(frame) = self.frames(subject, symbol.start, origin_of(symbol)).at(address)
        {
            return Some(Rule::Offsets(frame));
        }
        if is_exact
            && let Some(frame) =
                Frames::of(&binary.elf, arch, address, Origin::Instruction).at(address)
        {
            return Some(Rule::Offsets(frame));
        }
        if bounded.is_some() {
            return None;
        }
        if binary.embeds_v8() {
            return Some(Rule::FramePointer(JitRuntime::V8));
        }
        match arch {
            Arch::X86_64 => {
                let start = prologue_before(&binary.elf, address)?;
                self.frames(subject, start, Origin::Label).at(address).map(Rule::Offsets)
            }
            // Its frame pointer is never used for anything else.
            Arch::Arm64 => Some(Rule::FramePointer(JitRuntime::Other)),
        }
    }
}

fn origin_of(symbol: &Symbol<'_>) -> Origin {
    // The cold part of a function is entered by a jump, with the frame in place.
    let is_cold_part = memchr::memmem::find(symbol.name, b".cold").is_some();
    match symbol.extent {
        Extent::Sized if !is_cold_part => Origin::Function(symbol.end.0 - symbol.start.0),
        Extent::Sized => Origin::Instruction,
        Extent::UpToNext | Extent::Unknown => Origin::Label,
    }
}

fn go_rule(subject: &Subject, function: &GoFunction<'_>) -> Option<Rule> {
    let Subject { arch, address, is_exact, .. } = *subject;
    if function.is_top_frame() && function.name != b"runtime.sigtramp" {
        return Some(Rule::Root);
    }
    let size = function.frame_size(address)?;
    if function.writes_sp() && function.start != address {
        return match size {
            _ if !is_exact && function.name == b"runtime.clone" => Some(Rule::Root),
            _ if GO_STACK_SWITCHES.contains(&function.name) => None,
            8.. if arch == Arch::X86_64 => Some(Rule::SwitchedStack { locals: size as u32 - 8 }),
            _ => None,
        };
    }
    let frame = match arch {
        _ if size == 0 => Offsets::frame(arch, 0),
        Arch::X86_64 => Offsets::frame(arch, size).with(arch.fp(), -2)?,
        // The link register is saved at the bottom of the frame.
        Arch::Arm64 => Offsets::new(arch.sp(), size, Some((size / -8).try_into().ok()?)),
    };
    match arch {
        _ if !GO_INJECTED.contains(&function.name) => Some(Rule::Offsets(frame)),
        Arch::X86_64 => Some(Rule::Injected(frame)),
        // The handler has pushed the link register too, which no table describes.
        Arch::Arm64 => None,
    }
}

fn is_entry(subject: &Subject, symbol: Option<&Symbol<'_>>) -> bool {
    let binary = subject.binary;
    let Some(symbol) = symbol else { return is_in_unnamed_entry(binary, subject.address) };
    ENTRIES.contains(&symbol.name)
        || (CLONES.contains(&symbol.name) && !subject.is_exact)
        || (symbol.start == binary.elf.entry && is_started_by_kernel(binary))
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
