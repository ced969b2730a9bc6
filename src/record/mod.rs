//! Recording: from [`Options`] to a validated plan, a [`run`], and an [`Outcome`].

mod absences;
mod accounting;
mod claim;
mod closing;
mod destination;
mod ending;
pub mod job;
mod opening;
mod options;
mod outcome;
mod output;
mod plan;
mod preamble;
mod rates;
mod rotation;
mod sample_args;
mod session;
mod summary;
mod target_args;
mod trace;
mod transcript;

pub use closing::{Ended, Haste};
pub use destination::{CODE_BUDGET, Destination};
pub use options::{CallGraph, Frequency, Options, parse_call_graph, parse_frequency};
pub use outcome::Outcome;
pub use output::Parcel;
pub use plan::{Copies, Plan};
pub use preamble::own_features;
pub use sample_args::{RingSizes, parse_ring_size};
pub use session::run_under;
pub use target_args::TargetArgs;
pub use trace::TraceArgs;
