//! The SVG document. Widths are percentages, so that it fits any window without its script.

use std::io::{self, Write};

use tison_folded::Measure;

use super::FlameGraph;
use super::amounts::Decimals;
use super::layout::Block;
use super::palette::{Palette, Rgb, Shades};
use crate::markup::Escaped;

const STYLE: &str = include_str!("flamegraph.css");
const SCRIPT: &str = include_str!("flamegraph.js");
/// Without the script, frames narrower than this many letters at the nominal width have no label.
const MIN_LETTERS: f64 = 3.0;

pub(super) fn write(graph: &FlameGraph, out: &mut impl Write) -> io::Result<()> {
    let options = graph.options;
    let (captions, legend) = (graph.captions(), graph.legend());
    let font = options.font_size;
    let line_height = (font * 1.6).round();
    let title_base = (font * 1.5).round() + 12.0;
    let line_base = |line: usize| title_base + 3.0 + line_height * (line + 1) as f64;
    let top = line_base(captions.len() + usize::from(!legend.is_empty())) - line_height + 12.0;
    let rows = graph.blocks.iter().map(|block| block.depth).max().unwrap_or(0) + 1;
    let frames_height = u64::from(rows) * u64::from(options.frame_height);
    let height = top + frames_height as f64 + 12.0;
    let (width, paper, ink) =
        (options.nominal_width(), options.background.0, options.background.ink());
    let fluid = if options.width.is_none() { r#" class="fluid""# } else { "" };

    writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"{fluid} font-size="{font}" style="--paper:{paper};--ink:{ink}">"#
    )?;
    writeln!(out, "<style><![CDATA[\n{STYLE}]]></style>")?;
    writeln!(out, r#"<rect width="100%" height="100%" fill="{paper}"/>"#)?;
    writeln!(
        out,
        r#"<svg id="frames" x="1%" y="{top}" width="98%" height="{frames_height}" data-pruned="{}" data-name-type="{}">"#,
        graph.is_pruned,
        Escaped(options.name_type.as_deref().unwrap_or_default())
    )?;
    let largest_change =
        graph.blocks.iter().map(|block| block.own_change.abs()).fold(0.0, f64::max);
    let mut painter =
        Painter { graph, rows, largest_change, looks: vec![None; graph.folded.frames.len()] };
    graph.blocks.iter().try_for_each(|block| painter.write(block, out))?;
    writeln!(out, "</svg>")?;

    writeln!(out, r#"<svg id="heading" height="{}" fill="{ink}">"#, top - 2.0)?;
    writeln!(out, r#"<rect width="100%" height="100%" fill="{paper}"/>"#)?;
    writeln!(out, r#"<text id="title" x="1%" y="{title_base}">{}</text>"#, Escaped(graph.title()))?;
    for (line, caption) in captions.iter().enumerate() {
        let y = line_base(line);
        writeln!(out, r#"<text class="caption" x="1%" y="{y}">{}</text>"#, Escaped(caption))?;
    }
    if !legend.is_empty() {
        write!(out, r#"<text id="legend" x="1%" y="{}">"#, line_base(captions.len()))?;
        for (index, (colour, label)) in legend.iter().enumerate() {
            let gap = if index == 0 { 0.0 } else { font };
            write!(
                out,
                r#"<tspan class="swatch" dx="{gap}" fill="{colour}">■</tspan><tspan dx="4">{label}</tspan>"#
            )?;
        }
        writeln!(out, "</text>")?;
    }
    writeln!(out, "</svg>\n<script><![CDATA[\n{SCRIPT}]]></script>\n</svg>")
}

struct Painter<'a> {
    graph: &'a FlameGraph<'a>,
    rows: u32,
    largest_change: f64,
    /// The escaped label and the colour of each frame that was drawn already.
    looks: Vec<Option<(String, Rgb)>>,
}

impl Painter<'_> {
    /// Other tools read the `<title>`, so it keeps flamegraph.pl's form. The weight is in `<desc>`.
    fn write(&mut self, block: &Block, out: &mut impl Write) -> io::Result<()> {
        let Self { graph, rows, largest_change, looks } = self;
        let options = graph.options;
        let (name, mut colour) = block.frame.map_or(("all", Palette::root()), |index| {
            let (name, colour) = looks[index as usize].get_or_insert_with(|| {
                let frame = &graph.folded.frames[index as usize];
                let shades = graph.meaning(frame).shades;
                (Escaped(frame.label()).to_string(), shades.of_name(frame.label()))
            });
            (name, *colour)
        });
        let share = graph.percent(block.total.weight.to_f64());
        let count = graph.count_text(block.total);
        write!(out, "<g><title>{name} ({}, {}%", Escaped(&count), Decimals(share, 2))?;
        if graph.folded.measure == Measure::Comparison {
            let change = block.own_change;
            let strength =
                if change == 0.0 { 0.0 } else { (change.abs() / *largest_change).sqrt() };
            colour = Shades::of_change((change > 0.0) != options.negate).at(strength);
            write!(out, "; {:+.2}%", graph.percent(change))?;
        }
        out.write_all(b")</title>")?;
        if let Some(weight) = graph.weight_text(block.total) {
            write!(out, "<desc>{}</desc>", Escaped(&weight))?;
        }

        let row = if options.inverted { block.depth } else { *rows - 1 - block.depth };
        let (y, height) =
            (u64::from(row) * u64::from(options.frame_height), options.frame_height.max(2) - 1);
        let (x, width) = (Decimals(graph.percent(block.start.to_f64()), 4), Decimals(share, 4));
        let place = format_args!(r#"x="{x}%" y="{y}" width="{width}%" height="{height}""#);
        let (start, weight) = (block.start, block.total.weight);
        write!(out, r#"<rect {place} fill="{colour}" data-x="{start}" data-w="{weight}"/>"#)?;
        let pixels = share / 100.0 * f64::from(options.nominal_width());
        if pixels >= MIN_LETTERS * options.font_size * 0.7 {
            // An inner viewport clips the label at any width of the window.
            let base = Decimals(f64::from(height) / 2.0 + options.font_size * 0.35, 1);
            write!(out, r#"<svg {place}><text x="4" y="{base}">{name}</text></svg>"#)?;
        }
        out.write_all(b"</g>\n")
    }
}
