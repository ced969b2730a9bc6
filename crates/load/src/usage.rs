//! Mistakes in what the user typed.

use std::fmt::{self, Display};

/// A word that cannot be understood. It gets the exit status of an unknown flag.
#[derive(Debug)]
pub struct Usage(String);

impl Display for Usage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// A [`Usage`] as an error.
pub fn usage(text: impl Display) -> anyhow::Error {
    anyhow::Error::msg(Usage(text.to_string()))
}
