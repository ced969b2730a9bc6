//! From an input to its page.

use tison_annotate::{Heat, Listing};
use tison_compare::Comparison;
use tison_format::{Header, features};
use tison_load::{
    CodeLoader, FlagParser, Input, Loaded, Needs, Selection, SymbolOptions, recorded_command,
    recorded_with,
};
use tison_profile::{Apart, NoCode, Piece, Profile, Row};
use tison_replay::Slicing;

use crate::Page;
use crate::timeline::slice_for;

/// Rows for each rank and time multiply the size of a job's profile, and of its page.
const MOST_RANKS_APART: usize = 64;
const MOST_LISTINGS: usize = 40;
const LEAST_HOT_PERCENT: f64 = 0.5;

/// Reads what a page needs.
pub struct PageBuilder<'a> {
    /// How addresses become symbols.
    pub names: &'a SymbolOptions,
    /// Which samples to show.
    pub selection: &'a Selection,
    /// Gives the sources of hot functions.
    pub loader: CodeLoader,
    /// How their instructions are written.
    pub listing: tison_annotate::Options,
    /// Leaves out the text of source files.
    pub no_source: bool,
    /// Shows the arguments of the recorded command, which may hold secrets.
    pub show_arguments: bool,
    /// Tells where the command starts in a recorder's command line.
    pub parse_flags: FlagParser,
}

impl PageBuilder<'_> {
    /// Reads `input` and gives `write` its page, with any comparisons in which it is the side after.
    pub fn build(
        &self,
        input: Input,
        comparisons: &[Comparison],
        write: &dyn Fn(&Page) -> anyhow::Result<()>,
    ) -> anyhow::Result<Loaded> {
        let header = input.header();
        let filter = self.selection.filter()?;
        let (needs, limit) = plan(&input, header.as_deref(), self.selection)?;
        let loaded = input.load(self.names, self.selection, needs)?;
        let Loaded { profile, origin, .. } = &loaded;
        let rows: Vec<_> = profile.rows.iter().filter(|row| filter.accepts(profile, row)).collect();
        if rows.is_empty() && comparisons.is_empty() {
            return loaded.refuse_empty(self.selection);
        }
        let narrowed = self.selection.is_given().then(|| {
            "Flags chose these samples when the page was made. Shares are of them alone.".into()
        });
        let command = |header| recorded_command(header, self.parse_flags, self.show_arguments);
        write(&Page {
            title: header.as_deref().and_then(command).unwrap_or_else(|| origin.name.clone()),
            facts: self.facts(&origin.name, header.as_deref(), profile),
            warnings: loaded.troubles(),
            limits: limit.into_iter().chain(narrowed).collect(),
            slice: needs.slicing.time,
            listings: self.listings(profile, &rows),
            profile,
            rows,
            comparisons,
        })?;
        Ok(loaded)
    }

    fn listings(&self, profile: &Profile, rows: &[&Row]) -> Vec<(Piece, Result<Listing, NoCode>)> {
        let heat = Heat::new(profile, rows.iter().copied());
        let mut pieces = heat.pieces();
        pieces.retain(|&piece| heat.share(piece) >= LEAST_HOT_PERCENT);
        pieces.sort_by(|&first, &second| heat.share(second).total_cmp(&heat.share(first)));
        pieces.truncate(MOST_LISTINGS);
        let source = |body: &_, path: &str| {
            if self.no_source { None } else { self.loader.source(body, path) }
        };
        let bodies = tison_symbolize::bodies(&profile.code, &pieces);
        let list = |(piece, body): (Piece, Result<_, _>)| {
            let listing = |body| Listing::new(profile, &heat, piece, body, source, &self.listing);
            (piece, body.map(listing))
        };
        pieces.into_iter().zip(bodies).map(list).collect()
    }

    fn facts(
        &self,
        name: &str,
        header: Option<&Header>,
        profile: &Profile,
    ) -> Vec<(&'static str, String)> {
        let features = header.map(|header| &header.features);
        let string = |feature| features?.string(feature);
        let ranks = profile.job.ranks.len();
        let job = format!("{} {ranks} ranks", profile.job.name);
        let recorder = |header| recorded_with(header, self.parse_flags, self.show_arguments);
        let facts = [
            ("File", Some(name.into())),
            ("Job", (ranks > 1).then(|| job.trim().into())),
            ("Host", string(features::HOSTNAME).filter(|_| ranks < 2)),
            ("Processor", string(features::CPUDESC)),
            ("Kernel", string(features::OSRELEASE)),
            ("Recorded with", header.and_then(recorder)),
            ("Page made by", Some(concat!("tison ", env!("CARGO_PKG_VERSION")).into())),
        ];
        facts.into_iter().filter_map(|(label, fact)| Some((label, fact?))).collect()
    }
}

/// What to read, and what the page must say that it lacks.
fn plan(
    input: &Input,
    header: Option<&Header>,
    selection: &Selection,
) -> anyhow::Result<(Needs, Option<String>)> {
    let summed = Needs { stacks: true, totals: true, ..Needs::default() };
    if let Input::Job(job) = input {
        let chosen = selection.ranks()?;
        let summed_because = |cause: &str| {
            Ok((summed, Some(format!("There is no timeline and no filter by rank. {cause}"))))
        };
        if input.has_merged_file() {
            let cause =
                "A merged file keeps no times, and no stacks by rank. Its job's folder does.";
            return summed_because(cause);
        }
        let ranks = job.inputs.parts.iter().filter_map(|part| part.rank);
        if ranks.filter(|&rank| chosen.accepts_rank(rank)).count() > MOST_RANKS_APART {
            return summed_because(&format!(
                "The stacks of over {MOST_RANKS_APART} ranks are summed. Choose fewer with --rank."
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
