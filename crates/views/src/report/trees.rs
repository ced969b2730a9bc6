//! The call trees under the lines of a table.

use rayon::prelude::*;
use tison_profile::{CallPaths, CallTree, Profile, Threshold};

use super::fields::Layout;
use super::table::{Table, TableLine};
use super::{GraphStyle, Options};

/// Each is built when it is asked for.
pub(super) struct Trees {
    pub paths: CallPaths,
    pub threshold: Threshold,
    index_of_line: Vec<Option<usize>>,
}

impl Trees {
    /// `None` if no line has a tree.
    pub fn new(
        table: &Table,
        profile: &Profile,
        options: &Options,
        layout: &Layout,
    ) -> Option<Self> {
        if !layout.graphs || !profile.events[table.events()[0]].has_stacks {
            return None;
        }
        let usual = if options.percent_limit > 0.0 { options.percent_limit } else { 0.5 };
        let fraction = options.graph.threshold.unwrap_or(usual) / 100.0;
        let (threshold, least) = match options.graph.style {
            GraphStyle::Fractal => (Threshold::OfSiblings(fraction), 0),
            _ => {
                let least = (table.wholes[0].period as f64 * fraction) as u64;
                (Threshold::Period(least), least)
            }
        };
        let mut entries = Vec::new();
        let index = |&line: &TableLine| {
            let entry = table.entry(line);
            let total = entry.costs[0].total;
            let innermost = line.level + 1 == table.levels.len();
            (innermost && !total.is_empty() && total.period >= least).then(|| {
                entries.push(entry);
                entries.len() - 1
            })
        };
        let index_of_line = table.lines.iter().map(index).collect();
        let paths = || CallPaths::new(table.finest(), &entries, options.graph.key);
        (!entries.is_empty()).then(|| Self { paths: paths(), threshold, index_of_line })
    }

    fn of_line(&self, index: usize) -> Option<CallTree<'_>> {
        Some(self.paths.tree(self.index_of_line[index]?, self.threshold))
    }
}

/// Each line with its tree. Trees are built in parallel, a few at a time to bound the memory.
pub(super) fn lines_with_trees<'t>(
    table: &'t Table,
    trees: Option<&'t Trees>,
) -> impl Iterator<Item = (TableLine, Option<CallTree<'t>>)> {
    const BATCH: usize = 32;
    table.lines.chunks(BATCH).enumerate().flat_map(move |(batch, lines)| {
        let indices = batch * BATCH..batch * BATCH + lines.len();
        let any = |trees: &&Trees| trees.index_of_line[indices.clone()].iter().any(Option::is_some);
        let built = match trees.filter(any) {
            Some(trees) => indices.into_par_iter().map(|index| trees.of_line(index)).collect(),
            None => vec![None; lines.len()],
        };
        lines.iter().copied().zip(built)
    })
}
