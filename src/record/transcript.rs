//! From batches of records to finished files.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use tison_capture::{Batches, Drain, Supervisor};
use tison_format::{Header, Writer};
use tison_profile::Quality;
use tison_replay::{Carried, Naming, Next, Sink, StackCopies, Transcript};

use super::closing::{Ended, Haste};
use super::outcome::Usage;
use super::output::Output;
use super::plan::{Copies, Plan};
use super::preamble::Preamble;
use super::rotation::{Rotation, Series};
use crate::output::cannot_write;

/// What a killed recorder loses, beside the records that are still on their way.
const FLUSH_INTERVAL: Duration = Duration::from_millis(300);
/// A job's ranks share one file system, so their interval grows to this.
const JOB_FLUSH_INTERVAL: Duration = Duration::from_secs(5);
/// One worker unwinds for a hundred busy threads, and the node's CPUs are the job's.
const JOB_WORKERS: usize = 2;
const FLUSH_BYTES: usize = 4 << 20;
/// The kernel takes longer to print its symbols than a run this short took.
const BRIEF_RUN: Duration = Duration::from_millis(40);

/// What went into the output.
#[derive(Default)]
pub struct Written {
    /// The last file.
    pub path: PathBuf,
    /// What the files are called, when there are several.
    pub series: Option<PathBuf>,
    pub quality: Quality,
    pub size: u64,
    pub is_stream: bool,
    /// Whether the output ended before the sampling did.
    pub is_cut_short: bool,
    /// What the last file holds of the program.
    pub carried: Carried,
    /// Whether its source files were asked for.
    pub wants_sources: bool,
    pub notes: Vec<String>,
}

/// Why no more records are written.
pub enum Stop {
    /// `--max-size`.
    SizeLimit,
    /// The reader of a stream has all that it wanted.
    ReaderLeft,
    Failed(io::Error),
}

impl Stop {
    /// For the summary. A failure is an error instead.
    pub fn note(&self) -> Option<String> {
        match self {
            Self::SizeLimit => Some("The recording stopped at its size limit.".into()),
            Self::ReaderLeft => {
                Some("The recording stopped when its reader closed the stream.".into())
            }
            Self::Failed(_) => None,
        }
    }
}

/// Writes a run: [`begin`](Self::begin), [`publish`](Self::publish) once the command has started,
/// [`copy`](Self::copy), and [`finish`](Self::finish).
pub struct Scribe {
    output: Output,
    preamble: Preamble,
    copies: Copies,
    /// `None` when a stream's reader left before the start.
    writer: Option<Writer>,
    flushed: Instant,
    flush_interval: Duration,
    stop: Option<Stop>,
    rotation: Option<Rotation>,
    haste: Haste,
    /// The counts of the files before the present one.
    earlier: Quality,
}

impl Scribe {
    /// Writes the start of a recording.
    pub fn begin(
        output: Output,
        header: &Header,
        plan: &Plan,
        supervisor: &Supervisor,
    ) -> Result<Self> {
        let preamble = Preamble::new(header, plan, &output);
        let writer = match preamble.write(output.file()?) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => None,
            Err(error) => return Err(cannot_write(output.path(), error)),
            Ok(writer) => Some(writer),
        };
        let haste = Haste::default();
        supervisor.flag_on(&[Signal::TERM, Signal::HUP].map(Signal::as_raw), &haste.signal)?;
        let start =
            |rule| Rotation::start(rule, plan.sampling.clock, &output.destination, haste.clone());
        let rotation = output.destination.switch_output.map(start).transpose()?;
        if let Some(rotation) = &rotation {
            supervisor.flag_on(&[Signal::USR2.as_raw()], &rotation.request)?;
            supervisor.keep_usr2();
        }
        Ok(Self {
            output,
            preamble,
            copies: plan.copies,
            stop: writer.is_none().then_some(Stop::ReaderLeft),
            writer,
            flushed: Instant::now(),
            flush_interval: FLUSH_INTERVAL,
            rotation,
            haste,
            earlier: Quality::default(),
        })
    }

    /// See [`Output::publish`].
    pub fn publish(&mut self) -> Option<String> {
        self.output.publish()
    }

    /// Writes `batches` until they end. If the output ends first, it stops the sampling.
    pub fn copy(&mut self, header: &Header, batches: Batches, drain: &Drain) -> Transcript {
        let copies = match self.copies {
            Copies::Prefaulted => StackCopies::Unwind(Some(tison_capture::touch_pages)),
            Copies::Unwound => StackCopies::Unwind(None),
            Copies::Kept => StackCopies::Keep,
        };
        let (transcript, damage) =
            tison_replay::transcribe(header, batches, copies, &mut Copying { scribe: self, drain });
        self.flush();
        self.stop =
            self.stop.take().or(damage.map(|damage| Stop::Failed(io::Error::other(damage))));
        transcript
    }

    pub fn stop(&self) -> Option<&Stop> {
        self.stop.as_ref()
    }

    /// If this fails, the file stays readable.
    fn flush(&mut self) {
        self.flushed = Instant::now();
        if self.output.destination.placement.is_some() && !self.output.is_stream() {
            self.flush_interval = JOB_FLUSH_INTERVAL.min(self.flush_interval * 2);
        }
        match self.writer.as_mut().map(Writer::flush) {
            Some(Err(error)) if error.kind() == ErrorKind::BrokenPipe => {
                self.stop = Some(Stop::ReaderLeft);
            }
            Some(Err(error)) => self.stop = Some(Stop::Failed(error)),
            _ => {}
        }
    }

    fn write(&mut self, records: &[u8], until: u64) -> Next {
        self.haste.elapsed();
        let (None, Some(writer)) = (&self.stop, &mut self.writer) else { return Next::Stop };
        writer.push(records);
        // As in perf, 0 is no limit.
        let most = self.output.destination.max_size.filter(|&size| size > 0);
        let limit =
            most.into_iter().chain(self.rotation.as_ref().and_then(Rotation::size_limit)).min();
        let pending = writer.pending();
        let is_near_limit = limit.is_some_and(|limit| writer.size() + pending as u64 >= limit);
        if is_near_limit || pending >= FLUSH_BYTES || self.flushed.elapsed() >= self.flush_interval
        {
            self.flush();
        }
        // A file is never full of its beginning alone.
        let size = self.writer.as_ref().filter(|_| !records.is_empty()).map_or(0, Writer::size);
        if self.stop.is_none() && until != u64::MAX && most.is_some_and(|most| size >= most) {
            self.stop = Some(Stop::SizeLimit);
        }
        match (&self.stop, self.rotation.as_mut().map(|rotation| rotation.is_due(until, size))) {
            (Some(_), _) => Next::Stop,
            (None, Some(true)) => Next::Switch,
            (None, _) => Next::Continue,
        }
    }

    fn switch(&mut self, transcript: Transcript, recap: &[u8]) -> Result<()> {
        self.earlier.add_counts(&transcript.quality);
        self.writer.as_mut().map(Writer::flush).transpose()?;
        let (parcel, mut next) = self.output.switch(|file| self.preamble.write(file))?;
        next.push(recap);
        let ended =
            Ended { writer: Ok(self.writer.replace(next)), transcript, parcel, fatal_signal: None };
        self.rotation.as_ref().context("no switch was asked for")?.close(ended);
        Ok(())
    }

    /// Names the addresses, closes the last file and moves it to its place.
    pub fn finish(
        self,
        mut transcript: Transcript,
        usage: &Usage,
        fatal_signal: Option<i32>,
        supervisor: &Supervisor,
    ) -> Result<Written> {
        // The Ctrl-C that ends a recording asks for no haste, but one more does.
        supervisor.flag_on(&[Signal::INT.as_raw()], &self.haste.signal)?;
        let Self { output, writer, stop, rotation, haste, earlier: mut total, .. } = self;
        let (destination, is_stream) = (output.destination.clone(), output.is_stream());
        total.add_counts(&transcript.quality);
        // The times are of the whole run, which one file of a series is not.
        match &rotation {
            None => usage.describe(&mut transcript.quality, &self.preamble.events),
            Some(rotation) => rotation.share_files_with(&mut transcript),
        }
        let (streamed, is_cut_short) = (writer.as_ref().map_or(0, Writer::size), stop.is_some());
        let note = stop.as_ref().and_then(Stop::note);
        let writer = match stop {
            Some(Stop::Failed(error)) => Err(error),
            _ => Ok(writer.filter(|_| !is_stream)),
        };
        let naming =
            Naming { lines: destination.stores_lines(), kernel: usage.duration >= BRIEF_RUN };
        let ended = Ended { writer, transcript, parcel: output.close(), fatal_signal };
        let close = || {
            ended.close((!destination.no_buildid).then_some(naming), destination.carrying(), &haste)
        };
        let (last, series) = match rotation {
            Some(rotation) => rotation.finish(close).map(|(last, series)| (last, Some(series)))?,
            None => (close()?, None),
        };
        let has_failed = series.as_ref().is_some_and(|series| series.has_failed);
        ensure!(!has_failed, "not every file of the recording was finished and moved");
        total.unnamed = series.as_ref().map_or(last.quality.unnamed, |series| series.unnamed);
        total.unnamed_weight =
            series.as_ref().map_or(last.quality.unnamed_weight, |series| series.unnamed_weight);
        let notes = series.as_ref().map_or(last.notes, Series::notes);
        Ok(Written {
            path: last.path,
            size: series.as_ref().map_or(last.size.unwrap_or(streamed), |series| series.size),
            series: series.is_some_and(|series| series.count > 1).then_some(destination.output),
            quality: total,
            is_stream,
            is_cut_short,
            carried: last.carried,
            wants_sources: destination.with_source,
            notes: note.into_iter().chain(notes).collect(),
        })
    }
}

struct Copying<'a> {
    scribe: &'a mut Scribe,
    drain: &'a Drain,
}

impl Sink for Copying<'_> {
    fn most_workers(&self) -> usize {
        if self.scribe.output.destination.placement.is_some() { JOB_WORKERS } else { usize::MAX }
    }

    fn names_early(&self) -> bool {
        self.scribe.output.destination.names_early
    }

    fn may_switch(&self) -> bool {
        self.scribe.rotation.is_some()
    }

    fn write(&mut self, records: &[u8], until: u64) -> Next {
        let next = self.scribe.write(records, until);
        if next == Next::Stop {
            self.drain.stop();
        }
        next
    }

    fn switch(&mut self, ended: Transcript, recap: &[u8]) {
        if let Err(error) = self.scribe.switch(ended, recap) {
            let error = format!("cannot start the next file: {error:#}");
            self.scribe.stop = Some(Stop::Failed(io::Error::other(error)));
        }
    }
}
