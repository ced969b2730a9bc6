//! Counting: from [`Options`] to a validated plan, one or more runs, and their summary.

mod beside;
mod destination;
mod job;
mod notes;
mod options;
mod plan;
mod session;
mod sheet;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context, Result, ensure};
use tison_capture::Supervisor;
use tison_counts::Summary;

pub use self::beside::Beside;
use self::destination::Destination;
use self::job::Task;
pub use self::options::Options;
pub use self::plan::Plan;
use self::session::Outcome;
use crate::output::message;
use crate::watch::Watch;

/// Counts and prints. A process can do this once.
pub fn run(options: &Options) -> Result<ExitCode> {
    if let Some((_, words)) = options.command.split_first().filter(|(first, _)| *first == "report")
    {
        return job::report(words, options.output.json_output);
    }
    let plan = Plan::new(options)?;
    let task = Task::new(options)?;
    // Before signals are caught: opening a named pipe waits for its reader.
    let Destination { mut printer, has_notes_apart } = Destination::open(&task.output)?;
    let supervisor = Supervisor::new()?;
    let timing = &options.timing;
    let (mut summary, mut failures) = (Summary::default(), Vec::new());
    let mut last: Option<Outcome> = None;
    let mut signal = None;
    let mut repeat = || -> Result<()> {
        while signal.is_none() && (timing.repeat == 0 || summary.runs() < timing.repeat) {
            signal = run_hook(&supervisor, "--pre", timing.pre.as_ref())?;
            if signal.is_some() {
                break;
            }
            let mut outcome = session::measure(&plan, &supervisor, &mut |sheet, run, time| {
                let mut interval = Summary::default();
                let mut run = run.clone();
                task.label(&mut run, true);
                interval.add(&run);
                sheet.add_metrics(&mut interval);
                printer.interval(&interval, time)
            })?;
            // Ctrl-C may end the command before we hear of it ourselves.
            signal = outcome.signal.or_else(|| supervisor.take_signal());
            // A run that was cut short would spoil the means of whole ones.
            if signal.is_none() || last.is_none() {
                task.label(&mut outcome.run, false);
                summary.add(&outcome.run);
                failures.extend(outcome.status.filter(|status| !status.success()));
                last = Some(outcome);
            }
            signal = signal.or(run_hook(&supervisor, "--post", timing.post.as_ref())?);
        }
        Ok(())
    };
    // Trouble in a later run does not cost the counts of the earlier ones.
    let repeated = repeat();

    if let Some(Outcome { sheet, mut notes, .. }) = last {
        failure_note(&failures, summary.runs()).into_iter().for_each(|note| notes.add(note));
        sheet.add_metrics(&mut summary);
        let was_signalled = signal.is_some() || failures.iter().any(|it| it.signal().is_some());
        if !task.keep(&summary, &plan.subject(), notes.lines(), was_signalled)? {
            match timing.interval {
                Some(_) => printer.notes(notes.lines()),
                None => printer.totals(&summary, &task.subject(plan.subject()), notes.lines()),
            }
            .context("cannot write the counts")?;
            notes.lines().iter().filter(|_| has_notes_apart).for_each(message);
        }
    }
    repeated?;
    if let Some(signal) = signal {
        tison_capture::die_of(signal);
    }
    let code = |status: &ExitStatus| status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(ExitCode::from(failures.last().and_then(code).unwrap_or(0) as u8))
}

fn failure_note(failures: &[ExitStatus], runs: u32) -> Option<String> {
    let (status, count) = (failures.last()?, failures.len());
    match runs {
        1 => status.signal().map(|_| format!("The command was ended by {status}.")),
        _ => Some(format!("{count} of {runs} runs failed, the last of them with {status}.")),
    }
}

/// Runs a shell line to its end. Gives the signal that told us to stop meanwhile.
fn run_hook(supervisor: &Supervisor, flag: &str, line: Option<&OsString>) -> Result<Option<i32>> {
    let Some(line) = line else { return Ok(None) };
    let child = supervisor.hold(&["sh".into(), "-c".into(), line.clone()], true)?.release()?;
    let mut watch = Watch::new(supervisor, Some(child));
    let status = watch.conclude(true)?;
    let signal = watch.signal.or_else(|| supervisor.take_signal());
    ensure!(status.success() || signal.is_some(), "the line of {flag} failed with {status}");
    Ok(signal)
}
