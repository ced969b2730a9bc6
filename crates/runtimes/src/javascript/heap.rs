//! Objects on V8's heap. A reference to one is its address plus 1.

use super::V8Layout;
use super::layout::{ARRAY_DATA, ARRAY_LENGTH, INSTANCE_TYPE};
use crate::cached::Cached;

const FIRST_NON_STRING: u16 = 128;
const DEEPEST_STRING: u32 = 8;

pub(super) struct Heap<'a, 'b> {
    pub layout: &'a V8Layout,
    pub memory: &'a mut Cached<'b>,
}

/// The number in a word that is no reference.
pub(super) fn small_integer(word: u64) -> Option<i32> {
    (word as u32 == 0).then_some((word >> 32) as i32)
}

impl Heap<'_, '_> {
    /// The address and the type of what a reference, weak or strong, refers to.
    pub fn object(&mut self, reference: u64) -> Option<(u64, u16)> {
        let mut address = (reference & 1 == 1).then_some(reference & !3)?;
        let mut map = self.memory.word(address, 0)?;
        if map & 1 == 0 {
            // A collection that is under way has moved it, and left the new address.
            address = map;
            map = self.memory.word(address, 0)?;
        }
        let map = (map & 7 == 1).then(|| map - 1)?;
        Some((address, u16::from_le_bytes(self.memory.field(map, INSTANCE_TYPE)?)))
    }

    /// The same for the reference in a field.
    pub fn child(&mut self, address: u64, offset: u64) -> Option<(u64, u16)> {
        let reference = self.memory.word(address, offset)?;
        self.object(reference)
    }

    pub fn child_of_type(&mut self, address: u64, offset: u64, wanted: u16) -> Option<u64> {
        self.child(address, offset).filter(|&(_, kind)| kind == wanted).map(|(address, _)| address)
    }

    pub fn integer(&mut self, address: u64, offset: u64) -> Option<i32> {
        small_integer(self.memory.word(address, offset)?)
    }

    pub fn element(&mut self, array: u64, index: u64) -> Option<(u64, u16)> {
        let length = u64::try_from(self.integer(array, ARRAY_LENGTH)?).ok()?;
        (index < length).then(|| self.child(array, ARRAY_DATA + 8 * index))?
    }

    /// The contents of an array of bytes, unless it has more than `most`.
    pub fn bytes(&mut self, array: u64, most: usize) -> Option<Vec<u8>> {
        let length =
            usize::try_from(self.integer(array, ARRAY_LENGTH)?).ok().filter(|&it| it <= most)?;
        self.memory.bytes(array.checked_add(ARRAY_DATA)?, length)
    }

    /// The first `most` UTF-16 units of the string in a field.
    pub fn string(&mut self, address: u64, offset: u64, most: usize) -> Option<Vec<u16>> {
        let mut units = Vec::new();
        let string = self.child(address, offset)?;
        self.append(string, 0, most, DEEPEST_STRING, &mut units).map(|()| units)
    }

    /// Appends the units from `skipped` on, until there are `most`.
    fn append(
        &mut self,
        (string, kind): (u64, u16),
        skipped: usize,
        most: usize,
        depth: u32,
        units: &mut Vec<u16>,
    ) -> Option<()> {
        const ONE_BYTE: u16 = 8;
        const UNCACHED: u16 = 16;
        let depth = depth.checked_sub(1).filter(|_| kind < FIRST_NON_STRING)?;
        let length = usize::try_from(self.memory.int(string, 12)?).ok()?.checked_sub(skipped)?;
        let count = length.min(most - units.len());
        let most = units.len() + count;
        let data = match kind & 7 {
            _ if count == 0 => return Some(()),
            0 => string.checked_add(16)?,
            2 if kind & UNCACHED == 0 => self.memory.word(string, 24)?,
            // It has two halves.
            1 if skipped == 0 => {
                return [16, 24].into_iter().try_for_each(|half| {
                    let half = self.child(string, half)?;
                    self.append(half, 0, most, depth, units)
                });
            }
            // It is a part of another, or stands for another.
            form @ (3 | 5) => {
                let start =
                    if form == 3 { usize::try_from(self.integer(string, 24)?).ok()? } else { 0 };
                let other = self.child(string, 16)?;
                return self.append(other, skipped + start, most, depth, units);
            }
            _ => return None,
        };
        let width = if kind & ONE_BYTE != 0 { 1 } else { 2 };
        let bytes =
            self.memory.bytes(data.checked_add((skipped * width) as u64)?, count * width)?;
        units.extend(
            bytes
                .chunks(width)
                .map(|unit| unit.iter().rfold(0, |sum, &byte| sum << 8 | u16::from(byte))),
        );
        Some(())
    }
}
