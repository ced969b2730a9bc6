//! `stat` in a cluster job: each rank's counts in a folder, and `stat report` over them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use tison_counts::{JobCounts, RankCounts, Run, Summary};
use tison_format::trailer::Placement;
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
            Some(Expanded { path, is_own: false })
                if placement.is_some() && !path.starts_with("/dev") =>
            {
                let is_plain = options.timing.interval.is_none()
                    && options.split == Split::default()
                    && !output.append;
                ensure!(
                    is_plain,
                    "a job's folder keeps whole counts only; put %r in -o for a file for each rank"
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

/// One launch's files, by rank. `None` is one that cannot be read.
type Launch = BTreeMap<u32, Option<RankCounts>>;

/// `words` follow `report`. `json` is set when `-j` came before it.
pub fn report(words: &[OsString], json: bool) -> Result<ExitCode> {
    let args = ReportArgs::try_parse_from(words)?;
    let folder = args.folder.or(args.input).unwrap_or_default();
    let remedy = "it reads the folder of `srun tison stat -o DIR -- COMMAND`";
    let mut launches =
        read(&folder).with_context(|| format!("cannot read {}; {remedy}", folder.display()))?;
    ensure!(!launches.is_empty(), "{} holds no counts; {remedy}", folder.display());
    launches.sort_by_key(|(_, launch)| launch.values().flatten().map(|rank| rank.start).min());
    let name = |(key, launch): &(String, Launch)| {
        let named = launch.values().flatten().find(|rank| !rank.step.is_empty());
        named.map_or(key.clone(), |rank| rank.step.clone())
    };
    let names: Vec<String> = launches.iter().map(name).collect();
    let chosen = names.iter().rposition(|name| args.step.as_ref().is_none_or(|step| step == name));
    let chosen = chosen.with_context(|| {
        format!("{} has no such step; it has {}", folder.display(), names.join(", "))
    })?;
    if names.len() > 1 && args.step.is_none() {
        let (last, others) = (&names[chosen], names[..chosen].join(", "));
        message(format_args!(
            "{}: reading its last step, {last}. --step chooses another: {others}",
            folder.display()
        ));
    }

    let launch = launches.swap_remove(chosen).1;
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

fn read(folder: &Path) -> std::io::Result<Vec<(String, Launch)>> {
    let mut launches = BTreeMap::<String, Launch>::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path
            .file_name()
            .and_then(|name| name.to_str()?.strip_suffix(".json")?.rsplit_once(".rank-"));
        let Some((run, Ok(rank))) = name.map(|(run, rank)| (run, rank.parse())) else { continue };
        let is_plausible =
            path.metadata().is_ok_and(|about| about.is_file() && about.len() <= LARGEST_FILE);
        let bytes = is_plausible.then(|| fs::read(&path).ok()).flatten();
        launches
            .entry(run.into())
            .or_default()
            .insert(rank, bytes.and_then(|it| serde_json::from_slice(&it).ok()));
    }
    Ok(launches.into_iter().collect())
}

fn outline(launch: &Launch) -> Job {
    let rank = |(&number, counts): (&u32, &Option<RankCounts>)| {
        let state = match counts {
            None => RankState::Unreadable,
            Some(counts) if counts.was_signalled => RankState::Signalled,
            Some(_) => RankState::Whole,
        };
        Rank { number, host: String::new(), state, totals: Vec::new() }
    };
    let first = launch.values().flatten().next();
    let last = first.and_then(|rank| rank.size?.checked_sub(1)).max(launch.keys().last().copied());
    Job {
        name: first.map(|rank| rank.step.clone()).unwrap_or_default(),
        expected: last.map(|last| 0..=last).into_iter().collect(),
        ranks: launch.iter().map(rank).collect(),
    }
}
