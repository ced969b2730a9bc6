//! Folded stacks from a recording, script text or folded text, whichever the input holds.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::num::NonZeroU64;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use tison_folded::{Error, Folded, Measure, Options, ThreadLabel};
use tison_format::{Reader, starts_like_recording};
use tison_profile::Apart;
use tison_replay::Slicing;

use super::recording::{ELF_MAGIC, explain, is_a_program};
use super::{
    DEFAULT_RECORDING, Input, InputArgs, Loaded, NameArgs, Needs, Recording, STANDARD_INPUT,
    SelectionArgs, flag_for_recordings, is_many, no_sample_passes, standard_input,
};
use crate::output::{message, warn};

/// Which stacks to read.
#[derive(clap::Args)]
pub struct StackArgs {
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
    pub names: NameArgs,
}

/// Stacks that have been read. Call [`Stacks::finish`] after writing them.
pub struct Stacks {
    pub folded: Folded,
    name: String,
    /// `None` for text.
    pub recording: Option<Loaded>,
}

/// An input whose first bytes have told its kind.
pub enum Source {
    Recording(Input),
    Text(Text),
}

/// `perf script` text or folded stacks.
pub struct Text {
    pub name: String,
    start: Vec<u8>,
    rest: File,
}

impl StackArgs {
    /// The inputs that were named.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.file.iter().chain(&self.input.input).cloned().collect()
    }

    /// Makes `path` the input.
    pub fn set_path(&mut self, path: PathBuf) {
        self.file = Some(path);
    }

    /// Reads the input. The event and the filter of `options` come from the flags. With
    /// `compares_ranks`, each rank's totals are kept too.
    pub fn read(&self, options: Options, compares_ranks: bool) -> Result<Stacks> {
        let source = self.open(compares_ranks)?;
        let (event, filter) = (self.event_filter.clone(), self.selection.filter()?);
        let options = Options { event, filter, ..options };
        match source {
            Source::Recording(input) => self.fold(input, &options, compares_ranks),
            Source::Text(text) => Ok(Stacks {
                name: text.name.clone(),
                folded: text.fold(&options, &self.names, &self.selection)?,
                recording: None,
            }),
        }
    }

    fn open(&self, as_job: bool) -> Result<Source> {
        let (paths, step) = (self.paths(), self.input.step.clone());
        let as_job = as_job || self.selection.chooses_ranks() || step.is_some();
        match &paths[..] {
            [] if !as_job => Source::by_default(),
            [path] if !as_job => Source::open(path, false),
            _ => InputArgs { input: paths, step, force: false }.open(true).map(Source::Recording),
        }
    }

    fn fold(&self, input: Input, options: &Options, totals: bool) -> Result<Stacks> {
        let apart =
            if options.thread_label == ThreadLabel::Name { Apart::Names } else { Apart::Threads };
        let time = options.in_order.then_some(NonZeroU64::MIN);
        let slicing = Slicing { time, ..Slicing::default() };
        let needs = Needs { stacks: true, slicing, apart, totals, ..Needs::default() };
        let needs = needs.for_event(options.event.as_deref());
        let loaded = input.forced(self.input.force).load(&self.names, &self.selection, needs)?;
        let name = loaded.origin.name.clone();
        match tison_folded::from_profile(&loaded.profile, options) {
            Ok(folded) => Ok(Stacks { folded, name, recording: Some(loaded) }),
            Err(Error::NoSamples { .. }) => loaded.refuse_empty(&self.selection),
            // Damage would be the cause.
            Err(error) => loaded.finish().and(Err(error).context(name)),
        }
    }
}

impl Text {
    /// The flags of `names` and `selection` are only checked.
    pub fn fold(
        self,
        options: &Options,
        names: &NameArgs,
        selection: &SelectionArgs,
    ) -> Result<Folded> {
        let Self { name, start, rest } = self;
        if let Some(flag) = flag_for_recordings(names, selection) {
            bail!("{name} is text, and {flag} needs a recording");
        }
        ensure!(!start.is_empty(), explain(&name, tison_format::Error::Empty));
        match tison_folded::from_text(io::Cursor::new(start).chain(rest), options) {
            Err(Error::NoSamples { filtered: true }) => bail!(no_sample_passes(&name)),
            folded => folded.context(name),
        }
    }
}

impl Source {
    fn by_default() -> Result<Self> {
        let default = Path::new(DEFAULT_RECORDING);
        let is_redirected =
            |stdin: &File| stdin.metadata().is_ok_and(|about| !about.file_type().is_char_device());
        let Some(stdin) = standard_input().ok().filter(is_redirected) else {
            return Self::open(default, false);
        };
        match Self::identify(STANDARD_INPUT.into(), stdin)? {
            Self::Text(text) if text.start.is_empty() && default.exists() => {
                message(format_args!("standard input is empty; reading {DEFAULT_RECORDING}"));
                Self::open(default, false)
            }
            source => Ok(source),
        }
    }

    /// With `as_job`, a single recording is a job of one rank.
    pub fn open(path: &Path, as_job: bool) -> Result<Self> {
        let paths = [path.to_owned()];
        let recording = || Input::open(&paths, None, as_job).map(Self::Recording);
        if as_job || is_many(&paths) {
            return recording();
        }
        if path == "-" {
            return Self::identify(STANDARD_INPUT.into(), standard_input()?);
        }
        match File::open(path) {
            Ok(file) if !path.is_dir() => Self::identify(path.display().to_string(), file),
            // Only a recording can be a folder, and its errors come with remedies.
            _ => recording(),
        }
    }

    fn identify(name: String, mut file: File) -> Result<Self> {
        let mut start = Vec::new();
        let read = Read::by_ref(&mut file).take(8).read_to_end(&mut start);
        read.with_context(|| format!("cannot read {name}"))?;
        ensure!(!start.starts_with(ELF_MAGIC), is_a_program(&name));
        if !starts_like_recording(&start) {
            return Ok(Self::Text(Text { name, start, rest: file }));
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
    /// Says what was left out. Damage to a recording is an error.
    pub fn finish(self) -> Result<ExitCode> {
        let Self { folded, name, recording } = self;
        if let Some(lines) = &folded.unreadable {
            warn(format_args!(
                "{name}: unreadable lines left out: {}; the first is line {}: {}",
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
                "showing {event} and not {}; choose with --event-filter",
                others.join(", ")
            ));
        }
        // The process is about to end, and freeing many stacks takes time.
        std::mem::forget(folded);
        let Some(recording) = recording else { return Ok(ExitCode::SUCCESS) };
        recording.origin.warn_of_losses(&recording.profile.quality);
        recording.finish()
    }
}
