//! `stat` as one task of a job, which keeps each rank's counts in a folder.

use std::fs::DirBuilder;
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tison_files::cannot_write;
use tison_files::pattern::{self, Expanded};
use tison_format::trailer::Placement;

use crate::{Aggregation, Config, RankCounts, Summary};

/// This process's part in a job, if it has one.
pub struct Task {
    placement: Option<Placement>,
    /// Where the counts are kept in place of being printed.
    folder: Option<PathBuf>,
    /// The file that they are printed to otherwise, if any.
    pub output: Option<PathBuf>,
}

impl Task {
    /// Makes the job's folder, unless another rank has. `output` may have `%r` and the like, and
    /// `has_own_form` tells that the counts are to be appended, or are CSV.
    pub fn new(
        config: &Config,
        output: Option<&Path>,
        is_alone: bool,
        has_own_form: bool,
    ) -> Result<Self> {
        let placement = tison_capture::placement();
        let pattern = output.filter(|&path| path != "-");
        let expanded = pattern.map(|pattern| pattern::expand(pattern, placement.as_ref()));
        let placement = placement.filter(|_| !is_alone);
        let Some(Expanded { path, is_own }) = expanded else {
            return Ok(Self { placement, folder: None, output: None });
        };
        if is_own || placement.is_none() || is_stream(&path) {
            // A file of its own needs no label, and keeps perf's columns.
            return Ok(Self {
                placement: placement.filter(|_| !is_own),
                folder: None,
                output: Some(path),
            });
        }
        ensure!(
            config.interval.is_none() && config.aggregation == Aggregation::Whole && !has_own_form,
            "a job's folder keeps whole counts as JSON; put %r in -o for a file for each rank"
        );
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
        let name = path.display();
        made.with_context(|| {
            format!("in a job, -o names a folder, and {name} cannot be made one")
        })?;
        Ok(Self { placement, folder: Some(path), output: None })
    }

    /// Its rank, if it prints its counts among those of other ranks.
    pub fn printing_rank(&self) -> Option<u32> {
        self.placement.as_ref().filter(|_| self.folder.is_none()).map(|placement| placement.rank)
    }

    /// `subject`, with the rank and the host if it has them.
    pub fn subject(&self, subject: String) -> String {
        match &self.placement {
            Some(Placement { rank, host, .. }) => format!("{subject}, rank {rank} on {host}"),
            None => subject,
        }
    }

    /// Puts the counts in the job's folder. Returns the rank and that folder, if there is one.
    pub fn keep(
        &self,
        summary: &Summary,
        subject: &str,
        was_signalled: bool,
    ) -> Result<Option<(u32, &Path)>> {
        let Some((folder, placement)) = self.folder.as_ref().zip(self.placement.as_ref()) else {
            return Ok(None);
        };
        let Placement { rank, run, .. } = placement;
        let counts = RankCounts::of_task(placement, subject, was_signalled).with_counts(summary);
        let path = folder.join(format!("{run}.rank-{rank}.json"));
        let written = tempfile::NamedTempFile::new_in(folder).and_then(|mut file| {
            file.write_all(&serde_json::to_vec(&counts)?)?;
            Ok(file.persist(&path)?)
        });
        written.map_err(|error| cannot_write(&path, error))?;
        Ok(Some((*rank, folder)))
    }
}

/// `/dev/stdout` and the like, which may well lead to a file.
fn is_stream(path: &Path) -> bool {
    let is_special = path.metadata().is_ok_and(|about| !about.is_file() && !about.is_dir());
    is_special
        || ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|start| path.starts_with(start))
}
