//! The header and the raw records of a recording, as text in the layouts of perf 6.12.
//!
//! Each function appends to a `String`. Names from the recording are made printable first.

mod attr;
mod data_source;
mod dump;
mod events;
mod fields;
mod header;
mod record;
mod stats;
mod text;
mod topology;
mod trace;

pub use attr::write_attr_block;
pub use data_source::write_data_source;
pub use dump::Dump;
pub use events::{EventDetails, write_event_list};
pub use fields::{RegisterNames, write_branch_flags, write_misc};
pub use header::{HeaderOptions, write_header};
pub use record::write_record;
pub use stats::Stats;
pub use trace::TraceDump;
