//! The colour and the words of each frame of folded stacks.

use std::sync::OnceLock;

use tison_folded::Measure;

use super::FlameGraph;
use super::layout::Block;
use super::palette::{SAND, Shades};
use super::svg::Look;
use crate::markup::Escaped;
use crate::numbers::Decimals;

pub(super) fn painter(graph: &FlameGraph) -> impl Fn(&Block) -> Look + Sync {
    let changes = graph.layout.blocks.iter().map(|block| block.own_change.abs());
    let largest_change = changes.fold(0.0, f64::max);
    // The escaped label and the colour of each frame that was drawn already.
    let looks = vec![OnceLock::new(); graph.folded.frames.len()];
    let percent = |weight: f64| 100.0 * weight / graph.total.weight.to_f64();
    move |block: &Block| {
        let (name, mut colour) = block.frame.map_or(("all", SAND.at(0.0)), |index| {
            let (name, colour) = looks[index as usize].get_or_init(|| {
                let frame = &graph.folded.frames[index as usize];
                let shades = graph.meaning(frame).shades;
                (Escaped(frame.label()).to_string(), shades.of_name(frame.label()))
            });
            (name, *colour)
        });
        let share = percent(block.total.weight.to_f64());
        let mut amounts = format!("{}, {}%", graph.count_text(block.total), Decimals(share, 2));
        if graph.folded.measure == Measure::Comparison {
            let change = block.own_change;
            let strength = if change == 0.0 { 0.0 } else { (change.abs() / largest_change).sqrt() };
            colour = Shades::of_change((change > 0.0) != graph.options.negate).at(strength);
            amounts += &format!("; {:+.2}%", percent(change));
        }
        let details = graph.weight_text(block.total).into_iter().collect();
        let fill = colour.to_string();
        Look { name: name.to_owned(), amounts, details, fill, ..Look::default() }
    }
}
