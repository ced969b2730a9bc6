//! Merges neighbouring stacks into blocks. A sweep with no recursion, as stacks can be very deep.

use std::borrow::Cow;

use tison_folded::{Cost, Count, Stack};

use super::Options;

/// A frame of the graph.
#[derive(Clone, Copy, Debug)]
pub(super) struct Block {
    /// An index into the folded frames. The root of the graph has none.
    pub frame: Option<u32>,
    pub depth: u32,
    /// The weight to its left.
    pub start: Count,
    /// Of the stacks that pass through it.
    pub total: Cost,
    /// How much the weight of the stacks that end in it grew, in a comparison.
    pub own_change: f64,
}

/// The blocks that weigh at least `min_weight`, each before its children, and whether any do not.
pub(super) fn blocks(stacks: &[Stack], options: &Options, min_weight: f64) -> (Vec<Block>, bool) {
    let mut stacks: Vec<_> =
        stacks.iter().map(|stack| (Cow::from(&stack.frames), stack.cost)).collect();
    if options.reverse {
        stacks.iter_mut().for_each(|(frames, _)| frames.to_mut().reverse());
        if !options.chart {
            stacks.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        }
    }
    let mut sweep = Sweep { min_weight, ..Sweep::default() };
    sweep.open(None);
    let mut previous: &[u32] = &[];
    for (frames, cost) in &stacks {
        let shared = previous.iter().zip(frames.iter()).take_while(|(a, b)| a == b).count();
        sweep.close_above(shared);
        frames[shared..].iter().for_each(|&frame| sweep.open(Some(frame)));
        sweep.add_to_top(*cost);
        previous = frames;
    }
    sweep.close_above(0);
    (sweep.blocks, sweep.is_pruned)
}

#[derive(Default)]
struct Sweep {
    blocks: Vec<Block>,
    /// The blocks of the current stack, by depth.
    path: Vec<usize>,
    position: Count,
    min_weight: f64,
    is_pruned: bool,
}

impl Sweep {
    fn open(&mut self, frame: Option<u32>) {
        let (depth, start) = (self.path.len() as u32, self.position);
        self.path.push(self.blocks.len());
        self.blocks.push(Block { frame, depth, start, total: Cost::default(), own_change: 0.0 });
    }

    fn add_to_top(&mut self, cost: Cost) {
        let top = &mut self.blocks[self.path[self.path.len() - 1]];
        top.total += cost;
        top.own_change += cost.weight.to_f64() - cost.before.to_f64();
        self.position += cost.weight;
    }

    fn close_above(&mut self, depth: usize) {
        for level in (depth + 1..self.path.len()).rev() {
            let (index, parent) = (self.path[level], self.path[level - 1]);
            let total = self.blocks[index].total;
            self.blocks[parent].total += total;
            let has_weight = total.weight > Count::ZERO;
            if !has_weight || total.weight.to_f64() < self.min_weight {
                // All that came after it stands on it.
                self.blocks.truncate(index);
                self.is_pruned |= has_weight;
            }
        }
        self.path.truncate(depth + 1);
    }
}
