//! Which modules the samples without a name are in.

use std::collections::BTreeMap;

use crate::{EventId, Filter, ModuleId, Profile, Share, Unnamed, Weight};

/// The samples of one event and module that lack a name for one reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnnamedSamples {
    /// What was sampled.
    pub event: EventId,
    /// Where they were taken.
    pub module: ModuleId,
    /// Why they have no name.
    pub reason: Unnamed,
    /// How many.
    pub samples: u64,
    /// Their weight, and that of the whole event.
    pub share: Share,
}

impl Profile {
    /// The samples that pass `filter` and whose running function has no name, the largest share
    /// first.
    pub fn unnamed_samples(&self, filter: &Filter) -> Vec<UnnamedSamples> {
        let mut weights: BTreeMap<_, Weight> = BTreeMap::new();
        for row in &self.rows {
            let location = &self.code.locations[row.leaf];
            if let Some(reason) = location.unnamed.filter(|_| filter.accepts(self, row)) {
                *weights.entry((row.event, location.module, reason)).or_default() += row.weight;
            }
        }
        let totals = self.totals();
        let mut list = Vec::new();
        for ((event, module, reason), weight) in weights {
            let (_, total) = totals[usize::from(event)];
            let share = Share { part: weight.period, whole: total.period };
            list.push(UnnamedSamples { event, module, reason, samples: weight.samples, share });
        }
        list.sort_by(|first, second| second.share.percent().total_cmp(&first.share.percent()));
        list
    }

    /// The share of those samples in the event that has the most samples.
    pub fn unnamed_weight(&self, filter: &Filter) -> Option<Share> {
        let (event, total) = self.totals().into_iter().max_by_key(|(_, total)| total.samples)?;
        let unnamed = self.unnamed_samples(filter).into_iter().filter(|it| it.event == event);
        let part = unnamed.fold(0, |sum: u64, it| sum.saturating_add(it.share.part));
        Some(Share { part, whole: total.period })
    }
}
