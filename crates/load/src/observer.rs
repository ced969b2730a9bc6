//! What the caller is told while an input is read.

/// Takes the amount that has been read. It is dropped at the end.
pub type Progress = Box<dyn Fn(u64) + Send + Sync>;

/// How much there is to read.
#[derive(Clone, Copy)]
pub enum Total {
    /// The size of a recording.
    Bytes(u64),
    /// The number of a job's files.
    Files(u64),
}

/// Receives notes, warnings and progress.
pub trait Observer: Sync {
    /// A choice that was made for the user.
    fn note(&self, text: &str);
    /// Something that was skipped or is missing.
    fn warn(&self, text: &str);
    /// Reading starts. `None` if its progress is of no interest.
    fn progress(&self, total: Total) -> Option<Progress>;
}
