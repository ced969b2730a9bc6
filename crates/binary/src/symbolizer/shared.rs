//! Code that several functions share, because a linker or a compiler found them identical.

use std::sync::Arc;

use super::{Detail, ElfSymbolizer};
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
    // Most are instances of one template, and their arguments would fill the screen.
    let shorten = |name: &String| without_arguments(name).unwrap_or_else(|| name.clone());
    let mut sharers: Vec<String> = sharers.iter().map(shorten).collect();
    sharers.sort();
    sharers.dedup();
    let listed = sharers[..sharers.len().min(MOST_LISTED)].join(" / ");
    match sharers.len().saturating_sub(MOST_LISTED) {
        0 => format!("{listed}{SUFFIX}"),
        rest => format!("{listed} / {rest} more{SUFFIX}"),
    }
}

/// Puts `...` for the arguments of templates. `None` if the brackets do not pair, as with `operator<`.
fn without_arguments(name: &str) -> Option<String> {
    let mut short = String::new();
    let mut depth = 0_usize;
    for letter in name.chars() {
        match letter {
            '<' if depth > 0 => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            // Any other opens one of Rust's qualified paths, as in `<Vec<u8> as Drop>::drop`.
            '<' if short.ends_with(|last: char| last.is_alphanumeric() || "_:".contains(last)) => {
                short += "<...>";
                depth = 1;
            }
            _ => short.push(letter),
        }
    }
    (depth == 0).then_some(short)
}

impl ElfSymbolizer {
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

#[cfg(test)]
mod tests {
    #[test]
    fn instances_of_one_template_are_listed_once() {
        let name = |sharers: &[&str]| {
            super::name_for(&sharers.iter().map(|it| it.to_string()).collect::<Vec<_>>())
        };
        let rust = ["<Vec<u8> as Drop>::drop", "<Vec<Box<i8>> as Drop>::drop"];
        assert_eq!(name(&rust), "<Vec<...> as Drop>::drop [shared code]");
        assert_eq!(
            name(&["set<int>::size", "operator<"]),
            "operator< / set<...>::size [shared code]"
        );
        assert_eq!(name(&["a", "b", "c", "d", "e"]), "a / b / c / 2 more [shared code]");
    }
}
