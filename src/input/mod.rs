//! What the reading commands read: from flags to an open [`Input`], and from that to a profile.

pub mod debuginfod;
mod job;
mod loaded;
mod names;
mod progress;
mod recording;
mod selection;
mod stacks;
mod times;

use std::os::unix::fs::FileTypeExt;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::bail;
use tison_format::{Error, Header, Reader};
use tison_profile::{Apart, Aspect, Profile, SortKey, core_type_of};
use tison_replay::{Options, Slicing};

pub use self::job::Many;
use self::job::{STREAM_REFUSAL, is_many};
pub use self::loaded::{Loaded, no_sample_passes};
pub use self::names::NameArgs;
use self::names::flag_for_recordings;
pub use self::recording::{ELF_MAGIC, Origin, Recording, is_recording};
use self::recording::{STANDARD_INPUT, standard_input};
pub use self::selection::{SelectionArgs, functions_called};
pub use self::stacks::{Source, StackArgs, Text};

pub const DEFAULT_RECORDING: &str = "perf.data";

/// Which recording to read.
#[derive(clap::Args, Default)]
pub struct InputArgs {
    /// A recording, a job's folder, or - for standard input; several are merged [default: perf.data]
    #[arg(short, long, value_name = "FILE")]
    pub input: Vec<PathBuf>,

    /// In a job's folder that holds several runs, this one, as in 1234.0 [default: the last]
    #[arg(long, value_name = "JOB.STEP")]
    pub step: Option<String>,

    /// Use perf maps and jitdump files whoever owns them
    #[arg(short, long)]
    pub force: bool,
}

impl InputArgs {
    /// With `as_job`, a single recording is a job of one rank.
    pub fn open(&self, as_job: bool) -> anyhow::Result<Input> {
        let default = [PathBuf::from(DEFAULT_RECORDING)];
        let paths = if self.input.is_empty() { &default } else { &self.input[..] };
        let as_job = as_job || self.step.is_some();
        let input = match self.piped()? {
            Some(_) if as_job => bail!(STREAM_REFUSAL),
            Some(recording) => Input::One(recording.into()),
            None => Input::open(paths, self.step.as_deref(), as_job)?,
        };
        Ok(input.forced(self.force))
    }

    /// As in perf, standard input is the recording when it is a pipe and no file is named.
    fn piped(&self) -> anyhow::Result<Option<Recording>> {
        let stdin = standard_input().ok().filter(|_| self.input.is_empty());
        let pipe =
            stdin.filter(|stdin| stdin.metadata().is_ok_and(|about| about.file_type().is_fifo()));
        match pipe.map(Reader::from_file) {
            None | Some(Err(Error::Empty)) => Ok(None),
            Some(opened) => Recording::new(STANDARD_INPUT.into(), opened).map(Some),
        }
    }
}

/// What a view takes from its input. No more is read, since stacks, lines and ranks are costly.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    pub stacks: bool,
    pub lines: bool,
    pub slicing: Slicing,
    pub apart: Apart,
    /// Each rank's totals by function.
    pub totals: bool,
    /// Those totals, and no rows.
    pub only_totals: bool,
    /// On a hybrid CPU, an event for each type of core, and not their sum.
    pub core_types_apart: bool,
}

impl Needs {
    /// The same for `--event-filter`, which can name the event of one type of core.
    pub fn for_event(self, event: Option<&str>) -> Self {
        Self { core_types_apart: event.and_then(core_type_of).is_some(), ..self }
    }

    /// Makes one event of the expansions of each, unless a single type of core is wanted.
    fn join_core_types(self, profile: &mut Profile, selection: &SelectionArgs) {
        if !self.core_types_apart && selection.core_type.is_none() {
            profile.join_core_types();
        }
    }

    /// What it takes to group samples by `keys`.
    pub fn of_keys(keys: &[SortKey]) -> Self {
        let apart = keys.iter().map(|key| match key {
            SortKey::Thread | SortKey::Process => Apart::Threads,
            SortKey::Rank | SortKey::Host => Apart::Ranks,
            _ => Apart::Names,
        });
        Self {
            stacks: keys.contains(&SortKey::Parent),
            lines: keys.iter().any(|key| matches!(key.aspect(), Some(Aspect::File | Aspect::Line))),
            slicing: Slicing { cpus: keys.contains(&SortKey::Cpu), ..Slicing::default() },
            apart: apart.max().unwrap_or_default(),
            ..Self::default()
        }
    }
}

/// Whether `keys` tell ranks apart, which only a job has.
pub fn has_rank_key(keys: &[SortKey]) -> bool {
    keys.contains(&SortKey::Rank) || keys.contains(&SortKey::Host)
}

pub enum Input {
    One(Box<Recording>),
    Many(Many),
}

impl Input {
    /// With `as_job`, a single recording is a job of one rank.
    fn open(paths: &[PathBuf], step: Option<&str>, as_job: bool) -> anyhow::Result<Self> {
        Ok(match as_job || is_many(paths) {
            true => Self::Many(Many::open(paths, step)?),
            false => Self::One(Recording::open(&paths[0])?.into()),
        })
    }

    /// Applies `--force`.
    pub fn forced(mut self, is_forced: bool) -> Self {
        match &mut self {
            Self::One(recording) => recording.is_forced = is_forced,
            Self::Many(many) => many.is_forced = is_forced,
        }
        self
    }

    /// A merged file keeps neither threads nor times.
    pub fn has_merged_file(&self) -> bool {
        matches!(self, Self::Many(many) if many.merged_part().is_some())
    }

    /// That of the first recording, if there is one.
    pub fn header(&self) -> Option<Arc<Header>> {
        match self {
            Self::One(recording) => Some(Arc::clone(&recording.origin.header)),
            Self::Many(_) => self.first_recording().map(|recording| recording.origin.header),
        }
    }

    /// The first of many that can be read.
    pub fn first_recording(&self) -> Option<Recording> {
        let Self::Many(many) = self else { return None };
        many.inputs.parts.iter().find_map(|part| Recording::open(&part.path).ok())
    }

    pub fn load(
        self,
        names: &NameArgs,
        selection: &SelectionArgs,
        needs: Needs,
    ) -> anyhow::Result<Loaded> {
        match self {
            Self::Many(many) => many.load(names, selection, needs),
            Self::One(recording) => {
                let options = recording.options(names, selection)?;
                let options = Options { stacks: needs.stacks, lines: needs.lines, ..options };
                let mut loaded = recording.load(options, needs.slicing);
                needs.join_core_types(&mut loaded.profile, selection);
                Ok(loaded)
            }
        }
    }

    /// Runs a view of single records on the recording, or on each chosen rank's.
    pub fn each(
        self,
        selection: &SelectionArgs,
        mut show: impl FnMut(Recording) -> anyhow::Result<ExitCode>,
    ) -> anyhow::Result<ExitCode> {
        match self {
            Self::One(recording) => show(*recording),
            Self::Many(many) => many.each(selection, show),
        }
    }
}
