//! Finding out which pages of which stacks to watch, and reading them.

use std::io::ErrorKind;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use tison_binary::unwind::Memory;
use tison_format::Sample;

use super::history::{History, PAGE_SIZE, RETENTION};
use super::{Histories, LiveMemory, lock};
use crate::machine::AddressSpace;
use crate::unwind::{StackCopy, StackUnwinder};

/// After each round the scout rests this many times as long as the round took.
const REST_FACTOR: u64 = 4;
const LONGEST_REST: u64 = 25_000_000;
/// For all threads together. A page and its history take 12 KB or more.
const MOST_PAGES: usize = 4096;
/// The outer end of the copy is watched too, since a deeper stack will need it.
const MARGIN: u64 = 16 << 10;

struct Watched {
    history: Arc<Mutex<History>>,
    last_sampled: u64,
    /// Since its pages were last read. Reads of a thread that stands still would agree, and make
    /// a caller that changes all the time look steady.
    has_run: bool,
}

pub(crate) struct Scout<'a> {
    memory: &'a dyn LiveMemory,
    histories: &'a Histories,
    unwinder: StackUnwinder<'a>,
    threads: HashMap<i32, Watched>,
    buffer: Vec<u8>,
    round_start: u64,
    rest_until: u64,
    spare_pages: usize,
    /// Whether the kernel has refused to let a process be read.
    pub was_refused: bool,
}

impl<'a> Scout<'a> {
    pub fn new(
        memory: &'a dyn LiveMemory,
        histories: &'a Histories,
        unwinder: StackUnwinder<'a>,
    ) -> Self {
        Self {
            memory,
            histories,
            unwinder,
            threads: HashMap::default(),
            buffer: Vec::new(),
            round_start: 0,
            rest_until: 0,
            spare_pages: MOST_PAGES,
            was_refused: false,
        }
    }

    /// Reads the watched pages of the threads that were `sampled` since their last read. Returns false,
    /// and does nothing, when it is too soon for another round.
    pub fn start_round(&mut self, sampled: impl Iterator<Item = i32>) -> bool {
        let now = self.memory.now();
        for tid in sampled {
            self.threads
                .entry(tid)
                .and_modify(|thread| (thread.last_sampled, thread.has_run) = (now, true));
        }
        if now < self.rest_until {
            return false;
        }
        self.round_start = now;
        self.spare_pages = MOST_PAGES;
        self.threads.retain(|&tid, thread| {
            let mut history = lock(&thread.history);
            if std::mem::take(&mut thread.has_run) {
                let pages = history.watched(now);
                self.was_refused |=
                    !read_pages(self.memory, tid, &pages, &mut self.buffer, &mut history);
            }
            self.spare_pages = self.spare_pages.saturating_sub(history.len());
            let is_kept = now <= thread.last_sampled + RETENTION && history.len() > 0;
            if !is_kept {
                lock(&self.histories.0).remove(&tid);
            }
            is_kept
        });
        true
    }

    pub fn end_round(&mut self) {
        let now = self.memory.now();
        self.rest_until = now + (REST_FACTOR * (now - self.round_start)).min(LONGEST_REST);
    }

    /// Unwinds a recent sample into the process's memory as it is now, only to learn which pages
    /// that takes. Returns whether the sample's own copy fell short.
    pub fn explore(&mut self, sample: &Sample, copy_size: u32, space: &AddressSpace) -> bool {
        let Some(cursor) = self.unwinder.cursor(sample) else { return false };
        let copy = StackCopy::new(&cursor, sample);
        let Some(missing) =
            self.unwinder.first_missing_address(cursor.clone(), space, &mut copy.clone())
        else {
            return false;
        };

        // The kernel's copy stops at a page that was never touched, unless it has been read.
        let (copy_end, full_end) = (copy.end(), cursor.sp().saturating_add(copy_size.into()));
        let untouched: Vec<u64> = (copy_end..missing.min(full_end)).step_by(PAGE_SIZE).collect();
        let _ = self.memory.read(sample.tid, &untouched, &mut vec![0; untouched.len()]);

        let thread = self.threads.entry(sample.tid).or_insert_with(|| {
            let history = Arc::clone(lock(&self.histories.0).entry(sample.tid).or_default());
            Watched { history, last_sampled: self.round_start, has_run: false }
        });
        let mut memory = Exploring {
            copy,
            live: self.memory,
            tid: sample.tid,
            now: self.round_start,
            history: &mut lock(&thread.history),
            buffer: &mut self.buffer,
            spare_pages: &mut self.spare_pages,
            was_refused: &mut self.was_refused,
        };
        self.unwinder.first_missing_address(cursor, space, &mut memory);
        true
    }
}

/// Reads `pages` into `history`. Returns false if that is not allowed.
fn read_pages(
    memory: &dyn LiveMemory,
    tid: i32,
    mut pages: &[u64],
    buffer: &mut Vec<u8>,
    history: &mut History,
) -> bool {
    while !pages.is_empty() {
        let size = pages.len() * PAGE_SIZE;
        buffer.resize(buffer.len().max(size), 0);
        let start = memory.now();
        let count = match memory.read(tid, pages, &mut buffer[..size]) {
            Ok(count) => count,
            Err(error) => {
                return !matches!(
                    error.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::Unsupported
                );
            }
        };
        let read = start..memory.now();
        for (&page, bytes) in pages[..count].iter().zip(buffer.as_chunks().0) {
            history.note(page, bytes, read.clone());
        }
        // The page after those is no longer mapped.
        pages = pages.get(count + 1..).unwrap_or_default();
    }
    true
}

/// A sample's copy, and beyond it the process's memory. Each page used becomes watched.
struct Exploring<'a> {
    copy: StackCopy<'a>,
    live: &'a dyn LiveMemory,
    tid: i32,
    now: u64,
    history: &'a mut History,
    buffer: &'a mut Vec<u8>,
    spare_pages: &'a mut usize,
    was_refused: &'a mut bool,
}

impl Exploring<'_> {
    fn watch(&mut self, address: u64) -> Option<u64> {
        self.history.want(address, self.now).or_else(|| {
            *self.spare_pages = self.spare_pages.checked_sub(1)?;
            let page = address - address % PAGE_SIZE as u64;
            *self.was_refused |=
                !read_pages(self.live, self.tid, &[page], self.buffer, self.history);
            self.history.want(address, self.now)
        })
    }
}

impl Memory for Exploring<'_> {
    fn read_u64(&mut self, address: u64) -> Option<u64> {
        let copied = self.copy.read_u64(address);
        let is_inner = copied.is_some() && address.saturating_add(MARGIN) < self.copy.end();
        let live = if is_inner { None } else { self.watch(address) };
        copied.or(live)
    }
}
