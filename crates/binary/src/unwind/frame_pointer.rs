//! Steps through code that has no call frame information.
//!
//! A frame pointer that the function did not set belongs to some caller, and following it would
//! silently skip frames. So each step here looks for evidence first.

use std::sync::Arc;

use super::cursor::ARM64_LR;
use super::instructions::Call;
use super::rule::{Guess, Offsets};
use super::{Caller, CodeAt, CodeMap, Cursor, Memory, Step, Transfer, Unwinder, read};
use crate::{Arch, plt};

/// A frame pointer further than this from the stack pointer is some other value.
const MAX_FRAME_SIZE: u64 = 64 << 20;
/// The largest frame that is searched for a skipped return address.
const MAX_SEARCHED_SIZE: u64 = 16 << 10;

/// Reads the frame record, which holds the caller's frame pointer and then the return address.
fn pop_record(cursor: &mut Cursor, fp: u64, memory: &mut impl Memory) -> Result<Caller, Step> {
    let sp = fp.checked_add(16).filter(|_| fp != 0 && fp.is_multiple_of(8)).ok_or(Step::Lost)?;
    let (outer, pc) = (read(memory, fp)?, read(memory, fp + 8)?);
    cursor.forget_general_registers();
    cursor.set(cursor.arch.fp(), outer);
    let kind = if cursor.arch == Arch::Arm64 { Transfer::CallWithLooseSp } else { Transfer::Call };
    Ok(Caller { pc, sp, kind })
}

pub(super) fn follow_across_stacks(
    locals: u32,
    cursor: &mut Cursor,
    memory: &mut impl Memory,
) -> Result<Caller, Step> {
    let fp = cursor.get(cursor.arch.fp(), memory)?;
    // A function stopped in its prologue or epilogue holds its caller's frame pointer.
    if cursor.is_exact() && fp.wrapping_sub(cursor.sp()) != locals.into() {
        return Err(Step::Lost);
    }
    Ok(Caller { kind: Transfer::CallAcrossStacks, ..pop_record(cursor, fp, memory)? })
}

/// The frame pointer, if it points at most `limit` bytes up the stack.
fn frame_pointer(cursor: &Cursor, limit: u64, memory: &mut impl Memory) -> Result<u64, Step> {
    let fp = cursor.get(cursor.arch.fp(), memory)?;
    fp.checked_sub(cursor.sp()).filter(|&size| size <= limit).map(|_| fp).ok_or(Step::Lost)
}

impl Unwinder {
    /// The call that `value` would return from; `None` for code that cannot be read.
    fn call_before(&mut self, value: u64, arch: Arch, code: &impl CodeMap) -> Option<Call> {
        match code.code_at(arch.without_signature(value).wrapping_sub(1)) {
            CodeAt::Unmapped => Some(Call::None),
            at => self.site(at, arch, false).map(|site| site.call),
        }
    }

    pub(super) fn follow_frame_pointer(
        &mut self,
        cursor: &mut Cursor,
        code: &impl CodeMap,
        memory: &mut impl Memory,
    ) -> Result<Caller, Step> {
        let fp = frame_pointer(cursor, MAX_FRAME_SIZE, memory)?;
        let caller = pop_record(cursor, fp, memory)?;
        match self.call_before(caller.pc, cursor.arch, code) {
            Some(Call::None) => Err(Step::Lost),
            _ => Ok(caller),
        }
    }

    /// Generated code cannot be read, so the top of the stack has to show whether a function is
    /// just being entered or left.
    pub(super) fn leave_jit(
        &mut self,
        cursor: &mut Cursor,
        code: &impl CodeMap,
        memory: &mut impl Memory,
    ) -> Result<Caller, Step> {
        let arch = cursor.arch;
        if cursor.is_exact() && arch == Arch::X86_64 {
            let has_pushed_fp = Ok(read(memory, cursor.sp())?) == cursor.get(arch.fp(), memory);
            let pushed = if has_pushed_fp { 8 } else { 0 };
            let caller = Offsets::frame(arch, pushed).caller(cursor, memory)?;
            if self.call_before(caller.pc, arch, code) != Some(Call::None) {
                return Ok(caller);
            }
        }
        self.follow_frame_pointer(cursor, code, memory)
    }

    pub(super) fn leave_unknown(
        &mut self,
        guess: Option<Arc<Guess>>,
        cursor: &mut Cursor,
        code: &impl CodeMap,
        memory: &mut impl Memory,
    ) -> Result<Caller, Step> {
        let arch = cursor.arch;
        if let Some(guess) = guess
            && let Ok(caller) = guess.offsets.caller(cursor, memory)
            && self.is_call_of(&guess, cursor, caller.pc, code)
        {
            guess.offsets.restore(cursor, caller.sp, memory);
            return Ok(caller);
        }

        // If the frame pointer is a caller's, the return address into that caller is still about.
        let fp = frame_pointer(cursor, MAX_SEARCHED_SIZE, memory)?;
        if arch == Arch::Arm64 && cursor.is_exact() {
            let (link, saved) = (cursor.get(ARM64_LR, memory)?, read(memory, fp.wrapping_add(8))?);
            if arch.without_signature(link) != arch.without_signature(saved) {
                return Err(Step::Lost);
            }
        }
        for address in (cursor.sp()..fp).step_by(8) {
            let call = self.call_before(read(memory, address)?, arch, code);
            if call.is_some_and(|call| call != Call::None) {
                return Err(Step::Lost);
            }
        }
        self.follow_frame_pointer(cursor, code, memory)
    }

    /// Whether `return_address` follows a call that can have led to the cursor's function.
    fn is_call_of(
        &mut self,
        guess: &Guess,
        cursor: &Cursor,
        return_address: u64,
        code: &impl CodeMap,
    ) -> bool {
        let return_address = cursor.arch.without_signature(return_address);
        let start = guess.into_function.map(|distance| cursor.pc().wrapping_sub(distance));
        // On arm64, the link register may be left over from a call that the function made.
        if cursor.arch == Arch::Arm64
            && start.is_some_and(|it| (it..=cursor.pc()).contains(&return_address))
        {
            return false;
        }
        match self.call_before(return_address, cursor.arch, code) {
            Some(Call::None | Call::Implied) => false,
            Some(Call::Indirect) | None => true,
            Some(Call::Direct(distance)) => {
                let target = return_address.wrapping_add_signed(distance.into());
                start.is_none_or(|start| start == target) || is_stub(code.code_at(target))
            }
        }
    }
}

fn is_stub(at: CodeAt<'_>) -> bool {
    let CodeAt::Binary { binary, offset, .. } = at else { return false };
    binary.elf.address_of(offset).is_some_and(|it| plt::section_at(&binary.elf, it).is_some())
}
