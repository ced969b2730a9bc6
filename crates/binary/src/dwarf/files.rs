//! The files over which a program's DWARF is spread: its own, dwz's supplement, and the `.dwo`
//! files or `.dwp` package of split units.

use std::cell::{OnceCell, RefCell};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use gimli::{Abbreviations, DebugInfoOffset, Dwarf, DwarfPackage, Reader, SectionId};

use super::unit::Unit;
use crate::elf::{Elf, Slice};
use crate::{Detail, Search};

/// The sections needed for names and ranges. The first is by far the largest.
const NEEDED: [SectionId; 9] = [
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugAranges,
    SectionId::DebugAddr,
    SectionId::DebugStr,
    SectionId::DebugLineStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
];

/// Which file's `.debug_info` an offset refers to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Home {
    Main,
    Supplement,
    /// The split half of the main file's unit with this index.
    Split(u32),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct UnitId {
    pub home: Home,
    pub offset: usize,
}

/// A file, and an offset in its `.debug_abbrev`.
type AbbreviationsId = (Home, usize);

pub(super) struct Files {
    main: DwarfFile,
    supplement: Option<DwarfFile>,
    package: OnceCell<Option<Elf>>,
    /// One for each unit of the main file.
    split: Vec<OnceCell<Option<Box<Elf>>>>,
    abbreviations: RefCell<HashMap<AbbreviationsId, Option<Arc<Abbreviations>>>>,
    path: PathBuf,
    search: Search,
}

struct DwarfFile {
    elf: Arc<Elf>,
    sections: [Option<usize>; NEEDED.len()],
    unit_offsets: Vec<usize>,
}

impl DwarfFile {
    fn new(elf: Arc<Elf>) -> DwarfFile {
        let sections = NEEDED.map(|id| elf.section_index(id.name()));
        let mut file = DwarfFile { elf, sections, unit_offsets: Vec::new() };
        let units = file.dwarf().units().map_while(Result::ok);
        file.unit_offsets = units.map(|header| header.offset().0).collect();
        file
    }

    fn dwarf(&self) -> Dwarf<Slice<'_>> {
        load(&self.elf, |id| {
            let index = self.sections[NEEDED.iter().position(|&needed| needed == id)?]?;
            self.elf.data(&self.elf.sections[index])
        })
    }
}

fn load<'a>(elf: &Elf, section: impl Fn(SectionId) -> Option<&'a [u8]>) -> Dwarf<Slice<'a>> {
    let Ok(dwarf) = Dwarf::load(|id| {
        Ok::<_, std::convert::Infallible>(elf.slice(section(id).unwrap_or_default()))
    });
    dwarf
}

fn split_section(elf: &Elf, id: SectionId) -> Option<&[u8]> {
    let is_needed = NEEDED.contains(&id) || id == SectionId::DebugCuIndex;
    elf.section_data(id.dwo_name().filter(|_| is_needed)?)
}

/// Decompresses `.debug_info` here, and the other sections on a second thread meanwhile.
fn decompress(elf: &Elf, detail: Detail) {
    let [largest, others @ ..] = NEEDED;
    if elf.section(largest.name()).is_none_or(|section| section.compression.is_none()) {
        return;
    }
    let lines = (detail == Detail::Lines).then_some(SectionId::DebugLine);
    std::thread::scope(|scope| {
        let rest =
            || others.into_iter().chain(lines).for_each(|id| _ = elf.section_data(id.name()));
        // Without the thread, each section is decompressed when it is first read.
        std::thread::Builder::new().spawn_scoped(scope, rest).ok();
        elf.section_data(largest.name());
    });
}

impl Files {
    pub fn open(elf: &Arc<Elf>, path: &Path, search: &Search, detail: Detail) -> Files {
        decompress(elf, detail);
        let main = DwarfFile::new(elf.clone());
        Files {
            supplement: search.find_supplement(elf).map(|elf| DwarfFile::new(Arc::new(elf))),
            package: OnceCell::new(),
            split: main.unit_offsets.iter().map(|_| OnceCell::new()).collect(),
            abbreviations: RefCell::default(),
            path: path.to_owned(),
            search: search.clone(),
            main,
        }
    }

    /// Whether one of the files that the main one refers to has been overwritten.
    pub fn has_lost_part(&self) -> bool {
        let supplement = self.supplement.as_ref().map(|file| &*file.elf);
        let package = self.package.get().and_then(Option::as_ref);
        // There can be thousands of these, which is too many for a system call each.
        let mut split = self.split.iter().filter_map(|file| file.get()?.as_deref());
        !supplement.into_iter().chain(package).all(Elf::is_intact) || split.any(Elf::was_cut)
    }

    pub fn main(&self) -> Dwarf<Slice<'_>> {
        let mut dwarf = self.main.dwarf();
        dwarf.sup = self.supplement.as_ref().map(|file| Arc::new(file.dwarf()));
        dwarf
    }

    pub fn debug_line(&self) -> gimli::DebugLine<Slice<'_>> {
        let elf = &self.main.elf;
        elf.slice(elf.section_data(".debug_line").unwrap_or_default()).into()
    }

    /// More address ranges than an honest file has. Entries can share a list of ranges, so a
    /// damaged file could otherwise describe quadratically many.
    pub fn range_budget(&self, home: Home) -> usize {
        let size = |file: &DwarfFile| {
            let sections = file.sections.iter().flatten().map(|&index| &file.elf.sections[index]);
            sections.filter_map(|section| file.elf.data(section)).map(<[u8]>::len).sum::<usize>()
        };
        let floor = if home == Home::Main { 1 << 10 } else { 1 << 22 };
        size(&self.main).max(floor)
    }

    pub fn unit_offsets(&self, home: Home) -> &[usize] {
        match (home, &self.supplement) {
            (Home::Main, _) => &self.main.unit_offsets,
            (Home::Supplement, Some(file)) => &file.unit_offsets,
            _ => &[],
        }
    }

    /// The unit that holds the entry at this section offset.
    pub fn unit_around(&self, home: Home, offset: usize) -> Option<Unit<'_>> {
        if let Home::Split(index) = home {
            return self.split_unit(index);
        }
        let offsets = self.unit_offsets(home);
        let offset = *offsets[..offsets.partition_point(|&start| start <= offset)].last()?;
        self.unit(UnitId { home, offset })
    }

    /// Opens a unit of the main file or the supplement. That is cheap enough to do for each name.
    pub fn unit(&self, id: UnitId) -> Option<Unit<'_>> {
        let dwarf = match id.home {
            Home::Supplement => self.supplement.as_ref()?.dwarf(),
            _ => self.main(),
        };
        self.parse_unit(dwarf, id)
    }

    /// The unit that has the entries of `id`: its split half if it has one, or else itself.
    pub fn full_unit(&self, id: UnitId) -> Option<Unit<'_>> {
        let unit = self.unit(id)?;
        if unit.inner.dwo_id.is_none() {
            return Some(unit);
        }
        let index = self.main.unit_offsets.binary_search(&id.offset).ok()?;
        self.split_unit(index.try_into().ok()?).or(Some(unit))
    }

    fn parse_unit<'a>(&self, dwarf: Dwarf<Slice<'a>>, id: UnitId) -> Option<Unit<'a>> {
        let header = dwarf.unit_header(DebugInfoOffset(id.offset)).ok()?;
        let key = (id.home, header.debug_abbrev_offset().0);
        let mut cache = self.abbreviations.borrow_mut();
        let abbreviations = cache.entry(key).or_insert_with(|| dwarf.abbreviations(&header).ok());
        Unit::parse(id, dwarf, header, abbreviations.clone()?)
    }

    fn split_unit(&self, index: u32) -> Option<Unit<'_>> {
        let offset = self.main.unit_offsets[index as usize];
        let skeleton = self.unit(UnitId { home: Home::Main, offset })?;
        let dwarf = self.packaged(&skeleton).or_else(|| {
            let load_file = || self.find_dwo(&skeleton).map(Box::new);
            let elf = self.split[index as usize].get_or_init(load_file).as_deref()?;
            Some(dwo_sections(elf, &skeleton.dwarf))
        })?;
        let id = UnitId { home: Home::Split(index), offset: compilation_unit(&dwarf)? };
        let mut unit = self.parse_unit(dwarf, id)?;
        unit.inner.copy_relocated_attributes(&skeleton.inner);
        Some(unit)
    }

    fn packaged<'a>(&'a self, skeleton: &Unit<'a>) -> Option<Dwarf<Slice<'a>>> {
        let find = || self.search.open_all(&self.path.with_added_extension("dwp")).next();
        let elf = self.package.get_or_init(find).as_ref()?;
        let section = |id| Ok::<_, gimli::Error>(elf.slice(split_section(elf, id).unwrap_or(&[])));
        let package = DwarfPackage::load(section, elf.slice(&[])).ok()?;
        let row = package.cu_index.find(skeleton.inner.dwo_id?.0)?;
        // The index also lists parts of the sections that were not loaded.
        let parts = package.cu_index.sections(row).ok()?.collect::<Vec<_>>();
        let mut dwarf = load(elf, |id| {
            let data = split_section(elf, id)?;
            match parts.iter().find(|part| part.section.section_id() == id) {
                Some(part) => data.get(part.offset as usize..)?.get(..part.size as usize),
                None => Some(data),
            }
        });
        dwarf.make_dwo(&skeleton.dwarf);
        Some(dwarf)
    }

    /// Looks where the compiler wrote the file and then beside the binary, and checks its id.
    fn find_dwo(&self, skeleton: &Unit<'_>) -> Option<Elf> {
        let path = |text: Slice<'_>| PathBuf::from(OsStr::from_bytes(text.slice()));
        let name = path(skeleton.string(skeleton.inner.dwo_name().ok()??)?);
        let directory = skeleton.inner.comp_dir.map(path).unwrap_or_default();
        let places = [directory.join(&name), self.path.with_file_name(name.file_name()?)];
        places.iter().flat_map(|place| self.search.open_all(place)).find(|elf| {
            let dwarf = dwo_sections(elf, &skeleton.dwarf);
            let header = compilation_unit(&dwarf).map(|at| dwarf.unit_header(DebugInfoOffset(at)));
            let unit = header.and_then(|header| dwarf.unit(header.ok()?).ok());
            unit.is_some_and(|unit| unit.dwo_id == skeleton.inner.dwo_id)
        })
    }
}

fn dwo_sections<'a>(elf: &'a Elf, parent: &Dwarf<Slice<'a>>) -> Dwarf<Slice<'a>> {
    let mut dwarf = load(elf, |id| split_section(elf, id));
    dwarf.make_dwo(parent);
    dwarf
}

/// The offset of the one unit of a split file that is not a type.
fn compilation_unit<R: Reader<Offset = usize>>(dwarf: &Dwarf<R>) -> Option<usize> {
    let mut headers = dwarf.units().map_while(Result::ok);
    let header = headers.find(|it| !matches!(it.type_(), gimli::UnitType::SplitType { .. }))?;
    Some(header.offset().0)
}
