//! From a [`Config`] to a [`Plan`], and from the counters that it opens to a [`Run`](crate::Run).

mod child;
mod config;
mod notes;
mod plan;
mod table;

pub use child::ChildCounters;
pub use config::{Aggregation, Config};
pub use notes::Notes;
pub use plan::{Plan, has_ended};
pub use table::CounterTable;
