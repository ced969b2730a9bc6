//! `--html`: a profile as one page that can be passed on.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use tison_annotate::{Heat, Listing};
use tison_compare::Comparison;
use tison_format::{Header, features};
use tison_page::{Page, slice_for};
use tison_profile::{Apart, NoCode, Piece, Profile, Row};
use tison_replay::Slicing;

use crate::code::{Loader, SourceArgs, SyntaxArgs};
use crate::command_line;
use crate::input::{Input, InputArgs, Loaded, NameArgs, Needs, SelectionArgs, Source};
use crate::output::Outfile;

/// Rows for each rank and time multiply the size of a job's profile, and of its page.
const MOST_RANKS_APART: usize = 64;
const MOST_LISTINGS: usize = 40;
const LEAST_HOT_PERCENT: f64 = 0.5;

#[derive(clap::Args)]
#[command(next_help_heading = "A page to share")]
pub struct PageArgs {
    /// Write one HTML file that works offline, or - for standard output
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,

    /// Leave the text of source files out of it
    #[arg(long, requires = "html")]
    no_source: bool,

    /// Show the arguments of commands in a page, a graph or Markdown. They may hold secrets
    #[arg(long)]
    pub show_arguments: bool,
}

/// The flags of the command that apply to the page too.
pub struct Shared<'a> {
    pub names: &'a NameArgs,
    pub selection: &'a SelectionArgs,
    pub sources: &'a SourceArgs,
    pub syntax: &'a SyntaxArgs,
}

impl PageArgs {
    /// `report --html`.
    pub fn run(&self, input: &InputArgs, shared: &Shared) -> anyhow::Result<ExitCode> {
        // Refused now, and not after a long read.
        Outfile::new(self.html.as_deref())?.sparing(shared.names.kallsyms.as_slice())?;
        let input = input.open(shared.selection.chooses_ranks())?;
        self.write_profile(input, shared, &[])?.finish()
    }

    /// `diff --html`. The page has the profile `after` too, if that is a recording or a job.
    pub fn write_changes(
        &self,
        comparisons: &[Comparison],
        after: Option<&Path>,
        is_forced: bool,
        shared: &Shared,
    ) -> anyhow::Result<()> {
        // A pipe cannot be read twice.
        let after = after.filter(|&path| path != "-" && (path.is_file() || path.is_dir()));
        let open = |path| Source::open(path, shared.selection.chooses_ranks());
        if let Some(Source::Recording(input)) = after.map(open).transpose()? {
            // The comparison has already said what is wrong with the recording.
            return self.write_profile(input.forced(is_forced), shared, comparisons).map(drop);
        }
        self.write(&Page {
            title: "Before and after".into(),
            facts: Vec::new(),
            warnings: Vec::new(),
            limits: Vec::new(),
            profile: &Profile::default(),
            rows: Vec::new(),
            slice: None,
            listings: Vec::new(),
            comparisons,
        })
    }

    /// Reads `input` and writes its page, with any comparisons in which it is the side after.
    fn write_profile(
        &self,
        input: Input,
        shared: &Shared,
        comparisons: &[Comparison],
    ) -> anyhow::Result<Loaded> {
        let loader = Loader::new(shared.sources, shared.names)?;
        let (header, filter) = (input.header(), shared.selection.filter()?);
        let (needs, limit) = plan(&input, header.as_deref(), shared.selection)?;
        let loaded = input.load(shared.names, shared.selection, needs)?;
        let Loaded { profile, origin, .. } = &loaded;
        let rows: Vec<_> = profile.rows.iter().filter(|row| filter.accepts(profile, row)).collect();
        if rows.is_empty() && comparisons.is_empty() {
            return loaded.refuse_empty(shared.selection);
        }
        let narrowed = shared.selection.is_given().then(|| {
            "Flags chose these samples when the page was made. Shares are of them alone.".into()
        });
        let options = shared.syntax.options();
        let command = |header| command_line::command(header, self.show_arguments);
        self.write(&Page {
            title: header.as_deref().and_then(command).unwrap_or_else(|| origin.name.clone()),
            facts: facts(&origin.name, header.as_deref(), profile, self.show_arguments),
            warnings: loaded.troubles(),
            limits: limit.into_iter().chain(narrowed).collect(),
            slice: needs.slicing.time,
            listings: self.listings(profile, &rows, &loader, &options),
            profile,
            rows,
            comparisons,
        })?;
        Ok(loaded)
    }

    fn listings(
        &self,
        profile: &Profile,
        rows: &[&Row],
        loader: &Loader,
        options: &tison_annotate::Options,
    ) -> Vec<(Piece, Result<Listing, NoCode>)> {
        let heat = Heat::new(profile, rows.iter().copied());
        let mut pieces = heat.pieces();
        pieces.retain(|&piece| heat.share(piece) >= LEAST_HOT_PERCENT);
        pieces.sort_by(|&first, &second| heat.share(second).total_cmp(&heat.share(first)));
        pieces.truncate(MOST_LISTINGS);
        let source = |body: &_, path: &str| (!self.no_source).then(|| loader.source(body, path))?;
        let bodies = tison_replay::bodies(&profile.code, &pieces);
        let list = |(piece, body): (Piece, Result<_, _>)| {
            (piece, body.map(|body| Listing::new(profile, &heat, piece, body, source, options)))
        };
        pieces.into_iter().zip(bodies).map(list).collect()
    }

    fn write(&self, page: &Page) -> anyhow::Result<()> {
        // As private as the recording, whose names and code it holds.
        Outfile::new(self.html.as_deref())?.write_private(|mut out| page.write_html(&mut out))
    }
}

/// What to read, and what the page must say that it lacks.
fn plan(
    input: &Input,
    header: Option<&Header>,
    selection: &SelectionArgs,
) -> anyhow::Result<(Needs, Option<String>)> {
    let summed = Needs { stacks: true, totals: true, ..Needs::default() };
    if let Input::Many(many) = input {
        let (parts, chosen) = (&many.inputs.parts, selection.ranks()?);
        let ranks = parts.iter().filter_map(|part| part.rank).filter(|&it| chosen.accepts_rank(it));
        let cause = if input.has_merged_file() {
            Some(
                "A merged file keeps no times, and no stacks by rank. Its job's folder does."
                    .into(),
            )
        } else {
            (ranks.count() > MOST_RANKS_APART).then(|| {
                format!("The stacks of over {MOST_RANKS_APART} ranks are summed. Choose fewer with --rank.")
            })
        };
        if let Some(cause) = cause {
            return Ok((
                summed,
                Some(format!("There is no timeline and no filter by rank. {cause}")),
            ));
        }
    }
    let span = header.and_then(|header| header.features.sample_times());
    let times = header.map(|header| selection.times(header)).transpose()?.unwrap_or_default();
    let duration = span.map(|(first, last)| {
        let start = times.iter().map(|it| *it.start()).min().map_or(first, |it| it.max(first));
        let end = times.iter().map(|it| *it.end()).max().map_or(last, |it| it.min(last));
        end.saturating_sub(start)
    });
    let slicing = Slicing { time: Some(slice_for(duration)), ..Slicing::default() };
    Ok((Needs { slicing, apart: Apart::Threads, ..summed }, None))
}

fn facts(
    name: &str,
    header: Option<&Header>,
    profile: &Profile,
    shows_arguments: bool,
) -> Vec<(&'static str, String)> {
    let features = header.map(|header| &header.features);
    let string = |feature| features?.string(feature);
    let ranks = profile.job.ranks.len();
    let facts = [
        ("File", Some(name.into())),
        ("Job", (ranks > 1).then(|| format!("{} {ranks} ranks", profile.job.name).trim().into())),
        ("Host", string(features::HOSTNAME).filter(|_| ranks < 2)),
        ("Processor", string(features::CPUDESC)),
        ("Kernel", string(features::OSRELEASE)),
        ("Recorded with", header.and_then(|it| command_line::recorded_with(it, shows_arguments))),
        ("Page made by", Some(concat!("tison ", env!("CARGO_PKG_VERSION")).into())),
    ];
    facts.into_iter().filter_map(|(label, fact)| Some((label, fact?))).collect()
}
