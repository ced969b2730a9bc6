//! Functions that have no machine code of their own, such as an interpreter's.
//!
//! Each gets a range of addresses that no process can have. An `MMAP` record for that range carries
//! its name, so the name is in the data from its first use: perf reads it, and so does any reader
//! of a stream or of a file whose recorder was killed.

use std::borrow::Cow;

use crate::{Attr, CpuMode, Mmap, SampleId};

/// Above the addresses of user space, and below those that perf takes for the kernel's.
const FIRST_ADDRESS: u64 = 1 << 60;
/// Each line has two addresses, since a caller is looked up one byte before its own.
const RANGE_SIZE: u64 = 1 << 24;
const PATH_PREFIX: &str = "[function] ";
const READ_AND_EXECUTE: u32 = 5;

/// A function of a runtime, in one process.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuntimeFunction<'a> {
    /// Chosen by the source. It never stands for another function in that process.
    pub id: u32,
    /// As the runtime's users know it.
    pub name: Cow<'a, str>,
    /// Its source file, or empty.
    pub file: Cow<'a, str>,
}

impl<'a> RuntimeFunction<'a> {
    /// The first of its addresses.
    pub fn start(&self) -> u64 {
        FIRST_ADDRESS + u64::from(self.id) * RANGE_SIZE
    }

    /// What stands for one of its lines in a call chain. Line 0 is unknown, as are those past 8 million.
    pub fn address(&self, line: u32) -> u64 {
        let offset = 2 * u64::from(line);
        self.start() + if offset < RANGE_SIZE { offset + 1 } else { 1 }
    }

    /// The id and the line that an address stands for, if it is in such a function.
    pub fn locate(address: u64) -> Option<(u32, u32)> {
        let offset = address.checked_sub(FIRST_ADDRESS)?;
        Some(((offset / RANGE_SIZE).try_into().ok()?, (offset % RANGE_SIZE / 2) as u32))
    }

    /// Appends the record that must come before the first sample in it. `stamp` names the process.
    pub fn encode(&self, attr: &Attr, stamp: &SampleId, out: &mut Vec<u8>) {
        let (pid, tid) = stamp.thread.unwrap_or_default();
        let path = format!("{PATH_PREFIX}{}\t{}", self.name.replace('\t', " "), self.file);
        let mmap = Mmap {
            mode: CpuMode::User,
            pid,
            tid,
            start: self.start(),
            length: RANGE_SIZE,
            protection: READ_AND_EXECUTE,
            path: path.as_bytes(),
            ..Mmap::default()
        };
        mmap.encode(attr, stamp, out);
    }

    /// The function that `mmap` announces, if it is such a record.
    pub fn of(mmap: &Mmap<'a>) -> Option<Self> {
        let (id, _) = Self::locate(mmap.start)?;
        let mut parts =
            mmap.path.strip_prefix(PATH_PREFIX.as_bytes())?.splitn(2, |&it| it == b'\t');
        let name = String::from_utf8_lossy(parts.next()?);
        let file = String::from_utf8_lossy(parts.next().unwrap_or_default());
        Some(Self { id, name, file })
    }
}
