//! `stat report`: the counts of a job's ranks, summed.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use tison_counts::{JobCounts, RankCounts};
use tison_format::trailer::Placement;
use tison_load::job::Launch;
use tison_profile::printable_json;

use crate::output::{message, print};

/// Sum the counts that `stat -o DIR` kept for each rank of a job
#[derive(Parser)]
#[command(name = "tison stat report", no_binary_name = true)]
#[command(after_help = "Examples:
  srun tison stat -M flops -o counts ./app
  tison stat report counts")]
struct ReportArgs {
    /// The job's folder
    #[arg(value_name = "DIR", required_unless_present = "input")]
    folder: Option<PathBuf>,

    #[arg(short, long, hide = true, conflicts_with = "folder")]
    input: Option<PathBuf>,

    /// Write JSON
    #[arg(short, long, alias = "json-output")]
    json: bool,

    /// In a folder that holds several runs, this one [default: the last]
    #[arg(long, value_name = "JOB.STEP")]
    step: Option<String>,
}

/// `words` follow `report`. `json` is set when `-j` came before it.
pub fn run(words: &[OsString], json: bool) -> Result<ExitCode> {
    let args = ReportArgs::try_parse_from(words)?;
    let folder = args.folder.or(args.input).unwrap_or_default();
    let remedy = "it reads the folder of `srun -n 4 tison stat -o DIR -- COMMAND`, while a single task writes plain text";
    let placement_of = |path: &Path| {
        let RankCounts { step, start, .. } = RankCounts::read(path)?;
        Some(Placement { job: step, start, ..Placement::default() })
    };
    let launch = Launch::choose(&folder, "json", args.step.as_deref(), placement_of);
    let launch = launch.map_err(|error| anyhow!("{error}; {remedy}"))?;
    let launch =
        launch.with_context(|| format!("{} holds no counts; {remedy}", folder.display()))?;
    launch.note.iter().for_each(message);
    let launch: BTreeMap<_, _> =
        launch.files.iter().map(|(&rank, path)| (rank, RankCounts::read(path))).collect();
    let job = RankCounts::outline(&launch);
    let ranks: Vec<RankCounts> = launch.into_values().flatten().collect();
    let counts = JobCounts::new(&ranks, &job);
    print(if json || args.json { printable_json(&counts.json()).into() } else { counts.text() })?;
    ensure!(
        ranks.len() == job.ranks.len(),
        "{} has files that cannot be read; the others were summed",
        folder.display()
    );
    Ok(ExitCode::SUCCESS)
}
