//! Finding the call frame information for an address, in `.eh_frame` or `.debug_frame`.

use std::ops::Range;
use std::sync::Arc;

use gimli::{
    BaseAddresses, CallFrameInstruction, CieOrFde, DebugFrame, EhFrame, EhFrameHdr,
    FrameDescriptionEntry, ParsedEhFrameHdr, UnwindContext, UnwindExpression, UnwindSection,
    UnwindTableRow, Vendor,
};

use crate::elf::{Elf, Slice};
use crate::{Arch, ElfAddress};

pub(crate) struct FrameTable {
    elf: Arc<Elf>,
    source: Source,
    bases: BaseAddresses,
    /// The start and the section offset of each entry, sorted. Empty if the linker wrote an index.
    index: Vec<(u64, usize)>,
}

#[derive(Clone, Copy)]
enum Source {
    EhFrame(ElfAddress),
    DebugFrame(usize),
}

/// The unwinding program of one function.
pub(crate) struct Fde<'a> {
    table: &'a FrameTable,
    section: Slice<'a>,
    pub entry: FrameDescriptionEntry<Slice<'a>>,
}

/// Runs `$body` with `$section` as the one of gimli's two section types that `$table` holds.
macro_rules! with_section {
    ($table:expr, $data:expr, |$section:ident| $body:expr) => {{
        let elf = &$table.elf;
        let vendor = if elf.arch == Some(Arch::Arm64) { Vendor::AArch64 } else { Vendor::Default };
        match $table.source {
            Source::EhFrame(_) => {
                let mut $section = EhFrame::from($data);
                $section.set_address_size(elf.address_size);
                $section.set_vendor(vendor);
                $body
            }
            Source::DebugFrame(_) => {
                let mut $section = DebugFrame::from($data);
                $section.set_address_size(elf.address_size);
                $section.set_vendor(vendor);
                $body
            }
        }
    }};
}

impl FrameTable {
    pub fn eh_frame(elf: &Arc<Elf>) -> Option<FrameTable> {
        let bases =
            BaseAddresses::default().set_eh_frame_hdr(elf.eh_frame_hdr.map_or(0, |it| it.0));
        let header = linker_index(elf, &bases);
        let from_header = header.as_ref().and_then(|header| header.eh_frame_ptr().direct().ok());
        let address = from_header.or_else(|| Some(elf.section(".eh_frame")?.addresses.start))?;
        let table = FrameTable {
            elf: elf.clone(),
            source: Source::EhFrame(ElfAddress(address)),
            bases: bases.set_eh_frame(address),
            index: Vec::new(),
        };
        if header.is_some_and(|it| it.table().is_some()) { Some(table) } else { table.indexed() }
    }

    /// For a `.eh_frame` that fills the only segment.
    pub fn bare(elf: Elf) -> Option<FrameTable> {
        let address = elf.segments.first()?.address;
        let source = Source::EhFrame(ElfAddress(address));
        let bases = BaseAddresses::default().set_eh_frame(address);
        FrameTable { elf: Arc::new(elf), source, bases, index: Vec::new() }.indexed()
    }

    pub fn debug_frame(elf: &Arc<Elf>) -> Option<FrameTable> {
        let source = Source::DebugFrame(elf.section_index(".debug_frame")?);
        FrameTable { elf: elf.clone(), source, bases: Default::default(), index: Vec::new() }
            .indexed()
    }

    fn data(&self) -> Option<Slice<'_>> {
        Some(self.elf.slice(match self.source {
            Source::EhFrame(address) => self.elf.bytes_from(address),
            Source::DebugFrame(index) => self.elf.data(&self.elf.sections[index])?,
        }))
    }

    fn indexed(self) -> Option<FrameTable> {
        let mut index = Vec::new();
        with_section!(self, self.data()?, |section| {
            let mut entries = section.entries(&self.bases);
            while let Ok(Some(entry)) = entries.next() {
                // The linker leaves the entries of discarded functions at address zero.
                if let CieOrFde::Fde(partial) = entry
                    && let Ok(fde) = partial.parse(UnwindSection::cie_from_offset)
                    && fde.initial_address() != 0
                    && fde.len() != 0
                {
                    index.push((fde.initial_address(), fde.offset()));
                }
            }
        });
        index.sort_unstable();
        (!index.is_empty()).then_some(FrameTable { index, ..self })
    }

    pub fn find(&self, address: ElfAddress) -> Option<Fde<'_>> {
        let offset = match self.source {
            Source::EhFrame(start) if self.index.is_empty() => {
                let header = linker_index(&self.elf, &self.bases)?;
                let entry = header.table()?.lookup(address.0, &self.bases).ok()?.direct().ok()?;
                entry.checked_sub(start.0)?.try_into().ok()?
            }
            _ => self.index[..self.index.partition_point(|it| it.0 <= address.0)].last()?.1,
        };
        let data = self.data()?;
        let entry = with_section!(self, data, |section| {
            section
                .fde_from_offset(&self.bases, offset.into(), UnwindSection::cie_from_offset)
                .ok()?
        });
        entry.contains(address.0).then_some(Fde { table: self, section: data, entry })
    }
}

fn linker_index<'a>(elf: &'a Elf, bases: &BaseAddresses) -> Option<ParsedEhFrameHdr<Slice<'a>>> {
    let data = elf.slice(elf.bytes_from(elf.eh_frame_hdr?));
    EhFrameHdr::from(data).parse(bases, elf.address_size).ok()
}

impl<'a> Fde<'a> {
    pub fn addresses(&self) -> Range<ElfAddress> {
        ElfAddress(self.entry.initial_address())..ElfAddress(self.entry.end_address())
    }

    /// Whether it says nothing beyond the state at the function's entry.
    pub fn is_empty(&self) -> bool {
        with_section!(self.table, self.section, |section| {
            let mut instructions = self.entry.instructions(&section, &self.table.bases);
            loop {
                match instructions.next() {
                    Ok(Some(CallFrameInstruction::Nop)) => {}
                    end => break matches!(end, Ok(None)),
                }
            }
        })
    }

    pub fn row<'c>(
        &self,
        address: ElfAddress,
        context: &'c mut UnwindContext<usize>,
    ) -> Option<&'c UnwindTableRow<usize>> {
        with_section!(self.table, self.section, |section| {
            self.entry.unwind_info_for_address(&section, &self.table.bases, context, address.0).ok()
        })
    }

    pub fn expression(&self, expression: UnwindExpression<usize>) -> Option<&'a [u8]> {
        self.section.slice().get(expression.offset..)?.get(..expression.length)
    }
}
