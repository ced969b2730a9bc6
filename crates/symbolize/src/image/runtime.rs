//! The names of a runtime's functions in one source file.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use tison_format::{FileIdentity, RuntimeFunction};

use super::process::Process;
use crate::code::SourceFile;
use crate::lock::lock;

/// The kernel tells the start of a process to a tick.
const TICKS: Duration = Duration::from_millis(50);

/// The checksum of a Python file in place of a build-id, if the process `pid` cannot have read another
/// text from it.
pub fn script_identity(path: &str, pid: i32) -> FileIdentity {
    let file = path.ends_with(".py").then(|| SourceFile::read(path.as_ref())).flatten();
    let started = || Process::find(pid).map(|process| process.started + TICKS);
    let unchanged = file.filter(|file| !file.is_newer_than(started()));
    unchanged.map_or(FileIdentity::None, |file| {
        FileIdentity::BuildId(file.checksum().to_be_bytes().into())
    })
}

/// A function's place follows from its name, so that it is the same in every process and rank.
#[derive(Default)]
pub struct RuntimeNames(Mutex<HashMap<u32, Arc<str>>>);

impl RuntimeNames {
    /// The offset at which the function starts. It is added if it is new.
    pub fn offset_of(&self, name: &str) -> u64 {
        let mut names = lock(&self.0);
        let mut place = FixedState::default().hash_one(name) as u32;
        while **names.entry(place).or_insert_with(|| name.into()) != *name {
            place = place.wrapping_add(1);
        }
        u64::from(place) * RuntimeFunction::SIZE
    }

    /// The function at `offset`.
    pub fn name_at(&self, offset: u64) -> Option<Arc<str>> {
        lock(&self.0).get(&u32::try_from(offset / RuntimeFunction::SIZE).ok()?).cloned()
    }
}
