//! Nested cycles in a graph of instructions.
//!
//! A jump backwards is not always a loop: compilers put rare paths last, and those jump back too.
//! So a loop is a strongly connected component, and its inner loops are those that remain when the
//! edges to its entries are taken away.

/// Deeper loops count as part of their parents. This bounds the work on tangled code.
const DEEPEST: usize = 12;

pub struct Cycle {
    /// The first node that is reached from outside.
    pub entry: usize,
    /// In order, with those of inner cycles.
    pub members: Vec<usize>,
    pub parent: Option<usize>,
    pub depth: usize,
}

struct Graph {
    successors: Vec<Vec<usize>>,
    predecessors: Vec<Vec<usize>>,
    /// Nodes that the current search has yet to visit.
    open: Vec<bool>,
}

/// Each cycle comes after its parent.
pub fn find(nodes: usize, edges: impl Iterator<Item = (usize, usize)>) -> Vec<Cycle> {
    let lists = vec![Vec::new(); nodes];
    let mut graph =
        Graph { successors: lists.clone(), predecessors: lists, open: vec![false; nodes] };
    for (from, to) in edges {
        graph.successors[from].push(to);
        graph.predecessors[to].push(from);
    }
    let mut cycles = Vec::new();
    graph.descend(&Vec::from_iter(0..nodes), None, &mut cycles);
    cycles
}

impl Graph {
    fn descend(&mut self, nodes: &[usize], parent: Option<usize>, cycles: &mut Vec<Cycle>) {
        let depth = parent.map_or(0, |parent| cycles[parent].depth + 1);
        for members in self.components(nodes) {
            let is_outside = |node: &usize| members.binary_search(node).is_err();
            let is_entry =
                |&node: &usize| node == 0 || self.predecessors[node].iter().any(is_outside);
            let (entries, mut inner): (Vec<usize>, Vec<usize>) =
                members.iter().copied().partition(is_entry);
            let entry = entries.first().copied().unwrap_or_else(|| inner.remove(0));
            cycles.push(Cycle { entry, members, parent, depth });
            if depth + 1 < DEEPEST {
                self.descend(&inner, Some(cycles.len() - 1), cycles);
            }
        }
    }

    /// The components among `nodes` that hold a cycle, by Kosaraju's two searches.
    fn components(&mut self, nodes: &[usize]) -> Vec<Vec<usize>> {
        let mut finished = Vec::with_capacity(nodes.len());
        nodes.iter().for_each(|&node| self.open[node] = true);
        for &node in nodes {
            search(node, &self.successors, &mut self.open, &mut finished);
        }
        nodes.iter().for_each(|&node| self.open[node] = true);
        let mut components = Vec::new();
        let mut members = Vec::new();
        for &node in finished.iter().rev() {
            members.clear();
            search(node, &self.predecessors, &mut self.open, &mut members);
            if members.len() > 1 || members.len() == 1 && self.successors[node].contains(&node) {
                members.sort_unstable();
                components.push(members.clone());
            }
        }
        components.sort_unstable_by_key(|members| members[0]);
        components
    }
}

/// Appends the open nodes that `start` reaches, each after those that it leads to.
fn search(start: usize, edges: &[Vec<usize>], open: &mut [bool], finished: &mut Vec<usize>) {
    if !std::mem::take(&mut open[start]) {
        return;
    }
    let mut path = vec![(start, edges[start].iter())];
    while let Some((node, rest)) = path.last_mut() {
        match rest.find(|&&next| std::mem::take(&mut open[next])) {
            Some(&next) => path.push((next, edges[next].iter())),
            None => {
                finished.push(*node);
                path.pop();
            }
        }
    }
}
