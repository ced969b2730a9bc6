//! What to fold, and how to name it.

use tison_profile::Filter;

use crate::Error;

/// What to fold, and how to name it. Folded text has its names already, and keeps them.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The event, with or without its modifiers. By default, that of the first sample.
    pub event: Option<String>,
    /// The samples to keep.
    pub filter: Filter,
    /// The name of each stack's first frame.
    pub thread_label: ThreadLabel,
    /// Gives each thread of a wall-clock profile a first frame of its own.
    pub parts_waiting_threads: bool,
    /// Puts the command line of each process before that frame. Only a profile has them.
    pub command_lines: bool,
    /// Keeps names as the recording or the script text has them. Otherwise they lose what the
    /// FlameGraph scripts drop, and can be written as folded text.
    pub keeps_names: bool,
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
}

/// The index of the event with that name, or else of the only one that has it before its modifiers.
pub fn find_event(names: Vec<String>, wanted: &str) -> Result<usize, Error> {
    if let Some(exact) = names.iter().position(|name| name == wanted) {
        return Ok(exact);
    }
    let mut close = (0..names.len()).filter(|&index| {
        names[index].strip_prefix(wanted).is_some_and(|rest| rest.starts_with([':', '/']))
    });
    match (close.next(), close.next()) {
        (Some(only), None) => Ok(only),
        _ => Err(Error::NoSuchEvent { wanted: wanted.to_owned(), events: names }),
    }
}
