//! Where a recording's bytes go: a stream, or files that are moved to their names.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use chrono::{Local, TimeDelta};
use tison_files::{refuse_planted, suffixed};

use super::locked::{LockedOutput, without_links};
use crate::{Destination, Notice};

/// The place of a recording, reserved from before its command starts.
pub struct Output {
    pub(super) destination: Destination,
    /// The file that is being written.
    part: Part,
    /// `None` for a stream, and once the file has its name.
    lock: Option<LockedOutput>,
    is_stream: bool,
    last_timestamp: String,
}

/// One file, and where it is now.
struct Part {
    file: File,
    path: PathBuf,
    is_staged: bool,
    /// Removes a staged file if the run never starts.
    scratch: Option<tempfile::TempPath>,
}

/// A file that is no longer written to, and the name that it is to have.
pub(super) struct StagedFile {
    part: Part,
    target: PathBuf,
    lock: Option<LockedOutput>,
}

impl Output {
    /// Reserves the destination, and leaves what is there as it is.
    pub fn reserve(destination: &Destination) -> Result<Self> {
        let path = &destination.path;
        let cannot = || format!("cannot write {}", path.display());
        let (part, lock) = match open_stream(destination).with_context(cannot)? {
            Some(file) => (Part::at(file, path), None),
            None => {
                let lock = LockedOutput::new(path).with_context(cannot)?;
                let part = match &destination.stage {
                    Some(folder) => Part::staged(folder, path)?,
                    None => Part::at(lock.file().try_clone()?, path),
                };
                (part, Some(lock))
            }
        };
        let destination = destination.clone();
        let is_stream = lock.is_none();
        Ok(Self { destination, part, lock, is_stream, last_timestamp: String::new() })
    }

    /// Where the present file is.
    pub(super) fn path(&self) -> &Path {
        &self.part.path
    }

    /// Whether it can only be written in order, as a pipe can.
    pub fn is_stream(&self) -> bool {
        self.is_stream
    }

    pub(super) fn file(&self) -> io::Result<File> {
        self.part.file.try_clone()
    }

    /// The run has begun, so the file now outlives any failure, and a failure here only changes
    /// [`Self::path`]. Returns what the user should know.
    pub(super) fn publish(&mut self) -> Option<Notice> {
        if self.part.is_staged {
            self.part.keep();
            return None;
        }
        let mut lock = self.lock.take()?;
        lock.publish().unwrap_or_else(|error| {
            self.part.path = lock.keep_draft();
            Some(Notice::Misplaced { path: self.part.path.clone(), error: error.to_string() })
        })
    }

    /// Puts a new file in the place of the present one, once `start` has written its beginning.
    pub(super) fn switch<T>(
        &mut self,
        start: impl FnOnce(File) -> io::Result<T>,
    ) -> Result<(StagedFile, T)> {
        let path = self.destination.path.clone();
        let timestamp = self.timestamp();
        let (mut next, mut lock) = match &self.destination.stage {
            Some(folder) => (Part::staged(folder, &path)?, None),
            None => {
                let lock = LockedOutput::draft(&path)?;
                (Part::at(lock.file().try_clone()?, &path), Some(lock))
            }
        };
        let started = start(next.file.try_clone()?)?;
        if let Some(lock) = &mut lock {
            // Whoever collects FILE.* must not take it yet, and a kill must not hide it.
            let aside = suffixed(&path, &format!("-unfinished.{timestamp}"));
            fs::rename(&self.part.path, &aside)?;
            self.part.path = aside;
            lock.publish()?;
        }
        next.keep();
        let part = std::mem::replace(&mut self.part, next);
        Ok((
            StagedFile { part, target: suffixed(&path, &format!(".{timestamp}")), lock: None },
            started,
        ))
    }

    /// Ends the writing of the last file.
    pub(super) fn close(mut self) -> StagedFile {
        if self.destination.has_timestamps() {
            let target =
                suffixed(&self.destination.path.clone(), &format!(".{}", self.timestamp()));
            return StagedFile { part: self.part, target, lock: None };
        }
        let target =
            if self.part.is_staged { self.destination.path } else { self.part.path.clone() };
        StagedFile { part: self.part, target, lock: self.lock }
    }

    /// The local time to a hundredth of a second, as perf writes it, and never the same twice.
    fn timestamp(&mut self) -> String {
        let mut time = Local::now();
        loop {
            let hundredths = time.timestamp_subsec_millis().min(999) / 10;
            let text = format!("{}{hundredths:02}", time.format("%Y%m%d%H%M%S"));
            let name = suffixed(&self.destination.path, &format!(".{text}"));
            if text != self.last_timestamp && fs::symlink_metadata(name).is_err() {
                self.last_timestamp.clone_from(&text);
                return text;
            }
            time += TimeDelta::milliseconds(10);
        }
    }
}

impl Part {
    fn at(file: File, path: &Path) -> Self {
        Self { file, path: path.into(), is_staged: false, scratch: None }
    }

    /// A new private file in `folder`, under a name that nobody can have prepared.
    fn staged(folder: &Path, target: &Path) -> Result<Self> {
        let prefix = suffixed(target.file_name().unwrap_or_default().as_ref(), ".staged-");
        let create = || {
            refuse_planted(folder)?;
            let created = tempfile::Builder::new().prefix(&prefix).tempfile_in(folder);
            created.map_err(|error| {
                let cause = match error.kind() {
                    io::ErrorKind::NotFound => "there is no such folder".into(),
                    kind => kind.to_string(),
                };
                anyhow!("{cause}; give --stage a folder that you can write to")
            })
        };
        let created = create().with_context(|| format!("cannot stage in {}", folder.display()))?;
        let (file, scratch) = created.into_parts();
        Ok(Self { file, path: scratch.to_path_buf(), is_staged: true, scratch: Some(scratch) })
    }

    fn keep(&mut self) {
        self.scratch.iter_mut().for_each(|scratch| scratch.disable_cleanup(true));
    }
}

impl StagedFile {
    /// A file that has its name already.
    pub fn in_place(file: File, path: &Path) -> Self {
        Self { part: Part::at(file, path), target: path.into(), lock: None }
    }

    pub fn path(&self) -> &Path {
        &self.part.path
    }

    /// Moves the file to its name. Returns that name and what the user should know.
    pub fn deliver(mut self) -> Result<(PathBuf, Option<Notice>)> {
        let notice = self.transfer().map_err(|error| {
            let from = self.part.path.display();
            let to = self.target.display();
            anyhow!("cannot move the recording to {to}: {error:#}; it is kept in {from}")
        })?;
        Ok((self.target, notice))
    }

    fn transfer(&mut self) -> Result<Option<Notice>> {
        let Part { file, path, is_staged, .. } = &mut self.part;
        if !*is_staged {
            if *path != self.target {
                fs::rename(path, &self.target)?;
            }
            return Ok(None);
        }
        // The copy goes from one open file to another, so neither name can be swapped meanwhile.
        let mut lock = self.lock.take().map_or_else(|| LockedOutput::new(&self.target), Ok)?;
        file.rewind()?;
        io::copy(file, &mut lock.file())?;
        // A network file system tells of a full quota only now.
        lock.file().sync_data()?;
        let notice = lock.publish()?;
        // The recording is safe, and a leftover is harmless.
        let _ = fs::remove_file(path);
        Ok(notice)
    }
}

/// `None` when the destination is an ordinary file.
fn open_stream(destination: &Destination) -> Result<Option<File>> {
    let path = &destination.path;
    let is_dash = destination.is_standard_output();
    if !is_dash {
        refuse_planted(path)?;
        match fs::symlink_metadata(path).map(|existing| existing.file_type()) {
            Ok(kind) if kind.is_symlink() => {
                bail!("it is a symbolic link, which tison does not follow; give -o the real path")
            }
            Ok(kind) if kind.is_fifo() || kind.is_char_device() => {}
            Ok(kind) if !kind.is_file() => bail!("it is not a file; give a file's name"),
            _ => return Ok(None),
        }
    }
    ensure!(
        destination.stage.is_none() && !destination.has_timestamps(),
        "--stage, --switch-output and --timestamp-filename need a file; give -o a file's name"
    );
    let file = match is_dash {
        true => io::stdout().as_fd().try_clone_to_owned()?.into(),
        false => without_links().write(true).open(path)?,
    };
    ensure!(!file.is_terminal(), "it is a terminal; pipe it to a reader, or give -o a file");
    Ok(Some(file))
}
