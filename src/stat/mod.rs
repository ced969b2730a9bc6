//! Counting: from [`Options`] to a validated plan, one or more runs, and their summary.

mod beside;
mod destination;
mod job;
mod notes;
mod options;
mod plan;
mod report;
mod session;
mod sheet;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Result, ensure};
use tison_capture::Supervisor;
use tison_counts::Summary;
use tison_load::usage;

pub use self::beside::Beside;
use self::destination::Destination;
use self::job::Task;
pub use self::options::Options;
pub use self::plan::Plan;
use self::session::Outcome;
use crate::launched::{Purpose, warn_of_launcher};
use crate::output::{cannot_write, message};
use crate::watch::{Watch, shell_code, signal_between_runs};

/// Counts and prints. A process can do this once.
pub fn run(options: &Options) -> Result<ExitCode> {
    match options.command.split_first() {
        Some((first, words)) if first == "report" => {
            return report::run(words, options.output.json_output);
        }
        Some((first, _)) if first == "record" => {
            return Err(usage("tison does not have `perf stat record`; keep the counts with -o"));
        }
        _ => {}
    }
    let plan = Plan::new(options)?;
    let task = Task::new(options)?;
    // Before signals are caught: opening a named pipe waits for its reader.
    let mut destination = Destination::open(&task.output, &options.command)?;
    if plan.target.is_none() {
        warn_of_launcher(&options.command, Purpose::Stat);
    }
    let supervisor = Supervisor::new()?;
    let mut runs = Runs::default();
    // Trouble in a later run does not cost the counts of the earlier ones.
    let repeated = runs.repeat(&plan, &task, &supervisor, &mut destination);
    runs.print(&plan, &task, &mut destination)?;
    repeated?;
    // A command that dealt with the signal has the last word, unless there were to be more runs.
    let status = runs.last.as_ref().and_then(|outcome| outcome.status);
    let has_exited = options.timing.repeat == 1 && status.is_some_and(|it| it.code().is_some());
    if let Some(signal) = runs.signal.filter(|_| !has_exited) {
        tison_capture::die_of(signal);
    }
    Ok(runs.failures.pop().map_or(ExitCode::SUCCESS, shell_code))
}

/// The runs so far.
#[derive(Default)]
struct Runs<'a> {
    summary: Summary,
    failures: Vec<ExitStatus>,
    last: Option<Outcome<'a>>,
    /// The signal that told us to stop.
    signal: Option<i32>,
}

impl<'a> Runs<'a> {
    fn repeat(
        &mut self,
        plan: &'a Plan,
        task: &Task,
        supervisor: &Supervisor,
        destination: &mut Destination,
    ) -> Result<()> {
        let timing = &plan.options.timing;
        while self.signal.is_none() && (timing.repeat == 0 || self.summary.runs() < timing.repeat) {
            self.signal = run_hook(supervisor, "--pre", timing.pre.as_ref())?;
            if self.signal.is_some() {
                break;
            }
            let mut outcome = session::measure(plan, supervisor, &mut |sheet, run, time| {
                let (mut interval, mut run) = (Summary::default(), run.clone());
                task.label(&mut run, true);
                interval.add(&run);
                sheet.add_metrics(&mut interval);
                destination.printer.interval(&interval, time)
            })?;
            self.signal = outcome.signal.or_else(|| signal_between_runs(supervisor));
            // A run that was cut short would spoil the means of whole ones.
            if self.signal.is_none() || self.last.is_none() {
                task.label(&mut outcome.run, false);
                self.summary.add(&outcome.run);
                self.failures.extend(outcome.status.filter(|status| !status.success()));
                self.last = Some(outcome);
            }
            self.signal = self.signal.or(run_hook(supervisor, "--post", timing.post.as_ref())?);
        }
        Ok(())
    }

    fn print(&mut self, plan: &Plan, task: &Task, destination: &mut Destination) -> Result<()> {
        let Self { summary, failures, last, signal } = self;
        let Some(Outcome { sheet, notes, .. }) = last else { return Ok(()) };
        failure_note(failures, summary.runs()).into_iter().for_each(|note| notes.add(note));
        sheet.add_metrics(summary);
        let was_signalled = signal.is_some() || failures.iter().any(|it| it.signal().is_some());
        if task.keep(summary, &plan.subject(), notes.lines(), was_signalled)? {
            return Ok(());
        }
        let Destination { printer, has_notes_apart } = destination;
        let printed = match plan.options.timing.interval {
            Some(_) => printer.notes(notes.lines()),
            None => printer.totals(summary, &task.subject(plan.subject()), notes.lines()),
        };
        let name = task.output.output.as_deref().unwrap_or("the counts".as_ref());
        printed.map_err(|error| cannot_write(name, error))?;
        notes.lines().iter().filter(|_| *has_notes_apart).for_each(message);
        Ok(())
    }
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
    let signal = watch.signal.or_else(|| signal_between_runs(supervisor));
    ensure!(status.success() || signal.is_some(), "the line of {flag} failed with {status}");
    Ok(signal)
}
