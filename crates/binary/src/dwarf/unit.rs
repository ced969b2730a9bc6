//! An open compilation unit. Unlike gimli's constructor, opening one leaves its line table unread.

use std::ops::Range;
use std::sync::Arc;

use gimli::{
    Abbreviations, Attribute, AttributeValue, DebugAddrBase, DebugLineOffset, DebugLocListsBase,
    DebugRngListsBase, DebugStrOffsetsBase, DwLang, Dwarf, UnitHeader, UnitType,
};

use super::files::{Home, UnitId};
use crate::elf::Slice;

pub(super) struct Unit<'a> {
    pub id: UnitId,
    pub dwarf: Dwarf<Slice<'a>>,
    pub inner: gimli::Unit<Slice<'a>>,
    pub language: Option<DwLang>,
    pub line_table: Option<DebugLineOffset>,
    pub code: Code<'a>,
}

/// A debugging information entry, by its offset in the section.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct EntryId {
    pub home: Home,
    pub offset: usize,
}

impl<'a> Unit<'a> {
    pub fn parse(
        id: UnitId,
        dwarf: Dwarf<Slice<'a>>,
        header: UnitHeader<Slice<'a>>,
        abbreviations: Arc<Abbreviations>,
    ) -> Option<Unit<'a>> {
        let root = header.entry(&abbreviations, header.root_offset()).ok()?;
        let encoding = header.encoding();
        let file = dwarf.file_type;
        let inner = gimli::Unit {
            abbreviations,
            name: None,
            comp_dir: None,
            low_pc: 0,
            str_offsets_base: DebugStrOffsetsBase::default_for_encoding_and_file(encoding, file),
            addr_base: DebugAddrBase(0),
            loclists_base: DebugLocListsBase(0),
            rnglists_base: DebugRngListsBase::default_for_encoding_and_file(encoding, file),
            line_program: None,
            dwo_id: match header.type_() {
                UnitType::Skeleton(id) | UnitType::SplitCompilation(id) => Some(id),
                _ => None,
            },
            header,
        };
        let mut unit =
            Unit { id, dwarf, inner, language: None, line_table: None, code: Code::default() };
        for attribute in root.attrs() {
            unit.code.note(attribute);
            match attribute.value() {
                AttributeValue::Language(language) => unit.language = Some(language),
                AttributeValue::DebugLineRef(offset) => unit.line_table = Some(offset),
                AttributeValue::DebugStrOffsetsBase(base) => unit.inner.str_offsets_base = base,
                AttributeValue::DebugAddrBase(base) => unit.inner.addr_base = base,
                AttributeValue::DebugRngListsBase(base) => unit.inner.rnglists_base = base,
                AttributeValue::DwoId(id) => unit.inner.dwo_id = Some(id),
                _ => {}
            }
        }
        // These can depend on the bases.
        unit.inner.name = root.attr_value(gimli::DW_AT_name).and_then(|it| unit.string(it));
        unit.inner.comp_dir = root.attr_value(gimli::DW_AT_comp_dir).and_then(|it| unit.string(it));
        unit.inner.low_pc = unit.code.low.and_then(|it| unit.address(it)).unwrap_or_default();
        Some(unit)
    }

    pub fn string(&self, value: AttributeValue<Slice<'a>>) -> Option<Slice<'a>> {
        self.dwarf.attr_string(&self.inner, value).ok()
    }

    pub fn address(&self, value: AttributeValue<Slice<'a>>) -> Option<u64> {
        self.dwarf.attr_address(&self.inner, value).ok()?
    }

    pub fn reference(&self, value: AttributeValue<Slice<'a>>) -> Option<EntryId> {
        let (home, offset) = match value {
            AttributeValue::UnitRef(offset) => {
                (self.id.home, self.id.offset.checked_add(offset.0)?)
            }
            AttributeValue::DebugInfoRef(offset) => (self.id.home, offset.0),
            AttributeValue::DebugInfoRefSup(offset) => (Home::Supplement, offset.0),
            _ => return None,
        };
        Some(EntryId { home, offset })
    }
}

/// The attributes that say which code an entry covers.
#[derive(Default)]
pub(super) struct Code<'a> {
    low: Option<AttributeValue<Slice<'a>>>,
    high: Option<AttributeValue<Slice<'a>>>,
    list: Option<AttributeValue<Slice<'a>>>,
}

impl<'a> Code<'a> {
    pub fn note(&mut self, attribute: &Attribute<Slice<'a>>) {
        match attribute.name() {
            gimli::DW_AT_low_pc => self.low = Some(attribute.value()),
            gimli::DW_AT_high_pc => self.high = Some(attribute.value()),
            gimli::DW_AT_ranges => self.list = Some(attribute.value()),
            _ => {}
        }
    }

    /// Visits the ranges, counting them against `budget`.
    pub fn visit(
        &self,
        unit: &Unit<'a>,
        budget: &mut usize,
        mut visit: impl FnMut(Range<u64>),
    ) -> Option<()> {
        if let Some(list) = self.list {
            let mut ranges = unit.dwarf.attr_ranges(&unit.inner, list).ok()??;
            while let Some(range) = ranges.next().ok()? {
                *budget = budget.checked_sub(1)?;
                visit(range.begin..range.end);
            }
        } else {
            let start = unit.address(self.low?)?;
            visit(match self.high? {
                AttributeValue::Udata(size) => start..start.checked_add(size)?,
                end => start..unit.address(end)?,
            });
        }
        Some(())
    }
}
