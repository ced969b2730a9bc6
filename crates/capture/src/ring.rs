//! The buffer through which the kernel hands over records.
#![expect(unsafe_code, reason = "the kernel writes to this memory while we read it")]

use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::{io, slice};

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page as Page;
use rustix::param::page_size;
use tison_format::{TimeConversion, kind};

use crate::Counter;
use crate::system::lock;

const LOCK: usize = offset_of!(Page, lock);
const CAPABILITIES: usize = offset_of!(Page, __bindgen_anon_1);
/// The counters' width, then the shift and the multiplier.
const TIME_SCALE: usize = offset_of!(Page, pmc_width);
const TIME_ZERO: usize = offset_of!(Page, time_zero);
const DATA_HEAD: usize = offset_of!(Page, data_head);
const DATA_TAIL: usize = offset_of!(Page, data_tail);

/// A page of control words, then the data.
pub(crate) struct Ring {
    shared: Arc<Shared>,
    /// A record that wraps around the end is put together here.
    joined: Vec<u8>,
}

struct Shared {
    map: MmapRaw,
    /// The tail moves only under this lock.
    tail_lock: Mutex<()>,
}

/// The word at an offset in a mapping.
fn word(map: &MmapRaw, offset: usize) -> &AtomicU64 {
    assert!(offset.is_multiple_of(8) && offset < map.len());
    // SAFETY: it is aligned and mapped. Words that the kernel may write are only used atomically,
    // and those of a read-only mapping only by relaxed loads.
    unsafe { AtomicU64::from_ptr(map.as_mut_ptr().add(offset).cast()) }
}

impl Ring {
    /// `size` is a power of two, of at least a page.
    pub fn map(counter: &Counter, size: usize) -> io::Result<Self> {
        let descriptor = counter.as_fd().as_raw_fd();
        MmapOptions::new().len(page_size() + size).map_raw(descriptor).map(Self::new)
    }

    #[cfg(test)]
    pub fn in_memory() -> Self {
        Self::new(MmapOptions::new().len(2 * page_size()).map_anon().unwrap().into())
    }

    fn new(map: MmapRaw) -> Self {
        Self { shared: Arc::new(Shared { map, tail_lock: Mutex::new(()) }), joined: Vec::new() }
    }

    pub fn mapped_size(&self) -> usize {
        self.shared.map.len()
    }

    /// The control word at an offset in the first page.
    pub fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset < page_size());
        word(&self.shared.map, offset)
    }

    pub fn view(&self) -> RingView {
        RingView { shared: Arc::clone(&self.shared), seen: AtomicU64::new(0) }
    }

    /// How the kernel's own clock follows the time stamp counter, if it does.
    pub fn time_conversion(&self) -> Option<TimeConversion> {
        const HAS_TIME_ZERO: u64 = 1 << 4;
        let read = |offset| self.word(offset).load(Ordering::Acquire);
        // The lock counts each start and end of an update.
        let [_, capabilities, scale, zero, _] = loop {
            let words = [LOCK, CAPABILITIES, TIME_SCALE, TIME_ZERO, LOCK].map(read);
            if words[0] == words[4] && words[0] & 1 == 0 {
                break words;
            }
        };
        let shift = scale >> 16 & 0xffff;
        let multiplier = scale >> 32;
        (capabilities & HAS_TIME_ZERO != 0 && multiplier != 0).then_some(TimeConversion {
            shift,
            multiplier,
            zero,
        })
    }

    /// Shows each waiting record to `visit`, then gives their space back to the kernel.
    pub fn drain(&mut self, mut visit: impl FnMut(&[u8])) {
        let tail = self.word(DATA_TAIL).load(Ordering::Relaxed);
        let head = self.word(DATA_HEAD).load(Ordering::Acquire);
        // SAFETY: the kernel does not write between the tail and the head until the tail moves.
        let [first, second] =
            unsafe { bytes_before(&self.shared.map, page_size(), head, head.wrapping_sub(tail)) };
        visit_records(first, second, &mut self.joined, &mut visit);
        let _moving = lock(&self.shared.tail_lock);
        self.word(DATA_TAIL).store(head, Ordering::Release);
    }
}

/// Lets a second thread look at the records in a ring, and leave them there.
pub(crate) struct RingView {
    shared: Arc<Shared>,
    /// The position up to which it has looked.
    seen: AtomicU64,
}

impl RingView {
    /// The first thing that `visit` finds in the samples that have come since the last look, and
    /// have not been drained.
    pub fn find_sample<T>(&self, mut visit: impl FnMut(&[u8]) -> Option<T>) -> Option<T> {
        let _fixed = lock(&self.shared.tail_lock);
        let [tail, head] = self.bounds();
        let start = self.seen.swap(head, Ordering::Relaxed).max(tail);
        // SAFETY: the bytes lie between the tail and the head, and the tail cannot move.
        let [first, second] =
            unsafe { bytes_before(&self.shared.map, page_size(), head, head - start) };
        let mut result = None;
        visit_records(first, second, &mut Vec::new(), &mut |record| {
            if result.is_none() && record.starts_with(&kind::SAMPLE.to_le_bytes()) {
                result = visit(record);
            }
        });
        result
    }

    pub fn is_half_full(&self) -> bool {
        let [tail, head] = self.bounds();
        head - tail >= self.size() / 2
    }

    /// Whether a quarter of a ring has come since the last look.
    pub fn is_behind(&self) -> bool {
        self.bounds()[1].saturating_sub(self.seen.load(Ordering::Relaxed)) >= self.size() / 4
    }

    fn size(&self) -> u64 {
        (self.shared.map.len() - page_size()) as u64
    }

    fn bounds(&self) -> [u64; 2] {
        [DATA_TAIL, DATA_HEAD].map(|offset| word(&self.shared.map, offset).load(Ordering::Acquire))
    }
}

/// The `length` bytes up to the position `end` of the ring that fills `map` from `start` on, or as
/// many as it holds: those before it wraps, and those after.
///
/// # Safety
///
/// Nothing may write to those bytes while they are borrowed.
pub(crate) unsafe fn bytes_before(
    map: &MmapRaw,
    start: usize,
    end: u64,
    length: u64,
) -> [&[u8]; 2] {
    let size = map.len().checked_sub(start).expect("the ring starts in its mapping");
    let length = length.min(size as u64) as usize;
    let offset = end.wrapping_sub(length as u64) as usize % size;
    let before_wrap = length.min(size - offset);
    // SAFETY: both parts lie in the mapping.
    [(offset, before_wrap), (0, length - before_wrap)].map(|(offset, length)| unsafe {
        slice::from_raw_parts(map.as_ptr().add(start + offset), length)
    })
}

/// A ring of one page that the kernel overwrites without end. It keeps its event open.
pub(crate) struct Odometer(MmapRaw);

impl Odometer {
    pub fn map(counter: &Counter) -> io::Result<Self> {
        let descriptor = counter.as_fd().as_raw_fd();
        MmapOptions::new().len(2 * page_size()).map_raw_read_only(descriptor).map(Self)
    }

    /// How many bytes were ever written to it.
    pub fn bytes(&self) -> u64 {
        word(&self.0, DATA_HEAD).load(Ordering::Relaxed)
    }

    /// The word at a position among those bytes, unless a later one has taken its place.
    pub fn word_at(&self, position: u64) -> u64 {
        word(&self.0, page_size() + position as usize % page_size()).load(Ordering::Relaxed)
    }
}

/// Visits the records in `first` followed by `second`. Records are aligned, so no header is split.
fn visit_records(first: &[u8], second: &[u8], joined: &mut Vec<u8>, visit: &mut impl FnMut(&[u8])) {
    let mut current = first;
    let mut next = second;
    loop {
        if current.is_empty() {
            current = std::mem::take(&mut next);
        }
        let Some(&[.., low, high]) = current.first_chunk::<8>() else { return };
        let size = usize::from(u16::from_le_bytes([low, high])).max(8);
        if let Some((record, rest)) = current.split_at_checked(size) {
            visit(record);
            current = rest;
            continue;
        }
        let Some((end, rest)) = next.split_at_checked(size - current.len()) else { return };
        joined.clear();
        joined.extend_from_slice(current);
        joined.extend_from_slice(end);
        visit(joined);
        current = rest;
        next = &[];
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn records_are_whole_wherever_the_ring_wraps() {
        let record = |size: u8| [vec![9, 0, 0, 0, 0, 0, size, 0], (8..size).collect()].concat();
        let records = [record(24), record(8), record(40)];
        let bytes = records.concat();
        for wrap in (0..=bytes.len()).step_by(8) {
            let mut seen = Vec::new();
            let mut visit = |record: &[u8]| seen.push(record.to_vec());
            super::visit_records(&bytes[..wrap], &bytes[wrap..], &mut Vec::new(), &mut visit);
            assert_eq!(seen, records, "wrapped at {wrap}");
        }
    }
}
