//! Steps by frame pointer, through JIT code.
//!
//! A frame pointer that the function did not set belongs to some caller, and following it would
//! silently skip frames. The evidence comes from the stack: a
//! frame that would be skipped has left its return address below the frame pointer.

use std::ops::Range;

use super::cursor::{ARM64_LR, Abi};
use super::{Caller, CodeAt, CodeMap, Cursor, Memory, Step, Transfer, Unwinder, read};
use crate::Arch;

/// A frame pointer further than this from the stack pointer is some other value.
const MAX_FRAME_SIZE: u64 = 1 << 20;
/// The x86-64 registers in which V8 holds a return address while it drops arguments: rcx, r9
/// and r10.
const V8_RETURN_REGISTERS: [u8; 3] = [X86_RCX, 9, 10];
const X86_RCX: u8 = 2;
/// V8 also passes the start of a function's code in rcx, and aligns that to this many bytes.
const V8_CODE_ALIGNMENT: u64 = 32;
/// The same for HotSpot's interpreter, as it enters and leaves a method: rax and r13.
const HOTSPOT_RETURN_REGISTERS: [u8; 2] = [0, 13];

/// What makes a process's JIT code, as far as that tells which frames have a frame pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JitRuntime {
    /// V8 sets the frame pointer before it puts anything else in a frame.
    V8,
    /// HotSpot with `-XX:+PreserveFramePointer` sets it before a method makes a call.
    HotSpotWithFramePointers,
    /// HotSpot without that flag.
    HotSpot,
    /// Nothing is known.
    Other,
}

/// Reads the frame record, which holds the caller's frame pointer and then the return address.
pub(super) fn pop_record(
    cursor: &mut Cursor,
    fp: u64,
    memory: &mut impl Memory,
) -> Result<Caller, Step> {
    let sp = fp.checked_add(16).filter(|_| fp != 0 && fp.is_multiple_of(8)).ok_or(Step::Lost)?;
    let outer = read(memory, fp)?;
    let pc = read(memory, fp + 8)?;
    cursor.forget_general_registers();
    cursor.set(cursor.arch.fp(), outer);
    let kind = if cursor.arch == Arch::Arm64 { Transfer::CallWithLooseSp } else { Transfer::Call };
    Ok(Caller { pc, sp, kind })
}

/// The places where the return address can be if the frame pointer is not the function's own.
struct Suspects {
    stack: Range<u64>,
    registers: &'static [u8],
    /// Whether the caller can only be JIT code.
    is_called_from_jit: bool,
}

impl Suspects {
    fn of(
        runtime: JitRuntime,
        cursor: &Cursor,
        fp: u64,
        memory: &mut impl Memory,
    ) -> Result<Suspects, Step> {
        let sp = cursor.sp();
        let is_exact = cursor.is_exact();
        let on_stack = |stack| Suspects { stack, registers: &[], is_called_from_jit: false };
        Ok(match runtime {
            JitRuntime::HotSpot | JitRuntime::Other => on_stack(sp..fp),
            _ if cursor.arch == Arch::Arm64 => on_stack(sp..sp),
            JitRuntime::V8 => {
                let has_pushed_fp = read(memory, sp)? == fp;
                let end = sp.saturating_add(if has_pushed_fp { 16 } else { 8 });
                let registers: &[u8] = if is_exact { &V8_RETURN_REGISTERS } else { &[] };
                Suspects { registers, ..on_stack(sp..end.min(fp)) }
            }
            JitRuntime::HotSpotWithFramePointers if !is_exact => on_stack(sp..sp),
            // One of its prologues copies the stack pointer, and only then adds the frame's size.
            JitRuntime::HotSpotWithFramePointers if fp == sp => return Err(Step::Lost),
            JitRuntime::HotSpotWithFramePointers => Suspects {
                stack: sp..fp,
                registers: &HOTSPOT_RETURN_REGISTERS,
                is_called_from_jit: true,
            },
        })
    }
}

impl Unwinder {
    /// Follows the frame pointer, unless that may skip a caller.
    pub(super) fn follow_frame_pointer(
        &mut self,
        runtime: JitRuntime,
        cursor: &mut Cursor,
        code: &impl CodeMap,
        memory: &mut impl Memory,
    ) -> Result<Caller, Step> {
        let arch = cursor.arch;
        let fp = cursor.get(arch.fp(), memory)?;
        if fp.checked_sub(cursor.sp()).is_none_or(|size| size > MAX_FRAME_SIZE) {
            return Err(Step::Lost);
        }
        if arch == Arch::Arm64 && cursor.is_exact() {
            let link = cursor.get(ARM64_LR, memory)?;
            let saved = read(memory, fp.wrapping_add(8))?;
            if arch.without_signature(link) != arch.without_signature(saved) {
                return Err(Step::Lost);
            }
        }

        let suspects = Suspects::of(runtime, cursor, fp, memory)?;
        let mut clear = |value: u64| {
            let at = code.code_at(arch.without_signature(value).wrapping_sub(1));
            let can_return_there = match at {
                CodeAt::Jit => true,
                _ if suspects.is_called_from_jit => false,
                CodeAt::Binary { .. } => {
                    self.site(at, cursor, false).is_some_and(|it| it.is_return)
                }
                CodeAt::Unreadable => true,
                CodeAt::Unmapped => false,
            };
            if can_return_there { Err(Step::Lost) } else { Ok(()) }
        };
        for &register in suspects.registers {
            let value = cursor.get(register, memory)?;
            let is_code_start = register == X86_RCX && value.is_multiple_of(V8_CODE_ALIGNMENT);
            if !is_code_start {
                clear(value)?;
            }
        }
        for address in suspects.stack.clone().step_by(8) {
            clear(read(memory, address)?)?;
        }
        pop_record(cursor, fp, memory)
    }
}
