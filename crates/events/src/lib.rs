//! Event names to perf_event attrs.
//!
//! A [`Catalog`] knows one machine's PMUs, tracepoints and vendor tables. It reads what follows
//! `-e` and `-M`, and says only what to count. How to sample it, and whether this user can, is for
//! the code that opens the event.

mod breakpoint;
mod catalog;
mod cpu;
mod error;
mod event;
mod generic;
mod grouping;
mod json;
mod listing;
mod lists;
mod metrics;
mod modifiers;
mod pattern;
mod pmu;
mod pt;
mod resolve;
mod suggest;
mod syntax;
mod tables;
mod terms;
mod tracefs;

pub use catalog::{Catalog, Settings};
pub use error::Error;
pub use event::{CallGraph, Event, Group, Overrides, Tool, Tracepoint, set_filter};
pub use listing::{Entry, Kind};
pub use lists::EventList;
pub use metrics::{Figure, Metric};
pub use pattern::Pattern;
pub use pt::ProcessorTrace;
