//! Which frames of a call tree to keep when there is no room for all.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

/// Heavier nodes rank higher, and then those nearer the root. So a node ranks below its parent.
/// The bits of a weight, which is never negative, are ordered as its value is.
type Rank = (u64, Reverse<usize>);

/// For each stack, how many frames from its root to keep, so that the sizes of the nodes of their
/// tree add up to no more than `budget`. Each stack has a weight, and neighbours share their nodes.
pub fn depths_within(
    stacks: &[(&[u32], f64)],
    size_of_frame: impl Fn(u32) -> usize,
    budget: usize,
) -> Vec<usize> {
    let mut kept_sizes = BTreeMap::<Rank, usize>::new();
    let mut used = 0;
    let mut highest_dropped = None;
    visit_nodes(stacks, |frame, rank, _| {
        if Some(rank) <= highest_dropped {
            return;
        }
        let size = size_of_frame(frame);
        *kept_sizes.entry(rank).or_default() += size;
        used += size;
        while used > budget
            && let Some((lowest, size)) = kept_sizes.pop_first()
        {
            used -= size;
            highest_dropped = Some(lowest);
        }
    });

    let mut depths: Vec<_> = stacks.iter().map(|(frames, _)| frames.len()).collect();
    if highest_dropped.is_some() {
        visit_nodes(stacks, |_, rank @ (_, Reverse(depth)), members| {
            if Some(rank) <= highest_dropped {
                depths[members].fill(depth);
            }
        });
    }
    depths
}

/// Gives each node's frame, its rank and the stacks that pass through it, after its children's.
fn visit_nodes(stacks: &[(&[u32], f64)], mut visit: impl FnMut(u32, Rank, Range<usize>)) {
    // For each frame of the previous stack, the first stack through its node, and its weight so far.
    let mut open: Vec<(usize, f64)> = Vec::new();
    let mut previous: &[u32] = &[];
    let closing: (&[u32], f64) = (&[], 0.0);
    for (index, &(frames, weight)) in stacks.iter().chain([&closing]).enumerate() {
        let shared = previous.iter().zip(frames).take_while(|(a, b)| a == b).count();
        for depth in (shared..previous.len()).rev() {
            let (first, total) = open[depth];
            visit(previous[depth], (total.to_bits(), Reverse(depth)), first..index);
            if depth > 0 {
                open[depth - 1].1 += total;
            }
        }
        open.truncate(shared);
        open.resize(frames.len(), (index, 0.0));
        if let Some((_, total)) = open.last_mut() {
            *total += weight;
        }
        previous = frames;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lightest_go_first_and_of_equals_the_deepest() {
        let stacks: [(&[u32], f64); 3] = [(&[0, 1, 2], 1.0), (&[0, 3, 4, 5], 5.0), (&[0, 6], 1.0)];
        let depths = |budget| depths_within(&stacks, |_| 1, budget);
        assert_eq!(depths(7), [3, 4, 2]);
        assert_eq!(depths(6), [2, 4, 2]);
        assert_eq!(depths(5), [1, 4, 1]);
        assert_eq!(depths(2), [1, 2, 1]);
        assert_eq!(depths(0), [0, 0, 0]);
    }
}
