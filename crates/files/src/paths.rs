//! The paths of outputs: checks, and the words for what went wrong.

use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use rustix::fs::{Access, access};
use rustix::io::Errno;

/// The error of every command whose output cannot be written.
pub fn cannot_write(path: &Path, error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::BrokenPipe => error.into(),
        _ => anyhow!("cannot write {}: {}", path.display(), with_remedy(&error)),
    }
}

/// Why a file could not be written, and what to do.
pub fn with_remedy(error: &io::Error) -> String {
    let remedy = match error.kind() {
        ErrorKind::NotFound => "create its folder first",
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "make room, or choose another place",
        ErrorKind::IsADirectory => "give a file's name",
        ErrorKind::FileTooLarge => "raise `ulimit -f`, or choose another place",
        _ => "choose a place that you can write to",
    };
    format!("{error}; {remedy}")
}

/// Refuses a path through a link or a named pipe that another user put in a folder where all may
/// write. The kernel does the same only where `fs.protected_symlinks` is on.
pub fn refuse_planted(path: &Path) -> Result<()> {
    const WRITABLE_BY_ALL: u32 = 0o002;
    let us = rustix::process::geteuid().as_raw();
    let path: PathBuf = std::path::absolute(path)?.components().collect();
    for step in path.ancestors() {
        let (Ok(entry), Some(Ok(folder))) =
            (step.symlink_metadata(), step.parent().map(fs::metadata))
        else {
            continue;
        };
        let leads_away = entry.is_symlink() || entry.file_type().is_fifo();
        let is_trusted = [us, 0, folder.uid()].contains(&entry.uid());
        ensure!(
            !leads_away || is_trusted || folder.mode() & WRITABLE_BY_ALL == 0,
            "{} is another user's symbolic link or pipe in a shared folder; choose another path",
            step.display()
        );
    }
    Ok(())
}

/// `path` with more at the end of its name.
pub fn suffixed(path: &Path, suffix: &str) -> PathBuf {
    OsString::from_iter([path.as_os_str(), suffix.as_ref()]).into()
}

/// Whether `file` can be written, found out without changing it.
pub fn check_writable(file: &Path) -> Result<()> {
    refuse_planted(file)?;
    let existing = if file.exists() { file } else { folder_of(file) };
    let checked =
        if file.is_dir() { Err(Errno::ISDIR) } else { access(existing, Access::WRITE_OK) };
    checked.map_err(|error| cannot_write(file, error.into()))
}

/// What is the same for a file under all its names.
pub fn identity(file: io::Result<Metadata>) -> Option<(u64, u64)> {
    file.ok().map(|about| (about.dev(), about.ino()))
}

/// Whether both exist, and are one file.
pub fn is_same_file(a: &Path, b: &Path) -> bool {
    identity(a.metadata()).is_some_and(|a| Some(a) == identity(b.metadata()))
}

/// The directory that holds `file`, which is never an empty path.
pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
}
