//! The flags that say how a comparison is shown, and the showing.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use tison_compare::{Basis, Comparison};
use tison_load::usage;
use tison_views::JsonWriter;
use tison_views::diff::{self as view, Compute, Order};
use tison_views::flamegraph::{self, DiffGraph};

use crate::output::{Outfile, Output, PagerArgs, message};
use crate::values::share;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct ShowArgs {
    /// Also draw a differential flame graph in this SVG file. As in perf, 0 or 1 is --order
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Write JSON
    #[arg(long, group = "format")]
    json: bool,

    /// Write Markdown
    #[arg(long, group = "format")]
    pub markdown: bool,

    /// Write folded stacks with two counts, as difffolded.pl does
    #[arg(long, group = "format")]
    pub folded: bool,

    /// Write one table, with this between its fields
    #[arg(short = 't', long, value_name = "TEXT", group = "format", value_parser = separator)]
    field_separator: Option<String>,

    /// Keys, of comm, dso, symbol, pid, tgid, cpu, parent, srcline, srcfile, rank and host
    /// [default: dso,symbol]
    #[arg(short, long, value_name = "KEY,...")]
    pub sort: Option<String>,

    /// The figure beside the baseline: delta, delta-abs, ratio or wdiff:W1,W2 [default: delta-abs]
    #[arg(short, long, value_name = "KIND")]
    compute: Option<Compute>,

    /// Order by the baseline (0) or by that figure (1) [default: 1; with commands, by the change]
    #[arg(long, value_name = "N", value_parser = order)]
    order: Option<Order>,

    /// Leave out what is new
    #[arg(short, long)]
    baseline_only: bool,

    /// Show the sums of periods
    #[arg(short, long)]
    period: bool,

    /// Show how the figure is computed
    #[arg(short = 'F', long)]
    formula: bool,

    /// Leave out entries below this share on both sides [default: 0; 1 with commands or Markdown]
    #[arg(long, value_name = "PERCENT", value_parser = share)]
    percent_limit: Option<f64>,

    /// With filters, whether shares are of the chosen samples or of all
    #[arg(long, value_name = "OF", value_parser = ["relative", "absolute"], default_value = "absolute")]
    pub percentage: String,

    /// Print the table of own costs alone, and no warnings about the comparison
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    pager: PagerArgs,
}

fn separator(text: &str) -> Result<String, &'static str> {
    let is_usable =
        text.contains(|letter: char| !letter.is_ascii_digit() && !".+-%".contains(letter));
    is_usable
        .then(|| text.to_owned())
        .ok_or("expected something that is no part of a number, such as a comma")
}

fn order(text: &str) -> Result<Order, &'static str> {
    match text {
        "0" => Ok(Order::Baseline),
        "1" => Ok(Order::Computed),
        _ => Err("expected 0 for the baseline, or 1 for the computed column"),
    }
}

impl ShowArgs {
    /// perf's -o is --order.
    pub fn take_order_from_output(&mut self) -> Result<()> {
        let text = self.output.as_ref().and_then(|path| path.to_str()).unwrap_or_default();
        if text.parse::<i64>().is_ok() {
            self.order = Some(order(text).map_err(|why| usage(format!("-o {text}: {why}")))?);
            self.output = None;
        }
        Ok(())
    }

    pub fn options(&self, has_commands: bool) -> view::Options {
        let is_summary = has_commands && !self.json && self.field_separator.is_none();
        let is_by_change = self.compute.is_none() && (has_commands || self.markdown);
        view::Options {
            compute: self.compute.unwrap_or_default(),
            order: self.order.unwrap_or(if is_by_change { Order::Change } else { Order::Computed }),
            baseline_only: self.baseline_only,
            show_period: self.period,
            show_formula: self.formula,
            separator: self.field_separator.clone(),
            quiet: self.quiet,
            percent_limit: self
                .percent_limit
                .or(is_summary.then_some(100.0 * Comparison::MAJOR_SHARE)),
            fail_above: None,
        }
    }

    pub fn draw(&self, comparisons: &[Comparison]) -> Result<()> {
        let Some(path) = &self.output else { return Ok(()) };
        let comparison = stacks_of(comparisons)?;
        let look = flamegraph::Options { limits: view::limits(comparison), ..Default::default() };
        let graph = DiffGraph::new(comparison, &look)?;
        Outfile::new(Some(path))?.write(|mut out| graph.write_svg(&mut out))
    }

    pub fn print(&self, comparisons: &[Comparison], options: &view::Options) -> Result<()> {
        let mut out = Output::paged(&self.pager);
        if self.json {
            view::write_json(comparisons, options, &mut JsonWriter(&mut out))?;
        } else if self.folded {
            view::write_folded(stacks_of(comparisons)?, &mut out)?;
        } else {
            for (position, comparison) in comparisons.iter().enumerate() {
                if position > 0 {
                    writeln!(out)?;
                }
                match self.markdown {
                    true => view::write_markdown(comparison, options, &mut out)?,
                    false => view::write_text(comparison, options, &mut out)?,
                }
            }
        }
        Ok(out.finish()?)
    }
}

/// The comparison to draw or fold.
fn stacks_of(comparisons: &[Comparison]) -> Result<&Comparison> {
    let first = &comparisons[0];
    ensure!(
        first.basis != Basis::DifferentEvents,
        "the stacks of different events cannot be set against each other"
    );
    if let (Some(event), 2..) = (&first.after.event, comparisons.len()) {
        message(format_args!("the stacks are those of {event}; choose with --event-filter"));
    }
    Ok(first)
}
