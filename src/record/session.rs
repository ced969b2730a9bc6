//! One recording, from start to end.

use std::os::fd::AsFd;
use std::process::ExitStatus;
use std::time::{Duration, Instant};
use std::{io, mem, panic, thread};

use anyhow::Result;
use tison_capture::{Error, HeldChild, Supervisor, Target, Unwatched};

use super::accounting::Account;
use super::destination::parse_switch;
use super::ending::{see_stream_out, settle};
use super::options::parse_call_graph;
use super::outcome::Usage;
use super::output::Output;
use super::plan::{Copies, Plan};
use super::transcript::Scribe;
use super::{Destination, Options, Outcome, trace};
use crate::output::tell_attr;
use crate::watch::Watch;

/// /proc gives CPU time in hundredths of a second, which is too coarse for less than this.
const COARSE_CPU_TIME: Duration = Duration::from_secs(1);

/// How far the command has come, which an error does not tell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    NotStarted,
    Started,
    Ended(ExitStatus),
}

/// Records into `destination` until the command ends, the watched processes end, or a signal comes.
/// A process can do this once.
pub fn run(
    options: &Options,
    destination: &Destination,
    progress: &mut Progress,
) -> Result<Outcome> {
    let mut plan = Plan::new(options)?;
    if let Some(trace) = trace::plan(&mut plan, options, destination)? {
        return trace::run(trace, plan, destination, progress);
    }
    // Before signals are caught: opening a named pipe waits for its reader.
    let output = Output::claim(destination)?;
    let request = Request { options, destination, supervisor: &Supervisor::new()? };
    record(request, plan, output, progress, &mut |_| Ok(()))
}

/// As [`run`], as often as is needed. `on_held` gets the command's process before it starts.
pub fn run_under(
    supervisor: &Supervisor,
    options: &Options,
    destination: &Destination,
    on_held: &mut dyn FnMut(i32) -> Result<()>,
) -> Result<Outcome> {
    let (plan, output) = (Plan::new(options)?, Output::claim(destination)?);
    let request = Request { options, destination, supervisor };
    record(request, plan, output, &mut Progress::NotStarted, on_held)
}

struct Request<'a> {
    options: &'a Options,
    destination: &'a Destination,
    supervisor: &'a Supervisor,
}

fn record(
    Request { options, destination, supervisor }: Request,
    mut plan: Plan,
    output: Output,
    progress: &mut Progress,
    on_held: &mut dyn FnMut(i32) -> Result<()>,
) -> Result<Outcome> {
    let hold = || supervisor.hold(&plan.command, !destination.is_standard_output());
    let held = (!plan.command.is_empty()).then(hold).transpose()?;
    let unwatched = Unwatched::list(plan.scope.as_ref(), held.as_ref().map(HeldChild::pid));
    let (sampler, header, target) = plan.open(held.as_ref().map(HeldChild::pid))?;
    header.events().iter().for_each(|event| tell_attr(&event.attr, destination.verbose));
    held.iter().try_for_each(|held| on_held(held.pid()))?;
    let is_stream = output.is_stream();
    let mut scribe = Scribe::begin(output, &header, &plan, supervisor)?;
    let (copy_ended, copying) = io::pipe()?;

    let account_before = Account::read(&target);
    let (has_pauses, schedule) = (plan.schedule.has_pauses(), mem::take(&mut plan.schedule));
    let (drain, batches) = sampler.start(schedule, plan.copies == Copies::Prefaulted)?;
    let start = Instant::now();
    let child = held.map(HeldChild::release).transpose();
    let child = child.map_err(|error| hint_at_flag(error, options, destination))?;
    *progress = Progress::Started;
    let mut watch = Watch::new(supervisor, child);
    plan.notes.extend(scribe.publish());

    let mut own_time_at_stop = Duration::ZERO;
    let (duration, account_after, waited, transcript) = thread::scope(|scope| {
        let copier = scope.spawn(|| {
            let _closed_at_the_end = copying;
            scribe.copy(&header, batches, &drain)
        });
        let waited = watch.wait(Some(copy_ended.as_fd()), None).map(drop);
        drain.stop();
        own_time_at_stop = tison_capture::own_cpu_time();
        let duration = start.elapsed();
        let account = Account::read(&target);
        if is_stream {
            see_stream_out(&mut watch, copy_ended.as_fd());
        }
        let copied = copier.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        (duration, account, waited, copied)
    });
    let tally = drain.finish();
    let busy_children = unwatched.busy();

    let is_launched = matches!(target, Target::Launched(_));
    let course = tally.as_ref().map(|tally| tally.course.clone()).unwrap_or_default();
    let (settled, fatal_signal) =
        settle(&mut watch, scribe.stop(), is_launched, course.was_stopped);
    let has_command_ended = is_launched && watch.exit.is_some() && watch.signal.is_none();
    let time_running = tally.as_ref().map_or(Duration::ZERO, |tally| tally.time_running);
    let is_all_watched = plan.sampling.inherits && scribe.stop().is_none();
    let is_time_exact = is_launched || time_running >= COARSE_CPU_TIME;
    let clock_rate = tally.as_ref().ok().and_then(|tally| tally.clock_rate);
    let clock_rate = clock_rate.filter(|_| is_all_watched && is_time_exact);
    let coverage = match tally.as_ref().map(|tally| tally.coverage.as_slice()) {
        Ok(&[only]) => only,
        _ => None,
    };
    let account = account_before.zip(account_after).map(|(before, after)| after.since(before));
    let usage = |watch: &Watch| {
        let cpu_time = match watch.exit {
            Some(exit) if is_launched => Some(exit.cpu_time),
            _ => account.and_then(|account| account.of_watched(time_running)),
        };
        let kernel_time = cpu_time.or(account.map(|account| account.own)).map(|time| time.system);
        // The target's CPU time is that of the whole run, pauses included.
        let time_queued = watch.exit.filter(|_| is_launched).and_then(|exit| exit.time_queued);
        // Other targets are sampled from before the command starts.
        let duration = if is_launched && !has_pauses { duration } else { course.time_on };
        let usage = Usage {
            duration,
            cpu_time,
            time_running,
            time_queued,
            clock_rate,
            coverage,
            kernel_time,
        };
        if has_pauses { Usage { cpu_time: None, time_queued: None, ..usage } } else { usage }
    };
    let (usage_so_far, runs_on) =
        (usage(&watch), scribe.stop().is_some() && watch.signal.is_none());
    let written = scribe.finish(transcript, &usage_so_far, fatal_signal, supervisor);
    let status = watch.conclude(is_launched)?;
    *progress = Progress::Ended(status);
    let written = waited.and(settled).and(written)?;
    Ok(Outcome {
        path: written.path.clone(),
        events: header.events().to_vec(),
        sampling: plan.sampling,
        notes: plan.notes,
        written,
        tally: tally?,
        usage: if runs_on { usage_so_far } else { usage(&watch) },
        status,
        exit: watch.exit,
        signal: watch.signal,
        traced: None,
        finishing_time: tison_capture::own_cpu_time() - own_time_at_stop,
        busy_children,
        has_command_ended,
    })
}

/// A command that is not found may have been meant as a flag's value.
fn hint_at_flag(error: Error, options: &Options, destination: &Destination) -> Error {
    let Error::CommandNotFound(word) = &error else { return error };
    let flag = if destination.switch_output.is_some() && parse_switch(word).is_ok() {
        "--switch-output="
    } else if options.compression_level.is_some() && word.parse::<u8>().is_ok() {
        "-z"
    } else if options.stacks && parse_call_graph(word).is_ok() {
        "--call-graph "
    } else {
        return error;
    };
    let reason = format!("command not found; if it is a flag's value, write {flag}{word}");
    Error::Exec { command: word.clone(), reason: io::Error::other(reason) }
}
