//! Call trees as text.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::cmp::Reverse;
use std::io::{self, Write};

use tison_profile::{CallNode, CallTree, Symbol, Threshold, Weight, csv_text, printable};

use super::names::Names;
use super::trees::Trees;
use super::{GraphOptions, GraphStyle, GraphValue, percent};

const MARGIN: &str = "            ";
const FLAT_MARGIN: &str = "                ";
const STEM: &str = "|          ";
const BLANK: &str = "           ";

pub(super) struct Graphs<'a> {
    names: Names<'a>,
    options: &'a GraphOptions,
    trees: &'a Trees,
    /// Each frame is spelled once, if it is shown at all.
    labels: Vec<OnceCell<String>>,
}

/// The branches of one node, while they are being written.
struct Fork<'t> {
    branches: &'t [CallNode<'t>],
    written: usize,
    /// How many there are without the print limit.
    count: usize,
    /// What is 100% here.
    whole: u64,
    /// In a fractal graph, what the threshold and the print limit leave out.
    hidden: Weight,
    /// The length of the indentation that belongs to the forks above.
    indent: usize,
}

impl<'a> Graphs<'a> {
    pub fn new(names: Names<'a>, trees: &'a Trees) -> Self {
        let labels = vec![OnceCell::new(); trees.paths.frames().len()];
        Self { names, options: &names.options.graph, trees, labels }
    }

    fn label(&self, frame: u32) -> &str {
        let spell = || self.names.frame(self.trees.paths.frames()[frame as usize]);
        self.labels[frame as usize].get_or_init(|| printable(&spell()).into_owned())
    }

    fn write_value(&self, weight: Weight, whole: u64, out: &mut dyn Write) -> io::Result<()> {
        match self.options.value {
            GraphValue::Percent => write!(out, "{:.2}%", percent(weight.period, whole)),
            GraphValue::Period => write!(out, "{}", weight.period),
            GraphValue::Count => write!(out, "{}", weight.samples),
        }
    }

    fn limited<'l, T>(&self, list: &'l [T]) -> &'l [T] {
        match self.options.print_limit {
            0 => list,
            limit => &list[..limit.min(list.len())],
        }
    }

    fn fork<'t>(&self, tree: &'t CallTree, node: &CallNode, whole: u64, indent: usize) -> Fork<'t> {
        let branches = self.limited(tree.children(node));
        let count = tree.children(node).len();
        let mut fork =
            Fork { branches, written: 0, count, whole, hidden: Weight::default(), indent };
        if self.options.style == GraphStyle::Fractal && !branches.is_empty() {
            let onward = less(node.total, node.own);
            fork.whole = onward.period;
            fork.hidden = less(onward, branches.iter().map(|branch| branch.total).sum());
        }
        fork
    }

    /// Writes the graph under a line of the table. It does not repeat `named` as its first frame.
    pub fn write(
        &self,
        tree: &CallTree,
        whole: u64,
        named: Option<Symbol>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        if matches!(self.options.style, GraphStyle::Flat | GraphStyle::Folded) {
            return self.write_stacks(tree, whole, out);
        }
        let mut indent = String::from(MARGIN);
        let mut top = tree.root().clone();
        let mut shared: &[u32] = &[];
        // Frames that all samples share need no figure.
        if let [trunk] = tree.children(&top)
            && trunk.total.period == top.total.period
        {
            let repeats = Some(self.trees.paths.frames()[trunk.frames[0] as usize].symbol) == named;
            shared = &trunk.frames[usize::from(repeats)..];
            top = trunk.clone();
            // What ends in the trunk stays part of the first fork's 100%.
            top.own = Weight::default();
        }
        if let [first, rest @ ..] = shared {
            put(out, [MARGIN, "|\n", MARGIN, "---", self.label(*first), "\n"])?;
            indent.push_str("   ");
            self.write_frames(rest, &indent, out)?;
        } else if tree.children(&top).is_empty() {
            return Ok(());
        }
        self.write_forks(tree, self.fork(tree, &top, whole, indent.len()), &mut indent, out)?;
        put(out, ["\n"])
    }

    fn write_frames(&self, frames: &[u32], indent: &str, out: &mut dyn Write) -> io::Result<()> {
        frames.iter().try_for_each(|&frame| put(out, [indent, self.label(frame), "\n"]))
    }

    fn write_forks<'t>(
        &self,
        tree: &'t CallTree,
        first: Fork<'t>,
        indent: &mut String,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut forks = vec![first];
        while let Some(fork) = forks.last_mut() {
            indent.truncate(fork.indent);
            let whole = fork.whole;
            let Some(branch) = fork.branches.get(fork.written) else {
                if fork.hidden.period > 0 {
                    put(out, [indent.as_str(), " --"])?;
                    self.write_value(fork.hidden, whole, out)?;
                    put(out, ["--[...]\n"])?;
                }
                forks.pop();
                continue;
            };
            fork.written += 1;
            let last = fork.written == fork.count && fork.hidden.period == 0;
            let stem = if last { BLANK } else { STEM };
            put(out, [indent, STEM, "\n", indent, &stem[..1], "--"])?;
            self.write_value(branch.total, whole, out)?;
            put(out, ["--", self.label(branch.frames[0]), "\n"])?;
            indent.push_str(stem);
            self.write_frames(&branch.frames[1..], indent, out)?;
            forks.push(self.fork(tree, branch, whole, indent.len()));
        }
        Ok(())
    }

    /// Writes each stack that reaches the threshold by itself, heaviest first.
    fn write_stacks(&self, tree: &CallTree, whole: u64, out: &mut dyn Write) -> io::Result<()> {
        let least = match self.trees.threshold {
            Threshold::Period(period) => period,
            Threshold::OfSiblings(_) => 0,
        };
        let mut stacks: Vec<(Weight, Vec<u32>)> = Vec::new();
        let mut path = Vec::new();
        let mut pending = vec![(tree.root(), 0)];
        while let Some((node, above)) = pending.pop() {
            path.truncate(above);
            path.extend(node.frames);
            if !node.own.is_empty() && node.own.period >= least {
                // The end mark puts a stack after the longer ones that it begins, as in perf.
                stacks.push((node.own, [&path[..], &[u32::MAX]].concat()));
            }
            pending.extend(tree.children(node).iter().map(|child| (child, path.len())));
        }
        stacks.sort_by(|a, b| (Reverse(a.0.period), &a.1).cmp(&(Reverse(b.0.period), &b.1)));
        let separator = self.names.options.separator.as_deref().unwrap_or(";");
        for (weight, frames) in self.limited(&stacks) {
            let frames = &frames[..frames.len() - 1];
            if self.options.style == GraphStyle::Flat {
                put(out, [BLANK])?;
                self.write_value(*weight, whole, out)?;
                put(out, ["\n"])?;
                self.write_frames(frames, FLAT_MARGIN, out)?;
            } else {
                self.write_value(*weight, whole, out)?;
                for (index, &frame) in frames.iter().enumerate() {
                    let label = self.label(frame);
                    let label = match self.names.options.separator {
                        Some(_) => csv_text(&label.replace(separator, ".")).into_owned().into(),
                        None => Cow::Borrowed(label),
                    };
                    put(out, [if index == 0 { " " } else { separator }, &label])?;
                }
            }
            put(out, ["\n"])?;
        }
        Ok(())
    }
}

fn put<const N: usize>(out: &mut dyn Write, pieces: [&str; N]) -> io::Result<()> {
    pieces.iter().try_for_each(|piece| out.write_all(piece.as_bytes()))
}

fn less(a: Weight, b: Weight) -> Weight {
    Weight {
        samples: a.samples.saturating_sub(b.samples),
        period: a.period.saturating_sub(b.period),
    }
}
