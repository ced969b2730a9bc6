//! What can be wrong with a recording.

use std::io;

/// Why a recording cannot be read, or not to its end.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operating system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// There are no bytes at all.
    #[error("the file is empty")]
    Empty,
    /// It does not start with perf's magic number.
    #[error("not a perf.data file")]
    NotRecording,
    /// It was written by a tison whose format this one does not know.
    #[error("it has format version {0}, which is newer than this tison; upgrade tison")]
    TooNew(u32),
    /// A stream describes an event after its first sample, when the [`Header`](crate::Header) is fixed.
    #[error("the stream adds an event after its first sample; save it to a file and read that")]
    LateEvent,
    /// Everything before `offset` was sound.
    #[error("damaged at offset {offset} ({offset:#x}): {what}")]
    Damaged {
        /// From the start of the file.
        offset: u64,
        /// What was found there.
        what: &'static str,
    },
}

/// Bytes that do not have the layout that they should. The caller knows where they were.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

impl Malformed {
    /// The error for a file in which this was found at `offset`.
    pub fn at(self, offset: u64) -> Error {
        Error::Damaged { offset, what: self.0 }
    }
}
