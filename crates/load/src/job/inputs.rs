//! From paths to a list of ranks.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use tison_format::Reader;
use tison_format::trailer::Placement;
use tison_profile::{Job, join_ranges};

use super::{Error, Launch, merged, unreadable};

/// One file to read.
#[derive(Clone, Debug)]
pub struct Part {
    pub(crate) path: PathBuf,
    /// Its rank, or `None` for a merged file.
    pub rank: Option<u32>,
    /// What is added to the ranks of a merged file.
    pub(crate) first_rank: u32,
}

/// The files behind some paths.
///
/// Files of one run keep their ranks. Each further run, and each recording from outside a job, is
/// numbered on from the one before.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    /// In the order given, and by rank within a folder.
    pub parts: Vec<Part>,
    /// What there is to say about the other runs in the folders.
    pub(crate) notes: Vec<String>,
    pub(crate) name: String,
    /// The key of the run, if all parts are from one.
    pub run: String,
    pub(crate) expected: Vec<RangeInclusive<u32>>,
}

/// What one path holds.
struct Found {
    run: String,
    name: String,
    expected: Vec<RangeInclusive<u32>>,
    /// With the ranks in each, as its run numbers them.
    files: Vec<(PathBuf, Vec<u32>)>,
    is_merged: bool,
}

impl Found {
    fn new(placement: Option<&Placement>, files: Vec<(PathBuf, Vec<u32>)>) -> Self {
        let highest = files.iter().flat_map(|(_, ranks)| ranks).copied().max().unwrap_or(0);
        Self {
            run: placement.map(|placement| placement.run.clone()).unwrap_or_default(),
            name: placement.map(Placement::step_name).unwrap_or_default(),
            expected: placement.and_then(Placement::expected_ranks).unwrap_or(vec![0..=highest]),
            files,
            is_merged: false,
        }
    }
}

impl Inputs {
    /// In a folder with several runs it takes the last, or the one called `step`.
    pub(crate) fn find(paths: &[PathBuf], step: Option<&str>) -> Result<Self> {
        let mut inputs = Self::default();
        let mut runs: Vec<(String, u32)> = Vec::new();
        let mut seen = HashSet::new();
        for path in paths {
            let found = inputs.look_into(path, step)?;
            if let Some(step) = step.filter(|&step| step != found.name && step != found.run) {
                let steps = vec![if found.name.is_empty() { "none".into() } else { found.name }];
                bail!(Error::NoSuchStep { path: path.clone(), step: step.into(), steps });
            }
            let known = runs.iter().find(|(run, _)| !run.is_empty() && *run == found.run);
            let first_rank = known.map(|&(_, first)| first).unwrap_or_else(|| {
                let next = inputs.expected.last().map_or(0, |last| last.end().saturating_add(1));
                runs.push((found.run.clone(), next));
                next
            });
            let shift = |rank: &u32| rank.saturating_add(first_rank);
            let mut expected: Vec<_> =
                found.expected.iter().map(|it| shift(it.start())..=shift(it.end())).collect();
            for (path, ranks) in found.files {
                if let Some(rank) = ranks.iter().find(|rank| !seen.insert(shift(rank))) {
                    let path = path.display();
                    bail!(
                        "rank {rank} is given twice, and would count twice; the second is in {path}"
                    );
                }
                expected.extend(ranks.iter().map(|rank| shift(rank)..=shift(rank)));
                let rank = ranks.first().filter(|_| !found.is_merged).map(shift);
                inputs.parts.push(Part { path, rank, first_rank });
            }
            inputs.expected = join_ranges(expected.into_iter().chain(inputs.expected));
            (inputs.run, inputs.name) =
                if runs.len() == 1 { (found.run, found.name) } else { Default::default() };
        }
        Ok(inputs)
    }

    fn look_into(&mut self, path: &Path, step: Option<&str>) -> Result<Found> {
        if merged::is_merged_file(path) {
            let (run, job) = merged::read_outline(path).map_err(unreadable(path))?;
            let Job { name, expected, ranks } = job;
            let files = vec![(path.into(), ranks.iter().map(|rank| rank.number).collect())];
            return Ok(Found { run, name, expected, files, is_merged: true });
        }
        let placement_of = |path: &Path| Reader::open(path).ok()?.header().placement().cloned();
        let run = path
            .is_dir()
            .then(|| Launch::choose(path, tison_files::job::RECORDING, step, placement_of));
        let Some(run) = run.transpose()?.flatten() else {
            if path.exists() && !path.is_file() && !path.is_dir() {
                // Each input is opened more than once, which a pipe does not allow.
                let path = path.display();
                bail!("{path} cannot be merged, since it is no file or folder; save it to a file");
            }
            let reader = Reader::open(path).map_err(unreadable(path))?;
            let placement = reader.header().placement();
            let rank = placement.map_or(0, |placement| placement.rank);
            return Ok(Found::new(placement, vec![(path.into(), vec![rank])]));
        };
        self.notes.extend(run.note);
        let files = run.files.into_iter().map(|(rank, file)| (file, vec![rank])).collect();
        Ok(Found { run: run.key, ..Found::new(run.placement.as_ref(), files) })
    }

    /// The `index`th of `count` equal shares. Merging the shares in order gives the whole.
    pub(crate) fn share(&self, index: usize, count: usize) -> Self {
        let bound = |index: usize| self.parts.len() * index / count;
        Self { parts: self.parts[bound(index)..bound(index + 1)].to_vec(), ..self.clone() }
    }
}
