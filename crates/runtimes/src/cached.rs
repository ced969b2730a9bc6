//! Reading small fields in few system calls.

use tison_format::Memory;

const BLOCK_SIZE: usize = 1024;
const BLOCKS: usize = 32;
/// This ends any walk through a list that goes in a circle.
const MOST_READS: usize = 200_000;
/// A long read counts as one for each this many bytes.
const BYTES_OF_READ: usize = 256;
const LONGEST_TEXT: usize = 200;

/// What has been read for one sample.
#[derive(Default)]
pub(crate) struct Blocks {
    list: Vec<(u64, [u8; BLOCK_SIZE])>,
    loads: usize,
}

impl Blocks {
    pub fn clear(&mut self) {
        self.list.clear();
        self.loads = 0;
    }
}

/// A process's memory, with a limit on reading it.
pub(crate) struct Cached<'a> {
    pub memory: &'a mut dyn Memory,
    blocks: &'a mut Blocks,
    reads: usize,
}

impl<'a> Cached<'a> {
    pub fn new(memory: &'a mut dyn Memory, blocks: &'a mut Blocks) -> Self {
        Self { memory, blocks, reads: 0 }
    }

    /// The bytes of an aligned field, `offset` into the object at `base`.
    pub fn field<const SIZE: usize>(&mut self, base: u64, offset: u64) -> Option<[u8; SIZE]> {
        self.spend(1).filter(|()| base != 0)?;
        let address = base.checked_add(offset)?;
        let within = address as usize % BLOCK_SIZE;
        let start = address - within as u64;
        let known = self.blocks.list.iter().position(|block| block.0 == start);
        let index = known.or_else(|| self.load(start))?;
        self.blocks.list[index].1[within..].first_chunk().copied()
    }

    pub fn word(&mut self, base: u64, offset: u64) -> Option<u64> {
        self.field(base, offset).map(u64::from_le_bytes)
    }

    pub fn int(&mut self, base: u64, offset: u64) -> Option<i32> {
        self.field(base, offset).map(i32::from_le_bytes)
    }

    /// The C string that a field points at.
    pub fn text_at(&mut self, base: u64, offset: u64) -> Option<String> {
        let address = self.word(base, offset)?;
        let mut text = Vec::new();
        while let [byte @ 1..=u8::MAX] = self.field(address, text.len() as u64)?
            && text.len() < LONGEST_TEXT
        {
            text.push(byte);
        }
        Some(String::from_utf8_lossy(&text).into())
    }

    pub fn bytes(&mut self, address: u64, length: usize) -> Option<Vec<u8>> {
        self.spend(length / BYTES_OF_READ + 1)?;
        let mut bytes = vec![0; length];
        (self.memory.gather(&[(address, length)], &mut bytes) == length).then_some(bytes)
    }

    fn spend(&mut self, reads: usize) -> Option<()> {
        self.reads = self.reads.saturating_add(reads);
        (self.reads < MOST_READS).then_some(())
    }

    fn load(&mut self, start: u64) -> Option<usize> {
        let mut bytes = [0; BLOCK_SIZE];
        if self.memory.gather(&[(start, BLOCK_SIZE)], &mut bytes) < BLOCK_SIZE {
            return None;
        }
        let index = self.blocks.loads % BLOCKS;
        self.blocks.loads += 1;
        match self.blocks.list.get_mut(index) {
            Some(block) => *block = (start, bytes),
            None => self.blocks.list.push((start, bytes)),
        }
        Some(index)
    }
}
