//! Call trees, built from the root down so that branches under the threshold cost nothing.

use std::cmp::Reverse;
use std::ops::Range;

use crate::Weight;

/// The least that a branch of a call tree must weigh.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    /// A period.
    Period(u64),
    /// A fraction of what the branch and its siblings weigh together.
    OfSiblings(f64),
}

/// Merged stacks. Nodes are kept in one list, so depth is no danger to any walk or drop.
#[derive(Clone, Debug)]
pub struct CallTree<'a> {
    nodes: Vec<CallNode<'a>>,
}

/// Frames that the same samples pass through, one after the other.
#[derive(Clone, Debug, Default)]
pub struct CallNode<'a> {
    /// Indices into [`CallPaths::frames`](crate::CallPaths::frames). Only the root has none.
    pub frames: &'a [u32],
    /// The samples that pass through them.
    pub total: Weight,
    /// Those that go no further.
    pub own: Weight,
    children: Range<usize>,
}

impl<'a> CallTree<'a> {
    /// The node above all first frames.
    pub fn root(&self) -> &CallNode<'a> {
        &self.nodes[0]
    }

    /// The branches under one of this tree's nodes, heaviest first.
    pub fn children(&self, node: &CallNode) -> &[CallNode<'a>] {
        &self.nodes[node.children.clone()]
    }
}

/// Neighbouring paths that are still in sorted order after their first `skip` steps.
/// Bisection finds where they part, however many they are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub start: u32,
    pub end: u32,
    pub skip: u32,
}

pub(crate) fn common_length(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// The tree of the paths in `runs`. `steps` and `weights` describe them by index.
pub(crate) fn build<'a>(
    steps: impl Fn(u32) -> &'a [u32],
    weights: impl Iterator<Item = Weight>,
    runs: &[Run],
    threshold: Threshold,
) -> CallTree<'a> {
    let sums = RunningSums::new(weights);
    let rest = |path: u32, run: &Run| &steps(path)[run.skip as usize..];
    let total = runs.iter().map(|run| sums.of(run)).sum();
    let mut nodes = vec![CallNode { total, ..Default::default() }];
    let mut pending = vec![(0, runs.to_vec())];
    let (mut parts, mut children) = (Vec::new(), Vec::new());
    while let Some((index, runs)) = pending.pop() {
        parts.clear();
        for mut run in runs {
            while run.start < run.end {
                let next = rest(run.start, &run).first();
                let end = first_that_fails(&run, |path| rest(path, &run).first() == next);
                let part = Run { end, ..run };
                match next {
                    Some(&frame) => parts.push((frame, part)),
                    None => nodes[index].own += sums.of(&part),
                }
                run.start = end;
            }
        }
        let onward = nodes[index].total.period.saturating_sub(nodes[index].own.period);
        let least = match threshold {
            Threshold::Period(period) => period,
            Threshold::OfSiblings(fraction) => (onward as f64 * fraction).ceil() as u64,
        };
        parts.sort_by_key(|&(frame, _)| frame);
        for parts in parts.chunk_by(|a, b| a.0 == b.0) {
            let runs = || parts.iter().map(|(_, run)| run);
            let total: Weight = runs().map(|run| sums.of(run)).sum();
            if total.period < least {
                continue;
            }
            let mut frames = rest(parts[0].1.start, &parts[0].1);
            for run in runs() {
                if frames.len() == 1 {
                    break;
                }
                frames = &frames[..common_length(frames, rest(run.start, run))];
                if run.end - run.start > 1 {
                    frames = &frames[..common_length(frames, rest(run.end - 1, run))];
                }
            }
            let runs = runs().map(|run| Run { skip: run.skip + frames.len() as u32, ..*run });
            children.push((CallNode { frames, total, ..Default::default() }, runs.collect()));
        }
        children.sort_by_key(|(node, _)| Reverse(node.total.period));
        nodes[index].children = nodes.len()..nodes.len() + children.len();
        for (node, runs) in children.drain(..) {
            pending.push((nodes.len(), runs));
            nodes.push(node);
        }
    }
    CallTree { nodes }
}

/// The end of the paths at the start of `run` for which `holds` is true. The first is one.
fn first_that_fails(run: &Run, holds: impl Fn(u32) -> bool) -> u32 {
    let (mut low, mut high) = (run.start + 1, run.end);
    while low < high {
        let middle = low + (high - low) / 2;
        if holds(middle) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    low
}

/// The weight of all paths before each one. Periods are wide, since a file may hold any.
struct RunningSums(Vec<(u64, u128)>);

impl RunningSums {
    fn new(weights: impl Iterator<Item = Weight>) -> Self {
        let mut sum = (0u64, 0u128);
        let sums = weights.map(|weight| {
            sum = (sum.0.wrapping_add(weight.samples), sum.1 + u128::from(weight.period));
            sum
        });
        Self(std::iter::once((0, 0)).chain(sums).collect())
    }

    fn of(&self, run: &Run) -> Weight {
        let (before, after) = (self.0[run.start as usize], self.0[run.end as usize]);
        let period = u64::try_from(after.1 - before.1).unwrap_or(u64::MAX);
        Weight { samples: after.0.wrapping_sub(before.0), period }
    }
}
