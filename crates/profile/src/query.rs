//! What to ask of a profile.

use crate::{EventId, Filter, FunctionId, SortKey};

/// How to group a profile.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// The events to show side by side. Call trees are those of the first.
    pub events: Vec<EventId>,
    /// Samples that agree in all of these are one entry.
    pub keys: Vec<SortKey>,
    /// Threads choose samples. Modules and symbols choose the frames that have entries.
    pub filter: Filter,
    /// Whether a sample also counts towards the totals of its callers.
    pub children: bool,
    /// The direction in which stacks are read.
    pub order: Order,
    /// The functions that [`SortKey::Parent`] looks for.
    pub parents: Vec<FunctionId>,
    /// Whether samples without a parent are left out.
    pub only_with_parent: bool,
    /// Whether addresses without names are left out.
    pub only_named: bool,
}

/// The direction in which a stack is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// From the root to the leaf.
    #[default]
    CallerFirst,
    /// From the leaf to the root.
    CalleeFirst,
}
