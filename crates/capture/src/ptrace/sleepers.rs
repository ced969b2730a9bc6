//! The waits of threads where there are no switch records.
//!
//! The scheduler's totals give a thread's time on a CPU and in line for one, and the rest is
//! blocked. Each look that finds it blocked stands for the time since the look before.

use std::collections::HashMap;
use std::sync::Arc;

use tison_profile::ThreadState;

use super::census::Thread;
use super::ledger::Usage;
use crate::Refusal;
use crate::waits::{Catch, Catcher, Found, Piece};

const MILLISECOND: u64 = 1_000_000;
/// A wait that goes on is written this often, or once in the second many looks if that is longer.
const FLUSH_INTERVAL: u64 = 100 * MILLISECOND;
const LOOKS_IN_FLUSH: u64 = 30;
/// Blocked time beyond this many looks belongs to waits that were missed.
const MOST_OWED_LOOKS: u64 = 16;

/// Times are in nanoseconds.
struct Sleeper {
    /// Its totals when it was first seen, and at the last look.
    first: Usage,
    last: Usage,
    /// What has been given to waits, or to waiting for a CPU.
    blocked: u64,
    ready: u64,
    /// The wait that it was last found in, with the part that has not been written.
    wait: Option<(Arc<Catch>, u64)>,
    new_address: Option<u64>,
}

impl Sleeper {
    fn end_wait(&mut self, pieces: &mut Vec<Piece>) {
        let wait = self.wait.take();
        pieces.extend(wait.map(|(catch, length)| piece(catch.state, length, Some(catch))));
    }

    /// It is exact only while the thread is blocked, since the totals lag otherwise.
    fn owed(&self, stopped: u64) -> u64 {
        let [first, last] =
            [self.first, self.last].map(|it| it.time.saturating_sub(it.running + it.queued));
        last.saturating_sub(first + stopped + self.blocked)
    }
}

/// The journal gives it its time.
fn piece(state: ThreadState, length: u64, catch: Option<Arc<Catch>>) -> Piece {
    Piece { time: 0, length, state, catch }
}

pub(super) struct Sleepers {
    catcher: Catcher,
    threads: HashMap<i32, Sleeper>,
}

impl Sleepers {
    pub fn new(catcher: Catcher) -> Self {
        Self { catcher, threads: HashMap::new() }
    }

    pub fn refusal(&self) -> Option<Refusal> {
        self.catcher.refusal.clone()
    }

    /// Takes a look that found `usage`, and gives what is to be written.
    pub fn see(&mut self, thread: &Thread, usage: Usage, is_runnable: bool) -> Vec<Piece> {
        let first = thread.first_usage;
        let new =
            || Sleeper { first, last: first, blocked: 0, ready: 0, wait: None, new_address: None };
        let sleeper = self.threads.entry(thread.tid).or_insert_with(new);
        let interval = usage.time.saturating_sub(std::mem::replace(&mut sleeper.last, usage).time);
        // The time for which we stopped it is no wait of its own.
        let stopped = thread.ledger().all_stopped;
        let mut pieces = Vec::new();
        let ready =
            (usage.queued.saturating_sub(first.queued) + stopped).saturating_sub(sleeper.ready);
        if ready >= 10 * MILLISECOND {
            sleeper.ready += ready;
            pieces.push(piece(ThreadState::Ready, ready, None));
        }
        let found =
            if is_runnable { Found::Runnable } else { self.catcher.look(thread.pid, thread.tid) };
        match found {
            Found::Unchanged => {}
            Found::Blocked(catch) => {
                sleeper.end_wait(&mut pieces);
                sleeper.new_address = Some(catch.stack.ip);
                sleeper.wait = Some((catch.into(), 0));
            }
            Found::Refused => sleeper.end_wait(&mut pieces),
            Found::Runnable | Found::Gone => {
                sleeper.end_wait(&mut pieces);
                return pieces;
            }
        }

        let owed = sleeper.owed(stopped);
        let missed = owed.saturating_sub((MOST_OWED_LOOKS * interval).max(FLUSH_INTERVAL));
        if missed > FLUSH_INTERVAL {
            sleeper.blocked += missed;
            pieces.push(piece(ThreadState::Other, missed, None));
        }
        if let Some((catch, length)) = &mut sleeper.wait {
            // More would give it the time of the waits that are too short to be caught.
            let share = owed.min(interval);
            sleeper.blocked += share;
            *length += share;
            if *length >= FLUSH_INTERVAL.max(LOOKS_IN_FLUSH * interval) {
                pieces.push(piece(catch.state, std::mem::take(length), Some(Arc::clone(catch))));
            }
        }
        pieces
    }

    /// Where the thread is blocked, if the last look was the first to find it there.
    pub fn new_address(&mut self, tid: i32) -> Option<u64> {
        self.threads.get_mut(&tid)?.new_address.take()
    }

    /// What is left to write for a thread that has ended, or at the end of the run.
    pub fn end(&mut self, thread: &Thread) -> Vec<Piece> {
        self.catcher.forget(thread.tid);
        let mut pieces = Vec::new();
        let Some(mut sleeper) = self.threads.remove(&thread.tid) else { return pieces };
        let stopped = thread.ledger().all_stopped;
        sleeper.end_wait(&mut pieces);
        let queued = sleeper.last.queued.saturating_sub(sleeper.first.queued);
        pieces.push(piece(
            ThreadState::Ready,
            (queued + stopped).saturating_sub(sleeper.ready),
            None,
        ));
        // Less than a tick of the scheduler may be time on a CPU that it has not counted yet.
        let owed = Some(sleeper.owed(stopped)).filter(|&owed| owed > 10 * MILLISECOND);
        pieces.extend(owed.map(|owed| piece(ThreadState::Other, owed, None)));
        pieces
    }
}
