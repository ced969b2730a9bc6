//! The colour and the words of each frame of folded stacks.

use std::sync::OnceLock;

use tison_folded::Measure;

use super::FlameGraph;
use super::layout::Block;
use super::palette::{Palette, Rgb, Shades};
use super::svg::Look;
use crate::markup::Escaped;
use crate::numbers::Decimals;

pub(super) struct Painter<'a> {
    graph: &'a FlameGraph<'a>,
    largest_change: f64,
    /// The escaped label and the colour of each frame that was drawn already.
    looks: Vec<OnceLock<(String, Rgb)>>,
}

impl<'a> Painter<'a> {
    pub fn new(graph: &'a FlameGraph<'a>) -> Self {
        let largest_change =
            graph.layout.blocks.iter().map(|block| block.own_change.abs()).fold(0.0, f64::max);
        Self { graph, largest_change, looks: vec![OnceLock::new(); graph.folded.frames.len()] }
    }

    pub fn look(&self, block: &Block) -> Look {
        let Self { graph, largest_change, looks } = self;
        let (name, mut colour) = block.frame.map_or(("all", Palette::root()), |index| {
            let (name, colour) = looks[index as usize].get_or_init(|| {
                let frame = &graph.folded.frames[index as usize];
                let shades = graph.meaning(frame).shades;
                (Escaped(frame.label()).to_string(), shades.of_name(frame.label()))
            });
            (name, *colour)
        });
        let share = graph.percent(block.total.weight.to_f64());
        let mut amounts = format!("{}, {}%", graph.count_text(block.total), Decimals(share, 2));
        if graph.folded.measure == Measure::Comparison {
            let change = block.own_change;
            let strength =
                if change == 0.0 { 0.0 } else { (change.abs() / *largest_change).sqrt() };
            colour = Shades::of_change((change > 0.0) != graph.options.negate).at(strength);
            amounts += &format!("; {:+.2}%", graph.percent(change));
        }
        let details = graph.weight_text(block.total).into_iter().collect();
        Look {
            name: name.to_owned(),
            amounts,
            details,
            fill: colour.to_string(),
            ..Look::default()
        }
    }
}
