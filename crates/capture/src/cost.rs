//! What a sample costs the sampled thread on this machine, found by sampling ourselves.
//!
//! It ranges from a microsecond on bare metal to tens of them in a virtual machine.

use std::hint::black_box;
use std::io::ErrorKind;
use std::time::Instant;

use memmap2::MmapMut;
use rustix::param::page_size;
use tison_events::Event;
use tison_format::{Attr, AttrFlags, EventDesc, SampleType};

use crate::error::During;
use crate::ring::Ring;
use crate::sampling::interrupts;
use crate::system::now;
use crate::{Counter, Error, Place, Rate, Sampling, Stacks, negotiate};

const TRIAL: &str = "measure what a sample costs";
const TASK_CLOCK: u64 = 1;
const PAGE_FAULTS: u64 = 2;
/// Holds all of a trial's samples.
const RING_SIZE: usize = 16 << 10;
/// Two readings of the clock are never this many nanoseconds apart unless something intervened.
const SHORTEST_GAP: u64 = 400;

/// In seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Cost {
    /// Without a copy of the stack.
    pub sample: f64,
    /// For each byte of that copy.
    pub byte: f64,
}

/// How long a trial may take.
#[derive(Clone, Copy)]
pub(crate) enum Effort {
    /// Two milliseconds.
    Quick,
    /// Twenty-five. Samples are further apart, as in a real run.
    Careful,
}

impl Cost {
    /// For the costliest kind of sample that `events` take. A timer stands in for a counter.
    pub fn measure(events: &[EventDesc], effort: Effort) -> Result<Self, Error> {
        let any = |is_so: fn(&Attr) -> bool| events.iter().any(|event| is_so(&event.attr));
        let has_chains = any(|attr| attr.sample_type.contains(SampleType::CALLCHAIN));
        let stacks = if has_chains { Stacks::FramePointers } else { Stacks::None };
        let sample = match (any(interrupts), effort) {
            (true, Effort::Quick) => interruption(stacks, 125_000, 16),
            (true, Effort::Careful) => interruption(stacks, 500_000, 48),
            (false, _) => passing_sample(stacks),
        }?;
        Ok(Self { sample, byte: if any(Attr::has_stack_copies) { byte_copy() } else { 0.0 } })
    }

    pub fn of_sample(&self, copied_bytes: f64) -> f64 {
        self.sample + self.byte * copied_bytes
    }
}

/// A software event on the calling thread, still disabled.
fn open(config: u64, period: u64, stacks: Stacks) -> Result<(Counter, Ring), Error> {
    let ring_size = RING_SIZE.max(page_size());
    let flags = AttrFlags::DISABLED;
    let attr = Attr { kind: Attr::TYPE_SOFTWARE, config, flags, ..Attr::default() };
    let mut event = Event { name: "a software event".into(), attr, ..Event::default() };
    let sampling = Sampling { stacks, inherits: false, ..Sampling::new(Rate::Period(period)) };
    sampling.apply(&mut event.attr, ring_size);
    event.attr.sample_max_stack = 16;
    let counter = negotiate(&mut event, Place::HERE, None)?;
    let ring = Ring::map(&counter, ring_size).map_err(|_| Error::LockedMemory)?;
    Ok((counter, ring))
}

/// Watches the clock, and takes the gaps in which samples were stamped.
fn interruption(stacks: Stacks, period: u64, count: u64) -> Result<f64, Error> {
    let (counter, mut ring) = open(TASK_CLOCK, period, stacks)?;
    let mut gaps = Vec::with_capacity(1024);
    counter.enable().during(TRIAL)?;
    let mut last = now();
    let mut left = period * count;
    while left > 0 {
        let time = now();
        if time - last > SHORTEST_GAP {
            gaps.push(last..time);
        }
        // Time without a CPU brings no samples.
        left = left.saturating_sub((time - last).min(period));
        last = time;
    }
    counter.disable().during(TRIAL)?;
    let mut lengths = Vec::new();
    ring.drain(|record| {
        // After the header come the address, and the pid with the tid.
        let time = record.as_chunks().0.get(3).map_or(0, |&word| u64::from_le_bytes(word));
        lengths.extend(gaps.iter().find(|gap| gap.contains(&time)).map(|gap| gap.end - gap.start));
    });
    lengths.sort_unstable();
    // A much longer gap is another program's turn.
    let longest = 2 * lengths.get(lengths.len() / 2).ok_or(ErrorKind::TimedOut).during(TRIAL)?;
    let sum: u64 = lengths.iter().map(|&length| length.min(longest)).sum();
    Ok(sum as f64 / lengths.len() as f64 / 1e9)
}

/// How much longer a page fault takes when it is sampled.
fn passing_sample(stacks: Stacks) -> Result<f64, Error> {
    const FAULTS: usize = 32;
    let typical_fault = || {
        let pages = MmapMut::map_anon(FAULTS * page_size()).during(TRIAL)?;
        let time = |page: &[u8]| {
            let start = now();
            black_box(black_box(page)[0]);
            now() - start
        };
        let mut times: Vec<_> = pages.chunks(page_size()).map(time).collect();
        Ok::<_, Error>(*times.select_nth_unstable(FAULTS / 2).1)
    };
    let (counter, _ring) = open(PAGE_FAULTS, 1, stacks)?;
    let plain = typical_fault()?;
    counter.enable().during(TRIAL)?;
    Ok(typical_fault()?.saturating_sub(plain).max(1) as f64 / 1e9)
}

/// Copying to memory that, like a ring, is too large for the nearest caches.
fn byte_copy() -> f64 {
    let stack = vec![1_u8; 16 << 10];
    let mut ring = vec![1_u8; 2 << 20];
    let time = |space: &mut [u8]| {
        let start = Instant::now();
        space.copy_from_slice(black_box(&stack));
        black_box(space);
        start.elapsed()
    };
    let mut times: Vec<_> = ring.chunks_mut(stack.len()).take(16).map(time).collect();
    times.select_nth_unstable(8).1.as_secs_f64() / stack.len() as f64
}
