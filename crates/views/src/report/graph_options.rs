//! The grammar of `--call-graph`.

use std::str::FromStr;

use tison_profile::{FrameKey, Order};

use super::Error;

/// How call graphs are shown. It parses from perf's list of words, such as `fractal,5,callee`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GraphOptions {
    /// The shape.
    pub style: GraphStyle,
    /// The percentage under which a branch is left out. Without one it is the percent limit, or 0.5.
    pub threshold: Option<f64>,
    /// The most branches at one fork; 0 for all.
    pub print_limit: usize,
    /// Without one, callers come first unless children are off.
    pub order: Option<Order>,
    /// What tells frames apart.
    pub key: FrameKey,
    /// The figure beside a branch.
    pub value: GraphValue,
}

/// The shape of a call graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GraphStyle {
    /// A tree, with shares of the whole profile.
    #[default]
    Graph,
    /// A tree, with shares of each fork.
    Fractal,
    /// Each stack in full, a frame to a line.
    Flat,
    /// Each stack in full, on one line.
    Folded,
    /// No call graph.
    None,
}

/// The figure beside a branch of a call graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GraphValue {
    /// Its share.
    #[default]
    Percent,
    /// The sum of its periods.
    Period,
    /// The number of its samples.
    Count,
}

type Setter = fn(&mut GraphOptions);

/// An abbreviation means the first word that starts with it.
const WORDS: &[(&str, Setter)] = &[
    ("graph", |it| it.style = GraphStyle::Graph),
    ("flat", |it| it.style = GraphStyle::Flat),
    ("fractal", |it| it.style = GraphStyle::Fractal),
    ("folded", |it| it.style = GraphStyle::Folded),
    ("none", |it| it.style = GraphStyle::None),
    ("caller", |it| it.order = Some(Order::CallerFirst)),
    ("callee", |it| it.order = Some(Order::CalleeFirst)),
    ("function", |it| it.key = FrameKey::Function),
    ("address", |it| it.key = FrameKey::Address),
    ("srcline", |it| it.key = FrameKey::Line),
    ("percent", |it| it.value = GraphValue::Percent),
    ("period", |it| it.value = GraphValue::Period),
    ("count", |it| it.value = GraphValue::Count),
];

impl FromStr for GraphOptions {
    type Err = Error;

    fn from_str(list: &str) -> Result<Self, Error> {
        let mut options = Self::default();
        for word in list.split(',').map(str::trim).filter(|word| !word.is_empty()) {
            let mistake = || Error::GraphWord(word.into());
            let start = word.to_ascii_lowercase();
            if let Some((_, set)) = WORDS.iter().find(|(name, _)| name.starts_with(&start)) {
                set(&mut options);
            } else if options.threshold.is_none() {
                let number = word.trim_end_matches('%').parse().ok();
                let percent = number.filter(|number| (0.0..=100.0).contains(number));
                options.threshold = Some(percent.ok_or_else(mistake)?);
            } else {
                options.print_limit = word.parse().map_err(|_| mistake())?;
            }
        }
        Ok(options)
    }
}
