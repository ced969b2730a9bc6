//! `report --ranks` and `--threads`: how evenly the work is shared.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use tison_profile::{Apart, Balance, EventId, Profile, Totaller};
use tison_views::balance::{BalanceReport, Members};

use crate::input::{InputArgs, NameArgs};
use crate::job_input::Needs;
use crate::output::Output;
use crate::selection::SelectionArgs;

/// Text leaves out functions below this percentage of the busiest rank's time.
const USUAL_PERCENT_LIMIT: f64 = 0.5;

#[derive(clap::Args)]
#[command(next_help_heading = "Balance")]
#[command(group = clap::ArgGroup::new("members").conflicts_with_all([
    "sort", "fields", "hierarchy", "callers", "callees", "branch_stack", "header", "header_only", "stats", "dump_raw_trace",
    "field_separator", "column_widths", "parent", "exclude_other", "hide_unresolved", "show_nr_samples", "quiet",
]))]
pub struct BalanceArgs {
    /// Compare the ranks of a job: each function's least, mean and most, and who does extra work
    #[arg(long, group = "members")]
    ranks: bool,

    /// Compare threads in the same way
    #[arg(short = 'T', long, group = "members")]
    threads: bool,

    /// Also draw the comparison as a heat map
    #[arg(long, value_name = "SVG", requires = "members")]
    heat_map: Option<PathBuf>,

    /// The event to compare [default: the first]
    #[arg(long, value_name = "EVENT", requires = "members")]
    event_filter: Option<String>,
}

/// The flags of `report` that apply to the comparison too.
pub struct Shared<'a> {
    pub input: &'a InputArgs,
    pub names: &'a NameArgs,
    pub selection: &'a SelectionArgs,
    pub json: bool,
    pub percent_limit: Option<f64>,
}

impl BalanceArgs {
    pub fn is_asked_for(&self) -> bool {
        self.ranks || self.threads
    }

    pub fn run(
        &self,
        shared: Shared,
        open_output: impl FnOnce() -> Output,
    ) -> anyhow::Result<ExitCode> {
        let Shared { input, names, selection, json, percent_limit } = shared;
        let apart = if self.threads { Apart::Threads } else { Apart::Names };
        let needs = Needs { stacks: true, apart, only_totals: self.ranks, ..Needs::default() };
        let input = input.open_any(self.ranks || selection.chooses_ranks())?;
        let mut loaded = input.load(names, selection, needs)?;
        let Some(event) = chosen_event(&loaded.profile, self.event_filter.as_deref())? else {
            let name = loaded.origin.name.clone();
            loaded.finish()?;
            bail!("{name} has no samples to compare; record a longer run");
        };
        let (members, balance) = if self.ranks {
            (Members::Ranks, Balance::of_ranks(&loaded.profile.job, event))
        } else {
            let totaller = Totaller::new(&mut loaded.profile);
            (Members::Threads, Balance::of_threads(&totaller, event, &selection.filter()?))
        };
        let percent_limit = percent_limit.unwrap_or(if json { 0.0 } else { USUAL_PERCENT_LIMIT });
        let report =
            BalanceReport { profile: &loaded.profile, balance: &balance, members, percent_limit };
        if let Some(path) = &self.heat_map {
            let written = File::create(path).map(BufWriter::new).and_then(|mut file| {
                report.write_heat_map(&mut file)?;
                file.flush()
            });
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        let mut output = open_output();
        if json { report.write_json(&mut output) } else { report.write_text(&mut output) }?;
        output.finish()?;
        loaded.finish()
    }
}

/// The event of that name, with or without its modifiers, or else the first that has samples.
pub fn chosen_event(profile: &Profile, name: Option<&str>) -> anyhow::Result<Option<EventId>> {
    let totals = || profile.job.ranks.iter().flat_map(|rank| &rank.totals);
    let has_samples = |id: EventId| {
        profile.rows_of(id).next().is_some() || totals().any(|total| total.event == id)
    };
    let sampled: Vec<_> = profile.events.iter().filter(|&(id, _)| has_samples(id)).collect();
    let Some(name) = name else { return Ok(sampled.first().map(|&(id, _)| id)) };
    let is_named =
        |full: &str| full == name || full.rsplit_once(':').is_some_and(|(base, _)| base == name);
    let found = sampled.iter().find(|(_, event)| is_named(&event.name)).map(|&(id, _)| id);
    let names: Vec<&str> = sampled.iter().map(|(_, event)| event.name.as_str()).collect();
    found
        .map(Some)
        .with_context(|| format!("no samples are of {name}; the events are {}", names.join(", ")))
}
