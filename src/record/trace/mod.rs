//! Recording with Intel PT: the rings go to the file as they are, with nothing to unwind or name.

mod args;
mod filter;
mod summary;

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::{mem, panic, thread};

use anyhow::{Context, Result, anyhow};
use tison_capture::{HeldChild, Round, Rounds, Supervisor, Target, Tracer, Tracing};
use tison_events::ProcessorTrace;
use tison_format::trailer::Trailer;
use tison_format::{Header, PtInfo, Writer};

pub use self::args::{TraceArgs, plan};
pub use self::summary::Traced;
use super::ending::{see_stream_out, settle};
use super::outcome::Usage;
use super::output::Output;
use super::preamble::Preamble;
use super::session::Progress;
use super::transcript::{Stop, Written};
use super::{Destination, Outcome, Plan};
use crate::output::tell_attr;
use crate::watch::Watch;

pub fn run(
    (trace, tracing): (ProcessorTrace, Tracing),
    mut plan: Plan,
    destination: &Destination,
    progress: &mut Progress,
) -> Result<Outcome> {
    let mut output = Output::claim(destination)?;
    let supervisor = Supervisor::new()?;
    let hold = || supervisor.hold(&plan.command, !destination.is_standard_output());
    let held = (!plan.command.is_empty()).then(hold).transpose()?;
    let scope = plan.take_scope(held.as_ref().map(HeldChild::pid))?;
    let tracer = Tracer::open(&trace, tracing, &scope, plan.schedule.has_pauses(), |attr| {
        tell_attr(attr, destination.verbose);
    })?;
    let (header, info) =
        (Header::new(tracer.events(), tison_capture::machine_features()), tracer.info());
    let mut writer = begin(&header, &info, &plan, &output)?;
    if tracing.snapshots.is_some() {
        supervisor.keep_usr2();
    }

    let mut rounds = tracer.start(mem::take(&mut plan.schedule))?;
    let mut watch = Watch::new(&supervisor, held.map(HeldChild::release).transpose()?);
    *progress = Progress::Started;
    plan.notes.extend(output.publish());
    let (most, is_stream) = (destination.max_size.filter(|&size| size > 0), output.is_stream());
    let copied = beside(&mut watch, is_stream, |stop| copy(&mut rounds, &mut writer, most, stop));
    let tally = rounds.finish();

    let is_launched = matches!(scope.target, Target::Launched(_));
    let stop = copied.unwrap_or_else(|error| Some(Stop::Failed(io::Error::other(error))));
    let (waited, fatal_signal) =
        settle(&mut watch, stop.as_ref(), is_launched, tally.course.was_stopped);
    let written = finish(writer, output, stop, fatal_signal);
    let status = watch.conclude(is_launched)?;
    *progress = Progress::Ended(status);
    let written = waited.and(written)?;
    Ok(Outcome {
        path: written.path.clone(),
        events: header.events().to_vec(),
        sampling: plan.sampling,
        notes: plan.notes,
        written,
        tally: Default::default(),
        finishing_time: Default::default(),
        busy_children: Default::default(),
        has_command_ended: false,
        usage: Usage { duration: tally.course.time_on, ..Usage::default() },
        status,
        exit: watch.exit,
        signal: watch.signal,
        traced: Some(Traced { tally, tracing, info }),
    })
}

/// Writes what a reader needs before any trace.
fn begin(header: &Header, info: &PtInfo, plan: &Plan, output: &Output) -> Result<Writer> {
    let mut records = Vec::new();
    if info.has_conversion {
        info.conversion.encode(&mut records);
    }
    info.encode(&mut records);
    let write = || {
        let mut writer = Preamble::new(header, plan, output).write(output.file()?)?;
        writer.push(&records);
        writer.flush().map(|()| writer)
    };
    write().with_context(|| format!("cannot write {}", output.path().display()))
}

/// Runs `work` until it returns, or the command ends, or a signal comes. Its descriptor can be read
/// from then on.
fn beside<T: Send>(
    watch: &mut Watch,
    is_stream: bool,
    work: impl FnOnce(BorrowedFd) -> Result<T> + Send,
) -> Result<T> {
    let ((ended, working), (stop, going_on)) = (io::pipe()?, io::pipe()?);
    thread::scope(|scope| {
        let worker = scope.spawn(|| {
            let _closed_at_the_end = working;
            work(stop.as_fd())
        });
        let waited = watch.wait(Some(ended.as_fd()), None).map(drop);
        drop(going_on);
        if is_stream {
            see_stream_out(watch, ended.as_fd());
        }
        waited.and(worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
    })
}

/// Returns why the output ended, if it did before the trace.
fn copy(
    rounds: &mut Rounds,
    writer: &mut Writer,
    most: Option<u64>,
    stop: BorrowedFd,
) -> Result<Option<Stop>> {
    while let Some(Round { records, traces }) = rounds.next(stop)? {
        writer.push(&records);
        let written = traces.iter().try_for_each(|trace| writer.write_trace(trace));
        return Ok(Some(match written.and_then(|()| writer.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Stop::ReaderLeft,
            Err(error) => Stop::Failed(error),
            Ok(()) if most.is_some_and(|most| writer.size() >= most) => Stop::SizeLimit,
            Ok(()) => continue,
        }));
    }
    Ok(None)
}

/// Closes the file and moves it to its place, even if it is incomplete.
fn finish(
    writer: Writer,
    output: Output,
    stop: Option<Stop>,
    fatal_signal: Option<i32>,
) -> Result<Written> {
    let (is_stream, is_cut_short) = (output.is_stream(), stop.is_some());
    let why = stop.as_ref().and_then(Stop::note);
    let size = match stop {
        Some(Stop::Failed(error)) => Err(error),
        _ => {
            let fatal_signal = fatal_signal.unwrap_or(0) as u32;
            writer.finish(&Trailer { fatal_signal, ..Trailer::default() })
        }
    };
    let (path, note) = output.close().deliver()?;
    let size =
        size.map_err(|why| anyhow!("the recording in {} is incomplete: {why}", path.display()))?;
    let notes = why.into_iter().chain(note).collect();
    Ok(Written { path, size, is_stream, is_cut_short, notes, ..Written::default() })
}
