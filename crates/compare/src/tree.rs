//! The stacks of all runs as one tree. A sweep with no recursion, as stacks can be very deep.

use foldhash::{HashMap, HashSet};

use crate::catalog::Catalog;
use crate::estimate::{Amount, Design, Summary};
use crate::family::Family;
use crate::{Frame, Node, Run, Tree};

/// A stack of one run, as indices into the tree's frames.
struct Path {
    frames: Vec<u32>,
    run: usize,
    amount: Amount,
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

/// A node on the current path: its index, and its own and total amounts in each run.
type Open = (usize, Vec<Amount>, Vec<Amount>);

pub(crate) fn build(
    runs: &[&Run],
    catalog: &Catalog,
    design: &Design,
    moved: &HashSet<u32>,
    family: impl Fn(&mut dyn Iterator<Item = &Summary>) -> Family,
) -> Tree {
    let (frames, mut paths) = paths(runs, catalog);
    // The paths of one stack, from any runs.
    let groups: Vec<_> = paths.chunk_by(|a, b| a.frames == b.frames).collect();
    let depths = depths(&groups, runs.len());
    let sums = sweep(&groups, &depths, design);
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
        sums[usize::from(path.run >= design.runs[0])] += path.amount.weight;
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
fn paths(runs: &[&Run], catalog: &Catalog) -> (Vec<Frame>, Vec<Path>) {
    let thread = |context| Some(Frame { name: catalog.comm(context)?.into(), module: "".into() });
    let threads = runs.iter().flat_map(|run| &run.contexts).filter_map(thread);
    let functions = || catalog.functions.iter().map(|function| &function.frame);
    let mut frames: Vec<_> = functions().cloned().chain(threads).collect();
    frames.sort_unstable();
    frames.dedup();
    let numbers: HashMap<_, u32> = frames.iter().zip(0..).collect();
    let of_function: Vec<_> = functions().map(|frame| numbers[frame]).collect();

    let (mut paths, mut steps) = (Vec::new(), Vec::new());
    for (position, run) in runs.iter().enumerate() {
        let roots: Vec<_> = run.contexts.iter().map(|it| Some(numbers[&thread(it)?])).collect();
        for stack in run.stacks.iter().filter(|it| catalog.accepts(&run.contexts[it.context])) {
            catalog.read(position, run, stack, &mut steps);
            if catalog.accepts_leaf(&steps) {
                let functions = steps.iter().map(|step| of_function[step.function as usize]);
                let frames = roots[stack.context].into_iter().chain(functions).collect();
                paths.push(Path { frames, run: position, amount: stack.amount });
            }
        }
    }
    paths.sort_by(|a, b| a.frames.cmp(&b.frames));
    (frames, paths)
}

fn sweep(groups: &[&[Path]], depths: &[usize], design: &Design) -> Vec<Sums> {
    let runs = design.runs[0] + design.runs[1];
    let (mut nodes, mut open) = (Vec::<Sums>::new(), Vec::<Open>::new());
    let close_above = |depth: usize, nodes: &mut [Sums], open: &mut Vec<Open>| {
        while let Some((index, own, total)) = (open.len() > depth).then(|| open.pop()).flatten() {
            nodes[index].own = Summary::new(&own, design);
            nodes[index].total = Summary::new(&total, design);
            if let Some((.., parent)) = open.last_mut() {
                parent.iter_mut().zip(total).for_each(|(sum, amount)| *sum += amount);
            }
        }
    };
    let mut previous: &[u32] = &[];
    for (group, &depth) in groups.iter().zip(depths) {
        let frames = &group[0].frames[..depth];
        let shared = previous.iter().zip(frames).take_while(|(a, b)| a == b).count();
        close_above(shared, &mut nodes, &mut open);
        for &frame in &frames[shared..] {
            let zeros = vec![Amount::default(); runs];
            nodes.push(Sums { frame, depth: open.len() as u32, ..Sums::default() });
            open.push((nodes.len() - 1, zeros.clone(), zeros));
        }
        if let Some((index, own, total)) = open.last_mut() {
            group.iter().for_each(|path| total[path.run] += path.amount);
            if depth == group[0].frames.len() {
                group.iter().for_each(|path| own[path.run] += path.amount);
            } else {
                let [before, after] = means(group, design);
                nodes[*index].omitted += before.max(after);
            }
        }
        previous = frames;
    }
    close_above(0, &mut nodes, &mut open);
    nodes
}
