//! Which modules the samples without a name are in.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::{Filter, ModuleId, Profile, Unnamed};

/// The samples of one module that lack a name for one reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnnamedSamples {
    /// Where they were taken.
    pub module: ModuleId,
    /// Why they have no name.
    pub reason: Unnamed,
    /// How many, of all events.
    pub samples: u64,
}

impl Profile {
    /// The samples that pass `filter` and whose running function has no name, the most first.
    pub fn unnamed_samples(&self, filter: &Filter) -> Vec<UnnamedSamples> {
        let mut counts = BTreeMap::new();
        for row in &self.rows {
            let location = &self.code.locations[row.leaf];
            if let Some(reason) = location.unnamed.filter(|_| filter.accepts(self, row)) {
                let count: &mut u64 = counts.entry((location.module, reason)).or_default();
                *count = count.saturating_add(row.weight.samples);
            }
        }
        let entry = |((module, reason), samples)| UnnamedSamples { module, reason, samples };
        let mut list: Vec<_> = counts.into_iter().map(entry).collect();
        list.sort_by_key(|entry| Reverse(entry.samples));
        list
    }
}
