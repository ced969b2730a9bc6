//! Code that several functions share, because a linker or a compiler found them identical.

use std::sync::Arc;

use super::{Detail, Symbolizer};
use crate::unwind::direct_call_before;
use crate::{ElfAddress, FileOffset};

/// How many of the functions a name lists.
const MOST_LISTED: usize = 3;
pub(super) const SUFFIX: &str = " [shared code]";

/// Which of the functions that share some code a call means.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedCallee {
    /// Where that code starts.
    pub start: FileOffset,
    /// Demangled.
    pub name: Arc<str>,
}

pub(super) fn name_for(sharers: &[String]) -> String {
    let listed = sharers[..sharers.len().min(MOST_LISTED)].join(" / ");
    match sharers.len().saturating_sub(MOST_LISTED) {
        0 => format!("{listed}{SUFFIX}"),
        rest => format!("{listed} / {rest} more{SUFFIX}"),
    }
}

impl Symbolizer {
    /// If `address` is the last byte of a call of shared code, the function that DWARF names for it.
    pub(super) fn shared_callee(
        &mut self,
        address: ElfAddress,
        detail: Detail,
    ) -> Option<SharedCallee> {
        let return_address = ElfAddress(address.0.checked_add(1)?);
        let elf = &self.binary.as_ref()?.elf;
        let target = direct_call_before(elf, return_address)?;
        let start = elf.offset_of(target)?;
        if detail == Detail::Symbols || !self.symbols().may_be_folded_at(target) {
            return None;
        }
        let name = self.debug_info(detail)?.callee(return_address)?;
        let is_sharer = self.symbols().sharers(target).iter().any(|sharer| **sharer == *name);
        is_sharer.then_some(SharedCallee { start, name })
    }
}
