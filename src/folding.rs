//! Folded stacks from a recording, script text or folded text, whichever the input holds.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::num::NonZeroU64;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use tison_folded::{Folded, Measure, Options, ThreadLabel};
use tison_format::{Reader, starts_like_recording};
use tison_profile::{Apart, Profile};
use tison_replay::Slicing;

use crate::input::{
    DEFAULT_RECORDING, InputArgs, Loaded, NameArgs, Recording, flag_for_recordings, standard_input,
    warn_of_losses,
};
use crate::job_input::{Input, Many, Needs, is_many};
use crate::output::message;
use crate::selection::SelectionArgs;

/// Which stacks to read.
#[derive(clap::Args)]
pub struct SourceArgs {
    /// A recording, perf script text or folded stacks [default: standard input, or perf.data]
    #[arg(conflicts_with = "input")]
    file: Option<PathBuf>,

    #[command(flatten)]
    input: InputArgs,

    /// The event to show [default: that of the first sample]
    #[arg(long, value_name = "EVENT")]
    event_filter: Option<String>,

    #[command(flatten)]
    selection: SelectionArgs,

    #[command(flatten)]
    names: NameArgs,
}

/// Stacks that have been read. Call [`Stacks::finish`] after writing them.
pub struct Stacks {
    pub folded: Folded,
    name: String,
    recording: Option<Loaded>,
}

pub enum Source {
    Recording(Input),
    Text(String, io::Chain<io::Cursor<Vec<u8>>, File>),
}

impl SourceArgs {
    /// The input that was named, if any.
    pub fn path(&self) -> Option<&Path> {
        self.file.as_ref().or(self.input.input.first()).map(PathBuf::as_path)
    }

    /// Makes `path` the input.
    pub fn set_path(&mut self, path: PathBuf) {
        self.file = Some(path);
    }

    /// Reads the input. The event and the filter of `options` come from the flags. With
    /// `compares_ranks`, each rank's totals are kept too.
    pub fn read(&self, options: Options, compares_ranks: bool) -> anyhow::Result<Stacks> {
        let paths: Vec<PathBuf> = self.file.iter().chain(&self.input.input).cloned().collect();
        let as_job = compares_ranks || self.selection.chooses_ranks() || self.input.step.is_some();
        let source = match self.path() {
            _ if as_job || paths.len() > 1 => {
                let input = InputArgs { input: paths, step: self.input.step.clone(), force: false };
                Source::Recording(input.open_any(true)?)
            }
            Some(path) => Source::open(path)?,
            None => Source::by_default()?,
        };
        let (event, filter) = (self.event_filter.clone(), self.selection.filter()?);
        let apart =
            if options.thread_label == ThreadLabel::Name { Apart::Names } else { Apart::Threads };
        let options = Options { event, filter, ..options };
        match source {
            Source::Recording(recording) => {
                let time = options.in_order.then_some(NonZeroU64::MIN);
                let slicing = Slicing { time, ..Slicing::default() };
                let needs = Needs {
                    stacks: true,
                    slicing,
                    apart,
                    totals: compares_ranks,
                    ..Needs::default()
                };
                let loaded =
                    recording.forced(self.input.force).load(&self.names, &self.selection, needs)?;
                let name = loaded.origin.name.clone();
                match tison_folded::from_profile(&loaded.profile, &options) {
                    Ok(folded) => Ok(Stacks { folded, name, recording: Some(loaded) }),
                    // Damage would be the cause.
                    Err(error) => loaded.finish().and(Err(error).context(name)),
                }
            }
            Source::Text(name, text) => {
                if let Some(flag) = flag_for_recordings(&self.names, &self.selection) {
                    bail!("{name} is text, and {flag} needs a recording");
                }
                let folded = tison_folded::from_text(text, &options).context(name.clone())?;
                Ok(Stacks { folded, name, recording: None })
            }
        }
    }
}

impl Source {
    fn by_default() -> anyhow::Result<Self> {
        let default = Path::new(DEFAULT_RECORDING);
        let is_redirected =
            |stdin: &File| stdin.metadata().is_ok_and(|about| !about.file_type().is_char_device());
        let Some(stdin) = standard_input().ok().filter(is_redirected) else {
            return Self::open(default);
        };
        match Self::identify("standard input".into(), stdin)? {
            Self::Text(_, text) if text.get_ref().0.get_ref().is_empty() && default.exists() => {
                message(format_args!("standard input is empty; reading {DEFAULT_RECORDING}"));
                Self::open(default)
            }
            source => Ok(source),
        }
    }

    pub fn open(path: &Path) -> anyhow::Result<Self> {
        if path == "-" {
            return Self::identify("standard input".into(), standard_input()?);
        }
        if is_many(&[path.into()]) {
            return Ok(Self::Recording(Input::Many(Many::open(&[path.into()], None)?)));
        }
        match File::open(path) {
            Ok(file) if !path.is_dir() => Self::identify(path.display().to_string(), file),
            // Only a recording can be a folder, and its errors come with remedies.
            _ => Ok(Self::Recording(Input::One(Recording::open(path)?.into()))),
        }
    }

    fn identify(name: String, mut file: File) -> anyhow::Result<Self> {
        let mut start = Vec::new();
        let read = Read::by_ref(&mut file).take(8).read_to_end(&mut start);
        read.with_context(|| format!("cannot read {name}"))?;
        ensure!(
            !start.starts_with(b"\x7fELF"),
            "{name} is a program; to profile it, run `tison flamegraph -o cpu.svg -- {name}`"
        );
        if !starts_like_recording(&start) {
            return Ok(Self::Text(name, io::Cursor::new(start).chain(file)));
        }
        let about = file.metadata();
        let reader = if file.rewind().is_ok() {
            Reader::from_file(file)
        } else {
            Reader::from_stream(io::Cursor::new(start).chain(file))
        };
        Ok(Self::Recording(Input::One(Recording::new(name, reader)?.dated(about).into())))
    }
}

impl Stacks {
    /// `None` for text.
    pub fn profile(&self) -> Option<&Profile> {
        self.recording.as_ref().map(|recording| &recording.profile)
    }

    /// Says what was left out. Damage to a recording is an error.
    pub fn finish(self) -> anyhow::Result<ExitCode> {
        let Self { folded, name, recording } = self;
        if let Some(lines) = &folded.unreadable {
            message(format_args!(
                "warning: {name}: unreadable lines left out: {}. The first is line {}: {}",
                lines.count, lines.line, lines.excerpt
            ));
        }
        if folded.measure == Measure::Comparison {
            message(format_args!(
                "{name}: every line ends in two numbers, read as before and after"
            ));
        }
        if let (Some(event), others @ [_, ..]) = (&folded.event, &folded.other_events[..]) {
            let others: Vec<_> =
                others.iter().map(|(name, count)| format!("{name} ({count})")).collect();
            message(format_args!(
                "showing {event}. Samples of other events: {}. Choose one with --event-filter",
                others.join(", ")
            ));
        }
        // The process is about to end, and freeing many stacks takes time.
        std::mem::forget(folded);
        let Some(recording) = recording else { return Ok(ExitCode::SUCCESS) };
        warn_of_losses(&name, &recording.profile.quality);
        recording.finish()
    }
}
