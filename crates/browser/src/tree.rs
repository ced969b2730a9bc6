//! A call tree that grows only where someone looks.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;
use rayon::prelude::*;
use tison_profile::Weight;

pub const ROOT: usize = 0;
/// Fewer take less time than waking a thread does.
const PATHS_FOR_A_THREAD: usize = 8192;

/// The direction in which a tree reads the stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Callees,
    Callers,
}

/// A part of one row's stack.
#[derive(Clone, Copy, Default)]
pub struct Path {
    /// Where it is among the steps of the flat stacks.
    start: usize,
    end: usize,
    /// How many frames it begins with in common with the path before it in a tree.
    common: usize,
    weight: Weight,
}

impl Path {
    pub fn new(steps: Range<usize>, weight: Weight) -> Self {
        Self { start: steps.start, end: steps.end.max(steps.start), common: 0, weight }
    }

    fn frames(self, steps: &[u32]) -> std::slice::Iter<'_, u32> {
        steps[self.start..self.end].iter()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    /// An index into the frames of the flat stacks. The root has none.
    pub frame: Option<u32>,
    pub parent: usize,
    pub depth: usize,
    /// The samples that pass through it.
    pub total: Weight,
    /// Those that go no further.
    pub own: Weight,
    /// The paths that go further.
    onward: Range<usize>,
    /// How many more frames those have in common, and all go beyond.
    shared: usize,
    children: Option<Range<usize>>,
}

impl Node {
    pub fn is_leaf(&self) -> bool {
        self.onward.is_empty()
    }
}

/// Each node's paths are neighbours in one list, which is sorted a little more at each fork.
pub struct Tree {
    pub way: Way,
    pub nodes: Vec<Node>,
    paths: Vec<Path>,
}

impl Tree {
    pub fn new(way: Way, mut paths: Vec<Path>, steps: &[u32]) -> Self {
        let total = paths.iter().map(|path| path.weight).sum();
        let own = paths.iter().filter(|path| path.start == path.end).map(|it| it.weight).sum();
        paths.retain(|path| path.start < path.end);
        // Like stacks lie together. Comparing neighbours once saves a cache miss at every fork.
        paths.sort_unstable_by_key(|path| path.start);
        let common = |pair: &[Path]| {
            let ours = pair[1].frames(steps);
            let theirs = pair[0].frames(steps);
            match way {
                Way::Callers => ours.zip(theirs).take_while(|(a, b)| a == b).count(),
                Way::Callees => ours.rev().zip(theirs.rev()).take_while(|(a, b)| a == b).count(),
            }
        };
        let counts: Vec<_> =
            paths.par_windows(2).with_min_len(PATHS_FOR_A_THREAD).map(common).collect();
        paths.iter_mut().skip(1).zip(counts).for_each(|(path, count)| path.common = count);
        let root = Node { total, own, onward: 0..paths.len(), ..Node::default() };
        Self { way, nodes: vec![root], paths }
    }

    /// The nodes under `parent`, heaviest first.
    pub fn children(&mut self, parent: usize, steps: &[u32]) -> Range<usize> {
        if let Some(children) = &self.nodes[parent].children {
            return children.clone();
        }
        let first = self.nodes.len();
        let mut branches = self.fork(parent, steps);
        branches.sort_by_key(|node| (Reverse(node.total.period), node.frame));
        self.nodes.extend(branches);
        self.nodes[parent].children = Some(first..self.nodes.len());
        first..self.nodes.len()
    }

    /// The nodes from under the root down to `node`.
    pub fn lineage(&self, node: usize) -> Vec<usize> {
        let upwards = std::iter::successors(Some(node), |&it| Some(self.nodes[it].parent));
        let mut nodes: Vec<_> = upwards.take(self.nodes[node].depth).collect();
        nodes.reverse();
        nodes
    }

    fn fork(&mut self, parent: usize, steps: &[u32]) -> Vec<Node> {
        let onward = self.nodes[parent].onward.clone();
        let depth = self.nodes[parent].depth + 1;
        let paths = &mut self.paths[onward.clone()];
        let way = self.way;
        let step = |path: &Path, depth: usize| match way {
            Way::Callers => steps[path.start + depth - 1],
            Way::Callees => steps[path.end - depth],
        };
        if let Some(shared) = self.nodes[parent].shared.checked_sub(1) {
            let Node { total, own, .. } = &self.nodes[parent];
            let frame = Some(step(&paths[0], depth));
            let samples = total.samples - own.samples;
            let total = Weight { samples, period: total.period - own.period };
            return vec![Node { frame, parent, depth, total, onward, shared, ..Node::default() }];
        }
        // A loop of its own lets the processor wait for many of these at once.
        let unlike = paths.iter().filter(|path| path.common < depth);
        let mut frames = unlike.map(|path| step(path, depth)).collect::<Vec<_>>().into_iter();
        let mut branches = Vec::<Node>::new();
        let mut numbers = HashMap::default();
        let mut number = 0;
        let branch_of = |path: &Path| {
            if path.common < depth {
                let frame = frames.next();
                number = *numbers.entry(frame).or_insert_with(|| {
                    branches.push(Node { frame, parent, depth, ..Node::default() });
                    branches.len() - 1
                });
            }
            let branch = &mut branches[number];
            branch.total += path.weight;
            let Some(further) = (path.end - path.start).checked_sub(depth + 1) else {
                branch.own += path.weight;
                return None;
            };
            branch.shared = match branch.onward.is_empty() {
                true => further,
                false => further.min(branch.shared).min(path.common.saturating_sub(depth)),
            };
            branch.onward.end += 1;
            Some(number as u32)
        };
        let destinations: Vec<_> = paths.iter().map(branch_of).collect();
        if let [only] = &mut branches[..]
            && only.onward.len() == paths.len()
        {
            only.onward = onward;
            return branches;
        }
        let mut start = onward.start;
        for branch in &mut branches {
            let count = branch.onward.len();
            branch.onward = start..start;
            start += count;
        }
        let unsorted = paths.to_vec();
        for (path, number) in unsorted.into_iter().zip(destinations) {
            if let Some(branch) = number.map(|number| &mut branches[number as usize]) {
                self.paths[branch.onward.end] = path;
                branch.onward.end += 1;
            }
        }
        branches
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_node_weighs_the_paths_that_begin_with_its_lineage(
            stacks in prop::collection::vec(prop::collection::vec(0..2u32, 0..7), 0..12),
            way in prop::sample::select(&[Way::Callers, Way::Callees][..]),
        ) {
            let mut steps = Vec::new();
            let mut paths = Vec::new();
            for stack in &stacks {
                let start = steps.len();
                steps.extend(stack);
                if way == Way::Callees {
                    steps[start..].reverse();
                }
                paths.push(Path::new(start..steps.len(), Weight { samples: 1, period: 1 }));
            }
            let mut tree = Tree::new(way, paths, &steps);
            let mut node = ROOT;
            let mut ended = 0;
            while node < tree.nodes.len() {
                tree.children(node, &steps);
                let lineage = tree.lineage(node).into_iter().filter_map(|it| tree.nodes[it].frame);
                let (lineage, Node { total, own, .. }) = (Vec::from_iter(lineage), &tree.nodes[node]);
                let through = stacks.iter().filter(|it| it.starts_with(&lineage)).count();
                prop_assert_eq!(total.samples as usize, through);
                prop_assert_eq!(own.samples as usize, stacks.iter().filter(|&it| *it == lineage).count());
                node += 1;
                ended += own.samples as usize;
            }
            prop_assert_eq!(ended, stacks.len());
        }
    }
}
