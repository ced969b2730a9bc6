//! Memory that was read while a sampled thread stood still.

/// The words that a sample's stack needs beside the kernel's copy. It is never written to a file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HeldRead {
    /// The sample's thread.
    pub tid: i32,
    /// The sample's time.
    pub time: u64,
    /// Whether the thread was running, and not blocked.
    pub is_of_interrupt: bool,
    /// Each address with its value, sorted.
    pub words: Vec<(u64, u64)>,
}

impl HeldRead {
    /// The word at `address`, if it was read.
    pub fn word(&self, address: u64) -> Option<u64> {
        let index = self.words.binary_search_by_key(&address, |&(address, _)| address).ok()?;
        Some(self.words[index].1)
    }
}
