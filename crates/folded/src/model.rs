//! The stacks of one event, as lists of names.

use std::ops::AddAssign;

use tison_profile::{StateGroup, Unit};

use crate::Count;

/// The stacks of one event, as lists of names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Folded {
    /// The distinct frames, in order of label. Some may belong to no stack.
    pub frames: Vec<Frame>,
    /// Distinct and sorted, or as they came with [`Options::in_order`](crate::Options::in_order).
    pub stacks: Vec<Stack>,
    /// What the costs mean.
    pub measure: Measure,
    /// `None` when the input does not name it.
    pub event: Option<String>,
    /// The events that were left out, each with its number of samples.
    pub other_events: Vec<(String, u64)>,
    /// The lines that were left out.
    pub unreadable: Option<Unreadable>,
}

impl Folded {
    /// The cost of all stacks.
    pub fn total(&self) -> Cost {
        let mut total = Cost::default();
        self.stacks.iter().for_each(|stack| total += stack.cost);
        total
    }
}

/// A stack and what it cost.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stack {
    /// Indices into [`Folded::frames`], root first.
    pub frames: Vec<u32>,
    /// The sum over its samples.
    pub cost: Cost,
}

/// A name in a stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// Without control characters, and with any mark such as `_[k]`. It has no `;` unless
    /// [`Options::keeps_names`](crate::Options::keeps_names) is set.
    pub name: String,
    /// What is known of its code.
    pub kind: Kind,
}

impl Frame {
    /// The name without its mark.
    pub fn label(&self) -> &str {
        let mark = match self.kind {
            Kind::Kernel => "_[k]",
            Kind::Jit => "_[j]",
            Kind::Inlined => "_[i]",
            Kind::Unmarked => "_[w]",
            _ => return &self.name,
        };
        self.name.strip_suffix(mark).filter(|label| !label.is_empty()).unwrap_or(&self.name)
    }
}

/// What is known of a frame's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// No code: the thread at the root of a stack.
    Thread,
    /// A program's main executable.
    Application,
    /// A shared library.
    Library,
    /// The kernel.
    Kernel,
    /// Code generated at run time.
    Jit,
    /// A Python function.
    Python,
    /// No code: what the thread was doing, at the end of a stack.
    State(StateGroup),
    /// A function inlined into its caller.
    Inlined,
    /// A caller that an earlier version of tison inferred, and that may be wrong.
    Inferred,
    /// The input does not say.
    Unmarked,
    /// An address outside any known code, or the missing part of a truncated stack.
    Unknown,
}

/// What the fields of a [`Cost`] mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Samples, and the sum of their periods as the weight.
    Periods(Unit),
    /// Samples whose periods are not known. Each weighs 1.
    Samples,
    /// Folded text: a weight in a unit that it does not state.
    Counts,
    /// Folded text with two counts a line: a weight, and what it was before.
    Comparison,
}

/// What a stack cost. Its [`Measure`] says which fields are known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// How many samples.
    pub samples: u64,
    /// The number that ends a folded line, and sets a frame's width.
    pub weight: Count,
    /// The weight in the earlier of two profiles.
    pub before: Count,
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.weight += other.weight;
        self.before += other.before;
    }
}

/// Lines of text that could not be understood.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreadable {
    /// How many.
    pub count: u64,
    /// The number of the first, from 1.
    pub line: u64,
    /// How it starts, in printable characters.
    pub excerpt: String,
}
