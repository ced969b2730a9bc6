//! The code of the thread that runs, from the files that it had mapped.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use tison_binary::{Binary, FileOffset, Missing};
use tison_format::Header;
use tison_profile::{Privilege, printable};
use tison_symbolize::{Image, ImageKind, KernelText, RawLocation};

use super::gaps::Cause;
use crate::Options;
use crate::machine::{AddressSpace, Context};
use crate::space::Mapping;

const PAGE_SIZE: u64 = 4096;
const MOST_PAGES: usize = 8192;

#[inline]
pub(super) fn is_kernel(address: u64) -> bool {
    address >> 63 != 0
}

/// A snapshot of an address space, with a number that no other has.
#[derive(Clone, Default)]
struct Keyed {
    space: AddressSpace,
    key: u32,
}

pub(crate) struct Memory<'a> {
    options: &'a Options,
    /// The user's and the kernel's.
    current: [Keyed; 2],
    /// The last of each process, and of the kernel.
    latest: HashMap<Option<i32>, Keyed>,
    last_key: u32,
    kernel: KernelText,
    /// By the key of the image, and the offset.
    pages: HashMap<(u32, u64), Result<Vec<u8>, Cause>>,
}

impl<'a> Memory<'a> {
    pub fn new(header: &Header, options: &'a Options) -> Self {
        Self {
            options,
            current: Default::default(),
            latest: HashMap::default(),
            last_key: 0,
            kernel: KernelText::new(header, &options.symbols),
            pages: HashMap::default(),
        }
    }

    /// Turns to another thread, or to the same after a record.
    pub fn enter(&mut self, pid: i32, context: &Context) {
        let spaces = [(Some(pid), &context.user), (None, &context.kernel)];
        for (current, (owner, space)) in self.current.iter_mut().zip(spaces) {
            let latest = self.latest.entry(owner).or_default();
            if latest.space.identity() != space.identity() {
                self.last_key = self.last_key.wrapping_add(1);
                *latest = Keyed { space: space.clone(), key: self.last_key };
            }
            current.clone_from(latest);
        }
    }

    /// Addresses that are equal and have equal keys hold the same code.
    #[inline]
    pub fn key(&self, address: u64) -> u32 {
        self.current[usize::from(is_kernel(address))].key
    }

    pub fn mapping(&self, address: u64) -> Option<&Mapping<Arc<Image>>> {
        self.current[usize::from(is_kernel(address))].space.find(address)
    }

    pub fn raw_location(&self, address: u64, is_return: bool) -> (u64, RawLocation) {
        let mapping = self.mapping(address.wrapping_sub(is_return.into())).filter(|_| address != 0);
        let raw_location = RawLocation::Code {
            image: mapping.map(|mapping| Arc::clone(&mapping.image)),
            offset: mapping.map_or(address, |mapping| mapping.offset_of(address)),
            privilege: if is_kernel(address) { Privilege::Kernel } else { Privilege::User },
            is_return,
            load_time: 0,
        };
        (address, raw_location)
    }

    /// The code from `address` to the end of its page at most. It is never empty.
    pub fn code(&mut self, address: u64) -> Result<&[u8], Cause> {
        let absent = if is_kernel(address) { Cause::Kernel } else { Cause::Unmapped };
        let space = &self.current[usize::from(is_kernel(address))].space;
        let mapping = space.find(address).ok_or(absent)?;
        let image = &mapping.image;
        let offset = mapping.offset_of(address);
        if self.pages.len() >= MOST_PAGES {
            self.pages.clear();
        }
        let start = offset - offset % PAGE_SIZE;
        let page = self.pages.entry((image.key, start)).or_insert_with(|| {
            if image.is_kernel() {
                self.kernel.read(image, start, PAGE_SIZE as usize).ok_or(Cause::Kernel)
            } else {
                user_page(image, start, self.options)
            }
        });
        let code = page.as_ref().map_err(Cause::clone)?.get((offset - start) as usize..);
        code.filter(|code| !code.is_empty()).ok_or(Cause::Unmapped)
    }

    /// Fills as much of `into` as is known, and returns how much.
    pub fn read(&mut self, address: u64, into: &mut [u8]) -> usize {
        let mut filled = 0;
        while filled < into.len()
            && let Ok(code) = self.code(address.wrapping_add(filled as u64))
        {
            let size = code.len().min(into.len() - filled);
            into[filled..][..size].copy_from_slice(&code[..size]);
            filled += size;
        }
        filled
    }

    fn binary(&self, address: u64) -> Option<(&Binary, FileOffset)> {
        let mapping = self.mapping(address)?;
        let binary = mapping.image.binary(&self.options.symbols.search).ok()?;
        Some((binary, FileOffset(mapping.offset_of(address))))
    }

    /// Whether a process starts there, in its program or its loader.
    pub fn is_entry(&self, address: u64) -> bool {
        self.binary(address).is_some_and(|(binary, offset)| binary.is_entry(offset))
    }

    /// Whether the code from `start` to `end` is one `int` instruction.
    pub fn is_interrupt(&mut self, start: u64, end: u64) -> bool {
        let opcode = match end.wrapping_sub(start) {
            1 => 0xcc,
            2 => 0xcd,
            _ => return false,
        };
        self.code(start).is_ok_and(|code| code[0] == opcode)
    }

    pub fn function_around(&self, address: u64) -> Option<Range<u64>> {
        let (binary, offset) = self.binary(address)?;
        let Range { start, end } = binary.function_around(offset)?;
        let place = |other: FileOffset| address.wrapping_add(other.0.wrapping_sub(offset.0));
        Some(place(start)..place(end))
    }

    pub fn warnings(&self) -> Vec<String> {
        self.kernel.warnings()
    }
}

fn user_page(image: &Image, start: u64, options: &Options) -> Result<Vec<u8>, Cause> {
    if !matches!(image.kind, ImageKind::File | ImageKind::Vdso { .. }) {
        return Err(Cause::Generated);
    }
    let binary = image.binary(&options.symbols.search).map_err(|missing| {
        let id = image.build_id().map(|id| format!(" (build-id {})", hex::encode(id)));
        let file = format!("{}{}", printable(&image.long_name()), id.unwrap_or_default());
        match missing {
            Missing::NotFound => Cause::FileMissing(file),
            Missing::Changed => Cause::FileChanged(file),
        }
    })?;
    Ok(binary.bytes_at(FileOffset(start), PAGE_SIZE as usize).to_vec())
}
