//! Locks that are shared between the pipeline's threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic on another thread is raised when it is joined, so it need not be raised here too.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
