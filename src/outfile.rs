//! Where a graph, a page or an export goes: a file, or standard output.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, ensure};
use tison_format::starts_like_recording;
use tison_job::merged::is_merged_file;

use crate::output::Output;

#[derive(Clone, Copy)]
pub struct Outfile<'a>(Option<&'a Path>);

impl<'a> Outfile<'a> {
    /// No path, or `-`, is standard output. A recording cannot be made again, so it is refused.
    pub fn new(path: Option<&'a Path>) -> anyhow::Result<Self> {
        let path = path.filter(|&path| path != "-");
        if let Some(path) = path.filter(|path| path.is_file()) {
            let mut start = [0; 8];
            let is_read = File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
            ensure!(
                !(is_read && starts_like_recording(&start) || is_merged_file(path)),
                "writing {} would overwrite a recording; choose another name",
                path.display()
            );
        }
        Ok(Self(path))
    }

    pub fn write(self, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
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
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|about| (about.dev(), about.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."))
}

/// Whether `file` can be written, found out without changing it.
pub fn check_writable(file: &Path) -> anyhow::Result<()> {
    let existing = if file.exists() { file } else { folder_of(file) };
    let access =
        rustix::fs::access(existing, rustix::fs::Access::WRITE_OK).map_err(io::Error::from);
    access.with_context(|| format!("cannot write {}", file.display()))
}
