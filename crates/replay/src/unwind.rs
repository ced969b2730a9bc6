//! From a sample's registers and stack copy to a call chain.

use std::cell::{Cell, OnceCell};
use std::hint::black_box;
use std::ops::RangeInclusive;
use std::sync::Arc;

use tison_binary::unwind::{CodeAt, CodeMap, Cursor, JitRuntime, Memory, Obstacle, Step, Unwinder};
use tison_binary::{Arch, FileOffset, Search};
use tison_format::{CpuMode, Header, Sample, context, features};
use tison_profile::Cut;
use tison_symbolize::{Ending, Image, ImageKind};

use crate::chain;
use crate::machine::AddressSpace;
use crate::space::Mapping;

const ABI_64: u64 = 2;
/// The link register in a mask of registers.
const ARM64_LINK: u64 = 1 << 30;
/// What the 64 KB of a record leave room for, beside the sample's other fields.
const MOST_FRAMES: usize = 8000;
const CACHE_LINE: usize = 64;
/// The size of the copy of the stack that `record -g` asks for.
const FULL_COPY_SIZE: u64 = 60 << 10;

pub(crate) struct StackUnwinder<'a> {
    arch: Option<Arch>,
    search: &'a Search,
    unwinder: Unwinder,
    /// How many bytes of stack the last walk crossed.
    last_depth: usize,
}

impl<'a> StackUnwinder<'a> {
    pub fn new(header: &Header, search: &'a Search) -> Self {
        let recorded = header.features.string(features::ARCH).filter(|arch| !arch.is_empty());
        let arch = match recorded.as_deref().unwrap_or(std::env::consts::ARCH) {
            "x86_64" => Some(Arch::X86_64),
            "aarch64" | "arm64" => Some(Arch::Arm64),
            _ => None,
        };
        Self { arch, search, unwinder: Unwinder::default(), last_depth: 0 }
    }

    /// The innermost user frame, if it is one that can be unwound.
    fn cursor(&self, sample: &Sample) -> Option<Cursor> {
        let registers = sample.user_registers.filter(|registers| registers.abi == ABI_64)?;
        Cursor::from_perf_registers(self.arch?, registers.mask, registers.values.iter())
    }

    /// Replaces `chain` with the sample's kernel frames and its unwound user frames. Returns why it
    /// does not reach the root, if it does not. `copy_size` is what the kernel was asked to copy.
    pub fn unwind(
        &mut self,
        sample: &Sample,
        copy_size: u32,
        space: &AddressSpace,
        chain: &mut Vec<u64>,
    ) -> Option<Cut> {
        chain.clear();
        chain.extend(chain::kernel_part(sample.chain.iter()));
        let cut = match self.cursor(sample) {
            Some(cursor) => self.follow(cursor, sample, copy_size, space, chain),
            None if CpuMode::from_misc(sample.misc) == CpuMode::User => {
                chain::push_frame(chain, sample.ip, true);
                Some(Cut::OtherArchitecture)
            }
            // A kernel thread has no user frames to miss.
            None if sample.user_registers.is_none() => None,
            None => Some(Cut::OtherArchitecture),
        };
        let ending = match cut {
            None => Ending::Root,
            Some(Cut::TooDeep) => Ending::TooDeep,
            Some(_) => Ending::Truncated,
        };
        chain::push_ending(chain, ending);
        cut
    }

    fn follow(
        &mut self,
        mut cursor: Cursor,
        sample: &Sample,
        copy_size: u32,
        space: &AddressSpace,
        chain: &mut Vec<u64>,
    ) -> Option<Cut> {
        let code = Code::new(space, self.search);
        let mut copy = StackCopy::new(&cursor, sample);
        copy.fetch(self.last_depth);
        let capacity = sample.chain_capacity().saturating_sub(chain::LARGEST_STEP);
        for _ in 0..MOST_FRAMES {
            if chain.len() >= capacity {
                break;
            }
            chain::push_frame(chain, cursor.pc(), cursor.is_exact());
            self.last_depth = cursor.sp().wrapping_sub(copy.start) as usize;
            match self.unwinder.step(&mut cursor, &code, &mut copy) {
                Step::Caller => {}
                Step::Root => return None,
                Step::Lost => return Some(self.why_lost(&cursor, &code)),
                Step::NeedsMemory(address) => return Some(copy.why_missing(address, copy_size)),
            }
        }
        Some(Cut::TooDeep)
    }

    fn why_lost(&mut self, cursor: &Cursor, code: &Code) -> Cut {
        match self.unwinder.obstacle(cursor, code) {
            Obstacle::NoTables => Cut::NoTables,
            Obstacle::BadTables => Cut::BadTables,
            Obstacle::NoFile => Cut::NoFile,
            Obstacle::Jit if code.jvm_flag() == Some(false) => Cut::JavaWithoutFramePointers,
            Obstacle::Jit => Cut::JitCode,
            Obstacle::GoSystemStack => Cut::GoSystemStack,
        }
    }

    /// Replaces `chain` with the sample's frame-pointer chain and the caller that it skips, if it
    /// skips one. On arm64 a leaf has no frame record, and its caller is in the link register.
    pub fn add_leaf_caller(
        &mut self,
        sample: &Sample,
        space: &AddressSpace,
        chain: &mut Vec<u64>,
    ) -> Option<()> {
        let registers = sample.user_registers.filter(|_| self.arch == Some(Arch::Arm64))?;
        let has_link = registers.abi == ABI_64 && registers.mask & ARM64_LINK != 0;
        let position = (registers.mask & (ARM64_LINK - 1)).count_ones() as usize;
        let link = registers.values.iter().nth(position).filter(|_| has_link)?;
        let leaf = sample.chain.iter().position(|word| word == context::USER)? + 1;
        // The stack pointer and the program counter follow the link register. Any stack will do,
        // since the step must not read it.
        let values = [link, 1 << 32, sample.chain.iter().nth(leaf)?].into_iter();
        let mut cursor = Cursor::from_perf_registers(Arch::Arm64, 0b111 * ARM64_LINK, values)?;
        let mut nothing = StackCopy { start: 0, bytes: &[] };
        let step = self.unwinder.step(&mut cursor, &Code::new(space, self.search), &mut nothing);
        let is_skipped = sample.chain.iter().nth(leaf + 1) != Some(cursor.pc());
        (step == Step::Caller && is_skipped).then(|| {
            chain.clear();
            chain.extend(sample.chain.iter());
            chain.insert(leaf + 1, cursor.pc());
        })
    }

    /// The addresses from the end of the sample's copy to the word that the walk lacks, if a copy
    /// of `copy_size` would have held that word.
    pub fn untouched_gap(
        &mut self,
        sample: &Sample,
        copy_size: u32,
        space: &AddressSpace,
    ) -> Option<RangeInclusive<u64>> {
        let mut cursor = self.cursor(sample)?;
        let mut copy = StackCopy::new(&cursor, sample);
        let code = Code::new(space, self.search);
        let mut steps = (0..MOST_FRAMES).map(|_| self.unwinder.step(&mut cursor, &code, &mut copy));
        let Step::NeedsMemory(missing) = steps.find(|&step| step != Step::Caller)? else {
            return None;
        };
        let has_stopped = copy.why_missing(missing, copy_size) == Cut::CopyStopped;
        has_stopped.then(|| copy.end()..=missing)
    }
}

struct StackCopy<'a> {
    start: u64,
    bytes: &'a [u8],
}

impl<'a> StackCopy<'a> {
    fn new(leaf: &Cursor, sample: &Sample<'a>) -> Self {
        Self { start: leaf.sp(), bytes: sample.user_stack }
    }

    /// Brings the first bytes into the cache together. A walk would wait for one frame at a time.
    fn fetch(&self, length: usize) {
        let bytes = &self.bytes[..self.bytes.len().min(length)];
        black_box(bytes.iter().step_by(CACHE_LINE).fold(0, |sum, byte| sum ^ byte));
    }

    fn end(&self) -> u64 {
        self.start.saturating_add(self.bytes.len() as u64)
    }

    /// Why the word at `address` is not in a copy that was meant to have `size` bytes.
    fn why_missing(&self, address: u64, size: u32) -> Cut {
        match address.checked_sub(self.start) {
            Some(depth) if depth < size.into() => Cut::CopyStopped,
            Some(depth) if depth < FULL_COPY_SIZE => Cut::SmallCopy,
            _ => Cut::BeyondCopy,
        }
    }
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
    jit_runtime: OnceCell<JitRuntime>,
}

impl<'a> Code<'a> {
    fn new(space: &'a AddressSpace, search: &'a Search) -> Self {
        Self { space, search, last: Cell::new(None), jit_runtime: OnceCell::new() }
    }

    fn images(&self) -> impl Iterator<Item = &Image> {
        self.space.iter().map(|mapping| &*mapping.image)
    }

    /// Whether the process has `-XX:+PreserveFramePointer`, if it is a JVM and that is known.
    fn jvm_flag(&self) -> Option<bool> {
        self.images().find(|image| image.file_path().ends_with("libjvm.so"))?;
        self.images().find_map(|image| image.jit.as_ref())?.jvm_keeps_frame_pointers()
    }

    fn has_v8(&self) -> bool {
        let mut files = self.images().filter(|image| image.kind == ImageKind::File);
        files.any(|image| image.binary(self.search).is_ok_and(|binary| binary.embeds_v8()))
    }
}

impl CodeMap for Code<'_> {
    fn jit_runtime(&self) -> JitRuntime {
        *self.jit_runtime.get_or_init(|| match self.jvm_flag() {
            Some(true) => JitRuntime::HotSpotWithFramePointers,
            None if self.has_v8() => JitRuntime::V8,
            _ => JitRuntime::Other,
        })
    }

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
