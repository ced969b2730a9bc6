//! A job's folder: files named `RUN.rank-N.data`, from one run or several.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tison_format::Reader;
use tison_format::trailer::Placement;

/// The name of a rank's recording in its job's folder.
pub fn rank_file_name(placement: &Placement) -> String {
    format!("{}.rank-{}.data", placement.run, placement.rank)
}

fn parse_name(name: &str) -> Option<(&str, u32)> {
    let (run, rank) = name.strip_suffix(".data")?.rsplit_once(".rank-")?;
    Some((run, rank.parse().ok()?))
}

/// Whether `path` is a folder with recordings of ranks.
pub fn is_job_folder(path: &Path) -> bool {
    let is_rank = |entry: fs::DirEntry| entry.file_name().to_str().and_then(parse_name).is_some();
    fs::read_dir(path).is_ok_and(|entries| entries.flatten().any(is_rank))
}

/// The files of one launch.
pub(crate) struct Run {
    pub key: String,
    pub files: BTreeMap<u32, PathBuf>,
    /// What its first readable file says.
    pub placement: Option<Placement>,
}

impl Run {
    /// What the user calls it: `JOB.STEP` under Slurm.
    pub fn name(&self) -> String {
        self.placement
            .as_ref()
            .map(Placement::step_name)
            .filter(|name| !name.is_empty())
            .unwrap_or(self.key.clone())
    }
}

/// The runs in a folder, oldest first.
pub(crate) fn runs(folder: &Path) -> io::Result<Vec<Run>> {
    let mut by_key = BTreeMap::<String, BTreeMap<u32, PathBuf>>::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if let Some((run, rank)) = entry.file_name().to_str().and_then(parse_name) {
            by_key.entry(run.into()).or_default().insert(rank, entry.path());
        }
    }
    let run = |(key, files): (String, BTreeMap<u32, PathBuf>)| {
        let placement_of = |path: &PathBuf| Reader::open(path).ok()?.header().placement().cloned();
        Run {
            placement: files.values().filter(|path| path.is_file()).find_map(placement_of),
            key,
            files,
        }
    };
    let mut runs: Vec<Run> = by_key.into_iter().map(run).collect();
    // Copying a folder changes the times of its files, but not the time inside them.
    runs.sort_by_cached_key(|run| match &run.placement {
        Some(placement) => placement.start,
        None => run.files.values().filter_map(|path| modified(path)).min().unwrap_or(0),
    });
    Ok(runs)
}

fn modified(path: &Path) -> Option<u64> {
    let since =
        path.metadata().ok()?.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?;
    since.as_nanos().try_into().ok()
}
