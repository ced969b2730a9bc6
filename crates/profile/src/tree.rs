//! Call trees, built from the root down so that branches under the threshold cost nothing.

use std::cmp::Reverse;
use std::ops::Range;

use hashbrown::HashMap;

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

/// A run on its way down the tree. It carries what is needed of it at each fork, because most
/// runs are one path, and looking that up again would miss the cache.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    run: Run,
    /// The steps of its first path, after those skipped.
    first: &'a [u32],
    weight: Weight,
}

/// A node whose own branches are still to be found.
struct Branch<'a> {
    node: CallNode<'a>,
    /// They stand before the node's frames.
    cursors: Vec<Cursor<'a>>,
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
    let cursor = |run: Run| Cursor { run, first: rest(run.start, &run), weight: sums.of(&run) };
    let cursors: Vec<_> = runs.iter().copied().map(cursor).collect();
    let total = cursors.iter().map(|cursor| cursor.weight).sum();
    let mut nodes = vec![CallNode { total, ..Default::default() }];
    let mut pending = vec![(0, cursors)];
    let mut fork = Fork::default();
    while let Some((index, cursors)) = pending.pop() {
        let passed = nodes[index].frames.len();
        for Cursor { mut run, first, weight } in cursors {
            run.skip += passed as u32;
            if run.end - run.start == 1 {
                fork.add(Cursor { run, first: &first[passed..], weight }, None);
                continue;
            }
            while run.start < run.end {
                let next = rest(run.start, &run).first();
                let end = first_that_fails(&run, |path| rest(path, &run).first() == next);
                fork.add(cursor(Run { end, ..run }), Some(rest(end - 1, &run)));
                run.start = end;
            }
        }
        nodes[index].own = std::mem::take(&mut fork.own);
        let onward = nodes[index].total.period.saturating_sub(nodes[index].own.period);
        let least = match threshold {
            Threshold::Period(period) => period,
            Threshold::OfSiblings(fraction) => (onward as f64 * fraction).ceil() as u64,
        };
        let first_child = nodes.len();
        for Branch { node, cursors } in fork.take_branches(least) {
            pending.push((nodes.len(), cursors));
            nodes.push(node);
        }
        nodes[index].children = first_child..nodes.len();
    }
    CallTree { nodes }
}

/// Sorts the cursors that leave a node by their next frame.
#[derive(Default)]
struct Fork<'a> {
    branches: Vec<Branch<'a>>,
    by_frame: HashMap<u32, usize>,
    /// The weight of those that have no next frame.
    own: Weight,
}

impl<'a> Fork<'a> {
    /// All paths of `cursor` have the same next frame. `last` is the last, if there are several.
    fn add(&mut self, cursor: Cursor<'a>, last: Option<&[u32]>) {
        let Some(&frame) = cursor.first.first() else {
            self.own += cursor.weight;
            return;
        };
        let index = *self.by_frame.entry(frame).or_insert_with(|| {
            let node = CallNode { frames: cursor.first, ..Default::default() };
            self.branches.push(Branch { node, cursors: Vec::new() });
            self.branches.len() - 1
        });
        let Branch { node, cursors } = &mut self.branches[index];
        if node.frames.len() > 1 {
            for path in [cursor.first].into_iter().chain(last) {
                node.frames = &node.frames[..common_length(node.frames, path)];
            }
        }
        node.total += cursor.weight;
        cursors.push(cursor);
    }

    /// The branches whose period is at least `least`, heaviest first.
    fn take_branches(&mut self, least: u64) -> impl Iterator<Item = Branch<'a>> {
        // Clearing would cost the map's whole capacity at each small fork after a large one.
        for branch in &self.branches {
            self.by_frame.remove(&branch.node.frames[0]);
        }
        self.branches.retain(|branch| branch.node.total.period >= least);
        self.branches.sort_by_key(|it| (Reverse(it.node.total.period), it.node.frames[0]));
        self.branches.drain(..)
    }
}

/// The end of the paths at the start of `run` for which `holds` is true. The first is one.
fn first_that_fails(run: &Run, holds: impl Fn(u32) -> bool) -> u32 {
    let mut low = run.start + 1;
    let mut high = run.end;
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
        let before = self.0[run.start as usize];
        let after = self.0[run.end as usize];
        let period = u64::try_from(after.1 - before.1).unwrap_or(u64::MAX);
        Weight { samples: after.0.wrapping_sub(before.0), period }
    }
}
