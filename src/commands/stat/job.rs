//! `stat` as one task of a job, which keeps each rank's counts in a folder.

use std::fs::DirBuilder;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tison_counts::{RankCounts, Run, Summary};
use tison_files::cannot_write;
use tison_files::pattern::{self, Expanded};
use tison_format::trailer::Placement;

use super::options::{Args, OutputOptions, Split};
use crate::output::message;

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
    pub fn new(args: &Args) -> Result<Self> {
        let placement = tison_capture::placement();
        let mut output = args.output.clone();
        let pattern = output.output.take().filter(|path| path != "-");
        let expanded = pattern.map(|pattern| pattern::expand(&pattern, placement.as_ref()));
        let placement = placement.filter(|_| !output.no_job);
        match expanded {
            Some(Expanded { path, is_own: false }) if placement.is_some() && !is_stream(&path) => {
                let is_plain = args.timing.interval.is_none()
                    && args.split == Split::default()
                    && !output.append
                    && output.field_separator.is_none();
                ensure!(
                    is_plain,
                    "a job's folder keeps whole counts as JSON; put %r in -o for a file for each rank"
                );
                let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
                let name = path.display();
                made.with_context(|| {
                    format!("in a job, -o names a folder, and {name} cannot be made one")
                })?;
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
        let Placement { rank, run, .. } = placement;
        let counts = RankCounts::of_task(placement, subject, was_signalled).with_counts(summary);
        let path = folder.join(format!("{run}.rank-{rank}.json"));
        let written = tempfile::NamedTempFile::new_in(folder).and_then(|mut file| {
            file.write_all(&serde_json::to_vec(&counts)?)?;
            Ok(file.persist(&path)?)
        });
        written.map_err(|error| cannot_write(&path, error))?;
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
