//! The AUX area: a ring of trace bytes that the processor writes, beside a ring of records.
#![expect(unsafe_code, reason = "the processor writes to this memory while we read it")]

use std::io;
use std::mem::offset_of;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::Ordering;

use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::bindings::perf_event_mmap_page as Page;

use crate::Counter;
use crate::ring::{Ring, bytes_before};

const AUX_HEAD: usize = offset_of!(Page, aux_head);
const AUX_TAIL: usize = offset_of!(Page, aux_tail);
const AUX_OFFSET: usize = offset_of!(Page, aux_offset);
const AUX_SIZE: usize = offset_of!(Page, aux_size);
/// With the same head and so many equal bytes before it, a snapshot has nothing new.
const FINGERPRINT: usize = 4096;

/// Trace bytes, and their position in all that the ring has held.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Piece {
    pub offset: u64,
    pub bytes: Vec<u8>,
}

/// Its control words are in the first page of a [`Ring`], which each method takes.
pub(super) struct Area {
    map: MmapRaw,
    /// The end of the last snapshot.
    fingerprint: Option<Piece>,
}

impl Area {
    /// `size` is a power of two, of at least a page. The kernel overwrites an area that we cannot
    /// write to, and else stops tracing when it is full.
    pub fn map(counter: &Counter, ring: &Ring, size: usize, overwrites: bool) -> io::Result<Self> {
        let offset = ring.mapped_size() as u64;
        ring.word(AUX_OFFSET).store(offset, Ordering::Relaxed);
        ring.word(AUX_SIZE).store(size as u64, Ordering::Relaxed);
        let mut options = MmapOptions::new();
        let descriptor = counter.as_fd().as_raw_fd();
        options.offset(offset).len(size);
        let map = match overwrites {
            true => options.map_raw_read_only(descriptor),
            false => options.map_raw(descriptor),
        };
        Ok(Self { map: map?, fingerprint: None })
    }

    /// Takes what is new, and gives its space back.
    pub fn drain(&self, ring: &Ring) -> Option<Piece> {
        let head = ring.word(AUX_HEAD).load(Ordering::Acquire);
        let new = head.wrapping_sub(ring.word(AUX_TAIL).load(Ordering::Relaxed));
        let piece = self.before(head, new)?;
        ring.word(AUX_TAIL).store(head, Ordering::Release);
        Some(piece)
    }

    /// Copies the newest bytes, while tracing is off. The head of an area that is overwritten does
    /// not count its laps, so only the bytes beyond it tell whether it has been round.
    pub fn snapshot(&mut self, ring: &Ring, most: usize) -> Option<Piece> {
        let size = self.map.len() as u64;
        let head = ring.word(AUX_HEAD).load(Ordering::Acquire) % size;
        let beyond = self.before(size, (size - head).min(FINGERPRINT as u64))?;
        let has_wrapped = beyond.bytes.iter().any(|&byte| byte != 0);
        let end = if has_wrapped { head + size } else { head };
        let fingerprint = self.before(end, end.min(FINGERPRINT as u64));
        if fingerprint == self.fingerprint {
            return None;
        }
        self.fingerprint = fingerprint;
        self.before(end, end.min(most as u64))
    }

    /// The `length` bytes up to `end`, or as many as the area holds. `None` for no bytes.
    fn before(&self, end: u64, length: u64) -> Option<Piece> {
        // SAFETY: the bytes are between the tail and the head, or tracing is off.
        let bytes = unsafe { bytes_before(&self.map, 0, end, length) }.concat();
        (!bytes.is_empty()).then(|| Piece { offset: end.wrapping_sub(bytes.len() as u64), bytes })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SIZE: usize = 8192;

    /// An area in plain memory, and the part of the processor that fills it.
    struct Rig {
        ring: Ring,
        area: Area,
        stream: Vec<u8>,
    }

    impl Rig {
        fn new() -> Self {
            let map = MmapOptions::new().len(SIZE).map_anon().unwrap().into();
            Self { ring: Ring::in_memory(), area: Area { map, fingerprint: None }, stream: vec![] }
        }

        fn write(&mut self, count: usize) {
            for position in self.stream.len()..self.stream.len() + count {
                self.stream.push((position % 251 + 1) as u8);
                // SAFETY: the position lies in the mapping, which nothing else uses now.
                unsafe { *self.area.map.as_mut_ptr().add(position % SIZE) = self.stream[position] };
            }
            self.ring.word(AUX_HEAD).store(self.stream.len() as u64, Ordering::Release);
        }

        /// Writes, and takes a snapshot with the head as the kernel gives it then.
        fn snapshot_after(&mut self, count: usize, most: usize) -> Option<Vec<u8>> {
            self.write(count);
            self.ring.word(AUX_HEAD).store((self.stream.len() % SIZE) as u64, Ordering::Release);
            self.area.snapshot(&self.ring, most).map(|piece| piece.bytes)
        }

        fn last(&self, count: usize) -> Vec<u8> {
            self.stream[self.stream.len() - count..].to_vec()
        }
    }

    #[test]
    fn pieces_are_whole_wherever_the_area_wraps_and_their_space_is_returned() {
        let mut rig = Rig::new();
        for count in [1, 5000, 3191, SIZE, 7, SIZE, SIZE - 1, 4099] {
            let offset = rig.stream.len() as u64;
            rig.write(count);
            assert_eq!(rig.area.drain(&rig.ring), Some(Piece { offset, bytes: rig.last(count) }));
            assert_eq!(rig.ring.word(AUX_TAIL).load(Ordering::Relaxed), offset + count as u64);
            assert_eq!(rig.area.drain(&rig.ring), None);
        }
    }

    #[test]
    fn bytes_that_were_overwritten_show_as_a_jump_in_the_offset() {
        let mut rig = Rig::new();
        rig.write(SIZE + 300);
        assert_eq!(rig.area.drain(&rig.ring), Some(Piece { offset: 300, bytes: rig.last(SIZE) }));
    }

    #[test]
    fn a_snapshot_holds_the_newest_bytes_and_is_not_repeated() {
        let mut rig = Rig::new();
        assert_eq!(rig.snapshot_after(0, SIZE), None);
        assert_eq!(rig.snapshot_after(100, SIZE), Some(rig.last(100)));
        assert_eq!(rig.snapshot_after(0, SIZE), None);
        assert_eq!(rig.snapshot_after(SIZE - 100, SIZE), Some(rig.last(SIZE)));
        assert_eq!(rig.snapshot_after(300, SIZE), Some(rig.last(SIZE)));
        assert_eq!(rig.snapshot_after(3 * SIZE, 1000), Some(rig.last(1000)));
        assert_eq!(rig.snapshot_after(0, SIZE), None);
    }
}
