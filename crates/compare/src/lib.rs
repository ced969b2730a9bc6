//! Two sets of profiles: what changed, and how surely. No I/O.

mod result;

pub use result::{
    Basis, Change, Comparison, Counter, Entry, Frame, Interval, Moved, Node, Presence, Side, Tree,
    Verdict,
};
