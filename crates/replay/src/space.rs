//! An address space whose snapshots cost nothing to take.

use std::sync::Arc;

/// A change copies one node of each level.
const LARGEST_NODE: usize = 16;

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

/// Sorted mappings that do not overlap, as a tree whose nodes are shared among snapshots.
#[derive(Clone, Debug)]
pub(crate) struct Space<T>(Arc<Node<T>>);

/// Only a root is ever empty.
#[derive(Debug)]
enum Node<T> {
    Leaf(Vec<Mapping<T>>),
    /// Each part with the end of its last mapping.
    Branch(Vec<(u64, Space<T>)>),
}

impl<T> Default for Space<T> {
    fn default() -> Self {
        Self(Arc::new(Node::Leaf(Vec::new())))
    }
}

impl<T: Clone> Space<T> {
    /// Equal for two live spaces only if one is an unchanged snapshot of the other.
    #[inline]
    pub fn identity(&self) -> u64 {
        Arc::as_ptr(&self.0).addr() as u64
    }

    pub fn find(&self, address: u64) -> Option<&Mapping<T>> {
        match &*self.0 {
            Node::Branch(parts) => parts.get(first_past(parts, address))?.1.find(address),
            Node::Leaf(mappings) => {
                let mapping = mappings.get(mappings.partition_point(|it| it.end <= address))?;
                (mapping.start <= address).then_some(mapping)
            }
        }
    }

    pub fn iter(&self) -> Box<dyn Iterator<Item = &Mapping<T>> + '_> {
        match &*self.0 {
            Node::Leaf(mappings) => Box::new(mappings.iter()),
            Node::Branch(parts) => Box::new(parts.iter().flat_map(|(_, part)| part.iter())),
        }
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
        let parts = self.replaced(start, end, new);
        *self = match parts.as_slice() {
            [] => Self::default(),
            [(_, only)] => only.clone(),
            _ => Self(Arc::new(Node::Branch(parts))),
        };
    }

    /// The nodes, of this one's height, that take its place after the change.
    fn replaced(&self, start: u64, end: u64, mut new: Option<Mapping<T>>) -> Vec<(u64, Self)> {
        match &*self.0 {
            Node::Leaf(old) => {
                let before = old.iter().filter(|old| old.start < start);
                let before = before.map(|old| Mapping { end: old.end.min(start), ..old.clone() });
                let after = old.iter().filter(|old| old.end > end).map(|old| {
                    let start = old.start.max(end);
                    Mapping { start, offset: old.offset_of(start), ..old.clone() }
                });
                into_nodes(before.chain(new).chain(after).collect(), |it| it.end, Node::Leaf)
            }
            Node::Branch(old) => {
                let [first, last] =
                    [start, end - 1].map(|at| first_past(old, at).min(old.len() - 1));
                let mut parts = old[..first].to_vec();
                for (_, part) in &old[first..=last] {
                    parts.extend(part.replaced(start, end, new.take()));
                }
                parts.extend_from_slice(&old[last + 1..]);
                into_nodes(parts, |&(end, _)| end, Node::Branch)
            }
        }
    }
}

/// The first part that reaches past `address`.
#[inline]
fn first_past<T>(parts: &[(u64, Space<T>)], address: u64) -> usize {
    parts.partition_point(|&(end, _)| end <= address)
}

/// No node, one, or two halves.
fn into_nodes<Item, T>(
    mut items: Vec<Item>,
    end: fn(&Item) -> u64,
    node: fn(Vec<Item>) -> Node<T>,
) -> Vec<(u64, Space<T>)> {
    let kept = if items.len() > LARGEST_NODE { items.len() / 2 } else { items.len() };
    let rest = items.split_off(kept);
    let part = |items: Vec<Item>| Some((end(items.last()?), Space(Arc::new(node(items)))));
    [items, rest].into_iter().filter_map(part).collect()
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
                prop_assert!(space.iter().flat_map(|it| [it.start, it.end]).is_sorted());
                for (address, expected) in (0..).zip(table) {
                    let found = space.find(address).map(|found| (found.image, found.offset_of(address)));
                    prop_assert_eq!(found, expected);
                }
            }
        }
    }
}
