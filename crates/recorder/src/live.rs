//! Sessions that feed a live profile. They are opened anew when a user gets a new process.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::panic;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anyhow::{Context, Result, ensure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tison_capture::Error;
use tison_format::AttrFlags;
use tison_replay::{Live, LiveOptions};

use crate::source::UserProcesses;
use crate::{Config, Handle, Notice, Plan, SamplerKind, Session, Sink, SourceStats, Targets};

const SCAN_INTERVAL: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// Events that are open and not yet running.
pub struct LiveSession {
    /// The first session.
    pub session: Session,
    config: Config,
    /// Set when the target is a user's processes.
    processes: Option<UserProcesses>,
}

impl LiveSession {
    /// `held` is the command's process. Without that or another target, it takes the whole system
    /// if it may, and else the user's own processes.
    pub fn open(mut config: Config, held: Option<i32>) -> Result<Self> {
        config.is_for_screen = true;
        let has_target = held.is_some() || config.targets.is_given();
        ensure!(has_target || config.waits.is_none(), "--wall needs a command, or -p PID");
        // Nobody who asked for a look at the machine expects all their processes to be traced.
        if !has_target && config.sampler == SamplerKind::Auto {
            config.sampler = SamplerKind::Perf;
        }
        let uid = config.targets.uid()?.filter(|_| !config.targets.omits_children);
        let mut processes = uid.map(UserProcesses::new);
        if let Some(processes) = &processes {
            ensure!(
                !processes.is_forbidden(),
                "the processes of uid {} are not yours; run as that user or as root",
                processes.uid()
            );
            config.targets = Targets::default();
        }
        // The CPUs stand in for the user's processes, which may be none for now.
        config.targets.has_all_cpus |= processes.is_some() || !has_target;

        let mut opened = open(&config, held, processes.as_mut());
        if !has_target
            && let Err(error) = &opened
            && let Some(&Error::Paranoid { level, .. }) = error.downcast_ref()
        {
            let own = UserProcesses::new(rustix::process::geteuid().as_raw());
            let mut session = open(&config, held, Some(processes.insert(own)))?;
            session.notices.insert(0, Notice::OnlyOwnProcesses { paranoid_level: level });
            opened = Ok(session);
        }
        Ok(Self { session: opened?, config, processes })
    }

    /// The user whose processes are sampled, if that is the target.
    pub fn uid(&self) -> Option<u32> {
        self.processes.as_ref().map(UserProcesses::uid)
    }

    /// Starts sampling, on a thread of its own.
    pub fn start(self, mut options: LiveOptions) -> Result<LiveRun> {
        let Self { session, config, mut processes } = self;
        let lacks = |flag| {
            let mut sampled = session.header.events().iter().filter(|it| !it.attr.is_dummy());
            sampled.all(|event| event.attr.flags.contains(flag))
        };
        ensure!(
            !(options.hides_user && lacks(AttrFlags::EXCLUDE_KERNEL)),
            "-U leaves nothing, as only user space is sampled; the kernel takes an event without :u, and root or kernel.perf_event_paranoid below 2"
        );
        ensure!(
            !(options.hides_kernel && lacks(AttrFlags::EXCLUDE_USER)),
            "-K leaves nothing, as only the kernel is sampled; give an event without :k"
        );
        options.hidden_process = processes.as_ref().map(|_| std::process::id() as i32);
        let live = Arc::new(Live::new(&session.header, options));
        let profile = Arc::clone(&live);
        let (must_stop, going_on) = io::pipe()?;
        let (ended, sampling) = io::pipe()?;
        let mut running = session.start()?;
        let work = move || {
            let _closed_at_the_end = sampling;
            let mut notice = None;
            loop {
                let supervise = |handle: &mut Handle| scan(handle, &must_stop, processes.as_mut());
                let ((), finished) = running.run(Sink::Live(&profile), supervise)?;
                if let SourceStats::Samples(stats) = finished.stats? {
                    let refusal = stats.waits.refusal.map(Notice::WaitsRefused);
                    notice = notice.or(refusal).or(Notice::of_holding(&stats.held));
                }
                // The events are closed by now, so that nothing counts twice.
                match reopen(&config, &must_stop, processes.as_mut())? {
                    Some(session) => running = session.start()?,
                    None => return Ok(notice),
                }
            }
        };
        let thread = thread::Builder::new().spawn(work).context("cannot start a thread")?;
        Ok(LiveRun { live, ended, notice: None, going_on: Some(going_on), thread: Some(thread) })
    }
}

fn open(
    config: &Config,
    held: Option<i32>,
    processes: Option<&mut UserProcesses>,
) -> Result<Session> {
    let mut plan = Plan::new(config)?;
    plan.require_samples()?;
    let Some(processes) = processes else { return plan.open(held, |_| {}) };
    plan.scope = Some(processes.scope());
    let session = plan.open(held, |_| {})?;
    processes.note_opened();
    Ok(session)
}

/// Returns when the session ends or must stop, or when a process has come that it does not watch.
fn scan(handle: &Handle, must_stop: &PipeReader, mut processes: Option<&mut UserProcesses>) {
    while !is_any_readable(&[handle.ended(), must_stop.as_fd()], &SCAN_INTERVAL) {
        if processes.as_mut().is_some_and(|processes| processes.has_newcomer()) {
            return;
        }
    }
}

/// The next session, if the target is a user's processes and sampling goes on.
fn reopen(
    config: &Config,
    must_stop: &PipeReader,
    processes: Option<&mut UserProcesses>,
) -> Result<Option<Session>> {
    let Some(processes) = processes else { return Ok(None) };
    let mut pause = Timespec::default();
    while !is_any_readable(&[must_stop.as_fd()], &pause) {
        match open(config, None, Some(processes)) {
            Err(error) if is_gone(&error) => pause = SCAN_INTERVAL,
            opened => return opened.map(Some),
        }
    }
    Ok(None)
}

/// Whether all the processes ended, or became privileged, while their events were being opened.
fn is_gone(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::NoProcess(_) | Error::NotYours(_)))
}

fn is_any_readable(descriptors: &[BorrowedFd], timeout: &Timespec) -> bool {
    let mut polled: Vec<_> = descriptors.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    poll(&mut polled, Some(timeout)).is_ok_and(|ready| ready > 0)
}

/// The handle of the thread that samples.
pub struct LiveRun {
    /// The profile so far.
    pub live: Arc<Live>,
    /// Can be read once the sampling has ended.
    pub ended: PipeReader,
    /// What the user should know of the run, once it has been finished.
    pub notice: Option<Notice>,
    /// Closing it stops the sampling.
    going_on: Option<PipeWriter>,
    thread: Option<JoinHandle<Result<Option<Notice>>>>,
}

impl LiveRun {
    /// Stops it, and waits until the last samples are in the profile.
    pub fn finish(&mut self) -> Result<()> {
        self.going_on = None;
        let Some(thread) = self.thread.take() else { return Ok(()) };
        self.notice = thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload))?;
        Ok(())
    }
}
