//! Many recordings as one input: a job's folder, a merged file, or several `-i`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{bail, ensure};
use tison_format::Header;
use tison_job::{Inputs, Reading, is_job_folder, merged};
use tison_profile::{Apart, Job, RankState};
use tison_replay::{Options, Outcome};
use tison_views::balance::gap_notes;

use super::recording::{explain, last_written};
use super::{
    Loaded, NameArgs, Needs, Origin, Recording, SelectionArgs, flag_for_recordings, progress,
};
use crate::output::{is_closed_pipe, message, print, tell_error, warn};

pub const STREAM_REFUSAL: &str = "standard input cannot be read as a job; save it to a file";

pub struct Many {
    name: String,
    pub inputs: Inputs,
    pub is_forced: bool,
}

/// Whether `paths` are read as a job.
pub fn is_many(paths: &[PathBuf]) -> bool {
    paths.len() > 1 || paths.iter().any(|path| is_job_folder(path) || merged::is_merged_file(path))
}

impl Many {
    pub fn open(paths: &[PathBuf], step: Option<&str>) -> anyhow::Result<Self> {
        ensure!(paths.iter().all(|path| path != "-"), STREAM_REFUSAL);
        let inputs = Inputs::find(paths, step).map_err(|error| match error {
            tison_job::Error::Unreadable { path, error } => {
                explain(&path.display().to_string(), error)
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
            (self.merged_part(), flag_for_recordings(names, selection))
        {
            bail!("{} is a merged file, and {flag} needs the job's folder", part.display());
        }
        let filter = selection.filter()?;
        let has_threads = !filter.pids.is_empty() || !filter.tids.is_empty();
        let options = |header: &Header, path: &Path| {
            let mut options =
                names.options(header, selection).map_err(|error| format!("{error:#}"))?;
            options.search.recorded_by = last_written(path.metadata());
            options.search.trusts_any_owner = self.is_forced;
            Ok(Options { stacks: needs.stacks, lines: needs.lines, ..options })
        };
        let skipped = Mutex::new(Outcome::default());
        let bar = progress::bar("{pos}/{len} files", self.inputs.parts.len() as u64);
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
            progress: &|done| bar.iter().for_each(|bar| bar(done)),
        };
        let mut profile = self.inputs.merge(&reading)?;
        needs.join_core_types(&mut profile, selection);
        ensure!(!profile.job.ranks.is_empty() || reading.selection.is_everything(), self.no_rank());
        let mut hosts =
            profile.job.ranks.iter().map(|rank| &rank.host).filter(|host| !host.is_empty());
        let has_one_clock = hosts.next().is_none_or(|first| hosts.all(|host| host == first));
        ensure!(
            has_one_clock || selection.time.as_ref().is_none_or(|time| time.is_in_percent()),
            "each host has its own clock; give --time as percentages, or choose one with --host"
        );
        let skipped = std::mem::take(&mut *skipped.lock().unwrap_or_else(PoisonError::into_inner));
        let origin =
            Origin { name: self.name.clone(), header: Arc::default(), watch: Default::default() };
        Ok(Loaded { profile, origin, outcome: skipped })
    }

    /// Runs `show` on each chosen recording, after a comment that names its rank.
    pub(super) fn each(
        &self,
        selection: &SelectionArgs,
        mut show: impl FnMut(Recording) -> anyhow::Result<ExitCode>,
    ) -> anyhow::Result<ExitCode> {
        if let Some(path) = self.merged_part() {
            bail!(
                "{} is a merged file, which keeps no single records; read the job's folder",
                path.display()
            );
        }
        let (chosen, mut status) = (selection.ranks()?, ExitCode::SUCCESS);
        let mut has_shown = false;
        let ranks = self.inputs.parts.iter().filter_map(|part| Some((part.rank?, &part.path)));
        for (rank, path) in ranks.filter(|&(rank, _)| chosen.accepts_rank(rank)) {
            let shown = Recording::open(path).and_then(|mut recording| {
                if !chosen.accepts_host_of(&recording.origin.header) {
                    return Ok(ExitCode::SUCCESS);
                }
                (recording.is_forced, has_shown) = (self.is_forced, true);
                print(format!("# rank {rank}\n"))?;
                show(recording)
            });
            match shown {
                Err(error) if is_closed_pipe(&error) => return Err(error),
                Err(error) => {
                    tell_error(&error.context(format!("rank {rank}")));
                    status = ExitCode::FAILURE;
                }
                Ok(_) => {}
            }
        }
        ensure!(has_shown || chosen.is_everything(), self.no_rank());
        finish_job(&self.name, &self.inputs.outline(&chosen)).map(|_| status)
    }

    fn no_rank(&self) -> String {
        format!("{} has no rank that --rank and --host accept", self.name)
    }

    /// Other inputs under the same name.
    pub fn with(&self, inputs: Inputs) -> Self {
        Self { name: self.name.clone(), inputs, is_forced: self.is_forced }
    }

    pub(super) fn merged_part(&self) -> Option<&PathBuf> {
        self.inputs.parts.iter().find(|part| part.rank.is_none()).map(|part| &part.path)
    }
}

/// Names the ranks that are not whole. Damage is an error, as it is in a single recording.
pub fn finish_job(name: &str, job: &Job) -> anyhow::Result<ExitCode> {
    gap_notes(job).into_iter().for_each(|note| warn(format_args!("{name}: {note}")));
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
