//! `tison report`: where the samples fell, as tables and call graphs.

use std::io::Write;
use std::num::NonZeroU64;
use std::ops::ControlFlow;
use std::process::ExitCode;

use anyhow::ensure;
use tison_browser::Settings;
use tison_format::{BranchType, Header, SampleType};
use tison_profile::{Apart, Aspect, FrameKey, Order, SortKey};
use tison_replay::Slicing;
use tison_views::balance::gap_notes;
use tison_views::report::{GraphOptions, GraphStyle, NeighbourReport, Options, Plan, Report, Side};

use crate::balance::{BalanceArgs, Shared};
use crate::browse;
use crate::code::{Loader, SourceArgs, SyntaxArgs};
use crate::input::{InputArgs, Loaded, NameArgs};
use crate::job_input::{Input, Needs};
use crate::output::{Output, PagerArgs, message};
use crate::page::{self, PageArgs};
use crate::raw_views::RawArgs;
use crate::selection::SelectionArgs;

const HEADER_HINT: &str =
    "# To display the perf.data header info, please use --header/--header-only options.\n#";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tison report
  tison report --stdio --no-children -g none
  tison report --sort dso,srcline -g none
  tison report --callers memcpy
  tison report --html report.html")]
#[command(mut_arg("html", |arg| arg.conflicts_with_all([
    "stdio", "tui", "json", "callers", "callees", "branch_stack", "members", "header", "header_only", "stats", "dump_raw_trace", "TableArgs",
])))]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// Write plain text, even on a terminal
    #[arg(long)]
    stdio: bool,

    /// Open the browser [default: on a terminal, without flags that only text has]
    #[arg(long, conflicts_with_all = [
        "stdio", "json", "callers", "callees", "members", "hierarchy", "header", "header_only", "stats", "dump_raw_trace",
    ])]
    tui: bool,

    /// Write JSON
    #[arg(long, conflicts_with_all = ["header", "header_only", "stats", "dump_raw_trace"])]
    json: bool,

    /// List the functions that call this one
    #[arg(long, value_name = "SYMBOL", conflicts_with_all = ["callees", "sort", "fields", "hierarchy"])]
    callers: Option<String>,

    /// List the functions that this one calls
    #[arg(long, value_name = "SYMBOL", conflicts_with_all = ["sort", "fields", "hierarchy"])]
    callees: Option<String>,

    /// Report branch records in place of samples [default: if the recording has them]
    #[arg(short, long, overrides_with = "no_branch_stack")]
    branch_stack: bool,

    /// Report samples even if they have branch records
    #[arg(long)]
    no_branch_stack: bool,

    /// The length of a slice for --sort time, in s, ms, us or ns
    #[arg(long, value_name = "TIME", default_value = "100ms", value_parser = nanoseconds)]
    time_quantum: NonZeroU64,

    #[command(flatten)]
    pager: PagerArgs,

    #[command(flatten)]
    table: TableArgs,

    #[command(flatten)]
    selection: SelectionArgs,

    #[command(flatten)]
    names: NameArgs,

    #[command(flatten)]
    raw: RawArgs,

    #[command(flatten)]
    balance: BalanceArgs,

    #[command(flatten, next_help_heading = "Annotation in the browser")]
    syntax: SyntaxArgs,

    #[command(flatten)]
    sources: SourceArgs,

    #[command(flatten)]
    page: PageArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Tables and call graphs")]
struct TableArgs {
    /// What makes an entry, or +KEY to add to the default [default: comm,dso,symbol]
    ///
    /// comm, pid, tid, tgid, cpu, dso, symbol, srcline, srcfile, parent, time, rank, host; overhead,
    /// overhead_children, sample, period; and for branches dso_from, dso_to, symbol_from,
    /// symbol_to, srcline_from, srcline_to, addr_from, addr_to, mispredict, in_tx, abort, cycles
    #[arg(short, long, value_name = "KEY,...")]
    sort: Option<String>,

    /// The columns, from the keys of --sort, or +KEY to add to the usual ones
    #[arg(short = 'F', long, value_name = "KEY,...")]
    fields: Option<String>,

    /// Count a sample only where it was taken, and not for its callers too
    #[arg(long)]
    no_children: bool,

    /// How to show call graphs [default: graph,0.5,caller,function,percent]
    ///
    /// Any of: graph, fractal, flat, folded or none; a threshold in percent; a limit on branches;
    /// caller or callee; function, srcline or address; percent, period or count
    #[arg(short = 'g', long, value_name = "WORD,...", num_args = 0..=1, default_missing_value = "caller")]
    call_graph: Option<GraphOptions>,

    /// Start call graphs from the root, as -g caller does
    #[arg(short = 'G', long)]
    inverted: bool,

    /// Show one level for each sort key
    #[arg(short = 'H', long)]
    hierarchy: bool,

    /// Show all events side by side, even if they were not recorded as a group
    #[arg(long, overrides_with = "no_group")]
    group: bool,

    /// Give each event of a group its own table
    #[arg(long)]
    no_group: bool,

    /// Add a column with the number of samples
    #[arg(short = 'n', long)]
    show_nr_samples: bool,

    /// Add a column with the sum of periods
    #[arg(long)]
    show_total_period: bool,

    /// Put this between columns
    #[arg(short = 't', long, value_name = "SEP", allow_hyphen_values = true, value_parser = separator)]
    field_separator: Option<String>,

    /// The widths of the columns
    #[arg(short = 'w', long, value_name = "N,...", value_delimiter = ',', action = clap::ArgAction::Set)]
    column_widths: Vec<u16>,

    /// Leave out comments and headings
    #[arg(short, long)]
    quiet: bool,

    /// Leave out entries under this percentage
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    percent_limit: Option<f64>,

    /// Whether shares are of all samples, or of those that the filters keep
    #[arg(long, value_name = "BASE", default_value = "absolute", ignore_case = true)]
    percentage: Base,

    /// Group by the function in the stack that matches this regular expression
    #[arg(short, long, value_name = "REGEX")]
    parent: Option<String>,

    /// Leave out samples without such a parent
    #[arg(short = 'x', long)]
    exclude_other: bool,

    /// Leave out addresses without names
    #[arg(short = 'U', long)]
    hide_unresolved: bool,

    /// Show whole paths of source files
    #[arg(long)]
    full_source_path: bool,

    /// Show times to the nanosecond
    #[arg(long)]
    ns: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Base {
    Absolute,
    Relative,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.page.html.is_some() {
        let Args { input, names, selection, sources, syntax, page, .. } = &args;
        return page.run(input, &page::Shared { names, selection, sources, syntax });
    }
    let options = args.options()?;
    let keys = options.keys()?;
    if args.balance.is_asked_for() {
        let Args { input, names, selection, json, .. } = &args;
        let shared = Shared {
            input,
            names,
            selection,
            json: *json,
            percent_limit: args.table.percent_limit,
        };
        return args.balance.run(shared, || Output::paged(&args.pager));
    }
    let by_rank = keys.contains(&SortKey::Rank) || keys.contains(&SortKey::Host);
    let input = args.input.open_any(by_rank || args.selection.chooses_ranks())?;
    let (input, header) = match args.serve_raw(input)? {
        ControlFlow::Continue(next) => next,
        ControlFlow::Break(status) => return Ok(status),
    };
    let browses = browse::is_chosen(args.tui, args.wants_text());
    let needs = args.needs(&input, &options, &keys)?;
    let (loaded, read_rank) = browse::load(input, &args.names, &args.selection, needs, browses)?;
    let Loaded { profile, origin, .. } = &loaded;
    if profile.rows.is_empty() {
        let reason = args.why_no_samples(&origin.name, profile.quality.lost);
        // If the file is damaged, that is the reason to give. Otherwise perf exits 0 too.
        return loaded.finish().inspect(|_| message(reason));
    }
    if browses {
        Plan::new(profile, &options)?;
        let loader = Loader::new(&args.sources, &args.names)?;
        let code = browse::code_settings(loader, args.syntax.options());
        let settings = Settings { options, code, ..Settings::default() };
        return browse::show(loaded, settings, read_rank);
    }

    let mut output = Output::paged(&args.pager);
    output.write_all(header.as_bytes())?;
    if let Some((function, side)) = args.neighbours() {
        let report = NeighbourReport::new(profile, &options, function, side)?;
        if args.json { report.write_json(&mut output) } else { report.write_text(&mut output) }?;
    } else {
        let report = Report::new(profile, &options)?;
        if report.is_empty() && !options.quiet {
            message("warning: no sample passes the filters; names must match whole");
        }
        if !args.json && !options.quiet && header.is_empty() {
            writeln!(output, "{HEADER_HINT}")?;
        }
        for note in gap_notes(&profile.job).iter().filter(|_| !args.json && !options.quiet) {
            writeln!(output, "# {note}")?;
        }
        if args.json { report.write_json(&mut output) } else { report.write_text(&mut output) }?;
    }
    output.finish()?;
    loaded.finish()
}

impl Args {
    /// Whether a flag asks for what only text has.
    fn wants_text(&self) -> bool {
        let table = &self.table;
        let style = table.call_graph.as_ref().map(|graph| graph.style);
        let is_laid_out = table.field_separator.is_some() || !table.column_widths.is_empty();
        [self.stdio, self.json, table.hierarchy, table.group, table.quiet, is_laid_out]
            .contains(&true)
            || matches!(style, Some(GraphStyle::Flat | GraphStyle::Folded))
            || self.neighbours().is_some()
            || self.raw.is_asked_for()
    }

    fn neighbours(&self) -> Option<(&str, Side)> {
        let callers = self.callers.as_deref().map(|name| (name, Side::Callers));
        callers.or(self.callees.as_deref().map(|name| (name, Side::Callees)))
    }

    fn options(&self) -> anyhow::Result<Options> {
        let table = &self.table;
        let mut graph = table.call_graph.clone().unwrap_or_default();
        if table.inverted {
            graph.order = Some(Order::CallerFirst);
        }
        let apart = table.no_group || self.json;
        Ok(Options {
            sort: table.sort.clone(),
            fields: table.fields.clone(),
            no_children: table.no_children,
            graph,
            show_samples: table.show_nr_samples,
            show_period: table.show_total_period,
            separator: table.field_separator.clone(),
            widths: table.column_widths.clone(),
            quiet: table.quiet,
            percent_limit: table.percent_limit.unwrap_or(0.0),
            relative: table.percentage == Base::Relative,
            hierarchy: table.hierarchy,
            group: (apart || table.group).then_some(!apart),
            filter: self.selection.filter()?,
            parent: table.parent.clone(),
            exclude_other: table.exclude_other,
            hide_unresolved: table.hide_unresolved,
            full_source_path: table.full_source_path,
            nanoseconds: table.ns,
            time: self.selection.time.clone(),
        })
    }

    /// A job has these views once for each rank, and its first rank's header above its report.
    fn serve_raw(&self, input: Input) -> anyhow::Result<ControlFlow<ExitCode, (Input, String)>> {
        let serve = |recording| self.raw.serve(recording, &self.pager.unless(true));
        Ok(match input {
            Input::One(recording) => (self.raw.serve(*recording, &self.pager)?)
                .map_continue(|(recording, header)| (Input::One(recording.into()), header)),
            many if self.raw.replaces_output() => {
                let show = |recording| Ok(serve(recording)?.break_value().unwrap_or_default());
                ControlFlow::Break(many.each(&self.selection, show)?)
            }
            many => {
                let first = many.first_recording().filter(|_| self.raw.is_asked_for());
                let served = first.map(serve).transpose()?.and_then(ControlFlow::continue_value);
                ControlFlow::Continue((many, served.map(|(_, header)| header).unwrap_or_default()))
            }
        })
    }

    fn needs(&self, input: &Input, options: &Options, keys: &[SortKey]) -> anyhow::Result<Needs> {
        let has_branches = input.header().is_some_and(|header| has_branch_records(&header));
        ensure!(
            has_branches || !self.branch_stack,
            "the recording has no branch records; record with -b, or leave out -b"
        );
        let neighbours = self.neighbours().is_some();
        let slicing = Slicing {
            cpus: keys.contains(&SortKey::Cpu),
            time: keys.contains(&SortKey::Time).then_some(self.time_quantum),
            branches: has_branches && !self.no_branch_stack && !neighbours,
        };
        let graphs = options.graph.style != GraphStyle::None && !slicing.branches;
        let children = !options.no_children && !options.hierarchy && !slicing.branches;
        let stacks = graphs || children || neighbours || keys.contains(&SortKey::Parent);
        let lines = (graphs && options.graph.key != FrameKey::Function)
            || keys.iter().any(|key| matches!(key.aspect(), Some(Aspect::File | Aspect::Line)));
        let apart = keys.iter().map(|key| match key {
            SortKey::Thread | SortKey::Process => Apart::Threads,
            SortKey::Rank | SortKey::Host => Apart::Ranks,
            _ => Apart::Names,
        });
        Ok(Needs {
            stacks,
            lines,
            slicing,
            apart: apart.max().unwrap_or_default(),
            ..Needs::default()
        })
    }

    fn why_no_samples(&self, name: &str, lost: u64) -> String {
        if self.selection.time.is_some() || self.selection.cpu.is_some() {
            format!("{name} has no samples within --time and -C; widen them or leave them out")
        } else if lost > 0 {
            format!("{name} has no samples: all {lost} were lost; record again with a lower -F")
        } else {
            format!(
                "{name} has no samples: the run was too short to sample, or the event never \
                 occurred; record a longer run, or with a higher -F"
            )
        }
    }
}

/// A call stack that the processor keeps in its branch registers does not count.
fn has_branch_records(header: &Header) -> bool {
    header.events().iter().any(|event| {
        event.attr.sample_type.contains(SampleType::BRANCH_STACK)
            && !event.attr.branch_sample_type.contains(BranchType::CALL_STACK)
    })
}

fn nanoseconds(text: &str) -> Result<NonZeroU64, &'static str> {
    let units = [("ns", 1.0), ("us", 1e3), ("ms", 1e6), ("s", 1e9), ("", 1.0)];
    let parse = |(unit, scale)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale);
    let length = units.into_iter().find_map(parse).filter(|length| length.is_finite());
    length
        .and_then(|length| NonZeroU64::new(length.round() as u64))
        .ok_or("expected a length of time such as 100ms, in s, ms, us or ns")
}

pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number.filter(|it| (0.0..=100.0).contains(it)).ok_or("expected a percentage from 0 to 100")
}

fn separator(text: &str) -> Result<String, &'static str> {
    match text.chars().next() {
        None => Err("expected at least one character"),
        Some('.') => Err("a dot stands for the separator within names; choose another"),
        Some(_) => Ok(text.into()),
    }
}
