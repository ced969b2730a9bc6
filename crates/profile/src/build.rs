//! Telling apart the builds of a module that has no build-id.

use std::collections::BTreeMap;

use crate::{Code, ModuleId};

/// A recording's hottest functions come first, and a hostile one may have any number.
const MOST_FUNCTIONS: usize = 4096;

/// The machine code that recordings carry for a module, by its offset.
#[derive(Default)]
pub(crate) struct Build(BTreeMap<u64, Vec<u8>>);

impl Build {
    /// Empty if a build-id tells.
    pub fn of(code: &Code, module: ModuleId) -> Self {
        let mut pieces = BTreeMap::new();
        for store in code.stores.of(module).filter(|_| code.modules[module].build_id.is_empty()) {
            let starts = store.stored_starts().unwrap_or_default().iter().take(MOST_FUNCTIONS);
            pieces.extend(starts.filter_map(|&it| Some((it, store.body(it, "").ok()?.bytes))));
        }
        Self(pieces)
    }

    /// Whether they have the same bytes wherever both have some.
    pub fn agrees_with(&self, other: &Self) -> bool {
        self.matches_starts_of(other) && other.matches_starts_of(self)
    }

    fn matches_starts_of(&self, other: &Self) -> bool {
        other.0.iter().all(|(&start, theirs)| {
            let before = self.0.range(..=start).next_back();
            let ours = before.and_then(|(first, bytes)| bytes.get((start - first) as usize..));
            ours.unwrap_or_default().iter().zip(theirs).all(|(ours, theirs)| ours == theirs)
        })
    }

    pub fn add(&mut self, other: Self) {
        self.0.extend(other.0);
    }
}

#[cfg(test)]
mod tests {
    use super::Build;

    #[test]
    fn builds_differ_only_where_their_code_overlaps() {
        let build = |start, bytes: &str| Build([(start, bytes.into())].into());
        let agrees = |start, bytes| build(10, "abcd").agrees_with(&build(start, bytes));
        assert!(agrees(10, "abcd") && agrees(12, "cdx") && agrees(9, "xab") && agrees(14, "x"));
        assert!(!agrees(10, "abcx") && !agrees(12, "abcd") && !agrees(9, "abcd"));
    }
}
