//! `tison annotate`: the instructions and source lines of functions, with their shares.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{bail, ensure};
use clap::ColorChoice;
use rayon::prelude::*;
use serde_json::json;
use tison_annotate::{Cell, Heat, Listing, Options, TextOptions};
use tison_browser::{CodeSettings, CodeView, Settings};
use tison_profile::{Filter, NoCode, Piece, Profile};

use super::report::percentage;
use crate::browse;
use crate::code::{Loader, SourceArgs, SyntaxArgs};
use crate::input::{InputArgs, Loaded, NameArgs, warn_of_losses};
use crate::job_input::Needs;
use crate::output::{Output, PagerArgs, message};
use crate::selection::SelectionArgs;

/// Functions listed at once. This bounds memory, and lets the first ones show early.
const BATCH: usize = 64;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tison annotate --stdio --percent-limit 5
  tison annotate --stdio -M intel dgemm
  tison annotate --source-only solve
  tison annotate --json -d libm.so.6")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// The same as --symbol
    #[arg(value_name = "SYMBOL", conflicts_with = "symbol")]
    function: Option<String>,

    /// Only this function, or those that it was inlined into [default: all, hottest first]
    #[arg(short, long)]
    symbol: Option<String>,

    /// Leave out functions under this percentage of the profile
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percentage)]
    percent_limit: f64,

    /// Write text, even on a terminal
    #[arg(long)]
    stdio: bool,

    /// Open the browser [default: on a terminal, without flags that only text has]
    #[arg(long, conflicts_with_all = ["stdio", "json"])]
    tui: bool,

    /// Write JSON
    #[arg(long, conflicts_with = "source_only")]
    json: bool,

    /// Do not warn of functions whose code cannot be found
    #[arg(short = 'q', long, alias = "quiet")]
    skip_missing: bool,

    #[command(flatten)]
    pager: PagerArgs,

    #[command(flatten)]
    layout: LayoutArgs,

    #[command(flatten)]
    sources: SourceArgs,

    #[command(flatten)]
    selection: SelectionArgs,

    #[command(flatten)]
    names: NameArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Listings")]
struct LayoutArgs {
    #[command(flatten)]
    syntax: SyntaxArgs,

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

/// A function that cannot be listed.
type Missing = (Piece, NoCode);

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let loader = Loader::new(&args.sources, &args.names)?;
    let input = args.input.open_any(args.selection.chooses_ranks())?;
    let browses = browse::is_chosen(args.tui, args.stdio || args.json || args.layout.is_for_text());
    let (loaded, read_rank) =
        browse::load(input, &args.names, &args.selection, Needs::default(), browses)?;
    let Loaded { profile, origin, .. } = &loaded;
    if profile.rows.is_empty() {
        let reason =
            format!("{} has no samples to annotate; `tison report` tells why", origin.name);
        return loaded.finish().inspect(|_| message(reason));
    }
    let options = args.layout.syntax.options();
    if browses {
        let settings = args.settings(profile, browse::code_settings(loader, options))?;
        return browse::show(loaded, settings, read_rank);
    }
    let printed = args.print(profile, &loader, &options);
    warn_of_losses(&origin.name, &profile.quality);
    // Damage, or a warning on names, may be why there was nothing to print.
    loaded.finish().and_then(|status| printed.map(|()| status))
}

impl Args {
    /// The hottest function is open, above a table of the others.
    fn settings(&self, profile: &Profile, code: CodeSettings) -> anyhow::Result<Settings> {
        let view = match (self.layout.source_only, self.layout.no_source) {
            (true, _) => CodeView::Source,
            (_, true) => CodeView::Instructions,
            _ => CodeView::Mixed,
        };
        let first = self.choose(profile)?.1.first().copied();
        let options = tison_views::report::Options {
            sort: Some("dso,symbol".into()),
            no_children: true,
            percent_limit: self.percent_limit,
            filter: self.selection.filter()?,
            ..Default::default()
        };
        Ok(Settings { options, code: CodeSettings { view, first, ..code }, ..Settings::default() })
    }

    fn print(&self, profile: &Profile, loader: &Loader, options: &Options) -> anyhow::Result<()> {
        let (heat, pieces) = self.choose(profile)?;
        let layout = self.layout.options();
        let list = |&piece: &Piece| {
            let body = loader.body(&profile.code, piece).map_err(|reason| (piece, reason))?;
            let source =
                |body: &_, path: &str| (!layout.no_source).then(|| loader.source(body, path))?;
            let listing = Listing::new(profile, &heat, piece, body, source, options);
            Ok(if self.json {
                tison_annotate::json(&listing)
            } else {
                tison_annotate::text(&listing, &layout)
            })
        };
        let mut output = Output::paged(&self.pager);
        let (mut missing, mut count) = (Vec::new(), 0);
        if self.json {
            writeln!(output, "{{\"version\":1,\"functions\":[")?;
        }
        for batch in pieces.chunks(BATCH) {
            for listed in batch.par_iter().map(list).collect::<Vec<Result<_, Missing>>>() {
                let Ok(text) = listed.map_err(|reason| missing.push(reason)) else { continue };
                write!(output, "{}{text}", if self.json && count > 0 { ",\n" } else { "" })?;
                count += 1;
            }
        }
        if self.json {
            writeln!(output, "\n],\"without_code\":{}}}", missing_json(profile, &heat, &missing))?;
        }
        output.finish()?;
        let notes = missing_notes(profile, &heat, &missing);
        ensure!(count > 0 || notes.is_empty(), "{}", notes.join("\n"));
        notes
            .iter()
            .filter(|_| !self.skip_missing)
            .for_each(|note| message(format_args!("warning: {note}")));
        Ok(())
    }

    /// A symbol chooses whole functions, so an inlined one is seen among the code around it.
    fn choose(&self, profile: &Profile) -> anyhow::Result<(Heat, Vec<Piece>)> {
        let mut filter = self.selection.filter()?;
        filter.symbols.extend(self.symbol.iter().chain(&self.function).cloned());
        let is_known =
            |name: &String| profile.code.functions.values().iter().any(|it| it.name == *name);
        if let Some(name) = filter.symbols.first().filter(|_| !filter.symbols.iter().any(is_known))
        {
            bail!(tison_views::report::Error::unknown_function(profile, name));
        }
        let rows =
            |filter| profile.rows.iter().filter(move |row| Filter::accepts(filter, profile, row));
        let chosen: HashSet<_> = rows(&filter).map(|row| profile.code.piece_of(row.leaf)).collect();
        ensure!(!chosen.is_empty(), "no sample passes the filters; names must match whole");
        let any_symbol = Filter { symbols: Vec::new(), ..filter.clone() };
        let heat = Heat::new(profile, rows(&any_symbol));
        let mut pieces = heat.pieces();
        pieces.retain(|&piece| chosen.contains(&Some(piece)));
        ensure!(
            !pieces.is_empty(),
            "no sample is in a function with a name; `tison report` tells why"
        );
        if chosen.contains(&None)
            && heat.unnamed_share() >= self.percent_limit.max(1.0)
            && !self.skip_missing
        {
            let share = heat.unnamed_share();
            message(format_args!(
                "warning: {share:.2}% of the profile is in no known function; `tison report` tells why"
            ));
        }
        pieces.retain(|&piece| heat.share(piece) >= self.percent_limit);
        if pieces.is_empty() {
            message(format_args!(
                "warning: no function has {}% of the profile; lower --percent-limit",
                self.percent_limit
            ));
        }
        Ok((heat, pieces))
    }
}

impl LayoutArgs {
    fn is_for_text(&self) -> bool {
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

    fn options(&self) -> TextOptions {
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

/// One note for each module and reason, naming the hottest function.
fn missing_notes(profile: &Profile, heat: &Heat, missing: &[Missing]) -> Vec<String> {
    let mut groups: BTreeMap<_, Vec<Piece>> = BTreeMap::new();
    missing
        .iter()
        .for_each(|&(piece, reason)| groups.entry((piece.module, reason)).or_default().push(piece));
    let note = |((module, reason), pieces): ((_, NoCode), Vec<Piece>)| {
        let name = tison_profile::printable(&profile.code.functions[pieces[0].function].name);
        let more = if pieces.len() > 1 {
            format!(" and {} more", pieces.len() - 1)
        } else {
            String::new()
        };
        let share: f64 = pieces.iter().map(|&piece| heat.share(piece)).sum();
        let module: &tison_profile::Module = &profile.code.modules[module];
        format!("cannot annotate {name}{more} in {} ({share:.2}%): {reason}", module.name)
    };
    groups.into_iter().map(note).collect()
}

fn missing_json(profile: &Profile, heat: &Heat, missing: &[Missing]) -> serde_json::Value {
    let object = |&(piece, reason): &Missing| {
        json!({
            "name": profile.code.functions[piece.function].name,
            "dso": profile.code.modules[piece.module].name,
            "percent": heat.share(piece),
            "reason": reason.to_string(),
        })
    };
    missing.iter().map(object).collect()
}
