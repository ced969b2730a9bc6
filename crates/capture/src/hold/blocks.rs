//! Reading words of another process, in few system calls.

use tison_format::Sample;

use super::Walker;
use crate::memory::read_into;

const FIRST_SIZE: usize = 4 << 10;
const LARGEST_SIZE: usize = 64 << 10;
/// A block starts a little before the word that is wanted.
const ALIGNMENT: u64 = 256;

#[derive(Default)]
struct Block {
    start: u64,
    length: usize,
    buffer: Vec<u8>,
}

impl Block {
    fn word(&self, address: u64) -> Option<u64> {
        let offset = usize::try_from(address.checked_sub(self.start)?).ok()?;
        self.buffer[..self.length].get(offset..)?.first_chunk().copied().map(u64::from_le_bytes)
    }

    /// Whether a block of the same length after it would hold `address`.
    fn leads_to(&self, address: u64) -> bool {
        address.checked_sub(self.start).is_some_and(|offset| offset < 2 * self.length as u64)
    }
}

/// A walk goes back and forth between a few places, such as a stack and JIT code. The block that
/// was used last comes first.
#[derive(Default)]
pub(crate) struct Blocks([Block; 4]);

impl Blocks {
    /// Walks the stack of `sample`, reading while `may_read` says so. If that leads further than
    /// the copy, it returns the sample's stack pointer, and each word with its address.
    pub fn walk(
        &mut self,
        walker: &mut Walker,
        sample: &Sample,
        mut may_read: impl FnMut() -> bool,
    ) -> Option<(u64, Vec<(u64, u64)>)> {
        self.0.iter_mut().for_each(|block| block.length = 0);
        let mut words = Vec::new();
        let stack_pointer = walker(sample, &mut |address| {
            let word = may_read().then(|| self.word(sample.tid, address))??;
            words.push((address, word));
            Some(word)
        })?;
        Some((stack_pointer, words))
    }

    /// The word at `address` in the process of `thread`.
    fn word(&mut self, thread: i32, address: u64) -> Option<u64> {
        if let Some(word) = self.0.iter().find_map(|block| block.word(address)) {
            return Some(word);
        }
        let before = self.0.iter().position(|block| block.leads_to(address));
        self.0[..=before.unwrap_or(3)].rotate_right(1);
        let block = &mut self.0[0];
        let size = if before.is_some() { 4 * block.length } else { 0 };
        let size = size.clamp(FIRST_SIZE, LARGEST_SIZE);
        block.buffer.resize(size.max(block.buffer.len()), 0);
        block.start = address - address % ALIGNMENT;
        block.length = read_into(thread, block.start, &mut block.buffer[..size]);
        block.word(address)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_right_in_any_order_and_absent_where_nothing_is_mapped() {
        let values: Vec<u64> = (0..100_000).collect();
        let own = std::process::id() as i32;
        let mut blocks = Blocks::default();
        for index in (0..50_000).step_by(7).flat_map(|index| [index, 99_999 - index]) {
            let address = std::ptr::from_ref(&values[index]).addr() as u64;
            assert_eq!(blocks.word(own, address), Some(values[index]));
        }
        assert_eq!([blocks.word(own, 8), blocks.word(own, u64::MAX)], [None, None]);
    }
}
