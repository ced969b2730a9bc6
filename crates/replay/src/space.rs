//! An address space whose snapshots cost nothing to take.

use std::sync::Arc;

/// Mappings are kept in blocks, so that changing a shared space copies one block and not all.
const LARGEST_BLOCK: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Mapping<T> {
    pub start: u64,
    pub end: u64,
    /// The offset in the image of `start`.
    pub offset: u64,
    pub image: T,
}

impl<T> Mapping<T> {
    #[inline]
    pub fn contains(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    #[inline]
    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.offset)
    }
}

type Block<T> = Arc<Vec<Mapping<T>>>;

/// Sorted mappings that do not overlap. No block is empty.
#[derive(Clone, Debug)]
pub(crate) struct Space<T>(Arc<Vec<Block<T>>>);

impl<T> Default for Space<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T: Clone> Space<T> {
    /// Equal for two live spaces only if one is an unchanged snapshot of the other.
    #[inline]
    pub fn identity(&self) -> u64 {
        Arc::as_ptr(&self.0).addr() as u64
    }

    /// The first block that reaches past `address`.
    #[inline]
    fn block_index(&self, address: u64) -> usize {
        self.0.partition_point(|block| block[block.len() - 1].end <= address)
    }

    #[inline]
    pub fn find(&self, address: u64) -> Option<&Mapping<T>> {
        let block = self.0.get(self.block_index(address))?;
        let mapping = &block[block.partition_point(|mapping| mapping.end <= address)];
        (mapping.start <= address).then_some(mapping)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mapping<T>> {
        self.0.iter().flat_map(|block| block.iter())
    }

    /// Adds a mapping over whatever was there.
    pub fn insert(&mut self, mapping: Mapping<T>) {
        self.replace(mapping.start, mapping.end, Some(mapping));
    }

    pub fn remove(&mut self, start: u64, end: u64) {
        self.replace(start, end, None);
    }

    fn replace(&mut self, start: u64, end: u64, new: Option<Mapping<T>>) {
        if start >= end {
            return;
        }
        let count = self.0.len();
        let touched = self.block_index(start).min(count.saturating_sub(1))
            ..(self.block_index(end - 1) + 1).min(count);
        let old = || self.0[touched.clone()].iter().flat_map(|block| block.iter());
        let before = old().filter(|old| old.start < start);
        let after = old().filter(|old| old.end > end);
        let mut mappings: Vec<_> =
            before.map(|old| Mapping { end: old.end.min(start), ..old.clone() }).collect();
        mappings.extend(new);
        mappings.extend(after.map(|old| {
            let start = old.start.max(end);
            Mapping { start, offset: old.offset_of(start), ..old.clone() }
        }));
        let size = if mappings.len() > LARGEST_BLOCK { LARGEST_BLOCK / 2 } else { LARGEST_BLOCK };
        let blocks = mappings.chunks(size).map(|block| Arc::new(block.to_vec()));
        Arc::make_mut(&mut self.0).splice(touched, blocks);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_snapshot_agrees_with_a_table_of_addresses(
            changes in prop::collection::vec((0..1000u64, prop_oneof![20 => 0..4u64, 1 => 0..200u64], 0..9u8), 0..500)
        ) {
            let mut space = Space::default();
            let mut table = vec![None; 1200];
            let mut snapshots = Vec::new();
            for (image, &(start, length, dice)) in changes.iter().enumerate() {
                let end = start + length;
                match dice {
                    0 => space.remove(start, end),
                    _ => space.insert(Mapping { start, end, offset: 7, image }),
                }
                for address in start..end {
                    table[address as usize] = (dice != 0).then_some((image, 7 + address - start));
                }
                if image % 50 == 0 {
                    snapshots.push((space.clone(), table.clone()));
                }
            }
            for (space, table) in snapshots.into_iter().chain([(space, table)]) {
                for (address, expected) in (0..).zip(table) {
                    let found = space.find(address).map(|found| (found.image, found.offset_of(address)));
                    prop_assert_eq!(found, expected);
                }
            }
        }
    }
}
