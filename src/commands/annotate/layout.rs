//! The flags that lay out a listing.

use std::io::{self, IsTerminal};

use clap::ColorChoice;
use tison_annotate::{Cell, TextOptions};
use tison_browser::CodeView;

use crate::input::SyntaxArgs;

#[derive(clap::Args)]
#[command(next_help_heading = "Listings")]
pub struct LayoutArgs {
    #[command(flatten)]
    pub syntax: SyntaxArgs,

    /// Show instructions without source
    #[arg(long)]
    no_source: bool,

    /// Show source without instructions, with the heat of each line
    #[arg(long, conflicts_with = "no_source")]
    source_only: bool,

    /// List the hot lines first, and name the line of each hot instruction
    #[arg(short = 'l', long)]
    print_line: bool,

    /// Show whole paths
    #[arg(short = 'P', long)]
    full_paths: bool,

    /// Show numbers of samples in place of shares
    #[arg(short = 'n', long)]
    show_nr_samples: bool,

    /// Show sums of periods in place of shares
    #[arg(long)]
    show_total_period: bool,

    /// Whether shares are of the function or the profile, and of periods or samples
    #[arg(long, value_name = "TYPE", default_value = "local-period", ignore_case = true)]
    percent_type: PercentType,

    /// Draw each jump to its target [default: on a terminal]
    #[arg(long, overrides_with = "no_arrows")]
    arrows: bool,

    /// Only mark the direction of each jump
    #[arg(long)]
    no_arrows: bool,

    /// Show the bytes of each instruction
    #[arg(long)]
    asm_raw: bool,

    /// When to colour hot lines
    #[arg(long, value_name = "WHEN", default_value = "auto", ignore_case = true)]
    stdio_color: ColorChoice,

    /// Events are always side by side
    #[arg(long, hide = true)]
    group: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum PercentType {
    LocalPeriod,
    LocalHits,
    GlobalPeriod,
    GlobalHits,
}

impl LayoutArgs {
    /// Whether a flag asks for what only text has.
    pub fn is_for_text(&self) -> bool {
        let cells = [
            self.show_nr_samples,
            self.show_total_period,
            self.percent_type != PercentType::LocalPeriod,
        ];
        cells.contains(&true)
            || self.print_line
            || self.full_paths
            || self.no_arrows
            || self.asm_raw
    }

    pub fn view(&self) -> CodeView {
        match (self.source_only, self.no_source) {
            (true, _) => CodeView::Source,
            (_, true) => CodeView::Instructions,
            _ => CodeView::Mixed,
        }
    }

    pub fn options(&self) -> TextOptions {
        use PercentType::{GlobalHits, GlobalPeriod, LocalHits};
        let is_terminal = io::stdout().is_terminal();
        let wants_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        TextOptions {
            cell: match (self.show_total_period, self.show_nr_samples) {
                (true, _) => Cell::Period,
                (_, true) => Cell::Samples,
                _ => Cell::Percent,
            },
            global: matches!(self.percent_type, GlobalPeriod | GlobalHits),
            by_samples: matches!(self.percent_type, LocalHits | GlobalHits),
            no_source: self.no_source,
            source_only: self.source_only,
            print_line: self.print_line,
            full_paths: self.full_paths,
            lanes: !self.no_arrows && (self.arrows || is_terminal),
            bytes: self.asm_raw,
            colour: match self.stdio_color {
                ColorChoice::Auto => is_terminal && wants_colour,
                choice => choice == ColorChoice::Always,
            },
        }
    }
}
