//! Recording: from [`Options`] to a validated plan, a [`run`], and an [`Outcome`].

mod claim;
mod closing;
mod destination;
pub mod job;
mod options;
mod outcome;
mod output;
mod plan;
mod rates;
mod rotation;
mod sample_args;
mod session;
mod summary;
mod target_args;
mod trace;
mod transcript;

use std::io::{self, Write};

pub use closing::{Ended, Haste};
pub use destination::{CODE_BUDGET, Destination};
pub use options::{CallGraph, Frequency, Options, parse_call_graph, parse_frequency};
pub use outcome::Outcome;
pub use output::Parcel;
pub use plan::{Copies, Plan};
pub use session::{run, run_under};
pub use target_args::TargetArgs;
pub use trace::TraceArgs;
pub use transcript::{Running, own_features};

pub const DEFAULT_OUTPUT: &str = "perf.data";

/// Writes to standard error. That may be a terminal that has hung up, which must not end the run.
pub fn tell(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}
