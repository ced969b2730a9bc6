//! Merges neighbouring stacks into blocks. A sweep with no recursion, as stacks can be very deep.

use std::borrow::Cow;

use tison_folded::{Cost, Count, Stack, depths_within};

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

/// Browsers take many seconds over a larger graph.
const MOST_MEGABYTES: usize = 10;
const BUDGET: usize = MOST_MEGABYTES * 1_000_000;

/// What is drawn.
#[derive(Debug)]
pub(super) struct Layout {
    /// The root first, and each block before those that stand on it.
    pub blocks: Vec<Block>,
    /// Whether any frame is not drawn.
    pub is_pruned: bool,
    /// The weight of the stacks that were cut short to keep the file small.
    cut_weight: Option<f64>,
}

impl Layout {
    /// Leaves out the blocks that weigh less than `min_weight`. `size_of_frame` estimates the bytes
    /// that a block takes in the file.
    pub fn new(
        stacks: &[Stack],
        options: &Options,
        min_weight: f64,
        size_of_frame: impl Fn(u32) -> usize,
    ) -> Self {
        let mut stacks: Vec<_> =
            stacks.iter().map(|stack| (Cow::from(&stack.frames), stack.cost)).collect();
        if options.reverse {
            stacks.iter_mut().for_each(|(frames, _)| frames.to_mut().reverse());
            if !options.chart {
                stacks.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            }
        }
        let mut depths: Vec<_> = stacks.iter().map(|(frames, _)| frames.len()).collect();
        let mut room = if options.min_width.is_some() { usize::MAX } else { BUDGET };
        loop {
            let sweep = Sweep {
                blocks: Vec::new(),
                path: Vec::new(),
                position: Count::ZERO,
                min_weight,
                is_pruned: false,
                size_of_frame: &size_of_frame,
                size: 0,
            };
            if let Some(layout) = sweep.run(&stacks, &depths, room) {
                return layout;
            }
            let weighted: Vec<_> =
                stacks.iter().map(|(frames, cost)| (&frames[..], cost.weight.to_f64())).collect();
            depths = depths_within(&weighted, &size_of_frame, BUDGET);
            room = usize::MAX;
        }
    }

    /// A sentence on the frames for which the file had no room, if there are any.
    pub fn omission(&self) -> Option<String> {
        let share = 100.0 * self.cut_weight? / self.blocks[0].total.weight.to_f64();
        Some(format!(
            "To keep this file near {MOST_MEGABYTES} MB, the narrowest and deepest frames are left \
             out. The stacks of {share:.2}% of the weight go on beyond what is drawn."
        ))
    }
}

struct Sweep<'a> {
    blocks: Vec<Block>,
    /// The blocks of the current stack, by depth.
    path: Vec<usize>,
    position: Count,
    min_weight: f64,
    is_pruned: bool,
    size_of_frame: &'a dyn Fn(u32) -> usize,
    /// Of the blocks that were closed and kept.
    size: usize,
}

impl Sweep<'_> {
    /// Lays out each stack up to its depth. Gives up when the blocks take more than `room`.
    fn run(
        mut self,
        stacks: &[(Cow<[u32]>, Cost)],
        depths: &[usize],
        room: usize,
    ) -> Option<Layout> {
        let mut cut_weight = None;
        let mut previous: &[u32] = &[];
        self.open(None);
        for ((whole, cost), &depth) in stacks.iter().zip(depths) {
            let shared = previous.iter().zip(&whole[..depth]).take_while(|(a, b)| a == b).count();
            self.close_above(shared);
            if self.size > room {
                return None;
            }
            whole[shared..depth].iter().for_each(|&frame| self.open(Some(frame)));
            let ends_here = depth == whole.len();
            self.add_to_top(*cost, ends_here);
            if !ends_here {
                *cut_weight.get_or_insert(0.0) += cost.weight.to_f64();
            }
            previous = &whole[..depth];
        }
        self.close_above(0);
        let is_pruned = self.is_pruned || cut_weight.is_some();
        (self.size <= room).then_some(Layout { blocks: self.blocks, is_pruned, cut_weight })
    }

    fn open(&mut self, frame: Option<u32>) {
        let depth = self.path.len() as u32;
        let start = self.position;
        self.path.push(self.blocks.len());
        self.blocks.push(Block { frame, depth, start, total: Cost::default(), own_change: 0.0 });
    }

    fn add_to_top(&mut self, cost: Cost, ends_here: bool) {
        let top = &mut self.blocks[self.path[self.path.len() - 1]];
        top.total += cost;
        if ends_here {
            top.own_change += cost.weight.to_f64() - cost.before.to_f64();
        }
        self.position += cost.weight;
    }

    fn close_above(&mut self, depth: usize) {
        for level in (depth + 1..self.path.len()).rev() {
            let index = self.path[level];
            let parent = self.path[level - 1];
            let total = self.blocks[index].total;
            self.blocks[parent].total += total;
            let has_weight = total.weight > Count::ZERO;
            if !has_weight || total.weight.to_f64() < self.min_weight {
                // All that came after it stands on it.
                self.blocks.truncate(index);
                self.is_pruned |= has_weight;
            } else {
                self.size += self.blocks[index].frame.map_or(0, self.size_of_frame);
            }
        }
        self.path.truncate(depth + 1);
    }
}
