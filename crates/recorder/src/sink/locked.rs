//! Reserving a file's name.
//!
//! A file starts under a hidden name beside its own, and takes its place only when asked, so a
//! failure before that destroys nothing. It is locked under both names, which keeps other recorders
//! away. It is always a new file, so no link can lead the writes elsewhere.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::fs::OFlags;
use tison_files::{suffixed, with_remedy};

use crate::Notice;

const BUSY: &str = "another recorder is writing to it; choose another file with -o";

/// A new, empty file that is to become `path`. Dropping it before that removes it.
pub struct LockedOutput {
    file: File,
    path: PathBuf,
    /// The hidden name, while the file has it.
    draft: Option<PathBuf>,
}

impl LockedOutput {
    /// Reserves `path`, and leaves what is there as it is.
    pub fn new(path: &Path) -> Result<Self> {
        let locked = Self::draft(path)?;
        lock_existing(path)?;
        Ok(locked)
    }

    /// The same, for a caller that holds the file at `path` itself.
    pub fn draft(path: &Path) -> Result<Self> {
        let names_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let name = path.file_name().filter(|_| !names_folder).context("give -o a file's name")?;
        let draft = path.with_file_name(OsString::from_iter([".".as_ref(), name, ".new".as_ref()]));
        Ok(Self { file: create_locked(&draft)?, path: path.into(), draft: Some(draft) })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Gives the file its name. Returns a notice if that moved a previous file.
    pub fn publish(&mut self) -> Result<Option<Notice>> {
        let Some(draft) = &self.draft else { return Ok(None) };
        let path = &self.path;
        let old = suffixed(&self.path, ".old");
        ensure!(is_at(&self.file, draft), "{} has been removed", draft.display());
        let rename = |from: &Path, to: &Path| {
            fs::rename(from, to).map_err(|error| {
                anyhow!("{} could not be moved to {} ({error})", from.display(), to.display())
            })
        };
        let has_previous = fs::symlink_metadata(path).is_ok_and(|it| it.is_file() && it.len() > 0);
        if has_previous {
            rename(path, &old)?;
        }
        rename(draft, path)?;
        self.draft = None;
        Ok(has_previous.then_some(Notice::MovedAside(old)))
    }

    /// Leaves the file beside its place, under a name that the next recorder does not remove.
    pub fn keep_draft(mut self) -> PathBuf {
        let Some(draft) = self.draft.take() else { return self.path.clone() };
        let kept = suffixed(&self.path, &format!(".{}", std::process::id()));
        let is_moved = fs::symlink_metadata(&kept).is_err() && fs::rename(&draft, &kept).is_ok();
        if is_moved { kept } else { draft }
    }
}

impl Drop for LockedOutput {
    fn drop(&mut self) {
        if let Some(draft) = self.draft.as_ref().filter(|draft| is_at(&self.file, draft)) {
            // If this fails, the next recorder removes it.
            let _ = fs::remove_file(draft);
        }
    }
}

fn is_at(file: &File, path: &Path) -> bool {
    let both = file.metadata().ok().zip(path.symlink_metadata().ok());
    both.is_some_and(|(ours, named)| ours.ino() == named.ino())
}

pub fn without_links() -> OpenOptions {
    let mut options = File::options();
    options.custom_flags(OFlags::NOFOLLOW.bits() as i32);
    options
}

fn create_locked(path: &Path) -> Result<File> {
    // One that nobody holds was left by a recorder that was killed as it started.
    if let Some(_abandoned) = lock_existing(path)? {
        fs::remove_file(path)?;
    }
    match without_links().write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!(BUSY),
        Err(error) => bail!(with_remedy(&error)),
        Ok(file) => lock(file, path),
    }
}

/// Locks the file at `path`, if there is one.
fn lock_existing(path: &Path) -> Result<Option<File>> {
    let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK;
    // Over NFS only a file that is open for writing can be locked.
    let open = |write| {
        File::options().read(true).write(write).custom_flags(flags.bits() as i32).open(path)
    };
    match open(true).or_else(|_| open(false)) {
        Ok(file) => lock(file, path).map(Some),
        Err(_) if fs::symlink_metadata(path).is_err() => Ok(None),
        Err(error) => {
            bail!("{} is in the way ({error}); choose another file with -o", path.display())
        }
    }
}

fn lock(file: File, path: &Path) -> Result<File> {
    // Any other error means a file system without locks, as on some clusters: recording must go on.
    ensure!(!matches!(file.try_lock(), Err(TryLockError::WouldBlock)), BUSY);
    ensure!(is_at(&file, path), BUSY);
    Ok(file)
}
