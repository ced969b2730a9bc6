//! What a source of records gives at one time.

use bytes::Bytes;

use crate::{HeldRead, RawRecord};

/// Records from the running kernel, on their way from the rings to a reader.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    /// Whole little-endian records, not sorted by time.
    pub records: Bytes,
    /// Samples whose copies of the stack outgrow a record. Only their chains can be written.
    pub oversized: Vec<RawRecord>,
    /// For samples of this batch or of earlier ones.
    pub held: Vec<HeldRead>,
    /// No later batch has a record from before this time.
    pub watermark: u64,
}

impl Batch {
    /// In bytes.
    pub fn size(&self) -> usize {
        let oversized: usize = self.oversized.iter().map(|sample| sample.bytes.len()).sum();
        let held: usize = self
            .held
            .iter()
            .map(|read| size_of_val(&*read.beyond.words) + size_of_val(&*read.beyond.frames))
            .sum();
        self.records.len() + oversized + held
    }
}
