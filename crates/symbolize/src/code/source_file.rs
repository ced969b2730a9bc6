//! Reading a source file whose path comes from a recording or a binary, and so from anyone.

use std::fs::OpenOptions;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::SystemTime;

use rustix::fs::OFlags;

use crate::text::read_text;

/// A larger file is not read. SQLite's amalgamation has 9 MB.
const LARGEST_SOURCE: u64 = 32 << 20;

/// A source file on this machine.
#[derive(Debug)]
pub struct SourceFile {
    /// Without a byte-order mark, and with `\n` at the end of each line.
    pub text: String,
    modified: Option<SystemTime>,
}

impl SourceFile {
    /// Reads only a regular file that has a size: opening a FIFO blocks, and reading a device or a
    /// file of /proc can act on it.
    pub fn read(path: &Path) -> Option<Self> {
        let about = path.metadata().ok()?;
        if !about.is_file() || !(1..=LARGEST_SOURCE).contains(&about.len()) {
            return None;
        }
        let flags = OFlags::NONBLOCK.bits().cast_signed();
        let file = OpenOptions::new().read(true).custom_flags(flags).open(path).ok()?;
        let text = read_text(file.take(about.len())).ok()?;
        // Compilers count each of these as the end of a line.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        Some(Self { text, modified: about.modified().ok() })
    }

    /// The same for copies that differ only in their line endings.
    pub fn checksum(&self) -> u32 {
        crc32fast::hash(self.text.as_bytes())
    }

    /// Whether it is known to have been written after `built`.
    pub fn is_newer_than(&self, built: Option<SystemTime>) -> bool {
        self.modified.zip(built).is_some_and(|(modified, built)| modified > built)
    }
}
