//! Where a graph, a page or an export goes: a file, or standard output.

use std::fs::{File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use rustix::fs::{Access, access};
use rustix::io::Errno;

use super::Output;
use crate::input::is_recording;

/// A place that has been checked. Make it before any long work, so that a mistake costs no time.
#[derive(Clone, Copy)]
pub struct Outfile<'a>(Option<&'a Path>);

impl<'a> Outfile<'a> {
    /// No path, or `-`, is standard output. A recording cannot be made again, so it is refused.
    pub fn new(path: Option<&'a Path>) -> Result<Self> {
        let path = path.filter(|&path| path != "-");
        if let Some(path) = path {
            ensure!(!is_recording(path), would_overwrite(path, "a recording"));
            check_writable(path)?;
        }
        Ok(Self(path))
    }

    /// Refuses it if it is one of `inputs`, which may be text.
    pub fn sparing(self, inputs: &[impl AsRef<Path>]) -> Result<Self> {
        if let Some(path) = self.0 {
            let is_input = inputs.iter().any(|input| is_same_file(path, input.as_ref()));
            ensure!(!is_input, would_overwrite(path, "an input"));
        }
        Ok(self)
    }

    /// `None` for standard output.
    pub fn path(self) -> Option<&'a Path> {
        self.0
    }

    pub fn write(self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let Some(path) = self.0 else {
            let mut output = Output::plain();
            fill(&mut output)?;
            return Ok(output.finish()?);
        };
        let written = File::create(path).and_then(|file| {
            let mut output = BufWriter::with_capacity(128 << 10, file);
            fill(&mut output)?;
            output.flush()
        });
        written.map_err(|error| cannot_write(path, error))
    }
}

fn would_overwrite(path: &Path, what: &str) -> String {
    format!("cannot write {}: that would overwrite {what}; choose another name", path.display())
}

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
        _ => "choose a place that you can write to",
    };
    format!("{error}; {remedy}")
}

/// Whether `file` can be written, found out without changing it.
pub fn check_writable(file: &Path) -> Result<()> {
    let existing = if file.exists() { file } else { folder_of(file) };
    let checked =
        if file.is_dir() { Err(Errno::ISDIR) } else { access(existing, Access::WRITE_OK) };
    checked.map_err(|error| cannot_write(file, error.into()))
}

/// What is the same for a file under all its names.
pub fn identity(file: io::Result<Metadata>) -> Option<(u64, u64)> {
    file.ok().map(|about| (about.dev(), about.ino()))
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    identity(a.metadata()).is_some_and(|a| Some(a) == identity(b.metadata()))
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
}
