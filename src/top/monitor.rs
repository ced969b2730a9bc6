//! The clock of the refreshes, the target's fate, and the figures above the table.

use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::time::{ClockId, clock_gettime};
use tison_capture::{Child, HeldChild, Supervisor, Wake};
use tison_format::{AttrFlags, Header};
use tison_replay::{Live, LiveOptions, Snapshot, Window};

use super::command::Command;
use super::sampling::{Opened, Sampling};
use crate::record;
use crate::watch::Watch;

/// A command's events end a moment before it can be waited for.
const LAST_MOMENTS: Duration = Duration::from_millis(200);
/// How long a screen stays empty at most.
const FIRST_INTERVAL: Duration = Duration::from_millis(700);

/// What ended a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum News {
    None,
    Refreshed,
    /// The target has ended, and the windows will not change again.
    Ended,
    /// A signal asks us to stop, or a command that only set the time has ended.
    Stop,
}

pub struct Monitor {
    supervisor: Supervisor,
    sampling: Sampling,
    command: Option<(Command, Child)>,
    is_launched: bool,
    exit: Option<ExitStatus>,
    is_sampling: bool,
    /// Whether the target has, with all that it started.
    has_ended: bool,
    delay: Duration,
    due: Instant,
    /// The time of the last refresh, and our CPU time then.
    last_refresh: (Instant, Duration),
    /// In the last interval, as a share of one CPU.
    own_share: f64,
    subject: String,
    pub header: Header,
    /// Where the run differs from what the user may expect.
    pub notes: Vec<String>,
}

impl Monitor {
    pub fn start(
        options: record::Options,
        live: LiveOptions,
        delay: Duration,
        has_screen: bool,
    ) -> Result<Self> {
        let supervisor = Supervisor::new()?;
        let hold = || Command::hold(&supervisor, &options.command, has_screen);
        let (command, held) = (!options.command.is_empty()).then(hold).transpose()?.unzip();
        let mut opened = Opened::new(options, held.as_ref().map(HeldChild::pid))?;
        let (subject, is_launched) = (opened.subject(), opened.is_launched());
        let (header, notes) = (opened.header().clone(), std::mem::take(&mut opened.notes));
        let sampling = opened.start(live)?;
        let child = held.map(HeldChild::release).transpose()?;
        Ok(Self {
            supervisor,
            sampling,
            command: command.zip(child),
            is_launched,
            exit: None,
            is_sampling: true,
            has_ended: false,
            delay,
            due: Instant::now() + if has_screen { delay.min(FIRST_INTERVAL) } else { delay },
            last_refresh: (Instant::now(), own_time()),
            own_share: 0.0,
            subject,
            header,
            notes,
        })
    }

    pub fn live(&self) -> &Live {
        &self.sampling.live
    }

    /// Waits for the next refresh, or for something else to happen, but not beyond `limit`.
    pub fn wait(&mut self, limit: Option<Instant>) -> Result<News> {
        let running = self.is_sampling.then_some(());
        let deadline = limit.into_iter().chain(running.map(|()| self.due)).min();
        let child = self.command.as_mut().filter(|_| self.exit.is_none()).map(|(_, child)| child);
        match self.supervisor.wait(
            child,
            running.map(|()| self.sampling.ended.as_fd()),
            deadline,
        )? {
            Wake::Signal(_) => Ok(News::Stop),
            Wake::Exited(exit) => {
                self.exit = Some(exit.status);
                Ok(if self.is_launched { News::None } else { News::Stop })
            }
            Wake::Ready => {
                self.has_ended = true;
                self.conclude().map(|()| News::Ended)
            }
            Wake::Deadline if !self.is_sampling || Instant::now() < self.due => Ok(News::None),
            Wake::Deadline => {
                self.live().refresh();
                self.live().hasten_names();
                self.account();
                // After a stall, the next interval is still a whole one.
                let next = self.due + self.delay;
                let is_late = next < Instant::now() + self.delay / 2;
                self.due = if is_late { Instant::now() + self.delay } else { next };
                Ok(News::Refreshed)
            }
        }
    }

    /// Ends the sampling, and leaves the windows as they are.
    pub fn stop(&mut self) -> Result<()> {
        self.is_sampling = false;
        self.sampling.finish()
    }

    /// Ends the sampling, and with it the last interval.
    pub fn conclude(&mut self) -> Result<()> {
        self.stop()?;
        self.live().conclude();
        self.account();
        if let (Some((_, child)), None, true) = (&mut self.command, self.exit, self.has_ended)
            && let Wake::Exited(exit) =
                self.supervisor.wait(Some(child), None, Some(Instant::now() + LAST_MOMENTS))?
        {
            self.exit = Some(exit.status);
        }
        Ok(())
    }

    fn account(&mut self) {
        let (then, used) = std::mem::replace(&mut self.last_refresh, (Instant::now(), own_time()));
        self.own_share = (self.last_refresh.1 - used).div_duration_f64(then.elapsed());
    }

    /// The window, its samples, the lost ones and our own CPU use, in the order of their importance.
    pub fn figures(&self, snapshot: &Snapshot) -> Vec<String> {
        let quality = &snapshot.profile.quality;
        let (window, samples) = match snapshot.window {
            Window::Recent => ("recent (decaying)".into(), "samples so far"),
            window => (window.to_string(), "samples"),
        };
        let attr = &self.header.events()[0].attr;
        let rate = match attr.flags.contains(AttrFlags::FREQ) {
            true => format!("{} Hz", attr.sample_period),
            false => format!("period {}", attr.sample_period),
        };
        let figures = [
            Some(format!("Window: {window}")),
            Some(format!("{} {samples}", quality.samples)),
            Some(format!("{} lost", quality.lost)),
            (quality.throttles > 0).then(|| format!("throttled {} times", quality.throttles)),
            Some(format!("own CPU {:.1}%", 100.0 * self.own_share)),
            snapshot.is_thinned.then(|| "rare stacks merged".into()),
            Some(format!("{} at {rate}", self.subject)),
        ];
        figures.into_iter().flatten().collect()
    }

    /// What has become of the target, once it has ended.
    pub fn fate(&self) -> Option<String> {
        self.has_ended.then(|| match self.exit.map(|exit| (exit.code(), exit.signal())) {
            Some((Some(code), _)) => format!("The command has exited with status {code}."),
            Some((_, Some(signal))) => format!("The command was ended by signal {signal}."),
            _ => "The target has exited.".into(),
        })
    }

    /// Stops the sampling and the command. One that has ended by itself gives the status.
    pub fn finish(mut self) -> Result<ExitCode> {
        let sampled = self.sampling.finish();
        if let Some((command, child)) = self.command {
            let mut watch = Watch::new(&self.supervisor, Some(child));
            watch.wait(None, Some(Instant::now()))?;
            command.end(&mut watch, self.has_ended && self.is_launched)?;
        }
        let code = self.exit.and_then(|exit| exit.code().or(exit.signal().map(|it| 128 + it)));
        sampled.map(|()| ExitCode::from(code.unwrap_or(0) as u8))
    }
}

fn own_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}
