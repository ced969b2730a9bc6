//! Opening the events as `record` does, and feeding their samples to a live profile.

use std::io::{self, PipeReader};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{mem, panic};

use anyhow::{Result, ensure};
use tison_capture::{Batches, Drain, Error, Pace, Rate, Sampler, Schedule, Stacks, Target};
use tison_format::{AttrFlags, Header};
use tison_replay::{Live, LiveOptions, TouchPages};

use super::roster::Roster;
use crate::record::{Copies, Options, Plan};

/// Primes. A screen needs fewer samples than a recording, and is watched for longer.
const FLAT_HERTZ: u64 = 997;
const UNWINDING_HERTZ: u64 = 499;
const SCAN_INTERVAL: Duration = Duration::from_secs(1);

/// Events that are open and not yet running.
pub struct Opened {
    options: Options,
    /// When the target is a user's processes.
    roster: Option<Roster>,
    events: Events,
    pub notes: Vec<String>,
}

struct Events {
    sampler: Sampler,
    header: Header,
    target: Target,
    prefaults: bool,
    notes: Vec<String>,
}

impl Events {
    fn open(options: &Options, held: Option<i32>, mut roster: Option<&mut Roster>) -> Result<Self> {
        let mut plan = Plan::new(options)?;
        if let (Rate::Frequency(hertz), None) = (&mut plan.sampling.rate, options.frequency) {
            let is_unwinding = matches!(plan.sampling.stacks, Stacks::Copied { .. });
            *hertz = (*hertz).min(if is_unwinding { UNWINDING_HERTZ } else { FLAT_HERTZ });
            // Varying a prime would cost a fifth of our CPU time, for little.
            plan.sampling.pace = Pace::Exact;
        }
        plan.scope = roster.as_mut().map(|roster| roster.scope()).or(plan.scope);
        let (sampler, header, target) = plan.open(held)?;
        roster.into_iter().for_each(Roster::note_opened);
        let prefaults = plan.copies == Copies::Prefaulted;
        Ok(Self { sampler, header, target, prefaults, notes: plan.notes })
    }

    fn start(self) -> Result<Run> {
        let (drain, batches) = self.sampler.start(Schedule::default(), self.prefaults)?;
        Ok(Run { drain, batches, header: self.header, prefaults: self.prefaults })
    }
}

impl Opened {
    /// Without a target, it takes the whole system if it may, and else the user's own processes.
    pub fn new(mut options: Options, held: Option<i32>) -> Result<Self> {
        let user = options.target.user()?.filter(|_| options.target.inherits());
        let (mut roster, has_target) = (user.map(Roster::new), options.has_target());
        if let Some(roster) = &roster {
            ensure!(
                !roster.is_forbidden(),
                "the processes of uid {} are not yours; run as that user or as root",
                roster.uid()
            );
            options.target = Default::default();
        }
        if roster.is_some() || !has_target {
            // It stands in for the roster's processes, which may be none for now.
            options.target = options.target.on_all_cpus();
        }
        let (mut opened, mut notes) = (Events::open(&options, held, roster.as_mut()), Vec::new());
        if let Some(&Error::Paranoid { level, .. }) =
            opened.as_ref().err().filter(|_| !has_target).and_then(|error| error.downcast_ref())
        {
            notes.push(format!(
                "Only your own processes are shown: kernel.perf_event_paranoid is {level}."
            ));
            let own = Roster::new(rustix::process::geteuid().as_raw());
            opened = Events::open(&options, held, Some(roster.insert(own)));
        }
        let mut events = opened?;
        notes.append(&mut events.notes);
        Ok(Self { options, roster, events, notes })
    }

    pub fn header(&self) -> &Header {
        &self.events.header
    }

    /// Whether the command is what is sampled.
    pub fn is_launched(&self) -> bool {
        matches!(self.events.target, Target::Launched(_))
    }

    /// Whom it samples and how often, in a few words.
    pub fn subject(&self) -> String {
        let list = |what: &str, ids: &[i32]| match ids {
            [one] => format!("{what} {one}"),
            _ => format!("{what}s {}", Vec::from_iter(ids.iter().map(i32::to_string)).join(",")),
        };
        let whom = match (&self.roster, &self.events.target) {
            (Some(roster), _) => format!("uid {}", roster.uid()),
            (_, Target::Launched(pid)) => list("pid", &[*pid]),
            (_, Target::Processes(pids)) => list("pid", pids),
            (_, Target::Threads(tids)) => list("tid", tids),
            (_, Target::Cpus(cpus)) => {
                format!("CPU {}", tison_format::range_list(cpus.iter().map(|&cpu| cpu as usize)))
            }
        };
        let attr = &self.header().events()[0].attr;
        match attr.flags.contains(AttrFlags::FREQ) {
            true => format!("{whom} at {} Hz", attr.sample_period),
            false => format!("{whom}, once in {}", attr.sample_period),
        }
    }

    pub fn start(self, mut live: LiveOptions) -> Result<Sampling> {
        let Self { options, mut roster, events, .. } = self;
        let lacks = |flag| {
            let mut sampled = events.header.events().iter().filter(|it| !it.attr.is_dummy());
            sampled.all(|event| event.attr.flags.contains(flag))
        };
        ensure!(
            !(live.hides_user && lacks(AttrFlags::EXCLUDE_KERNEL)),
            "-U leaves nothing, as only user space is sampled; the kernel takes an event without :u, and root or kernel.perf_event_paranoid below 2"
        );
        ensure!(
            !(live.hides_kernel && lacks(AttrFlags::EXCLUDE_USER)),
            "-K leaves nothing, as only the kernel is sampled; give an event without :k"
        );
        live.hidden_process = roster.as_ref().map(|_| std::process::id() as i32);
        let live = Arc::new(Live::new(&events.header, live));
        let mut run = events.start()?;
        let ((stop, signals), (ended, running)) = (mpsc::channel(), io::pipe()?);
        let (profile, done) = (Arc::clone(&live), stop.clone());
        let work = move || {
            let _closed_at_the_end = running;
            // The events are closed before they are opened anew, so that nothing counts twice.
            while run.follow(&profile, roster.as_mut(), (&done, &signals))? {
                run = loop {
                    match Events::open(&options, None, roster.as_mut()) {
                        Err(error) if is_gone(&error) => {}
                        opened => break opened?.start()?,
                    }
                    if signals.recv_timeout(SCAN_INTERVAL).is_ok() {
                        return Ok(());
                    }
                };
            }
            Ok(())
        };
        Ok(Sampling { live, ended, stop, thread: Some(thread::spawn(work)) })
    }
}

/// Whether all the processes ended, or became privileged, while their events were being opened.
fn is_gone(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Error::NoProcess(_) | Error::NotYours(_)))
}

#[derive(PartialEq)]
enum Signal {
    Stop,
    BatchesEnded,
}

/// One opening of the events.
struct Run {
    drain: Drain,
    batches: Batches,
    header: Header,
    prefaults: bool,
}

impl Run {
    /// Returns whether the events should be opened again.
    fn follow(
        self,
        live: &Live,
        mut roster: Option<&mut Roster>,
        (done, signals): (&mpsc::Sender<Signal>, &mpsc::Receiver<Signal>),
    ) -> Result<bool> {
        let Self { drain, batches, header, prefaults } = self;
        let touch: Option<TouchPages> = prefaults.then_some(tison_capture::touch_pages);
        let (mut lost, mut is_stopped) = (0, false);
        let damage = thread::scope(|scope| {
            let follower = scope.spawn(|| {
                let batches = batches.inspect(|_| {
                    let before = mem::replace(&mut lost, drain.lost());
                    if lost > before {
                        live.add_lost(lost - before);
                    }
                });
                let damage = live.follow(&header, batches, touch);
                let _ = done.send(Signal::BatchesEnded);
                damage
            });
            while !follower.is_finished() {
                match signals.recv_timeout(SCAN_INTERVAL) {
                    Ok(Signal::Stop) => is_stopped = true,
                    Err(RecvTimeoutError::Timeout) => {}
                    _ => break,
                }
                if is_stopped || roster.as_mut().is_some_and(|roster| roster.has_newcomer()) {
                    drain.stop();
                }
            }
            follower.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
        });
        is_stopped |= signals.try_iter().filter(|signal| *signal == Signal::Stop).count() > 0;
        let tally = drain.finish()?;
        live.add_lost((tally.overflowed + tally.dropped).saturating_sub(lost));
        damage.map_or(Ok(roster.is_some() && !is_stopped), |damage| Err(damage.into()))
    }
}

/// The handle of the thread that samples.
pub struct Sampling {
    pub live: Arc<Live>,
    /// Is closed at its other end when the sampling has ended.
    pub ended: PipeReader,
    stop: mpsc::Sender<Signal>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Sampling {
    /// Stops it, and waits until the last samples are in the profile.
    pub fn finish(&mut self) -> Result<()> {
        // It may have ended by itself.
        let _ = self.stop.send(Signal::Stop);
        let join =
            |thread: JoinHandle<_>| thread.join().unwrap_or_else(|it| panic::resume_unwind(it));
        self.thread.take().map_or(Ok(()), join)
    }
}
