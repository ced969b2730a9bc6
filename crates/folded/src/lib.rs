//! Folded stacks, from perf script text, folded text or a profile.
//!
//! Every source ends in one [`Folded`]: the distinct stacks of one event, as lists of names. Text
//! and profiles share the naming rules, so a recording folds to the same lines as its script text.

mod budget;
mod builder;
mod chunks;
mod count;
mod decode;
mod error;
mod model;
mod names;
mod options;
mod origin;
mod plain;
mod profile;
mod script;
mod text;
mod write;

pub use budget::depths_within;
pub use count::Count;
pub use error::Error;
pub use model::{Cost, Folded, Frame, Kind, Measure, Stack, Unreadable};
pub use options::{Options, ThreadLabel, find_event};
pub use profile::from_profile;
pub use text::from_text;
