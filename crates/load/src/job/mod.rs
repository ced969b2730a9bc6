//! The recordings of a cluster job: finding them, and merging them into one profile.
//!
//! A job is a folder with one recording for each rank. [`Inputs`] lists the recordings behind some
//! paths, and [`Inputs::merge`] reads them in parallel. The result can be kept as a [`merged`] file,
//! which is an input like any other.

mod folder;
mod inputs;
pub mod merged;
mod merging;

use std::path::PathBuf;

pub use folder::Launch;
pub use inputs::{Inputs, Part};
pub use merging::{MergeOptions, RankSelection};

/// Why some inputs cannot be merged.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or folder that was named cannot be read.
    #[error("{}: {error}", path.display())]
    Unreadable {
        /// Which.
        path: PathBuf,
        /// Why.
        error: tison_format::Error,
    },
    /// Each input is opened more than once, which a pipe does not allow.
    #[error("{} cannot be merged, since it is no file or folder; save it to a file", .0.display())]
    NotFile(PathBuf),
    /// Two inputs are the same rank of the same run.
    #[error("rank {rank} is given twice, and would count twice; the second is in {}", path.display())]
    Twice {
        /// Which.
        rank: u32,
        /// The later input.
        path: PathBuf,
    },
    /// The folder has other runs only.
    #[error("{} has no step {step}; it has {}", path.display(), steps.join(", "))]
    NoSuchStep {
        /// The folder.
        path: PathBuf,
        /// What was asked for.
        step: String,
        /// What there is.
        steps: Vec<String>,
    },
    /// A merged file is asked for what it does not keep.
    #[error(
        "{} is a merged file, which keeps the stacks of all ranks together, so it cannot serve {what}; \
         `report --ranks` has each rank's functions, and the job's folder has the rest",
        path.display()
    )]
    Merged {
        /// The file.
        path: PathBuf,
        /// What was asked for.
        what: &'static str,
    },
    /// The caller's options do not fit a rank's recording.
    #[error("{}: {reason}", path.display())]
    Options {
        /// The recording.
        path: PathBuf,
        /// Why.
        reason: String,
    },
}

fn unreadable<E: Into<tison_format::Error>>(path: &std::path::Path) -> impl FnOnce(E) -> Error {
    |error| Error::Unreadable { path: path.into(), error: error.into() }
}
