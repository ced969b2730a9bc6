//! What a binary offers a profiler, and which libraries it asks for. Nothing of it is run.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use object::Endianness;
use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};

use crate::elf::{Elf, c_string};
use crate::symbols::{Extent, Symbols};
use crate::{Binary, Detail, ElfAddress, ElfSymbolizer, Search};

/// Each place that is tried may cost the parsing of a unit of DWARF.
const MOST_PLACES: usize = 100;
/// Compilers pad between functions up to a multiple of this, so such addresses are code.
const FUNCTION_ALIGNMENT: usize = 16;
/// The C runtime's own code at the entry point, which has neither lines nor unwind tables.
const RUNTIME_BYTES: u64 = 256;

/// Of some places spread over a binary's code, how many have each thing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// How many were tried. It is 0 for a file without code.
    pub places: usize,
    /// Those with a function's name.
    pub named: usize,
    /// Those with a source line.
    pub with_lines: usize,
    /// Those with an unwind table.
    pub unwindable: usize,
}

/// What a binary tells the dynamic loader.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Links {
    /// The loader itself.
    pub interpreter: Option<PathBuf>,
    /// The libraries.
    pub needed: Vec<PathBuf>,
    /// `DT_RPATH`: folders with colons between them, for its libraries and theirs.
    pub rpath: Option<String>,
    /// `DT_RUNPATH`: the same, for its own libraries only.
    pub runpath: Option<String>,
}

impl Binary {
    /// Looks places up as a report would, with the debug files that `search` finds.
    pub fn coverage(self: &Arc<Self>, search: &Search) -> Coverage {
        let places = self.places(search);
        let mut symbolizer = ElfSymbolizer::new(Some(Arc::clone(self)), &self.path, None, search);
        let mut coverage = Coverage::default();
        for &address in places.iter().step_by(places.len().div_ceil(MOST_PLACES).max(1)) {
            let resolved = symbolizer.resolve_address(address.0, Detail::Lines);
            let frames = resolved.iter().flat_map(|resolved| &resolved.frames);
            let has_table =
                self.fde_at(address).is_some() || self.go_function_at(address).is_some();
            coverage.places += 1;
            coverage.named += usize::from(resolved.as_ref().is_some_and(|it| !it.synthetic));
            coverage.with_lines +=
                usize::from(frames.into_iter().any(|frame| frame.file.is_some()));
            coverage.unwindable += usize::from(has_table);
        }
        coverage
    }

    /// The starts of all functions where they are known, and otherwise even steps through the code.
    fn places(&self, search: &Search) -> Vec<ElfAddress> {
        let elf = &self.elf;
        let has_table = |elf: &Elf| elf.section(".symtab").is_some();
        let debug = if has_table(elf) { None } else { self.debug_file(search) };
        if has_table(debug.as_ref().unwrap_or(elf)) {
            let symbols = Symbols::read(Some(elf), debug.as_ref());
            let is_runtime = |name: &[u8]| matches!(name, b"_start" | b"_dl_relocate_static_pie");
            let functions =
                symbols.iter().filter(|it| it.extent == Extent::Sized && !is_runtime(it.name));
            let starts: Vec<_> = functions.map(|function| function.start).collect();
            if !starts.is_empty() {
                return starts;
            }
        }
        let segment = elf.segments.iter().find(|segment| segment.is_code);
        let segment = segment.map(|it| it.address..it.address.saturating_add(it.file_size));
        let code =
            elf.section(".text").map(|text| text.addresses.clone()).or(segment).unwrap_or(0..0);
        let entry = Some(elf.entry.0).filter(|entry| code.contains(entry)).unwrap_or(code.start);
        let size = code.end.saturating_sub(code.start).min(elf.bytes().len() as u64) as usize;
        let step = (size / MOST_PLACES + 1).next_multiple_of(FUNCTION_ALIGNMENT);
        let steps = code.step_by(step).take(MOST_PLACES);
        steps
            .filter(|address| address.wrapping_sub(entry) >= RUNTIME_BYTES)
            .map(ElfAddress)
            .collect()
    }

    /// Empty for a static program, and for a damaged file.
    pub fn links(&self) -> Links {
        match self.elf.address_size {
            8 => links::<FileHeader64<Endianness>>(&self.elf),
            _ => links::<FileHeader32<Endianness>>(&self.elf),
        }
        .unwrap_or_default()
    }
}

fn links<H: FileHeader>(file: &Elf) -> Option<Links> {
    let data = file.bytes();
    let header = H::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let program = header.program_headers(endian, data).ok()?;
    let dynamic = program.iter().find_map(|segment| segment.dynamic(endian, data).ok()?)?;
    let values = |tag| {
        let entries = dynamic.iter().take_while(|entry| entry.d_tag(endian) != elf::DT_NULL);
        entries.filter(move |entry| entry.d_tag(endian) == tag).map(|entry| entry.val(endian))
    };
    let table = file.bytes_from(ElfAddress(values(elf::DT_STRTAB).next()?));
    let strings = |tag| values(tag).filter_map(|offset| c_string(table.get(offset as usize..)?));
    let path = |bytes| PathBuf::from(OsStr::from_bytes(bytes));
    let folders = |tag| strings(tag).next().map(|list| String::from_utf8_lossy(list).into_owned());
    Some(Links {
        interpreter: program.iter().find_map(|it| it.interpreter(endian, data).ok()?).map(path),
        needed: strings(elf::DT_NEEDED).map(path).collect(),
        rpath: folders(elf::DT_RPATH),
        runpath: folders(elf::DT_RUNPATH),
    })
}
