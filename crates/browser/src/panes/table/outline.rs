//! The lines of the table: entries, and the branches that are open under them.
//!
//! There is no list of lines. Each is found from its neighbour, so that opening everything costs
//! no more than a screenful.

use std::ops::Range;

use foldhash::HashMap;
use tison_profile::{Aspect, Order, Row, SortKey, Visit};
use tison_views::report::GraphStyle;

use super::entries::Entries;
use crate::data::{Data, key_of};
use crate::tree::{Path, ROOT, Tree, Way};

/// Unless a threshold is given, a branch under this percentage of its entry is left out,
const USUAL_THRESHOLD: f64 = 0.5;
/// if it is not among this many heaviest at its fork.
const ALWAYS_SHOWN: usize = 10;

/// A line: an entry, or a node of its tree.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spot {
    pub entry: usize,
    pub node: usize,
}

impl Spot {
    pub fn of(entry: usize) -> Self {
        Self { entry, node: ROOT }
    }
}

/// What the user has opened and closed, by name.
#[derive(Default)]
pub struct Folds {
    pub is_all_open: bool,
    entries: HashMap<u64, EntryFold>,
    nodes: HashMap<u64, bool>,
}

#[derive(Clone, Copy, Default)]
pub struct EntryFold {
    pub is_open: bool,
    /// Whether its branches are open unless they were closed.
    pub is_deep: bool,
    /// `None` for the usual one.
    pub way: Option<Way>,
}

/// The tree of an open entry.
pub struct Branches {
    pub tree: Tree,
    is_deep: bool,
    /// Of the nodes that have been reached.
    marks: HashMap<usize, Mark>,
}

#[derive(Clone, Default)]
pub struct Mark {
    pub key: u64,
    /// The forks above it.
    pub indent: usize,
    /// It and the others that are shown at its fork.
    pub siblings: Range<usize>,
}

pub struct Outline<'a> {
    pub data: &'a Data,
    pub entries: &'a Entries,
    pub folds: &'a mut Folds,
    /// By entry; `None` for one that is closed.
    pub trees: &'a mut HashMap<usize, Option<Branches>>,
}

impl Outline<'_> {
    pub fn has_trees(&self) -> bool {
        self.entries.plan.has_graphs() && self.data.has_stacks()
    }

    pub fn fold(&self, entry: usize) -> EntryFold {
        let is_open = self.folds.is_all_open;
        let key = self.entries.key(self.data, entry);
        let usual = EntryFold { is_open, is_deep: is_open, way: None };
        self.folds.entries.get(&key).copied().unwrap_or(usual)
    }

    pub fn set_fold(&mut self, entry: usize, fold: EntryFold) {
        if let Some(branches) = self.trees.remove(&entry).flatten().filter(|_| fold.is_deep) {
            branches.marks.values().for_each(|mark| _ = self.folds.nodes.remove(&mark.key));
        }
        self.folds.entries.insert(self.entries.key(self.data, entry), fold);
    }

    pub fn set_open(&mut self, spot: Spot, is_open: bool) {
        if spot.node == ROOT {
            let fold = EntryFold { is_open, is_deep: false, ..self.fold(spot.entry) };
            self.set_fold(spot.entry, fold);
        } else {
            let key = self.mark(spot).key;
            self.folds.nodes.insert(key, is_open);
        }
    }

    pub fn branches(&mut self, entry: usize) -> Option<&mut Branches> {
        if !self.trees.contains_key(&entry) {
            let fold = Some(self.fold(entry)).filter(|fold| fold.is_open && self.has_trees());
            let branches = fold.map(|fold| {
                let tree = grow(self.data, self.entries, entry, fold.way);
                let key = key_of((self.entries.key(self.data, entry), tree.way == Way::Callers));
                let marks = HashMap::from_iter([(ROOT, Mark { key, ..Mark::default() })]);
                Branches { tree, is_deep: fold.is_deep, marks }
            });
            self.trees.insert(entry, branches);
        }
        self.trees.get_mut(&entry)?.as_mut()
    }

    pub fn mark(&mut self, spot: Spot) -> Mark {
        let mark = self.branches(spot.entry).and_then(|it| it.marks.get(&spot.node));
        mark.cloned().unwrap_or_default()
    }

    /// A branch without siblings is open with its parent, so that one key reaches the next fork.
    pub fn is_open(&mut self, spot: Spot) -> bool {
        let mark = self.mark(spot);
        let chosen = self.folds.nodes.get(&mark.key).copied();
        self.branches(spot.entry).is_some_and(|branches| {
            let usual = branches.is_deep || mark.siblings.len() == 1;
            let has_more = !branches.tree.nodes[spot.node].is_leaf();
            spot.node == ROOT || (has_more && chosen.unwrap_or(usual))
        })
    }

    /// The nodes that are shown right under a line.
    pub fn children(&mut self, spot: Spot) -> Range<usize> {
        let data = self.data;
        let whole = self.entries.whole.period;
        let above = self.mark(spot);
        let is_open = self.is_open(spot);
        let Some(Branches { tree, marks, .. }) = self.branches(spot.entry).filter(|_| is_open)
        else {
            return 0..0;
        };
        let all = tree.children(spot.node, &data.flat().steps);
        let options = &data.settings.options;
        let given = options.graph.threshold.or(Some(options.percent_limit).filter(|&it| it > 0.0));
        let base = match given {
            _ if options.graph.style == GraphStyle::Fractal => tree.nodes[spot.node].total.period,
            Some(_) => whole,
            None => tree.nodes[ROOT].total.period,
        };
        let least = base as f64 * given.unwrap_or(USUAL_THRESHOLD) / 100.0;
        let heavy = tree.nodes[all.clone()].partition_point(|it| it.total.period as f64 >= least);
        let count = if given.is_some() { heavy } else { heavy.max(ALWAYS_SHOWN).min(all.len()) };
        let most = Some(options.graph.print_limit).filter(|&it| it > 0).unwrap_or(usize::MAX);
        let shown = all.start..all.start + count.min(most);
        if !marks.contains_key(&shown.start) {
            let indent = above.indent
                + usize::from(spot.node != ROOT && (count > 1 || above.siblings.len() > 1));
            marks.extend(shown.clone().map(|node| {
                let key = key_of((above.key, tree.nodes[node].frame.map(|it| data.frame_key(it))));
                (node, Mark { key, indent, siblings: shown.clone() })
            }));
        }
        shown
    }

    pub fn parent(&mut self, spot: Spot) -> Spot {
        let node = self.branches(spot.entry).map_or(ROOT, |it| it.tree.nodes[spot.node].parent);
        Spot { node, ..spot }
    }

    pub fn below(&mut self, mut spot: Spot) -> Option<Spot> {
        if let Some(node) = self.children(spot).next() {
            return Some(Spot { node, ..spot });
        }
        while spot.node != ROOT {
            if self.mark(spot).siblings.contains(&(spot.node + 1)) {
                return Some(Spot { node: spot.node + 1, ..spot });
            }
            spot = self.parent(spot);
        }
        (spot.entry + 1 < self.entries.count()).then(|| Spot::of(spot.entry + 1))
    }

    pub fn above(&mut self, spot: Spot) -> Option<Spot> {
        let before = match spot.node {
            ROOT => Spot::of(spot.entry.checked_sub(1)?),
            node if node == self.mark(spot).siblings.start => return Some(self.parent(spot)),
            node => Spot { node: node - 1, ..spot },
        };
        Some(self.last_under(before))
    }

    pub fn last_under(&mut self, mut spot: Spot) -> Spot {
        while let Some(node) = self.children(spot).next_back() {
            spot.node = node;
        }
        spot
    }

    /// The keys of the entry, and of the nodes down to the line.
    pub fn name(&mut self, spot: Spot) -> Vec<u64> {
        let entry = self.entries.key(self.data, spot.entry);
        let nodes = self.branches(spot.entry).map(|it| it.tree.lineage(spot.node));
        let nodes = nodes.into_iter().flatten().map(|node| self.mark(Spot { node, ..spot }).key);
        [entry].into_iter().chain(nodes).collect()
    }

    /// The line of that name, or the nearest above it that is left of its entry.
    pub fn find(&mut self, name: &[u64]) -> Option<Spot> {
        let (&first, rest) = name.split_first()?;
        let entry =
            (0..self.entries.count()).find(|&it| self.entries.key(self.data, it) == first)?;
        let mut spot = Spot::of(entry);
        for &key in rest {
            let mut children = self.children(spot).map(|node| Spot { node, entry });
            let Some(child) = children.find(|&child| self.mark(child).key == key) else { break };
            spot = child;
        }
        Some(spot)
    }
}

/// Without a way, an entry that calls nothing shows its callers.
fn grow(data: &Data, entries: &Entries, entry: usize, way: Option<Way>) -> Tree {
    let query = &entries.plan.query;
    let profile = &data.profile;
    let flat = data.flat();
    let visits = entries.visits(data, entry);
    // An entry that is one function need not be named again in its tree.
    let own = usize::from(query.keys.contains(&SortKey::Code(Aspect::Symbol)));
    // Asked only where it is needed, since it misses the cache.
    let sampled_frames = |row: &Row| {
        let first = &profile.code.locations[*profile.stacks.get(row.stack).first()?];
        let is_leaf = first.symbol() == profile.code.locations[row.leaf].symbol();
        is_leaf.then_some(first.frames.len().max(1))
    };
    let path = |way: Way, visit: &Visit| {
        let row = &profile.rows[visit.row];
        let stack = flat.range(row.stack);
        let steps = match (way, visit.frames) {
            (Way::Callees, Some((_, outermost))) => stack.start..stack.start + outermost + 1 - own,
            (Way::Callers, Some((innermost, _))) => stack.start + innermost + own..stack.end,
            (Way::Callees, None) if query.children => 0..0,
            (Way::Callers, None) => stack.start + own * sampled_frames(row).unwrap_or(0)..stack.end,
            (Way::Callees, None) => stack,
        };
        Path::new(steps, row.weight)
    };
    let tree =
        |way| Tree::new(way, visits.iter().map(|visit| path(way, visit)).collect(), &flat.steps);
    match (way, query.order) {
        (Some(way), _) => tree(way),
        (None, Order::CalleeFirst) => tree(Way::Callers),
        (None, Order::CallerFirst) => Some(tree(Way::Callees))
            .filter(|it| !it.nodes[ROOT].is_leaf())
            .unwrap_or_else(|| tree(Way::Callers)),
    }
}
