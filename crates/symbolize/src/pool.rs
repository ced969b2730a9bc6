//! How many threads work is shared among. The system may refuse any of them.

use std::sync::mpsc::{self, Sender};
use std::{io, thread};

use rayon::{ThreadBuilder, ThreadPoolBuilder};
use rustix::process::{Resource, getrlimit};

/// More would mostly wait for the serial stages, on a login node that others share.
const MOST_SHARED_THREADS: usize = 16;
/// Several pools work at once, and `ulimit -u` counts the user's other programs too.
const PART_OF_THE_LIMIT: u64 = 8;

/// How many threads to start for work that can use `most`. It is 0 on a thread of a pool, which may
/// be that pool's only one, and must not wait for others that need it.
pub fn worker_count(most: usize) -> usize {
    if rayon::current_thread_index().is_some() {
        return 0;
    }
    let cpus = thread::available_parallelism().map_or(1, usize::from);
    count_within(most, cpus, getrlimit(Resource::Nproc).current)
}

fn count_within(most: usize, cpus: usize, task_limit: Option<u64>) -> usize {
    let share = task_limit.map_or(usize::MAX, |limit| (limit / PART_OF_THE_LIMIT) as usize);
    most.min(cpus).min(share).max(1)
}

/// Starts the pool that parallel iterators use. If no thread can be started, it is the caller alone.
pub fn start_shared_pool() {
    let waiting = waiting_threads(MOST_SHARED_THREADS);
    let builder = ThreadPoolBuilder::new().num_threads(waiting.len().max(1));
    // Either fails only if there is a pool already.
    let _ = match waiting.is_empty() {
        true => builder.use_current_thread().build_global(),
        false => builder.spawn_handler(hand_over(waiting)).build_global(),
    };
}

/// In a pool of its own, quick work does not queue behind slow work. A module takes one thread, and
/// few modules take long. Without `lines` none does.
pub fn in_own_pool<T: Send>(lines: bool, work: impl FnOnce() -> T + Send) -> Option<T> {
    let waiting = waiting_threads(if lines { 8 } else { 2 });
    if waiting.is_empty() {
        return rayon::current_thread_index().map(|_| work());
    }
    let builder = ThreadPoolBuilder::new().num_threads(waiting.len());
    Some(builder.spawn_handler(hand_over(waiting)).build().ok()?.install(work))
}

/// A pool fails as a whole if one of its threads is refused, so they are started first.
fn waiting_threads(most: usize) -> Vec<Sender<ThreadBuilder>> {
    let start = |_| {
        let (send, role) = mpsc::channel();
        thread::Builder::new().spawn(move || role.recv().map(ThreadBuilder::run).is_ok()).ok()?;
        Some(send)
    };
    (0..worker_count(most)).map_while(start).collect()
}

fn hand_over(waiting: Vec<Sender<ThreadBuilder>>) -> impl FnMut(ThreadBuilder) -> io::Result<()> {
    move |role| waiting[role.index()].send(role).map_err(|_| io::ErrorKind::BrokenPipe.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_is_bounded_by_the_cpus_and_by_the_limit_on_tasks() {
        let counts = |limit| [2, 128, 256, 768].map(|cpus| count_within(16, cpus, limit));
        assert_eq!(counts(None), [2, 16, 16, 16]);
        assert_eq!(counts(Some(200)), [2, 16, 16, 16]);
        assert_eq!(counts(Some(32)), [2, 4, 4, 4]);
        assert_eq!(counts(Some(1)), [1; 4]);
    }
}
