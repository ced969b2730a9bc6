//! What to fold, and how to name it.

use tison_profile::Filter;

/// What to fold, and how to name it. Folded text has its names already, and keeps them.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The event, with or without its modifiers. By default, that of the first sample.
    pub event: Option<String>,
    /// The samples to keep.
    pub filter: Filter,
    /// The name of each stack's first frame.
    pub thread_label: ThreadLabel,
    /// Ends the names of kernel frames with `_[k]`.
    pub mark_kernel: bool,
    /// Ends the names of JIT frames with `_[j]`.
    pub mark_jit: bool,
    /// Adds the address to frames that have no name.
    pub addresses: bool,
    /// Keeps the order of the input, and sums only neighbouring stacks.
    pub in_order: bool,
}

/// The name of each stack's first frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ThreadLabel {
    /// `comm`
    #[default]
    Name,
    /// `comm-pid`
    Pid,
    /// `comm-pid/tid`
    Tid,
}

impl Options {
    pub(crate) fn filters_threads(&self) -> bool {
        let Filter { comms, pids, tids, .. } = &self.filter;
        !(comms.is_empty() && pids.is_empty() && tids.is_empty())
    }

    pub(crate) fn filters_leaves(&self) -> bool {
        !(self.filter.modules.is_empty() && self.filter.symbols.is_empty())
    }

    pub(crate) fn filters(&self) -> bool {
        self.filters_threads() || self.filters_leaves()
    }
}
