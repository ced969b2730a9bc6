//! Switching events on and off during a run: by the clock, on request, and to change the rate level.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tison_format::AttrFlags;

use crate::control::{Request, wait_for_requests};
use crate::error::During;
use crate::event_plan::{Role, Slot};
use crate::rate_levels::{RateController, Stint, random};
use crate::sources::Sources;
use crate::system::{own_cpu_time, thread_cpu_time};
use crate::thread_counts::Twin;
use crate::{Control, Error, Schedule};

/// A thread that is being created during a switch inherits the old state, so each switch is
/// repeated after this long.
const SETTLING: Duration = Duration::from_millis(10);
/// A shift interrupts every thread, so a stint lasts at least this many times as long.
const STINT_TO_SHIFT: u32 = 400;
const MOST_IGNORED_REQUESTS: usize = 8;

/// What the drain and the steering tell each other.
#[derive(Default)]
pub(crate) struct Meter {
    pub samples: AtomicU64,
    pub copied_bytes: AtomicU64,
    /// Those of the readers that hold samples.
    pub wakes: AtomicU64,
    /// Those for samples with an interpreter on their stack.
    pub interpreted: AtomicU64,
    /// The nanoseconds between samples that a budget allows, or 0.
    pub budgeted_interval: AtomicU64,
}

/// How a run was steered.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ControlStats {
    /// How long any event was on.
    pub time_on: Duration,
    /// The mean rate in that time, as a multiple of the one asked for.
    pub mean_level: f64,
    /// Whether the default rate fell because of the number of threads.
    pub was_lowered: bool,
    /// Whether it fell while an interpreter ran.
    pub was_slowed: bool,
    /// This process's CPU time in the run.
    pub own_time: Duration,
    /// Whether a `stop` request ended the run.
    pub was_stopped: bool,
    /// The first few requests that were not understood.
    pub ignored_requests: Vec<String>,
}

impl ControlStats {
    /// Serves a request to a run of the one event `name`. Returns whether that is to be on.
    pub(crate) fn serve_for_one_event(&mut self, request: Request, name: &str) -> Option<bool> {
        match request {
            Request::Switch { is_on, event: Some(other) } if !name.starts_with(&other) => {
                self.ignore(format!("{} {other}", if is_on { "enable" } else { "disable" }));
            }
            Request::Switch { is_on, .. } => return Some(is_on),
            Request::Stop => {
                self.was_stopped = true;
                return Some(false);
            }
            Request::Ping => {}
            Request::Snapshot => self.ignore("snapshot".into()),
            Request::Unknown(line) => self.ignore(line),
        }
        None
    }

    pub(crate) fn ignore(&mut self, request: String) {
        let ignored = &mut self.ignored_requests;
        if ignored.len() < MOST_IGNORED_REQUESTS && !ignored.contains(&request) {
            ignored.push(request);
        }
    }
}

pub(crate) struct Steering {
    pub sources: Arc<Sources>,
    pub meter: Arc<Meter>,
    controller: RateController,
    control: Option<Control>,
    /// When to switch everything, and to what.
    timeline: VecDeque<(Duration, bool)>,
    /// For each of the user's groups.
    is_on: Vec<bool>,
    starts_at_exec: bool,
    repeat_at: Option<Instant>,
    /// Two levels overlap for a moment in one shift, and leave a gap in the next.
    enables_first: bool,
    stats: ControlStats,
    start: Instant,
    /// How much of the run `stats` covers.
    accounted: Duration,
}

impl Steering {
    /// Nothing samples before [`Self::begin`].
    pub fn new(
        sources: Sources,
        controller: RateController,
        schedule: Schedule,
        starts_at_exec: bool,
    ) -> Self {
        let groups = sources.slots.last().map_or(0, |slot| slot.group + 1);
        let steering = Self {
            timeline: schedule.timeline(),
            is_on: vec![false; groups],
            sources: Arc::new(sources),
            meter: Arc::default(),
            stats: ControlStats { mean_level: controller.factor(), ..ControlStats::default() },
            controller,
            control: schedule.control,
            starts_at_exec,
            repeat_at: None,
            enables_first: true,
            start: Instant::now(),
            accounted: Duration::ZERO,
        };
        steering.publish_interval();
        steering
    }

    /// Switches on what is due at the start, unless exec will. `describe` is called once the kernel
    /// reports every change to what it describes, and if possible before it would be sampled.
    pub fn begin(&mut self, describe: impl FnOnce()) -> Result<(), Error> {
        let first = &self.sources.slots[0];
        if first.role == Role::Tracker || self.starts_at_exec {
            self.apply()?;
            describe();
            self.start_timeline()
        } else {
            self.start_timeline().map(|()| describe())
        }
    }

    fn start_timeline(&mut self) -> Result<(), Error> {
        self.start = Instant::now();
        self.follow_timeline();
        if self.starts_at_exec { Ok(()) } else { self.switch() }
    }

    /// Returns when `stop` can be read, or a request says so.
    pub fn run(mut self, stop: BorrowedFd) -> Result<ControlStats, Error> {
        let mut last = self.progress();
        let own_before = own_cpu_time();
        let mut shift_at = self.next_shift(Duration::ZERO);
        while !self.stats.was_stopped {
            let edge = self.timeline.front().and_then(|&(time, _)| self.start.checked_add(time));
            let due = [edge, shift_at, self.repeat_at].into_iter().flatten().min();
            let [is_over, has_requests] = wait_for_requests(self.control.as_ref(), stop, due)?;
            self.account();
            if is_over {
                break;
            }
            let is_due = |time: Option<Instant>| time.is_some_and(|time| time <= Instant::now());
            if has_requests {
                self.serve()?;
            }
            if self.follow_timeline() {
                self.switch()?;
            } else if is_due(self.repeat_at) {
                self.repeat_at = None;
                self.apply()?;
            }
            if is_due(shift_at) {
                let effort = self.shift(&mut last)?;
                shift_at = self.next_shift(effort);
            }
        }
        self.stats.own_time = own_cpu_time() - own_before;
        Ok(self.stats)
    }

    fn account(&mut self) {
        let time = self.start.elapsed();
        let elapsed = time - std::mem::replace(&mut self.accounted, time);
        if self.is_on.contains(&true) && !elapsed.is_zero() {
            self.stats.time_on += elapsed;
            self.stats.was_lowered |= self.controller.is_lowered();
            self.stats.was_slowed |= self.controller.is_slowed;
            let weight = elapsed.div_duration_f64(self.stats.time_on);
            self.stats.mean_level += weight * (self.controller.factor() - self.stats.mean_level);
        }
    }

    /// Whether an edge has passed.
    fn follow_timeline(&mut self) -> bool {
        let passed = self.timeline.partition_point(|&(time, _)| time <= self.start.elapsed());
        let last = self.timeline.drain(..passed).next_back();
        last.map(|(_, is_on)| self.is_on.fill(is_on)).is_some()
    }

    fn serve(&mut self) -> Result<(), Error> {
        let Some(requests) = self.control.as_mut().and_then(Control::read) else {
            self.control = None;
            return Ok(());
        };
        for request in requests {
            match request {
                Request::Switch { is_on, event: None } => {
                    self.is_on.fill(is_on);
                    self.switch()?;
                }
                Request::Switch { is_on, event: Some(name) } => self.switch_named(&name, is_on)?,
                Request::Stop => {
                    self.is_on.fill(false);
                    self.switch()?;
                    self.stats.was_stopped = true;
                }
                Request::Ping => {}
                Request::Snapshot => self.stats.ignore("snapshot".into()),
                Request::Unknown(line) => self.stats.ignore(line),
            }
            self.control.iter().for_each(Control::acknowledge);
        }
        Ok(())
    }

    fn switch_named(&mut self, name: &str, is_on: bool) -> Result<(), Error> {
        // The event may have gained a modifier since the client's author saw its name.
        let is_named = |slot: &&Slot| {
            let rest = slot.event.name.strip_prefix(name);
            rest.is_some_and(|rest| ["", "u", ":u"].contains(&rest))
        };
        let sources = Arc::clone(&self.sources);
        let mut named = sources.slots.iter().filter(is_named).peekable();
        if named.peek().is_none() {
            self.stats.ignore(format!("{} {name}", if is_on { "enable" } else { "disable" }));
        }
        named.for_each(|slot| self.is_on[slot.group] = is_on);
        self.switch()
    }

    /// Totals since the start.
    fn progress(&self) -> Stint {
        let waking = self.controller.cost_of_interrupts(self.meter.wakes.load(Ordering::Relaxed));
        Stint {
            seconds: self.stats.time_on.as_secs_f64(),
            samples: self.meter.samples.load(Ordering::Relaxed) as f64,
            copied_bytes: self.meter.copied_bytes.load(Ordering::Relaxed) as f64,
            interpreted: self.meter.interpreted.load(Ordering::Relaxed) as f64,
            own_seconds: own_cpu_time().as_secs_f64() + waking,
        }
    }

    /// Stints are uneven, so that they keep no program's rhythm either.
    fn next_shift(&self, effort: Duration) -> Option<Instant> {
        let stint = Duration::from_millis(60).max(effort * STINT_TO_SHIFT);
        (self.controller.levels().len() > 1)
            .then(|| Instant::now() + stint.mul_f64(random(0.5..1.5)))
    }

    /// Returns the CPU time that it took. Without samples there is nothing to change, and the
    /// exec that enables the first level may be still to come.
    fn shift(&mut self, last: &mut Stint) -> Result<Duration, Error> {
        let total = self.progress();
        let level = self.controller.level;
        if total.samples == last.samples || total.seconds == last.seconds {
            return Ok(Duration::ZERO);
        }
        self.controller.shift(Stint {
            seconds: total.seconds - last.seconds,
            samples: total.samples - last.samples,
            copied_bytes: total.copied_bytes - last.copied_bytes,
            interpreted: total.interpreted - last.interpreted,
            own_seconds: total.own_seconds - last.own_seconds,
        });
        *last = total;
        self.publish_interval();
        let start = thread_cpu_time();
        if self.controller.level != level {
            self.enables_first = !self.enables_first;
            self.switch()?;
        }
        Ok(thread_cpu_time() - start)
    }

    fn publish_interval(&self) {
        let interval =
            self.controller.budgeted_interval().map_or(0, |seconds| (seconds * 1e9) as u64);
        self.meter.budgeted_interval.store(interval, Ordering::Relaxed);
    }

    fn switch(&mut self) -> Result<(), Error> {
        self.apply()?;
        self.repeat_at = Some(Instant::now() + SETTLING);
        Ok(())
    }

    /// Members follow their leader. Asking for the state that an event has already is cheap.
    fn apply(&self) -> Result<(), Error> {
        let wanted = |(index, slot): (usize, &Slot)| match slot.role {
            _ if slot.leader != index => None,
            Role::Tracker if slot.event.attr.flags.contains(AttrFlags::ENABLE_ON_EXEC) => None,
            Role::Tracker => Some(true),
            Role::Steady => Some(self.is_on[slot.group]),
            Role::Level(level) => Some(self.is_on[slot.group] && level == self.controller.level),
        };
        let wanted: Vec<_> = self.sources.slots.iter().enumerate().map(wanted).collect();
        let cpus = self.sources.by_cpu.iter();
        // One thread's sources on a CPU lie together, in the order of the slots.
        let mut places = cpus.flat_map(|sources| sources.chunk_by(|a, b| a.slot < b.slot));
        let switched: io::Result<()> = places.try_for_each(|place| {
            for is_on in [self.enables_first, !self.enables_first] {
                for source in place.iter().filter(|source| wanted[source.slot] == Some(is_on)) {
                    if is_on { source.counter.enable() } else { source.counter.disable() }?;
                }
            }
            Ok(())
        });
        let switch_twin = |twin: &Twin| {
            if self.is_on[twin.group] { twin.counter.enable() } else { twin.counter.disable() }
        };
        let switched = switched.and_then(|()| self.sources.twins.iter().try_for_each(switch_twin));
        switched.during("switch an event on or off")
    }
}
