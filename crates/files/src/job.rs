//! A job's folder: the names in it, making it while every other rank does the same, and keeping what was there.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tison_format::trailer::Placement;

use crate::{refuse_planted, suffixed};

/// The extension of a rank's recording.
pub const RECORDING: &str = "data";

fn rank_file_name(placement: &Placement) -> String {
    format!("{}.rank-{}.{RECORDING}", placement.run, placement.rank)
}

/// The run and the rank in a name of the form `RUN.rank-N.EXTENSION`.
pub fn parse_name(path: &Path, extension: &str) -> Option<(String, u32)> {
    path.extension().filter(|&found| found == extension)?;
    let (run, rank) = path.file_stem()?.to_str()?.rsplit_once(".rank-")?;
    Some((run.into(), rank.parse().ok()?))
}

/// Whether `path` is a folder with recordings of ranks.
pub fn is_job_folder(path: &Path) -> bool {
    let is_rank = |entry: fs::DirEntry| parse_name(&entry.path(), RECORDING).is_some();
    fs::read_dir(path).is_ok_and(|entries| entries.flatten().any(is_rank))
}

/// Makes the folder unless it exists. A plain file of that name is moved aside, and `moved`
/// hears where to.
pub fn prepare(path: &Path, moved: impl Fn(&Path)) -> Result<()> {
    let path: PathBuf = path.components().collect();
    let make = || {
        refuse_planted(&path)?;
        if path.symlink_metadata().is_ok_and(|it| it.is_file())
            && let Some(aside) = move_file_aside(&path)?
        {
            moved(&aside);
        }
        match DirBuilder::new().mode(0o700).create(&path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                Err(anyhow!("{error}; give -o a name in a folder that every node can write to"))
            }
            _ => {
                ensure!(path.is_dir(), "something else has that name; choose another with -o");
                Ok(())
            }
        }
    };
    make().with_context(|| format!("cannot make the folder {}", path.display()))
}

/// A name for this rank's file that no file has. A script that records twice in one step gets a
/// second run, and since each rank counts alike, they agree on its name.
pub fn unused_file(folder: &Path, placement: &mut Placement) -> PathBuf {
    // Ranks that were left out of a recording would count differently.
    if !placement.recorded_ranks.is_empty() {
        let mix = |sum: u16, &rank: &u32| sum.wrapping_mul(31).wrapping_add(rank as u16);
        placement.run += &format!("-{:04x}", placement.recorded_ranks.iter().fold(1, mix));
    }
    let launch = placement.run.clone();
    let mut count = 1;
    loop {
        let path = folder.join(rank_file_name(placement));
        if path.symlink_metadata().is_err() {
            return path;
        }
        count += 1;
        placement.run = format!("{launch}-{count}");
    }
}

/// Frees `path` for a plain file, if it is a folder that holds a job and nothing else.
pub fn move_job_aside(path: &Path) -> Result<Option<PathBuf>> {
    let is_rank = |entry: fs::DirEntry| entry.file_name().to_string_lossy().contains(".rank-");
    let has_only_ranks = || fs::read_dir(path).is_ok_and(|entries| entries.flatten().all(is_rank));
    let is_own_name = path
        .file_name()
        .is_some_and(|name| path.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes()));
    if !(is_own_name && !path.is_symlink() && is_job_folder(path) && has_only_ranks()) {
        return Ok(None);
    }
    refuse_planted(path)?;
    let moved = reserve_beside(path, |name| fs::create_dir(name)).and_then(|aside| {
        fs::rename(path, &aside).inspect_err(|_| _ = fs::remove_dir(&aside))?;
        Ok(Some(aside))
    });
    moved.with_context(|| {
        format!("cannot move the job in {} aside; choose another name with -o", path.display())
    })
}

/// `None` if another rank was first. A folder cannot be renamed onto a file, so a rank that is late
/// cannot carry off the folder that has taken the name meanwhile.
fn move_file_aside(path: &Path) -> io::Result<Option<PathBuf>> {
    let aside = reserve_beside(path, |name| File::create_new(name).map(drop))?;
    match fs::rename(path, &aside).inspect_err(|_| _ = fs::remove_file(&aside)) {
        Ok(()) => Ok(Some(aside)),
        Err(_) if !path.is_file() => Ok(None),
        Err(error) => Err(error),
    }
}

/// Creates the first of `PATH.old-1`, `PATH.old-2`... that is free. No recording replaces those.
fn reserve_beside(path: &Path, create: impl Fn(&Path) -> io::Result<()>) -> io::Result<PathBuf> {
    let mut number = 1;
    loop {
        let name = suffixed(path, &format!(".old-{number}"));
        match create(&name) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            result => return result.map(|()| name),
        }
    }
}
