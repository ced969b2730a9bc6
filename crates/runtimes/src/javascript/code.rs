//! Optimised code: which functions were inlined at an address.

use std::collections::BTreeMap;

use super::heap::Heap;
use super::layout::{ARRAY_DATA, CODE_START, CODE_STREAM, STREAM_CODE};

const ALIGNMENT: usize = 16;
const CHUNK: u64 = 4096;
const LARGEST_CODE: u64 = 256 << 10;
const LARGEST_TABLE: usize = 256 << 10;
const MOST_BYTES: usize = 8 << 20;
const MOST_INLINED: usize = 64;
const INLINING_SIZE: u64 = 16;

/// A `SharedFunctionInfo`, with a position in its script.
pub(super) type Scope = (u64, Option<u32>);

struct Code {
    /// The addresses of the `Code` and of its table, which tell it from later code at its place.
    identity: [u64; 2],
    start: u64,
    /// The last address that was found to be in it.
    last: u64,
    /// Each offset with its source position.
    positions: Vec<(u64, u64)>,
}

/// By the address of their instruction streams.
#[derive(Default)]
pub(super) struct Codes {
    known: BTreeMap<u64, Code>,
    bytes: usize,
}

impl Codes {
    /// Innermost first. `None` unless `address` is in optimised code.
    pub fn scopes(&mut self, address: u64, heap: &mut Heap) -> Option<Vec<Scope>> {
        let known = self.known.range(..=address).next_back();
        let known = known.filter(|&(&stream, code)| {
            address <= code.last && identity(stream, heap) == Some(code.identity)
        });
        let stream = known.map(|(&stream, _)| stream).or_else(|| self.find(address, heap))?;
        let code = self.known.get(&stream)?;

        let layout = heap.layout;
        let (data, _) = heap.child(code.identity[0], layout.deopt_data)?;
        let outer = shared(heap.element(data, layout.shared_index)?, heap)?;
        let offset = address.checked_sub(code.start)?;
        let before = &code.positions[..code.positions.partition_point(|entry| entry.0 <= offset)];
        let mut position = before.last().map_or(0, |entry| entry.1);
        // Both fields count from 1, so that 0 stands for none.
        let in_script = |position: u64| ((position >> 1) as u32 & ((1 << 30) - 1)).checked_sub(1);
        let mut scopes = Vec::new();
        while let Some(inlining) = (position >> 31 & 0xffff).checked_sub(1) {
            (scopes.len() < MOST_INLINED).then_some(())?;
            let (inlinings, _) = heap.element(data, layout.inlining_index)?;
            let entry = ARRAY_DATA + inlining * INLINING_SIZE;
            let function = match heap.memory.int(inlinings, entry + 8)?.try_into() {
                Ok(index) => {
                    let (literals, _) = heap.element(data, layout.literals_index)?;
                    shared(heap.element(literals, index)?, heap)?
                }
                Err(_) => outer,
            };
            scopes.push((function, in_script(position)));
            position = heap.memory.word(inlinings, entry)?;
        }
        scopes.push((outer, in_script(position)));
        Some(scopes)
    }

    /// Goes back to the first object that its own `Code` points at.
    fn find(&mut self, address: u64, heap: &mut Heap) -> Option<u64> {
        let is_reference = |word: &[u8; 8]| u64::from_le_bytes(*word) & (0xffff << 48 | 7) == 1;
        let mut end = address;
        while address - end < LARGEST_CODE {
            let start = end.checked_sub(1)? / CHUNK * CHUNK;
            let bytes = heap.memory.bytes(start, (end - start) as usize)?;
            for (index, candidate) in bytes.chunks(ALIGNMENT).enumerate().rev() {
                let stream = start + (index * ALIGNMENT) as u64;
                if matches!(candidate.as_chunks().0, [map, code, ..] if is_reference(map) && is_reference(code))
                    && let Some(identity) = identity(stream, heap)
                {
                    return self.add(stream, identity, address, heap).map(|()| stream);
                }
            }
            end = start;
        }
        None
    }

    fn add(&mut self, stream: u64, identity: [u64; 2], last: u64, heap: &mut Heap) -> Option<()> {
        if let Some(known) = self.known.get_mut(&stream).filter(|known| known.identity == identity)
        {
            known.last = known.last.max(last);
            return Some(());
        }
        if self.bytes > MOST_BYTES {
            *self = Self::default();
        }
        let start = heap.memory.word(identity[0], CODE_START)?;
        let positions = positions(&heap.bytes(identity[1] & !3, LARGEST_TABLE).unwrap_or_default());
        self.bytes += size_of::<Code>() + size_of_val(&positions[..]);
        self.known.insert(stream, Code { identity, start, last, positions });
        Some(())
    }
}

fn identity(stream: u64, heap: &mut Heap) -> Option<[u64; 2]> {
    let code = heap.child_of_type(stream, STREAM_CODE, heap.layout.code_type)?;
    let table = heap.memory.word(code, heap.layout.deopt_data + 8)?;
    (heap.memory.word(code, CODE_STREAM)? == stream.wrapping_add(1)).then_some([code, table])
}

/// From node 24 it can be in a wrapper.
fn shared((address, kind): (u64, u16), heap: &mut Heap) -> Option<u64> {
    let wanted = heap.layout.shared_type;
    if kind == wanted { Some(address) } else { heap.child_of_type(address, 8, wanted) }
}

/// The table has pairs of steps. Each is in groups of seven bits, with its sign in the lowest.
fn positions(table: &[u8]) -> Vec<(u64, u64)> {
    let mut numbers = table.split_inclusive(|byte| byte & 0x80 == 0).map(|bytes| {
        let number = bytes.iter().rfold(0, |sum: u64, byte| sum << 7 | u64::from(byte & 0x7f));
        (number >> 1, number & 1)
    });
    let mut last = (0_u64, 0_u64);
    let mut entries = Vec::new();
    // The sign of the first only tells statements from expressions.
    while let (Some((offset, _)), Some((size, sign))) = (numbers.next(), numbers.next()) {
        last = (last.0.wrapping_add(offset), last.1.wrapping_add(size ^ sign.wrapping_neg()));
        entries.push(last);
    }
    entries
}
