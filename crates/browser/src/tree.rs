//! A call tree that grows only where someone looks.

use std::cmp::Reverse;
use std::ops::Range;

use foldhash::HashMap;
use tison_profile::Weight;

pub const ROOT: usize = 0;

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
    weight: Weight,
}

impl Path {
    pub fn new(steps: Range<usize>, weight: Weight) -> Self {
        Self { start: steps.start, end: steps.end.max(steps.start), weight }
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
    pub fn new(way: Way, mut paths: Vec<Path>) -> Self {
        let total = paths.iter().map(|path| path.weight).sum();
        let own = paths.iter().filter(|path| path.start == path.end).map(|it| it.weight).sum();
        paths.retain(|path| path.start < path.end);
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
        let (onward, depth) = (self.nodes[parent].onward.clone(), self.nodes[parent].depth + 1);
        let paths = &mut self.paths[onward.clone()];
        // A loop of its own lets the processor wait for many of these at once.
        let frames: Vec<u32> = match self.way {
            Way::Callers => paths.iter().map(|path| steps[path.start + depth - 1]).collect(),
            Way::Callees => paths.iter().map(|path| steps[path.end - depth]).collect(),
        };
        let (mut branches, mut numbers) = (Vec::<Node>::new(), HashMap::default());
        let mut last = None;
        let branch_of = |(path, frame): (&Path, u32)| {
            let number = match last {
                Some((known, number)) if known == frame => number,
                _ => *numbers.entry(frame).or_insert_with(|| {
                    branches.push(Node { frame: Some(frame), parent, depth, ..Node::default() });
                    branches.len() - 1
                }),
            };
            last = Some((frame, number));
            let (branch, goes_on) = (&mut branches[number], path.end - path.start > depth);
            branch.total += path.weight;
            match goes_on {
                true => branch.onward.end += 1,
                false => branch.own += path.weight,
            }
            goes_on.then_some(number as u32)
        };
        let destinations: Vec<_> = paths.iter().zip(frames).map(branch_of).collect();
        if let [only] = &mut branches[..]
            && only.onward.len() == paths.len()
        {
            only.onward = onward;
            return branches;
        }
        let mut start = onward.start;
        for branch in &mut branches {
            let count = branch.onward.len();
            (branch.onward, start) = (start..start, start + count);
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
