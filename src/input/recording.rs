//! One recording: opening it, reading it, and what to say of it afterwards.

use std::fs::{File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{anyhow, ensure};
use tison_format::{Error, FileWatch, Header, Reader, starts_like_recording};
use tison_job::merged::is_merged_file;
use tison_profile::Quality;
use tison_replay::{Options, Outcome, Search, Slicing};

use super::progress::{self, Progress};
use super::{Loaded, NameArgs, SelectionArgs};
use crate::output::warn;

pub const STANDARD_INPUT: &str = "standard input";
pub const ELF_MAGIC: &[u8] = b"\x7fELF";

/// An open recording.
pub struct Recording {
    pub reader: Reader,
    pub origin: Origin,
    /// When its file was last written to.
    written: Option<SystemTime>,
    /// Whether `--force` was given.
    pub(super) is_forced: bool,
}

/// What there is to say about a recording once it has been read.
pub struct Origin {
    /// The name to use in messages.
    pub name: String,
    pub header: Arc<Header>,
    pub(super) watch: FileWatch,
}

impl Recording {
    /// `-` is standard input.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        if path == "-" {
            return Self::new(STANDARD_INPUT.into(), Reader::from_file(standard_input()?));
        }
        Ok(Self::new(path.display().to_string(), Reader::open(path))?.dated(path.metadata()))
    }

    /// Notes when its file was written: a later binary without a build-id is not one that ran.
    pub fn dated(self, file: io::Result<Metadata>) -> Self {
        Self { written: last_written(file), ..self }
    }

    pub fn new(name: String, opened: Result<Reader, Error>) -> anyhow::Result<Self> {
        let reader = opened.map_err(|error| explain(&name, error))?;
        let origin = Origin { name, header: Arc::clone(reader.header()), watch: reader.watch() };
        Ok(Self { origin, reader, written: None, is_forced: false })
    }

    /// Options for reading it with names, inline frames and stacks, but without lines.
    pub fn options(&self, names: &NameArgs, selection: &SelectionArgs) -> anyhow::Result<Options> {
        let mut options = names.options(&self.origin.header, selection)?;
        self.inform(&mut options.search);
        Ok(options)
    }

    /// Tells `search` which files without a build-id can be this recording's.
    fn inform(&self, search: &mut Search) {
        (search.recorded_by, search.trusts_any_owner) = (self.written, self.is_forced);
    }

    /// Sums the samples, and shows progress on a terminal if that takes long.
    pub fn load(self, mut options: Options, slicing: Slicing) -> Loaded {
        options.progress = self.progress();
        self.inform(&mut options.search);
        let (profile, outcome) = tison_replay::profile(self.reader, &options, slicing);
        Loaded { profile, origin: self.origin, outcome }
    }

    pub fn progress(&self) -> Option<Progress> {
        progress::bar("{bytes}/{total_bytes}", self.reader.size()?)
    }

    /// Ends a command that needed only the header, which is incomplete if the file is cut.
    pub fn finish_unread(self) -> anyhow::Result<ExitCode> {
        self.origin.finish(Outcome { damage: self.reader.close(), ..Outcome::default() })
    }
}

pub fn standard_input() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

pub fn last_written(file: io::Result<Metadata>) -> Option<SystemTime> {
    file.ok().filter(Metadata::is_file)?.modified().ok()
}

/// Whether `path` is a recording or a merged file.
pub fn is_recording(path: &Path) -> bool {
    path.is_file() && (starts_like_recording(&first_bytes(path)) || is_merged_file(path))
}

/// Empty for a pipe, which could be opened only once.
fn first_bytes(path: &Path) -> Vec<u8> {
    let mut start = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(8).read_to_end(&mut start));
    }
    start
}

/// Adds the name and a remedy to the error of a reader that could not start.
pub fn explain(name: &str, error: Error) -> anyhow::Error {
    const MAKE_ONE: &str = "make a recording with `tison record -g -- COMMAND`, or name another";
    match &error {
        Error::Io(cause) if cause.kind() == ErrorKind::PermissionDenied => {
            anyhow!(
                "{name}: {error}; a recording is private to its owner, who can share it with chmod"
            )
        }
        Error::NotRecording if Path::new(name).is_dir() => {
            anyhow!("{name}: the folder holds no job; name a recording in it")
        }
        Error::NotRecording if first_bytes(name.as_ref()).starts_with(ELF_MAGIC) => {
            is_a_program(name)
        }
        Error::Empty | Error::NotRecording => anyhow!("{name}: {error}; {MAKE_ONE}"),
        Error::Io(cause) if cause.kind() == ErrorKind::NotFound => {
            anyhow!("{name}: {error}; {MAKE_ONE}")
        }
        _ => anyhow!("{name}: {error}"),
    }
}

pub fn is_a_program(name: &str) -> anyhow::Error {
    let path = if name.contains('/') { name.into() } else { format!("./{name}") };
    anyhow!(
        "{name} is a program, not a recording; to profile it, run `tison flamegraph -o cpu.svg -- {path}`"
    )
}

impl Origin {
    /// For output that has no place to say so itself.
    pub fn warn_of_losses(&self, quality: &Quality) {
        if let lost @ 1.. = quality.lost {
            warn(format_args!("{}: samples lost while recording: {lost}", self.name));
        }
    }

    /// What [`Origin::finish`] will say, the worst first.
    pub fn troubles(&self, outcome: &Outcome) -> Vec<String> {
        let damage = outcome.damage.iter().map(|it| format!("Only the start was read: {it}"));
        damage.chain(self.warnings(outcome)).collect()
    }

    fn warnings(&self, outcome: &Outcome) -> Vec<String> {
        let name = &self.name;
        let unfinished = self.header.is_unfinished.then(|| {
            format!(
                "{name} is unfinished: its recorder was killed, could not write, or still runs; all that it wrote was read"
            )
        });
        let counts = [
            ("buffers of hardware trace not decoded", outcome.trace_buffers),
            ("records of unknown types skipped", outcome.unknown_records),
            ("samples of no known event skipped", outcome.unknown_samples),
        ];
        let counts = counts.into_iter().filter(|&(_, count)| count > 0);
        let skipped = counts.map(|(what, count)| format!("{name}: {what}: {count}"));
        let others = outcome.warnings.iter().map(ToString::to_string);
        unfinished.into_iter().chain(skipped).chain(others).collect()
    }

    /// Warns of what was skipped. Damage is an error, to be raised after the output is written.
    pub fn finish(&self, outcome: Outcome) -> anyhow::Result<ExitCode> {
        let name = &self.name;
        ensure!(
            !self.watch.was_overwritten(),
            "{name} was overwritten while it was read, so the result may be wrong; read it again"
        );
        self.warnings(&outcome).iter().for_each(warn);
        match outcome.damage {
            None => Ok(ExitCode::SUCCESS),
            Some(damage) => Err(anyhow!(
                "{name}: {damage}; all that comes before was read, so copy or record it again for the rest"
            )),
        }
    }
}
