//! The tree of functions and inlined calls in one unit.

use super::files::{Files, UnitId};
use super::unit::{Code, EntryId, Unit};
use crate::ElfAddress;

/// The parent of every function.
const TOP: u32 = u32::MAX;

#[derive(Default)]
pub(super) struct Scopes {
    scopes: Vec<Scope>,
    /// Sorted by parent and start, so one search finds the child that holds an address.
    spans: Vec<Span>,
}

/// A function, or a call inlined in one.
pub(super) struct Scope {
    parent: u32,
    pub callee: Option<EntryId>,
    /// Where the call is written.
    pub file: u32,
    pub line: u32,
}

struct Span {
    parent: u32,
    scope: u32,
    start: u64,
    end: u64,
}

impl Scopes {
    /// Reads as much of the unit as is valid.
    pub fn read(files: &Files, id: UnitId) -> Scopes {
        let mut scopes = Scopes::default();
        if let Some(unit) = files.full_unit(id) {
            scopes.scan(&unit, files.range_budget(unit.id.home));
        }
        scopes.spans.sort_unstable_by_key(|span| (span.parent, span.start, span.scope));
        scopes.spans.shrink_to_fit();
        scopes.scopes.shrink_to_fit();
        scopes
    }

    fn scan(&mut self, unit: &Unit<'_>, mut budget: usize) -> Option<()> {
        let mut entries = unit.inner.entries_raw(None).ok()?;
        // The open scopes with their depths; `None` for one that has no code.
        let mut open: Vec<(isize, Option<u32>)> = Vec::new();
        while !entries.is_empty() {
            let depth = entries.next_depth();
            let offset = entries.next_offset();
            let Some(abbreviation) = entries.read_abbreviation().ok()? else { continue };
            while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
            let parent = match (abbreviation.tag(), open.last()) {
                (gimli::DW_TAG_subprogram, _) if abbreviation.has_children() => TOP,
                (gimli::DW_TAG_inlined_subroutine, Some(&(_, Some(parent)))) => parent,
                _ => {
                    entries.skip_attributes(abbreviation.attributes()).ok()?;
                    continue;
                }
            };

            let callee = unit.reference(gimli::AttributeValue::UnitRef(offset));
            let mut scope = Scope { parent, callee, file: u32::MAX, line: 0 };
            let mut code = Code::default();
            for &specification in abbreviation.attributes() {
                let attribute = entries.read_attribute_inline(specification).ok()?;
                let number = || attribute.udata_value().and_then(|it| u32::try_from(it).ok());
                match attribute.name() {
                    gimli::DW_AT_abstract_origin => {
                        scope.callee = unit.reference(attribute.raw_value());
                    }
                    gimli::DW_AT_call_file => scope.file = number().unwrap_or(u32::MAX),
                    gimli::DW_AT_call_line => scope.line = number().unwrap_or_default(),
                    _ => code.note(&attribute),
                }
            }
            let index = u32::try_from(self.scopes.len()).ok()?;
            let known = self.spans.len();
            code.visit(unit, &mut budget, |range| {
                // The linker leaves discarded functions at address zero.
                if range.start != 0 && !range.is_empty() {
                    let span = Span { parent, scope: index, start: range.start, end: range.end };
                    self.spans.push(span);
                }
            });
            let has_code = self.spans.len() > known;
            self.scopes.extend(has_code.then_some(scope));
            open.push((depth, has_code.then_some(index)));
        }
        Some(())
    }

    /// The calls inlined at `address`, innermost first.
    pub fn inlined_at(&self, address: ElfAddress) -> impl Iterator<Item = &Scope> {
        let mut innermost = TOP;
        while let Some(child) = self.child_at(innermost, address.0) {
            innermost = child;
        }
        let scope = |index: u32| self.scopes.get(index as usize).filter(|it| it.parent != TOP);
        std::iter::successors(scope(innermost), move |inner| scope(inner.parent))
    }

    fn child_at(&self, parent: u32, address: u64) -> Option<u32> {
        let after = self.spans.partition_point(|it| (it.parent, it.start) <= (parent, address));
        let span = self.spans[..after].last()?;
        (span.parent == parent && address < span.end).then_some(span.scope)
    }
}
