//! An input that may be one recording, or many: a job's folder, a merged file, or several `-i`.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{bail, ensure};
use tison_format::Header;
use tison_job::{Inputs, Reading, is_job_folder, merged};
use tison_profile::{Apart, Job, RankState};
use tison_replay::{Outcome, Slicing};
use tison_views::balance::gap_notes;

use crate::input::{self, DEFAULT_RECORDING, InputArgs, Loaded, NameArgs, Recording};
use crate::output::{Output, message};
use crate::selection::SelectionArgs;

const STREAM_REFUSAL: &str = "standard input cannot be read as a job; save it to a file";

pub enum Input {
    One(Box<Recording>),
    Many(Many),
}

pub struct Many {
    name: String,
    pub inputs: Inputs,
    pub is_forced: bool,
}

/// What a view takes from its input. No more is read, since stacks, lines and ranks are costly.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub stacks: bool,
    pub lines: bool,
    pub slicing: Slicing,
    pub apart: Apart,
    /// Each rank's totals by function.
    pub totals: bool,
    /// Those totals, and no rows.
    pub only_totals: bool,
}

/// Whether `paths` are read as a job.
pub fn is_many(paths: &[PathBuf]) -> bool {
    paths.len() > 1 || paths.iter().any(|path| is_job_folder(path) || merged::is_merged_file(path))
}

impl InputArgs {
    /// With `as_job`, a single recording is a job of one rank.
    pub fn open_any(&self, as_job: bool) -> anyhow::Result<Input> {
        let default = [PathBuf::from(DEFAULT_RECORDING)];
        let paths = if self.input.is_empty() { &default } else { &self.input[..] };
        let as_job = as_job || self.step.is_some();
        let input = match self.piped()? {
            Some(_) if as_job => bail!(STREAM_REFUSAL),
            Some(recording) => Input::One(recording.into()),
            None if as_job || is_many(paths) => {
                Input::Many(Many::open(paths, self.step.as_deref())?)
            }
            None => Input::One(Recording::open(&paths[0])?.into()),
        };
        Ok(input.forced(self.force))
    }
}

impl Many {
    pub fn open(paths: &[PathBuf], step: Option<&str>) -> anyhow::Result<Self> {
        ensure!(paths.iter().all(|path| path != "-"), STREAM_REFUSAL);
        let inputs = Inputs::find(paths, step).map_err(|error| match error {
            tison_job::Error::Unreadable { path, error } => {
                input::explain(&path.display().to_string(), error)
            }
            error => error.into(),
        })?;
        inputs.notes.iter().for_each(message);
        let more = if paths.len() > 1 { " with the other inputs" } else { "" };
        Ok(Self { name: format!("{}{more}", paths[0].display()), inputs, is_forced: false })
    }

    pub fn load(
        &self,
        names: &NameArgs,
        selection: &SelectionArgs,
        needs: Needs,
    ) -> anyhow::Result<Loaded> {
        if let (Some(part), Some(flag)) =
            (self.merged_part(), input::flag_for_recordings(names, selection))
        {
            bail!("{} is a merged file, and {flag} needs the job's folder", part.display());
        }
        let filter = selection.filter()?;
        let has_threads = !filter.pids.is_empty() || !filter.tids.is_empty();
        let options = |header: &Header, path: &Path| {
            let mut options =
                input::options(header, names, selection).map_err(|error| format!("{error:#}"))?;
            options.search.recorded_by = input::last_written(path.metadata());
            options.search.trusts_any_owner = self.is_forced;
            Ok(tison_replay::Options { stacks: needs.stacks, lines: needs.lines, ..options })
        };
        let skipped = Mutex::new(Outcome::default());
        let bar = std::io::stderr()
            .is_terminal()
            .then(|| input::progress("{pos}/{len} files", self.inputs.parts.len() as u64));
        let reading = Reading {
            options: &options,
            skipped: &|more| {
                skipped.lock().unwrap_or_else(PoisonError::into_inner).add_skipped(more)
            },
            slicing: needs.slicing,
            apart: if has_threads { Apart::Threads } else { needs.apart },
            selection: selection.ranks()?,
            totals: (needs.totals || needs.only_totals).then_some(filter),
            wants_rows: !needs.only_totals,
            progress: &|done| bar.iter().flatten().for_each(|bar| bar(done)),
        };
        let profile = self.inputs.merge(&reading)?;
        ensure!(
            !profile.job.ranks.is_empty() || reading.selection.is_everything(),
            "{} has no rank that --rank and --host accept",
            self.name
        );
        let mut hosts =
            profile.job.ranks.iter().map(|rank| &rank.host).filter(|host| !host.is_empty());
        let has_one_clock = hosts.next().is_none_or(|first| hosts.all(|host| host == first));
        ensure!(
            has_one_clock || selection.time.as_ref().is_none_or(|time| time.contains('%')),
            "each host has its own clock; give --time as percentages, or choose one with --host"
        );
        let skipped = std::mem::take(&mut *skipped.lock().unwrap_or_else(PoisonError::into_inner));
        Ok(Loaded::of_job(self.name.clone(), profile, skipped))
    }

    /// Other inputs under the same name.
    pub fn with(&self, inputs: Inputs) -> Self {
        Self { name: self.name.clone(), inputs, is_forced: self.is_forced }
    }

    fn merged_part(&self) -> Option<&PathBuf> {
        self.inputs.parts.iter().find(|part| part.rank.is_none()).map(|part| &part.path)
    }
}

impl Input {
    /// Applies `--force`.
    pub fn forced(mut self, is_forced: bool) -> Self {
        match &mut self {
            Self::One(recording) => recording.is_forced = is_forced,
            Self::Many(many) => many.is_forced = is_forced,
        }
        self
    }

    /// A merged file keeps neither threads nor times.
    pub fn has_merged_file(&self) -> bool {
        matches!(self, Self::Many(many) if many.merged_part().is_some())
    }

    /// That of the first recording, if there is one.
    pub fn header(&self) -> Option<Arc<Header>> {
        match self {
            Self::One(recording) => Some(Arc::clone(&recording.origin.header)),
            Self::Many(_) => self.first_recording().map(|recording| recording.origin.header),
        }
    }

    /// The first of many that can be read.
    pub fn first_recording(&self) -> Option<Recording> {
        let Self::Many(many) = self else { return None };
        many.inputs.parts.iter().find_map(|part| Recording::open(&part.path).ok())
    }

    pub fn load(
        self,
        names: &NameArgs,
        selection: &SelectionArgs,
        needs: Needs,
    ) -> anyhow::Result<Loaded> {
        match self {
            Self::Many(many) => many.load(names, selection, needs),
            Self::One(recording) => {
                let options = input::options(&recording.origin.header, names, selection)?;
                let options =
                    tison_replay::Options { stacks: needs.stacks, lines: needs.lines, ..options };
                Ok(recording.load(options, needs.slicing))
            }
        }
    }

    /// Runs a view of single records on each chosen recording, after a comment that names its rank.
    pub fn each(
        self,
        selection: &SelectionArgs,
        mut show: impl FnMut(Recording) -> anyhow::Result<ExitCode>,
    ) -> anyhow::Result<ExitCode> {
        let many = match self {
            Self::One(recording) => return show(*recording),
            Self::Many(many) => many,
        };
        if let Some(path) = many.merged_part() {
            bail!(
                "{} is a merged file, which keeps no single records; read the job's folder",
                path.display()
            );
        }
        let (chosen, mut status) = (selection.ranks()?, ExitCode::SUCCESS);
        let mut has_shown = false;
        let ranks = many.inputs.parts.iter().filter_map(|part| Some((part.rank?, &part.path)));
        for (rank, path) in ranks.filter(|&(rank, _)| chosen.accepts_rank(rank)) {
            let shown = Recording::open(path).and_then(|mut recording| {
                if !chosen.accepts_host_of(&recording.origin.header) {
                    return Ok(ExitCode::SUCCESS);
                }
                (recording.is_forced, has_shown) = (many.is_forced, true);
                let mut output = Output::plain();
                writeln!(output, "# rank {rank}")?;
                output.finish()?;
                show(recording)
            });
            match shown {
                Err(error) if crate::is_closed_pipe(&error) => return Err(error),
                Err(error) => {
                    message(format_args!("error: rank {rank}: {error:#}"));
                    status = ExitCode::FAILURE;
                }
                Ok(_) => {}
            }
        }
        ensure!(
            has_shown || chosen.is_everything(),
            "{} has no rank that --rank and --host accept",
            many.name
        );
        finish_job(&many.name, &many.inputs.outline(&chosen)).map(|_| status)
    }
}

/// Names the ranks that are not whole. Damage is an error, as it is in a single recording.
pub fn finish_job(name: &str, job: &Job) -> anyhow::Result<ExitCode> {
    gap_notes(job).into_iter().for_each(|note| message(format_args!("warning: {name}: {note}")));
    let damaged = job
        .ranks
        .iter()
        .find(|rank| matches!(rank.state, RankState::Damaged | RankState::Unreadable));
    match damaged {
        None => Ok(ExitCode::SUCCESS),
        Some(rank) => bail!(
            "{name}: the recording of rank {} is damaged, and all that is sound was read; \
             `tison report --stats` on its file tells where",
            rank.number
        ),
    }
}
