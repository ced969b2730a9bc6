//! Where a recording goes.
//!
//! A file starts under a hidden name beside its own, and takes its place once the run has started,
//! so a failed start destroys nothing. It is locked under both names, which keeps other recorders
//! away. It is always a new file, so no link can lead the writes elsewhere.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::OFlags;

const BUSY: &str = "another recorder is writing to it; choose another file with -o";

pub struct Output {
    file: File,
    path: PathBuf,
    /// The hidden name, while the file has it.
    draft: Option<PathBuf>,
    is_stream: bool,
}

impl Output {
    /// Reserves `path`, and leaves what is there as it is.
    pub fn claim(path: &Path) -> Result<Self> {
        Self::open(path).with_context(|| format!("cannot record to {}", path.display()))
    }

    fn open(path: &Path) -> Result<Self> {
        if path == Path::new("-") {
            return Self::stream(io::stdout().as_fd().try_clone_to_owned()?.into(), path);
        }
        let kind = fs::symlink_metadata(path).map(|existing| existing.file_type());
        match kind {
            Ok(kind) if kind.is_symlink() => {
                bail!("it is a symbolic link, which tison does not follow; give -o the real path")
            }
            Ok(kind) if kind.is_fifo() || kind.is_char_device() => {
                return Self::stream(without_links().write(true).open(path)?, path);
            }
            Ok(kind) if !kind.is_file() => bail!("it is not a file; give -o a file's name"),
            _ => {}
        }
        let names_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let name = path.file_name().filter(|_| !names_folder).context("give -o a file's name")?;
        let draft = path.with_file_name(OsString::from_iter([".".as_ref(), name, ".new".as_ref()]));
        let file = create_locked(&draft)?;
        let output = Self { file, path: path.into(), draft: Some(draft), is_stream: false };
        lock_existing(path)?;
        Ok(output)
    }

    fn stream(file: File, path: &Path) -> Result<Self> {
        ensure!(!file.is_terminal(), "it is a terminal; pipe it to a reader, or give -o a file");
        Ok(Self { file, path: path.into(), draft: None, is_stream: true })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it can only be written in order, as a pipe can.
    pub fn is_stream(&self) -> bool {
        self.is_stream
    }

    pub fn file(&self) -> io::Result<File> {
        self.file.try_clone()
    }

    /// Gives the file its name. The run has begun, so a failure only changes [`Self::path`].
    /// Returns what the user should know.
    pub fn publish(&mut self) -> Option<String> {
        let draft = self.draft.take()?;
        let mut old = self.path.clone().into_os_string();
        old.push(".old");
        let has_previous = fs::symlink_metadata(&self.path).is_ok_and(|file| file.len() > 0);
        let moved = if has_previous { fs::rename(&self.path, &old) } else { Ok(()) };
        match moved.and_then(|()| fs::rename(&draft, &self.path)) {
            Ok(()) => has_previous.then(|| format!("The previous file is now {}.", old.display())),
            Err(error) => {
                let wanted = std::mem::replace(&mut self.path, draft);
                Some(format!(
                    "{} could not be moved to {} ({error}). Rename {} to keep this recording.",
                    wanted.display(),
                    old.display(),
                    self.path.display()
                ))
            }
        }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some(draft) = &self.draft {
            // If this fails, the next recorder removes it.
            let _ = fs::remove_file(draft);
        }
    }
}

fn without_links() -> OpenOptions {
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
        Err(error) => bail!("{error}; give -o a file in a folder that you can write to"),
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
    let ours = file.metadata()?.ino();
    ensure!(fs::symlink_metadata(path).is_ok_and(|named| named.ino() == ours), BUSY);
    Ok(file)
}
