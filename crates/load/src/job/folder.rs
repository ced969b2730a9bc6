//! A job's folder: files named `RUN.rank-N.EXTENSION`, from one run or several.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use tison_files::job::parse_name;
use tison_format::trailer::Placement;

use super::{Error, unreadable};

/// The files of one launch.
#[derive(Clone, Debug)]
pub struct Launch {
    pub(crate) key: String,
    /// By rank.
    pub files: BTreeMap<u32, PathBuf>,
    /// What its first readable file says.
    pub(crate) placement: Option<Placement>,
    /// A note that names the folder's other runs, if it has any and this one was not asked for.
    pub note: Option<String>,
}

impl Launch {
    /// The last run in `folder` whose files have this extension, or the one called `step`.
    /// `None` if there is no such file.
    pub fn choose(
        folder: &Path,
        extension: &str,
        step: Option<&str>,
        placement_of: impl Fn(&Path) -> Option<Placement>,
    ) -> Result<Option<Self>, Error> {
        let mut by_key = BTreeMap::<String, BTreeMap<u32, PathBuf>>::new();
        for entry in fs::read_dir(folder).map_err(unreadable(folder))? {
            let path = entry.map_err(unreadable(folder))?.path();
            if let Some((run, rank)) = parse_name(&path, extension).filter(|_| path.is_file()) {
                by_key.entry(run).or_default().insert(rank, path);
            }
        }
        let run = |(key, files): (String, BTreeMap<u32, PathBuf>)| {
            let placement = files.values().find_map(|path| placement_of(path));
            Self { key, files, placement, note: None }
        };
        let mut runs: Vec<Self> = by_key.into_iter().map(run).collect();
        runs.sort_by_cached_key(Self::start);

        let Some(last) = runs.last() else { return Ok(None) };
        // Names recur when a job is requeued, and keys do not.
        let label = |run: &Self| {
            let namesakes = runs.iter().filter(|other| other.name() == run.name()).count();
            if namesakes > 1 { run.key.clone() } else { run.name() }
        };
        let mut labels: Vec<String> = runs.iter().map(label).collect();
        let Some(step) = step else {
            labels.pop();
            let mut last = last.clone();
            if !labels.is_empty() {
                last.note = Some(format!(
                    "{}: reading its last step, {}; --step chooses another: {}",
                    folder.display(),
                    last.name(),
                    labels.join(", ")
                ));
            }
            return Ok(Some(last));
        };
        let chosen = runs.into_iter().rfind(|run| step == run.key || step == run.name());
        let absent = Error::NoSuchStep { path: folder.into(), step: step.into(), steps: labels };
        chosen.map(Some).ok_or(absent)
    }

    /// What the user calls it: `JOB.STEP` under Slurm.
    fn name(&self) -> String {
        let name = self.placement.as_ref().map(Placement::step_name);
        name.filter(|name| !name.is_empty()).unwrap_or(self.key.clone())
    }

    /// Copying a folder changes the times of its files, but not the time inside them.
    fn start(&self) -> u128 {
        let modified =
            |path: &PathBuf| path.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok();
        match &self.placement {
            Some(placement) => placement.start.into(),
            None => self.files.values().filter_map(modified).min().unwrap_or_default().as_nanos(),
        }
    }
}
