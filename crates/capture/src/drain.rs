//! The thread that empties the rings. It does nothing else, so that it is never late.

use std::hash::{BuildHasher, RandomState};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::Errno;

use crate::Error;
use crate::error::During;
use crate::intake::Intake;
use crate::queue::Sender;
use crate::ring::Ring;
use crate::sampler::{Channel, Source};
use crate::system::now;

const BATCH_NANOSECONDS: u64 = 100_000_000;
/// On average, when the reader looks at stacks while they are still there.
const PROMPT_BATCH_NANOSECONDS: u64 = 4_000_000;
const BATCH_BYTES: usize = 4 << 20;
/// The kernel stamps a record before it publishes it. That takes microseconds, unless the
/// hypervisor takes the CPU away in between.
const PUBLISHING_NANOSECONDS: u64 = 100_000_000;

/// What a run cost and missed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Records that did not fit in a ring. Before Linux 6.0, those at the very end go uncounted.
    pub overflowed: u64,
    /// Samples dropped because the reader fell far behind.
    pub dropped: u64,
    /// Samples whose stack copy was cut because the reader fell behind.
    pub trimmed: u64,
    /// How long the watched tasks were on a CPU while an event was counting.
    pub time_running: Duration,
}

/// The handle of the drain thread.
pub struct Drain {
    stop: Arc<OwnedFd>,
    thread: JoinHandle<Result<Tally, Error>>,
}

impl Drain {
    /// With `enables`, the events are switched on once the thread is there to empty their rings.
    pub(crate) fn spawn(
        channels: Vec<Channel>,
        intake: Intake,
        sender: Sender,
        enables: bool,
        is_prompt: bool,
    ) -> Result<Self, Error> {
        let stop = Arc::new(eventfd(0, EventfdFlags::CLOEXEC).during("create an eventfd")?);
        let (rings, sources): (Vec<_>, Vec<_>) =
            channels.into_iter().map(|channel| (channel.ring, channel.sources)).unzip();
        let sources = Arc::new(sources);
        let worker = Worker {
            ended: vec![0; rings.len()],
            rings,
            sources: Arc::clone(&sources),
            intake,
            sender,
            stop: Arc::clone(&stop),
            is_prompt,
        };
        let builder = thread::Builder::new().name("drain".into());
        let thread = builder.spawn(move || worker.run()).during("start a thread")?;
        if enables {
            let mut sources = sources.iter().flatten();
            sources.try_for_each(|source| source.counter.enable()).during("enable an event")?;
        }
        Ok(Self { stop, thread })
    }

    /// Ends sampling. What is still in the rings goes into a last batch.
    pub fn stop(&self) {
        // Adding 1 to an eventfd cannot fail before it reaches 2^64 - 1.
        let _ = rustix::io::write(&self.stop, &1_u64.to_ne_bytes());
    }

    /// Stops, and waits for the thread.
    pub fn finish(self) -> Result<Tally, Error> {
        self.stop();
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

struct Worker {
    rings: Vec<Ring>,
    /// For each ring, what writes to it.
    sources: Arc<Vec<Vec<Source>>>,
    /// For each ring, how many of its first sources have no task left.
    ended: Vec<usize>,
    intake: Intake,
    sender: Sender,
    stop: Arc<OwnedFd>,
    is_prompt: bool,
}

impl Worker {
    fn run(mut self) -> Result<Tally, Error> {
        let mut last_busy = now();
        let mut due = self.next_batch(last_busy, last_busy);
        while self.wait(due)? {
            let time = now();
            self.empty_rings();
            if time >= due || self.intake.records.len() >= BATCH_BYTES {
                last_busy = if self.intake.records.is_empty() { last_busy } else { time };
                let watermark = time.saturating_sub(PUBLISHING_NANOSECONDS);
                if !self.sender.send(&mut self.intake.records, watermark) {
                    break;
                }
                due = self.next_batch(time, last_busy);
            }
        }
        for source in self.sources.iter().flatten() {
            // An event that cannot be disabled is closed in a moment anyway.
            let _ = source.counter.disable();
        }
        self.empty_rings();
        let tally = self.count_losses();
        self.sender.send(&mut self.intake.records, u64::MAX);
        Ok(tally)
    }

    /// Prompt batches come at uneven intervals, so that they keep no program's rhythm, and thin out
    /// while nothing happens.
    fn next_batch(&self, time: u64, last_busy: u64) -> u64 {
        let jitter = RandomState::new().hash_one(time) % PROMPT_BATCH_NANOSECONDS;
        let prompt = PROMPT_BATCH_NANOSECONDS / 2 + jitter + (time - last_busy) / 16;
        time + if self.is_prompt { prompt.min(BATCH_NANOSECONDS) } else { BATCH_NANOSECONDS }
    }

    /// Sleeps until a ring fills or the time is `due`. False when it is time to stop.
    ///
    /// Any live source of a ring tells when it fills, so one is polled however many there are.
    fn wait(&mut self, due: u64) -> Result<bool, Error> {
        let live = self.sources.iter().zip(&mut self.ended).filter_map(|(sources, ended)| {
            Some((PollFd::new(&sources.get(*ended)?.counter, PollFlags::IN), ended))
        });
        let (mut polled, ended): (Vec<_>, Vec<_>) = live.unzip();
        if polled.is_empty() {
            return Ok(false);
        }
        polled.push(PollFd::new(&self.stop, PollFlags::IN));
        let timeout = Timespec { tv_sec: 0, tv_nsec: due.saturating_sub(now()) as _ };
        match poll(&mut polled, Some(&timeout)) {
            Err(Errno::INTR) => return Ok(true),
            result => result.during("wait for samples")?,
        };
        for (source, ended) in polled.iter().zip(ended) {
            *ended += usize::from(source.revents().intersects(PollFlags::HUP | PollFlags::ERR));
        }
        Ok(polled.last().is_some_and(|stop| stop.revents().is_empty()))
    }

    fn empty_rings(&mut self) {
        let backlog = self.sender.backlog();
        for (index, ring) in self.rings.iter_mut().enumerate() {
            ring.drain(|record| self.intake.take(record, index, backlog));
        }
    }

    fn count_losses(&mut self) -> Tally {
        let mut tally = Tally { trimmed: self.intake.trimmed, ..Tally::default() };
        for event in 0..self.intake.dropped.len() {
            let sources = self.sources.iter().flatten().filter(|source| source.event == event);
            let readings: Vec<_> =
                sources.filter_map(|source| source.counter.read().ok()).collect();
            let exact = readings.iter().filter_map(|reading| reading.lost).reduce(|a, b| a + b);
            let overflowed = exact.unwrap_or(self.intake.reported_lost[event]);
            let dropped = self.intake.dropped[event];
            if overflowed + dropped > 0 {
                self.intake.note_lost(event, overflowed + dropped, now());
            }
            tally.overflowed += overflowed;
            tally.dropped += dropped;
            let running = readings.iter().filter_map(|reading| reading.time_running).sum();
            tally.time_running = tally.time_running.max(Duration::from_nanos(running));
        }
        tally
    }
}
