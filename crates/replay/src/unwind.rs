//! From a sample's registers and stack copy to a call chain.

use std::cell::Cell;
use std::sync::Arc;

use tison_binary::unwind::{CodeAt, CodeMap, Cursor, Memory, Step, Unwinder};
use tison_binary::{Arch, FileOffset, Search};
use tison_format::{CpuMode, Header, Sample, features};

use crate::chain::{self, Ending};
use crate::image::{Image, ImageKind};
use crate::machine::AddressSpace;
use crate::space::Mapping;

const ABI_64: u64 = 2;

pub(crate) struct StackUnwinder<'a> {
    arch: Option<Arch>,
    search: &'a Search,
    unwinder: Unwinder,
}

impl<'a> StackUnwinder<'a> {
    pub fn new(header: &Header, search: &'a Search) -> Self {
        let recorded = header.features.string(features::ARCH).filter(|arch| !arch.is_empty());
        let arch = match recorded.as_deref().unwrap_or(std::env::consts::ARCH) {
            "x86_64" => Some(Arch::X86_64),
            "aarch64" | "arm64" => Some(Arch::Arm64),
            _ => None,
        };
        Self { arch, search, unwinder: Unwinder::default() }
    }

    /// Replaces `chain` with the sample's kernel frames and its unwound user frames.
    pub fn unwind(&mut self, sample: &Sample, space: &AddressSpace, chain: &mut Vec<u64>) {
        chain.clear();
        chain.extend(chain::kernel_part(sample.chain.iter()));
        let is_in_user_space = CpuMode::from_misc(sample.misc) == CpuMode::User;
        let registers = sample.user_registers.filter(|registers| registers.abi == ABI_64);
        let cursor = self.arch.zip(registers).and_then(|(arch, registers)| {
            Cursor::from_perf_registers(arch, registers.mask, registers.values.iter())
        });
        let ending = match cursor {
            Some(cursor) => self.follow(cursor, sample, space, chain),
            None if is_in_user_space => {
                chain::push_frame(chain, sample.ip, true, false);
                Ending::Truncated
            }
            // A kernel thread has no user frames to miss.
            None if sample.user_registers.is_none() => Ending::Root,
            None => Ending::Truncated,
        };
        chain::push_ending(chain, ending);
    }

    fn follow(
        &mut self,
        mut cursor: Cursor,
        sample: &Sample,
        space: &AddressSpace,
        chain: &mut Vec<u64>,
    ) -> Ending {
        let code = Code { space, search: self.search, last: Cell::new(None) };
        let mut copy = StackCopy { start: cursor.sp(), bytes: sample.user_stack };
        let capacity = sample.chain_capacity();
        while chain.len() + chain::LARGEST_STEP <= capacity {
            chain::push_frame(chain, cursor.pc(), cursor.is_exact(), false);
            match self.unwinder.step(&mut cursor, &code, &mut copy) {
                Step::Caller => {}
                Step::Root => return Ending::Root,
                Step::NeedsMemory(_) | Step::Lost => return Ending::Truncated,
            }
        }
        Ending::TooDeep
    }
}

struct StackCopy<'a> {
    start: u64,
    bytes: &'a [u8],
}

impl Memory for StackCopy<'_> {
    #[inline]
    fn read_u64(&mut self, address: u64) -> Option<u64> {
        let rest = self.bytes.get(usize::try_from(address.checked_sub(self.start)?).ok()?..)?;
        rest.first_chunk().copied().map(u64::from_le_bytes)
    }
}

struct Code<'a> {
    space: &'a AddressSpace,
    search: &'a Search,
    /// Most callers are in their callee's mapping.
    last: Cell<Option<&'a Mapping<Arc<Image>>>>,
}

impl CodeMap for Code<'_> {
    #[inline]
    fn code_at(&self, address: u64) -> CodeAt<'_> {
        let last = self.last.get().filter(|mapping| mapping.contains(address));
        let Some(mapping) = last.or_else(|| self.space.find(address)) else {
            return CodeAt::Unmapped;
        };
        self.last.set(Some(mapping));
        let image = &*mapping.image;
        match image.kind {
            ImageKind::Jit { .. } => CodeAt::Jit,
            ImageKind::Anonymous => CodeAt::Unmapped,
            _ => image.binary(self.search).map_or(CodeAt::Unreadable, |binary| CodeAt::Binary {
                key: image.key,
                binary,
                offset: FileOffset(mapping.offset_of(address)),
            }),
        }
    }
}
