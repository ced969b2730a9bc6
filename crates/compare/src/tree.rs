//! The stacks of all runs as one tree. A sweep with no recursion, as stacks can be very deep.

use foldhash::{HashMap, HashSet};

use crate::catalog::Catalog;
use crate::doubts::{Doubts, Weights};
use crate::estimate::{Amount, Design, Summary};
use crate::family::Family;
use crate::{Frame, Node, Run, Tree};

/// A stack of one run, as indices into the tree's frames.
struct Path {
    frames: Vec<u32>,
    run: usize,
    amount: Amount,
    /// The position from which the other side can have other frames for the same calls.
    doubtful_from: Option<usize>,
    /// What may be the own cost of its last frame, under another name.
    renamed: Weights,
}

/// A node before it is judged.
#[derive(Default)]
struct Sums {
    frame: u32,
    depth: u32,
    own: Summary,
    total: Summary,
    omitted: f64,
}

/// A node on the current path.
#[derive(Default)]
struct Open {
    index: usize,
    /// Its own and total amounts in each run.
    own: Vec<Amount>,
    total: Vec<Amount>,
    /// The part of its total whose paths are in doubt further on.
    doubtful: Weights,
    /// Whether the path to it is in doubt.
    is_doubtful: bool,
    renamed: Weights,
}

/// The weight of some paths.
#[derive(Clone, Copy, Default)]
struct Share {
    all: Weights,
    doubtful: Weights,
}

impl Share {
    fn add(&mut self, path: &Path, design: &Design) {
        let side = design.side(path.run);
        let weight = design.in_mean(path.run, path.amount);
        self.all[side] += weight;
        if path.doubtful_from.is_some() {
            self.doubtful[side] += weight;
        }
    }
}

impl Open {
    fn new(index: usize, design: &Design) -> Self {
        let zeros = vec![Amount::default(); design.runs.iter().sum()];
        Self { index, own: zeros.clone(), total: zeros, ..Self::default() }
    }

    /// Adds a path of which this is the last node.
    fn add(&mut self, path: &Path, ends_here: bool, design: &Design) {
        self.total[path.run] += path.amount;
        if ends_here {
            self.own[path.run] += path.amount;
            self.renamed = path.renamed;
        }
        if path.doubtful_from.is_some() {
            self.doubtful[design.side(path.run)] += design.in_mean(path.run, path.amount);
        }
    }

    /// A path that is in doubt can be any other, and any other can be one that is in doubt.
    /// `leaf` has the paths that end in the node's frame, and `whole` has all.
    fn close(&self, sums: &mut Sums, leaf: Share, whole: Share, design: &Design) {
        sums.own = Summary::new(&self.own, design);
        sums.total = Summary::new(&self.total, design);
        for side in 0..2 {
            let (own, total) = if self.is_doubtful {
                (leaf.all[side] - sums.own.mean[side], whole.all[side] - sums.total.mean[side])
            } else {
                (leaf.doubtful[side], whole.doubtful[side] - self.doubtful[side])
            };
            sums.own.unplaced[side] = own + self.renamed[side];
            sums.total.unplaced[side] = total + self.renamed[side];
        }
    }
}

pub(crate) fn build(
    runs: &[&Run],
    catalog: &Catalog,
    doubts: &Doubts,
    design: &Design,
    moved: &HashSet<u32>,
    family: impl Fn(&mut dyn Iterator<Item = &Summary>) -> Family,
) -> Tree {
    let (frames, mut paths) = paths(runs, catalog, doubts);
    // The paths of one stack, from any runs.
    let groups: Vec<_> = paths.chunk_by(|a, b| a.frames == b.frames).collect();
    let depths = depths(&groups, runs.len());
    let sums = sweep(&groups, &depths, frames.len(), design);
    let is_pruned = groups.iter().zip(&depths).any(|(group, &depth)| depth < group[0].frames.len());
    let family = family(&mut sums.iter().flat_map(|it| Summary::distinct(&it.own, &it.total)));
    let moved: HashSet<_> = moved.iter().map(|&it| &catalog.functions[it as usize].frame).collect();
    let is_moved: Vec<_> = frames.iter().map(|frame| moved.contains(frame)).collect();
    let node = |sums: &Sums| Node {
        frame: sums.frame,
        depth: sums.depth,
        own: family.judge(&sums.own),
        total: family.judge(&sums.total),
        omitted: sums.omitted,
        is_moved: is_moved[sums.frame as usize],
    };
    let nodes = sums.iter().map(node).collect();
    let stack = |group: &mut [Path]| (std::mem::take(&mut group[0].frames), means(group, design));
    let stacks = paths.chunk_by_mut(|a, b| a.frames == b.frames).map(stack).collect();
    Tree { frames, nodes, is_pruned, stacks }
}

/// The mean amount of a stack before, and after.
fn means(group: &[Path], design: &Design) -> [f64; 2] {
    let mut sums = [0.0; 2];
    for path in group {
        sums[design.side(path.run)] += path.amount.weight;
    }
    [0, 1].map(|side| sums[side] / design.runs[side] as f64)
}

/// How many frames of each stack become nodes. Stacks are weighed by their shares of their runs,
/// since the sides can have different events.
fn depths(groups: &[&[Path]], runs: usize) -> Vec<usize> {
    let mut wholes = vec![f64::MIN_POSITIVE; runs];
    for path in groups.iter().copied().flatten() {
        wholes[path.run] += path.amount.weight;
    }
    let share = |path: &Path| path.amount.weight / wholes[path.run];
    let stacks: Vec<_> =
        groups.iter().map(|group| (&group[0].frames[..], group.iter().map(share).sum())).collect();
    tison_folded::depths_within(&stacks, |_| 1, Tree::MOST_NODES)
}

/// The frames and the chosen stacks, both in order.
fn paths(runs: &[&Run], catalog: &Catalog, doubts: &Doubts) -> (Vec<Frame>, Vec<Path>) {
    let thread = |context| Some(Frame { name: catalog.comm(context)?.into(), module: "".into() });
    let threads = runs.iter().flat_map(|run| &run.contexts).filter_map(thread);
    let functions = || catalog.functions.iter().map(|function| &function.frame);
    let mut frames: Vec<_> = functions().cloned().chain(threads).collect();
    frames.sort_unstable();
    frames.dedup();
    let numbers: HashMap<_, u32> = frames.iter().zip(0..).collect();
    let of_function: Vec<_> = functions().map(|frame| numbers[frame]).collect();

    let mut paths = Vec::new();
    let mut steps = Vec::new();
    for (position, run) in runs.iter().enumerate() {
        let roots: Vec<_> = run.contexts.iter().map(|it| Some(numbers[&thread(it)?])).collect();
        for stack in run.stacks.iter().filter(|it| catalog.accepts(&run.contexts[it.context])) {
            catalog.read(position, run, stack, &mut steps);
            if catalog.accepts_leaf(&steps) {
                let functions = steps.iter().map(|step| of_function[step.function as usize]);
                let frames = roots[stack.context].into_iter().chain(functions).collect();
                let first = usize::from(roots[stack.context].is_some());
                let doubtful = steps.iter().position(|step| doubts.changes_path(step));
                paths.push(Path {
                    frames,
                    run: position,
                    amount: stack.amount,
                    doubtful_from: doubtful.map(|at| first + at),
                    renamed: doubts.own_in_tree(catalog.function(&steps[steps.len() - 1])),
                });
            }
        }
    }
    paths.sort_by(|a, b| a.frames.cmp(&b.frames));
    (frames, paths)
}

fn sweep(groups: &[&[Path]], depths: &[usize], frames: usize, design: &Design) -> Vec<Sums> {
    let mut whole = Share::default();
    let mut by_leaf = vec![Share::default(); frames];
    for path in groups.iter().copied().flatten() {
        whole.add(path, design);
        by_leaf[path.frames[path.frames.len() - 1] as usize].add(path, design);
    }
    let close_above = |depth: usize, nodes: &mut [Sums], open: &mut Vec<Open>| {
        while open.len() > depth
            && let Some(node) = open.pop()
        {
            let sums = &mut nodes[node.index];
            node.close(sums, by_leaf[sums.frame as usize], whole, design);
            if let Some(parent) = open.last_mut() {
                parent.total.iter_mut().zip(node.total).for_each(|(sum, amount)| *sum += amount);
                parent.doubtful = [0, 1].map(|side| parent.doubtful[side] + node.doubtful[side]);
            }
        }
    };
    let mut nodes = Vec::<Sums>::new();
    let mut open = Vec::<Open>::new();
    let mut previous: &[u32] = &[];
    for (group, &depth) in groups.iter().zip(depths) {
        let frames = &group[0].frames[..depth];
        let shared = previous.iter().zip(frames).take_while(|(a, b)| a == b).count();
        close_above(shared, &mut nodes, &mut open);
        for &frame in &frames[shared..] {
            nodes.push(Sums { frame, depth: open.len() as u32, ..Sums::default() });
            open.push(Open::new(nodes.len() - 1, design));
        }
        if let Some(first) = group.iter().filter_map(|path| path.doubtful_from).min() {
            open.iter_mut().skip(first).for_each(|node| node.is_doubtful = true);
        }
        if let Some(last) = open.last_mut() {
            let ends_here = depth == group[0].frames.len();
            group.iter().for_each(|path| last.add(path, ends_here, design));
            if !ends_here {
                let [before, after] = means(group, design);
                nodes[last.index].omitted += before.max(after);
            }
        }
        previous = frames;
    }
    close_above(0, &mut nodes, &mut open);
    nodes
}
