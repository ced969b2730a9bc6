//! Mistakes in what the user typed.

use std::fmt::Display;

/// A word that cannot be understood. It gets the exit status of an unknown flag.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(String);

/// A [`Usage`] as an error.
pub fn usage(text: impl Display) -> anyhow::Error {
    anyhow::Error::msg(Usage(text.to_string()))
}
