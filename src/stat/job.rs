//! `stat` in a cluster job: each rank's counts in a folder, and `stat report` over them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use tison_counts::{JobCounts, RankCounts, Run, Summary};
use tison_format::trailer::Placement;
use tison_job::Run as Launch;
use tison_profile::{Job, Rank, RankState};

use super::options::{Options, OutputOptions, Split};
use crate::output::{Output, message};
use crate::pattern::Expanded;

/// No rank's counts come near this size.
const LARGEST_FILE: u64 = 16 << 20;

/// This process's part in a job, if it has one.
pub struct Task {
    placement: Option<Placement>,
    /// Where the counts are kept in place of being printed.
    folder: Option<PathBuf>,
    /// How they are printed otherwise.
    pub output: OutputOptions,
}

impl Task {
    /// Makes the job's folder, unless another rank has.
    pub fn new(options: &Options) -> Result<Self> {
        let placement = tison_capture::placement();
        let mut output = options.output.clone();
        let pattern = output.output.take().filter(|path| path != "-");
        let expanded = pattern.map(|pattern| crate::pattern::expand(&pattern, placement.as_ref()));
        let placement = placement.filter(|_| !output.no_job);
        match expanded {
            Some(Expanded { path, is_own: false }) if placement.is_some() && !is_stream(&path) => {
                let is_plain = options.timing.interval.is_none()
                    && options.split == Split::default()
                    && !output.append
                    && output.field_separator.is_none();
                ensure!(
                    is_plain,
                    "a job's folder keeps whole counts as JSON; put %r in -o for a file for each rank"
                );
                (DirBuilder::new().recursive(true).mode(0o700).create(&path)).with_context(
                    || {
                        format!(
                            "in a job, -o names a folder, and {} cannot be made one",
                            path.display()
                        )
                    },
                )?;
                Ok(Self { placement, folder: Some(path), output })
            }
            // A file of its own needs no label, and keeps perf's columns.
            Some(Expanded { path, is_own }) => {
                output.output = Some(path);
                Ok(Self { placement: placement.filter(|_| !is_own), folder: None, output })
            }
            None => Ok(Self { placement, folder: None, output }),
        }
    }

    /// Lines without a heading above them each name the rank.
    pub fn label(&self, run: &mut Run, is_interval: bool) {
        let has_heading =
            !is_interval && self.output.field_separator.is_none() && !self.output.json_output;
        if let Some(placement) =
            self.placement.as_ref().filter(|_| !has_heading && self.folder.is_none())
        {
            run.label_with_rank(placement.rank);
        }
    }

    pub fn subject(&self, subject: String) -> String {
        match &self.placement {
            Some(Placement { rank, host, .. }) => format!("{subject}, rank {rank} on {host}"),
            None => subject,
        }
    }

    /// Puts the counts in the job's folder. Returns false if there is none.
    pub fn keep(
        &self,
        summary: &Summary,
        subject: &str,
        notes: &[String],
        was_signalled: bool,
    ) -> Result<bool> {
        let Some((folder, placement)) = self.folder.as_ref().zip(self.placement.as_ref()) else {
            return Ok(false);
        };
        let Placement { rank, size, host, run, start, .. } = placement;
        let mut counts = RankCounts::default().with_counts(summary);
        (counts.rank, counts.size, counts.host) = (*rank, *size, host.clone());
        (counts.step, counts.start) = (placement.step_name(), *start);
        (counts.subject, counts.was_signalled) = (subject.into(), was_signalled);
        let path = folder.join(format!("{run}.rank-{rank}.json"));
        let written = tempfile::NamedTempFile::new_in(folder).and_then(|mut file| {
            file.write_all(&serde_json::to_vec(&counts)?)?;
            Ok(file.persist(&path)?)
        });
        written.with_context(|| format!("cannot write {}", path.display()))?;
        if *rank == 0 {
            notes.iter().for_each(|note| message(format_args!("rank 0: {note}")));
            message(format_args!(
                "once all ranks have ended: tison stat report {}",
                folder.display()
            ));
        }
        Ok(true)
    }
}

/// `/dev/stdout` and the like, which may well lead to a file.
fn is_stream(path: &Path) -> bool {
    let is_special = path.metadata().is_ok_and(|about| !about.is_file() && !about.is_dir());
    is_special
        || ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|start| path.starts_with(start))
}

/// Sum the counts that `stat -o DIR` kept for each rank of a job
#[derive(Parser)]
#[command(name = "tison stat report", no_binary_name = true)]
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
pub fn report(words: &[OsString], json: bool) -> Result<ExitCode> {
    let args = ReportArgs::try_parse_from(words)?;
    let folder = args.folder.or(args.input).unwrap_or_default();
    let remedy = "it reads the folder of `srun tison stat -o DIR -- COMMAND`";
    let placement_of = |path: &Path| {
        let RankCounts { step, start, .. } = read(path)?;
        Some(Placement { job: step, start, ..Placement::default() })
    };
    let launch = Launch::choose(&folder, "json", args.step.as_deref(), placement_of);
    let launch = launch.map_err(|error| anyhow!("{error}; {remedy}"))?;
    let launch =
        launch.with_context(|| format!("{} holds no counts; {remedy}", folder.display()))?;
    launch.note.iter().for_each(message);
    let launch: BTreeMap<_, _> =
        launch.files.iter().map(|(&rank, path)| (rank, read(path))).collect();
    let job = outline(&launch);
    let ranks: Vec<RankCounts> = launch.into_values().flatten().collect();
    let counts = JobCounts::new(&ranks, &job);
    let mut output = Output::plain();
    output.write_all(if json || args.json { counts.json() } else { counts.text() }.as_bytes())?;
    output.finish()?;
    ensure!(
        ranks.len() == job.ranks.len(),
        "{} has files that cannot be read; the others were summed",
        folder.display()
    );
    Ok(ExitCode::SUCCESS)
}

fn read(path: &Path) -> Option<RankCounts> {
    path.metadata().ok().filter(|about| about.len() <= LARGEST_FILE)?;
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

/// `None` is a file that cannot be read.
fn outline(launch: &BTreeMap<u32, Option<RankCounts>>) -> Job {
    let rank = |(&number, counts): (&u32, &Option<RankCounts>)| {
        let state = match counts {
            None => RankState::Unreadable,
            Some(counts) if counts.was_signalled => RankState::Signalled,
            Some(_) => RankState::Whole,
        };
        Rank::new(number, state)
    };
    let first = launch.values().flatten().next();
    let last = first.and_then(|rank| rank.size?.checked_sub(1)).max(launch.keys().last().copied());
    Job {
        name: first.map(|rank| rank.step.clone()).unwrap_or_default(),
        expected: last.map(|last| 0..=last).into_iter().collect(),
        ranks: launch.iter().map(rank).collect(),
    }
}
