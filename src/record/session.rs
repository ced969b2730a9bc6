//! One recording, from start to end.

use std::os::fd::AsFd;
use std::path::Path;
use std::time::Instant;
use std::{io, panic, thread};

use anyhow::{Context, Result};
use tison_capture::{HeldChild, Supervisor, Target};
use tison_format::Header;

use super::output::Output;
use super::plan::{Copies, Plan};
use super::{Options, Outcome, transcript};
use crate::output::message;
use crate::watch::Watch;

/// Records into `path` until the command ends, the watched processes end, or a signal comes.
/// A process can do this once.
pub fn run(options: &Options, path: &Path) -> Result<Outcome> {
    let mut plan = Plan::new(options)?;
    // Before signals are caught: opening a named pipe waits for its reader.
    let mut output = Output::claim(path)?;
    let supervisor = Supervisor::new()?;
    let hold = || supervisor.hold(&plan.command, path != Path::new("-"));
    let held = (!plan.command.is_empty()).then(hold).transpose()?;
    let target = match &held {
        Some(held) if plan.pids.is_empty() => Target::Launched(held.pid()),
        _ => Target::Processes(plan.pids.clone()),
    };
    let sampler = plan.open(&target)?;
    let header = Header::new(sampler.events(), tison_capture::machine_features());
    let mut writer = transcript::begin(&output, &header, &plan)?;
    let (copy_ended, copying) = io::pipe()?;

    let cpu_time_before = target.cpu_time();
    let (drain, batches) = sampler.start(plan.copies == Copies::Extended)?;
    let start = Instant::now();
    let child = held.map(HeldChild::release).transpose()?;
    let mut watch = Watch::new(&supervisor, child);
    plan.notes.extend(output.publish());

    let (duration, cpu_time_after, copied) = thread::scope(|scope| {
        let copier = scope.spawn(|| {
            let _closed_at_the_end = copying;
            transcript::copy(&header, batches, plan.copies, &mut writer, &drain)
        });
        let waited = watch.wait(Some(copy_ended.as_fd()), None);
        drain.stop();
        let (duration, cpu_time) = (start.elapsed(), target.cpu_time());
        let copied = copier.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        (duration, cpu_time, waited.and(copied))
    });
    let tally = drain.finish();
    let written = copied.and_then(|copied| transcript::finish(writer, copied, &output));

    let is_launched = matches!(target, Target::Launched(_));
    if let Err(error) = &written
        && is_launched
        && watch.exit.is_none()
        && watch.signal.is_none()
    {
        message(format_args!("recording has stopped: {error}; the command runs on"));
    }
    let status = watch.conclude(is_launched)?;
    let written = written.with_context(|| {
        let kept = if output.is_stream() { "" } else { ", though what it holds can be read" };
        format!("the recording in {} is incomplete{kept}", output.path().display())
    })?;
    let cpu_time = match (is_launched, cpu_time_before.zip(cpu_time_after)) {
        (true, _) => watch.exit.map(|exit| exit.cpu_time),
        (false, times) => times.map(|(before, after)| after.since(before)),
    };
    Ok(Outcome {
        path: output.path().into(),
        events: header.events().to_vec(),
        sampling: plan.sampling,
        copies: plan.copies,
        notes: plan.notes,
        written,
        tally: tally?,
        duration,
        cpu_time,
        status,
    })
}
