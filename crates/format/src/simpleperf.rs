//! The record types that Android's simpleperf adds to the format.

use std::ops::Range;

pub(crate) const KINDS: Range<u32> = 32769..32800;
/// A piece of a record that is too large for perf.
pub(crate) const SPLIT: u32 = 32772;
/// Follows the last piece.
pub(crate) const SPLIT_END: u32 = 32773;
/// Pairs of an event's index and an id.
pub(crate) const EVENT_ID: u32 = 32774;
/// A size, then what perf keeps in the feature of this name.
pub(crate) const TRACING_DATA: u32 = 32777;
