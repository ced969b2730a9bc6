//! The names of inlined functions, spelt as their symbols would be.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use gimli::{
    DW_LANG_C, DW_LANG_C11, DW_LANG_C17, DW_LANG_C89, DW_LANG_C99, DW_LANG_Go, DwLang, UnitOffset,
};

use super::files::{Files, UnitId};
use super::unit::{EntryId, Unit};
use crate::demangle;

/// Bounds chains of references, which a damaged file can close into a loop.
const MAX_DEPTH: u32 = 32;
/// A longer qualifier is left out.
const MAX_QUALIFIER_SIZE: usize = 16 << 10;
/// C has no qualified names, and Go writes them out.
const WITHOUT_OWNERS: [DwLang; 6] =
    [DW_LANG_C, DW_LANG_C89, DW_LANG_C99, DW_LANG_C11, DW_LANG_C17, DW_LANG_Go];

#[derive(Default)]
pub(super) struct Names {
    names: HashMap<EntryId, Option<Arc<str>>>,
    /// For each unit, sorted: from this unit offset on, entries are inside that one.
    owners: HashMap<UnitId, Vec<(UnitOffset, Option<UnitOffset>)>>,
}

impl Names {
    pub fn get(&mut self, files: &Files, id: EntryId) -> Option<Arc<str>> {
        self.lookup(files, id, 0)
    }

    fn lookup(&mut self, files: &Files, id: EntryId, depth: u32) -> Option<Arc<str>> {
        if let Some(name) = self.names.get(&id) {
            return name.clone();
        }
        let name = (depth < MAX_DEPTH).then(|| self.read(files, id, depth + 1)).flatten();
        self.names.insert(id, name.clone());
        name
    }

    fn read(&mut self, files: &Files, id: EntryId, depth: u32) -> Option<Arc<str>> {
        let unit = files.unit_around(id.home, id.offset)?;
        let offset = UnitOffset(id.offset.checked_sub(unit.id.offset)?);
        let entry = unit.inner.entry(offset).ok()?;
        let text = |name| Some(unit.string(entry.attr_value(name)?)?.to_string_lossy());

        // A linkage name that is not mangled is an assembler alias, such as glibc's `__GI_read`.
        let linkage =
            text(gimli::DW_AT_linkage_name).or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
        if let Some(Cow::Owned(name)) = linkage.as_deref().map(demangle) {
            return Some(name.into());
        }
        let declaration = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification]
            .into_iter()
            .find_map(|name| unit.reference(entry.attr_value(name)?));
        if let Some(name) = declaration.and_then(|id| self.lookup(files, id, depth)) {
            return Some(name);
        }
        let name = text(gimli::DW_AT_name).or(linkage).or(match entry.tag() {
            gimli::DW_TAG_subprogram | gimli::DW_TAG_inlined_subroutine => None,
            gimli::DW_TAG_namespace => Some("(anonymous namespace)".into()),
            _ => Some("{unnamed type}".into()),
        })?;
        let owner = self.owner(&unit, offset).and_then(|id| self.lookup(files, id, depth));
        Some(match owner.filter(|owner| owner.len() < MAX_QUALIFIER_SIZE) {
            Some(owner) => match owner.strip_suffix("{unnamed type}") {
                Some(outer) if name.starts_with("operator()") => {
                    format!("{outer}{{lambda}}::{name}")
                }
                _ => format!("{owner}::{name}"),
            }
            .into(),
            None => name.into(),
        })
    }

    /// The namespace, type, module or function in which an entry is declared.
    fn owner(&mut self, unit: &Unit<'_>, entry: UnitOffset) -> Option<EntryId> {
        if unit.language.is_some_and(|language| WITHOUT_OWNERS.contains(&language)) {
            return None;
        }
        let owners = self.owners.entry(unit.id).or_insert_with(|| {
            let mut owners = Vec::new();
            scan_owners(unit, &mut owners);
            owners
        });
        let owner = owners[..owners.partition_point(|it| it.0 <= entry)].last()?.1?;
        unit.reference(gimli::AttributeValue::UnitRef(owner))
    }
}

/// Entries do not point to their parents, so finding one takes a pass over the unit.
fn scan_owners(unit: &Unit<'_>, owners: &mut Vec<(UnitOffset, Option<UnitOffset>)>) -> Option<()> {
    let mut entries = unit.inner.entries_raw(None).ok()?;
    let mut open: Vec<(isize, UnitOffset)> = Vec::new();
    while !entries.is_empty() {
        let depth = entries.next_depth();
        let offset = entries.next_offset();
        let Some(abbreviation) = entries.read_abbreviation().ok()? else { continue };
        entries.skip_attributes(abbreviation.attributes()).ok()?;
        while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
        if let gimli::DW_TAG_namespace
        | gimli::DW_TAG_module
        | gimli::DW_TAG_class_type
        | gimli::DW_TAG_structure_type
        | gimli::DW_TAG_union_type
        | gimli::DW_TAG_enumeration_type
        | gimli::DW_TAG_subprogram = abbreviation.tag()
        {
            let owner = open.last().map(|&(_, owner)| owner);
            if owners.last().is_none_or(|last| last.1 != owner) {
                owners.push((offset, owner));
            }
            open.push((depth, offset));
        }
    }
    Some(())
}
