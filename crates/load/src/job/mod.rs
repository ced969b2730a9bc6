//! The recordings of a cluster job: finding them, and merging them into one profile.
//!
//! A job is a folder with one recording for each rank. [`Inputs`] lists the recordings behind some
//! paths, and `Inputs::merge` reads them in parallel. The result can be kept as a [`merged`] file,
//! which is an input like any other.

mod folder;
mod inputs;
pub mod merged;
mod merging;

use std::path::PathBuf;

pub use folder::Launch;
pub use inputs::{Inputs, Part};
pub(crate) use merging::MergeOptions;
pub use merging::RankSelection;

/// Why a path gives no run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file or folder that was named cannot be read.
    #[error("{}: {error}", path.display())]
    Unreadable {
        /// Which.
        path: PathBuf,
        /// Why.
        error: tison_format::Error,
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
}

fn unreadable<E: Into<tison_format::Error>>(path: &std::path::Path) -> impl FnOnce(E) -> Error {
    |error| Error::Unreadable { path: path.into(), error: error.into() }
}
