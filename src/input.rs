//! Opening a recording and reading it, as every reading command does.

use std::fs::{File, Metadata};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, anyhow, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tison_format::{Error, Header, Reader};
use tison_profile::{Profile, Quality};
use tison_replay::{Options, Outcome, Search, Slicing};

use crate::debuginfod;
use crate::itrace::TraceArgs;
use crate::output::message;
use crate::selection::SelectionArgs;

pub const DEFAULT_RECORDING: &str = "perf.data";
/// A read that ends sooner shows no progress.
const PROGRESS_DELAY: Duration = Duration::from_millis(700);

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

/// How addresses become names and stacks.
#[derive(clap::Args, Default)]
#[command(next_help_heading = "Names and stacks")]
pub struct NameArgs {
    /// Look for binaries and debug files below this folder only
    #[arg(long, value_name = "DIR")]
    pub symfs: Option<PathBuf>,

    /// Take the kernel's names from this image
    #[arg(short = 'k', long, value_name = "FILE")]
    pub vmlinux: Option<PathBuf>,

    /// Take the kernel's names from this copy of /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    pub kallsyms: Option<PathBuf>,

    /// Do not ask the servers in DEBUGINFOD_URLS for debug files
    #[arg(long)]
    pub no_debuginfod: bool,

    /// Keep at most this many frames of each stack [default: all]
    #[arg(long, value_name = "N")]
    pub max_stack: Option<usize>,

    /// Leave out the frames of inlined functions
    #[arg(long)]
    pub no_inline: bool,

    /// Names are always demangled
    #[arg(long, hide = true)]
    pub demangle: bool,

    #[arg(long, hide = true, overrides_with = "demangle")]
    pub no_demangle: bool,

    #[command(flatten)]
    pub trace: TraceArgs,
}

impl NameArgs {
    pub fn search(&self) -> anyhow::Result<Search> {
        if let Some(folder) = &self.symfs {
            ensure!(folder.is_dir(), "--symfs {}: no such folder", folder.display());
        }
        for file in self.vmlinux.iter().chain(&self.kallsyms) {
            File::open(file).with_context(|| format!("cannot open {}", file.display()))?;
        }
        let cache = std::env::var_os("PERF_BUILDID_DIR").map(PathBuf::from);
        let build_id_cache = cache.or_else(|| Some(std::env::home_dir()?.join(".debug")));
        let server = if self.no_debuginfod { None } else { debuginfod::client()? };
        Ok(Search { symfs: self.symfs.clone(), build_id_cache, server, ..Search::default() })
    }
}

impl InputArgs {
    /// As in perf, standard input is the recording when it is a pipe and no file is named.
    pub fn piped(&self) -> anyhow::Result<Option<Recording>> {
        let stdin = standard_input().ok().filter(|_| self.input.is_empty());
        let pipe =
            stdin.filter(|stdin| stdin.metadata().is_ok_and(|about| about.file_type().is_fifo()));
        match pipe.map(Reader::from_file) {
            None | Some(Err(Error::Empty)) => Ok(None),
            Some(opened) => Recording::new("standard input".into(), opened).map(Some),
        }
    }
}

pub fn standard_input() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// An open recording.
pub struct Recording {
    pub reader: Reader,
    pub origin: Origin,
    /// When its file was last written to.
    written: Option<SystemTime>,
    pub is_forced: bool,
}

/// What there is to say about a recording once it has been read.
pub struct Origin {
    /// The name to use in messages.
    pub name: String,
    pub header: Arc<Header>,
}

/// A recording that has been read. Call [`Loaded::finish`] after showing the profile.
pub struct Loaded {
    pub profile: Profile,
    pub origin: Origin,
    outcome: Outcome,
}

impl Recording {
    /// `-` is standard input.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        if path == "-" {
            return Self::new("standard input".into(), Reader::from_file(standard_input()?));
        }
        Ok(Self::new(path.display().to_string(), Reader::open(path))?.dated(path.metadata()))
    }

    /// Notes when its file was written: a later binary without a build-id is not one that ran.
    pub fn dated(self, file: io::Result<Metadata>) -> Self {
        Self { written: last_written(file), ..self }
    }

    pub fn new(name: String, opened: Result<Reader, Error>) -> anyhow::Result<Self> {
        let reader = opened.map_err(|error| explain(&name, error))?;
        let origin = Origin { name, header: Arc::clone(reader.header()) };
        Ok(Self { origin, reader, written: None, is_forced: false })
    }

    /// Tells `search` which files without a build-id can be this recording's.
    pub fn inform(&self, search: &mut Search) {
        (search.recorded_by, search.trusts_any_owner) = (self.written, self.is_forced);
    }

    /// Sums the samples, and shows progress on a terminal if that takes long.
    pub fn load(self, mut options: Options, slicing: Slicing) -> Loaded {
        options.progress = self.progress();
        self.inform(&mut options.search);
        let (profile, outcome) = tison_replay::profile(self.reader, &options, slicing);
        Loaded { profile, origin: self.origin, outcome }
    }

    pub fn progress(&self) -> Option<Box<dyn Fn(u64) + Send + Sync>> {
        progress(
            "{bytes}/{total_bytes}",
            self.reader.size().filter(|_| io::stderr().is_terminal())?,
        )
    }
}

pub fn last_written(file: io::Result<Metadata>) -> Option<SystemTime> {
    file.ok().filter(Metadata::is_file)?.modified().ok()
}

/// For output that has no place to say so itself.
pub fn warn_of_losses(name: &str, quality: &Quality) {
    if let lost @ 1.. = quality.lost {
        message(format_args!("warning: {name}: samples lost while recording: {lost}"));
    }
}

/// Adds the name and a remedy to the error of a reader that could not start.
pub fn explain(name: &str, error: Error) -> anyhow::Error {
    let remedy = match &error {
        Error::Io(error) if error.kind() == io::ErrorKind::NotFound => {
            "; make a recording with `tison record -g -- COMMAND`, or name one with -i"
        }
        Error::Io(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            "; a recording is private to its owner, who can share it with chmod"
        }
        Error::Empty | Error::NotRecording => {
            "; give -i a file made by `tison record` or `perf record`"
        }
        _ => "",
    };
    anyhow!("{name}: {error}{remedy}")
}

/// Options for reading with names, inline frames and stacks, but without lines.
pub fn options(
    header: &Header,
    names: &NameArgs,
    selection: &SelectionArgs,
) -> anyhow::Result<Options> {
    ensure!(!names.no_demangle, "tison does not have perf's --no-demangle: it always demangles");
    Ok(Options {
        search: names.search()?,
        vmlinux: names.vmlinux.clone(),
        kallsyms: names.kallsyms.clone(),
        symbols: true,
        inlines: !names.no_inline,
        lines: false,
        stacks: true,
        max_stack: names.max_stack,
        cpus: selection.cpus(header)?,
        times: selection.times(header)?,
        trace: names.trace.for_profile(),
        progress: None,
    })
}

/// The first flag given that acts while samples are read, and so not on text or a merged file.
pub fn flag_for_recordings(names: &NameArgs, selection: &SelectionArgs) -> Option<&'static str> {
    let flags = [
        ("--cpu", selection.cpu.is_some()),
        ("--time", selection.time.is_some()),
        ("--symfs", names.symfs.is_some()),
        ("--vmlinux", names.vmlinux.is_some()),
        ("--kallsyms", names.kallsyms.is_some()),
        ("--max-stack", names.max_stack.is_some()),
        ("--no-inline", names.no_inline),
        ("--itrace", names.trace.is_given()),
    ];
    flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
}

/// A bar that shows once reading has taken a while, and goes when the function is dropped.
pub fn progress(counter: &str, total: u64) -> Option<Box<dyn Fn(u64) + Send + Sync>> {
    let style = ProgressStyle::with_template(&format!("reading {{wide_bar}} {counter}")).ok()?;
    let bar = ProgressBar::new(total).with_style(style).with_finish(ProgressFinish::AndClear);
    let start = Instant::now();
    Some(Box::new(move |position| {
        if start.elapsed() > PROGRESS_DELAY {
            bar.set_position(position);
        }
    }))
}

impl Loaded {
    pub fn of_job(name: String, profile: Profile, outcome: Outcome) -> Self {
        Self { profile, origin: Origin { name, header: Arc::default() }, outcome }
    }

    /// What [`Loaded::finish`] will say of the recording, the worst first.
    pub fn troubles(&self) -> Vec<String> {
        let damage = self.outcome.damage.iter().map(|it| format!("Only the start was read: {it}"));
        damage.chain(self.origin.warnings(&self.outcome)).collect()
    }

    pub fn finish(self) -> anyhow::Result<ExitCode> {
        // The process is about to end, and freeing a large profile takes time.
        let profile = std::mem::ManuallyDrop::new(self.profile);
        crate::job_input::finish_job(&self.origin.name, &profile.job)?;
        self.origin.finish(self.outcome)
    }
}

impl Origin {
    fn warnings(&self, outcome: &Outcome) -> Vec<String> {
        let name = &self.name;
        let unfinished = self.header.is_unfinished.then(|| {
            format!(
                "{name} is unfinished: its recorder was killed, could not write, or still runs. All that it wrote was read"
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
        self.warnings(&outcome).iter().for_each(|it| message(format_args!("warning: {it}")));
        match outcome.damage {
            None => Ok(ExitCode::SUCCESS),
            Some(damage) => Err(anyhow!(
                "{name}: {damage}. All that comes before was read; copy or record it again for the rest"
            )),
        }
    }
}
