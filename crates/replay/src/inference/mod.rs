//! Frames beyond a sample's own copy of the stack. `docs/stacks.md` explains the method.
//!
//! The [`Scout`] sees samples as they arrive, and keeps reading the pages that their stacks need
//! from the running process. A worker later uses a word of those pages only if the [`History`]
//! shows that it had the same value before and after the sample.

mod history;
mod scout;

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;

pub(crate) use self::history::History;
pub(crate) use self::scout::Scout;

/// The memory of the processes being recorded.
pub trait LiveMemory: Sync {
    /// The time on the clock that stamps samples.
    fn now(&self) -> u64;

    /// Fills `out` with equal pieces from each of `addresses`, up to the first that is not mapped,
    /// and returns how many it filled.
    fn read(&self, tid: i32, addresses: &[u64], out: &mut [u8]) -> io::Result<usize>;
}

/// The history of each thread whose stack is being watched.
#[derive(Default)]
pub(crate) struct Histories(Mutex<HashMap<i32, Arc<Mutex<History>>>>);

impl Histories {
    pub fn of(&self, tid: i32) -> Option<Arc<Mutex<History>>> {
        lock(&self.0).get(&tid).cloned()
    }
}

/// A panic on another thread is raised when it is joined, so it need not be raised here too.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
