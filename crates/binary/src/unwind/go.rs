//! Frames of Go code, and the way from a thread's system stack back to its goroutine.

use super::cursor::Abi;
use super::frame_pointer::pop_record;
use super::rule::{Offsets, Rule};
use super::{Caller, Cursor, Memory, Step, Transfer, read};
use crate::elf::Elf;
use crate::go::GoFunction;
use crate::{Arch, ElfAddress};

/// Their call is made up by a signal handler. They return to the interrupted instruction.
const INJECTED: [&[u8]; 3] = [b"runtime.asyncPreempt", b"runtime.sigpanic", b"runtime.sigpanic0"];
/// Below these, the thread's goroutine is none, or another than the one that left its stack.
const SCHEDULERS: [&[u8]; 3] = [b"runtime.schedule", b"runtime.execute", b"runtime.coroswitch_m"];

/// On x86-64, Go code keeps its `g` in r14.
const G_REGISTER: u8 = 14;
/// Offsets in the runtime's `g`: `stack.hi`, `m`, `sched.sp` and `sched.pc`.
const G_STACK_END: u64 = 8;
const G_M: u64 = 48;
const G_SAVED_SP: u64 = 56;
const G_SAVED_PC: u64 = 64;
/// The offset of `curg` in `m` depends on the version.
const M_GOROUTINE: [u64; 2] = [192, 184];

#[derive(Clone, Copy)]
pub(super) enum GoRule {
    /// It returns to an instruction that a signal interrupted.
    Injected(Offsets),
    Scheduler(Offsets),
    /// It has set up a frame pointer above this many bytes of locals, and may since have moved to
    /// another stack.
    FramePointer {
        locals: u32,
    },
    /// `asmcgocall`, with the slot in which it keeps the goroutine. The depth of the goroutine's
    /// stack is in the slot before.
    Cgo {
        slot: u8,
        frame: Offsets,
    },
    /// `systemstack`, which leaves its own stack pointer in the goroutine.
    SystemStack(Offsets),
    /// `mcall` and `morestack`, which leave their caller's.
    Suspension {
        may_be_root: bool,
    },
}

pub(super) fn rule(
    elf: &Elf,
    arch: Arch,
    function: &GoFunction<'_>,
    address: ElfAddress,
    is_exact: bool,
) -> Option<Rule> {
    if function.is_top_frame() && function.name != b"runtime.sigtramp" {
        return Some(Rule::Root);
    }
    let size = function.frame_size(address)?;
    let frame = match arch {
        _ if size == 0 => Offsets::frame(arch, 0),
        Arch::X86_64 => Offsets::frame(arch, size).with(arch.fp(), -2)?,
        // The link register is saved at the bottom of the frame.
        Arch::Arm64 => Offsets::new(arch.sp(), size, Some((size / -8).try_into().ok()?)),
    };
    let switches_stack = function.writes_sp() && function.start != address;
    let is_injected = INJECTED.contains(&function.name);
    let rule = match function.name {
        b"runtime.clone" if switches_stack && !is_exact => return Some(Rule::Root),
        name if SCHEDULERS.contains(&name) => GoRule::Scheduler(frame),
        _ if !switches_stack && !is_injected => return Some(Rule::Offsets(frame)),
        // A handler there has pushed the link register too, which no table describes.
        _ if arch == Arch::Arm64 => return None,
        _ if is_injected => GoRule::Injected(frame),
        b"runtime.asmcgocall"
        | b"runtime.systemstack"
        | b"runtime.mcall"
        | b"runtime.morestack"
            if is_exact =>
        {
            return None;
        }
        b"runtime.asmcgocall" => GoRule::Cgo { slot: goroutine_slot(elf, function)?, frame },
        b"runtime.systemstack" => GoRule::SystemStack(frame),
        b"runtime.mcall" => GoRule::Suspension { may_be_root: true },
        b"runtime.morestack" => GoRule::Suspension { may_be_root: false },
        _ => GoRule::FramePointer { locals: u32::try_from(size - 8).ok()? },
    };
    Some(Rule::Go(rule))
}

/// From `mov SLOT(%rsp), %rdi; mov 8(%rdi), %rsi`, with which `asmcgocall` goes back.
fn goroutine_slot(elf: &Elf, function: &GoFunction<'_>) -> Option<u8> {
    let size = usize::try_from(function.end.0.checked_sub(function.start.0)?).ok()?;
    elf.bytes_from(function.start).get(..size)?.windows(9).find_map(|code| match *code {
        [0x48, 0x8b, 0x7c, 0x24, slot @ 8..128, 0x48, 0x8b, 0x77, 0x08] => Some(slot),
        _ => None,
    })
}

impl GoRule {
    pub fn apply(self, cursor: &mut Cursor, memory: &mut impl Memory) -> Result<Caller, Step> {
        let caller = match self {
            Self::Injected(frame) => {
                return Ok(Caller { kind: Transfer::Signal, ..frame.apply(cursor, memory)? });
            }
            Self::Scheduler(frame) => {
                cursor.is_in_scheduler = true;
                return frame.apply(cursor, memory);
            }
            Self::FramePointer { locals } => {
                let fp = cursor.get(cursor.arch.fp(), memory)?;
                // A function stopped in its prologue or epilogue holds its caller's frame pointer.
                if cursor.is_exact() && fp.wrapping_sub(cursor.sp()) != locals.into() {
                    return Err(Step::Lost);
                }
                let g = cursor.get(G_REGISTER, memory);
                let caller = pop_record(cursor, fp, memory)?;
                g.into_iter().for_each(|g| cursor.set(G_REGISTER, g));
                caller
            }
            Self::Cgo { slot, frame } => {
                let slot = cursor.sp().wrapping_add(slot.into());
                let depth = read(memory, slot.wrapping_sub(8))?;
                let sp = match read(memory, slot)? {
                    // It was on the system stack already, and keeps the stack pointer itself.
                    0 => depth,
                    g => read(memory, g.wrapping_add(G_STACK_END))?.wrapping_sub(depth),
                };
                cursor.set(cursor.arch.sp(), sp);
                frame.apply(cursor, memory)?
            }
            Self::SystemStack(frame) => {
                let g = goroutine(cursor, memory)?.ok_or(Step::Lost)?;
                cursor.set(cursor.arch.sp(), read(memory, g.wrapping_add(G_SAVED_SP))?);
                frame.apply(cursor, memory)?
            }
            Self::Suspension { .. } if cursor.is_in_scheduler => return Err(Step::Root),
            Self::Suspension { may_be_root } => {
                let detached = if may_be_root { Step::Root } else { Step::Lost };
                let g = goroutine(cursor, memory)?.ok_or(detached)?;
                let sp = read(memory, g.wrapping_add(G_SAVED_SP))?;
                let pc = read(memory, g.wrapping_add(G_SAVED_PC))?;
                cursor.forget_general_registers();
                Caller { pc, sp, kind: Transfer::Call }
            }
        };
        Ok(Caller { kind: Transfer::CallAcrossStacks, ..caller })
    }
}

/// The goroutine of a thread that is on its system stack, if it has one. Each structure must point
/// back to the other.
fn goroutine(cursor: &Cursor, memory: &mut impl Memory) -> Result<Option<u64>, Step> {
    let g0 = cursor.get(G_REGISTER, memory)?;
    let m = read(memory, g0.wrapping_add(G_M))?;
    let stack = read(memory, g0)?..read(memory, g0.wrapping_add(G_STACK_END))?;
    if read(memory, m)? != g0 || !stack.contains(&cursor.sp()) {
        return Err(Step::Lost);
    }
    for offset in M_GOROUTINE {
        let g = read(memory, m.wrapping_add(offset))?;
        if g != 0 && g != g0 && read(memory, g.wrapping_add(G_M))? == m {
            return Ok(Some(g));
        }
    }
    Ok(None)
}
