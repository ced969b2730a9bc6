//! Finding the target's threads in /proc, and those of them that are runnable.

use std::collections::BTreeSet;
use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tison_proc::{Stat, process_of, schedule_times};

use super::ledger::{Ledger, Look, Usage};
use crate::child::reaped_cpu_time;
use crate::family::children_of;
use crate::system::{lock, threads_of};
use crate::{Target, now};

/// A look takes about 20 microseconds. With many threads each is looked at less often, so that
/// the looks at the idle ones are this far apart.
const LOOK_SPACING: u64 = 500_000;
/// The same for each entry in the list of a process's threads.
const LISTING_SPACING: u64 = 50_000;
/// A thread counts as idle when it has not run for this long.
const IDLE: u64 = 1_000_000_000;
/// A look that is later than this, as when tison was stopped, tells nothing of the time before.
const LATEST_LOOK: u64 = 100_000_000;

pub(super) struct Thread {
    pub pid: i32,
    pub tid: i32,
    /// Its totals at the time from which it counts.
    pub first_usage: Usage,
    /// Whether a worker is sampling it.
    pub is_taken: AtomicBool,
    ledger: Mutex<Ledger>,
}

impl Thread {
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }
}

/// The totals of the thread `tid`. Without the scheduler's figures, it seems never to wait.
pub(super) fn usage(tid: i32, stat: &Stat) -> Usage {
    usage_of(schedule_times(tid), stat)
}

fn usage_of(times: Option<[Duration; 2]>, stat: &Stat) -> Usage {
    let nanoseconds = |time: Duration| time.as_nanos() as u64;
    let [running, queued] = times.unwrap_or([stat.own.total(), Duration::ZERO]).map(nanoseconds);
    Usage { time: now(), running, queued, kernel: nanoseconds(stat.own.system) }
}

/// What a look found.
pub(super) enum Sighting {
    Runnable(Arc<Thread>, Stat, Look),
    /// Only if they were asked for.
    Blocked(Arc<Thread>, Stat, Usage),
    Gone(Arc<Thread>),
}

/// Times are on the monotonic clock.
struct Watched {
    thread: Arc<Thread>,
    looked: u64,
    /// When its CPU time was last seen to change, and to what.
    ran: u64,
    running: u64,
}

struct Process {
    /// When its threads were last listed, and how many there were.
    listed: u64,
    size: u64,
    /// Whether it started during the run.
    is_new: bool,
}

pub(super) struct Census {
    target: Target,
    inherits: bool,
    pub tells_of_blocked: bool,
    cpus: u64,
    processes: BTreeMap<i32, Process>,
    threads: BTreeMap<i32, Watched>,
    /// The threads that this round has still to look at, each with the time planned between looks.
    queue: Vec<(i32, u64)>,
    round_start: u64,
    /// Those that were runnable at their last look.
    runnable: BTreeSet<i32>,
}

impl Census {
    pub fn new(target: &Target, inherits: bool) -> Self {
        let cpus = std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u64);
        let mut census = Self {
            target: target.clone(),
            inherits,
            tells_of_blocked: false,
            cpus,
            processes: BTreeMap::new(),
            threads: BTreeMap::new(),
            queue: Vec::new(),
            round_start: 0,
            runnable: BTreeSet::new(),
        };
        for tid in target.threads() {
            let Some((pid, stat)) = process_of(tid).zip(Stat::of_thread(tid)) else { continue };
            census.watch(pid, tid, usage(tid, &stat));
            if inherits && !matches!(target, Target::Threads(_)) {
                census.processes.insert(pid, Process { listed: now(), size: 0, is_new: false });
            }
        }
        census
    }

    /// The most threads that can be running.
    pub fn active_cpus(&self) -> u64 {
        self.cpus.min(self.threads.len() as u64).max(1)
    }

    pub fn fills_the_cpus(&self) -> bool {
        self.runnable.len() as u64 >= self.cpus
    }

    /// Whether no thread that is likely to be runnable still waits for its look.
    pub fn is_round_over(&self) -> bool {
        !self.queue.iter().any(|(tid, _)| self.runnable.contains(tid))
    }

    pub fn is_empty(&self) -> bool {
        self.threads.is_empty()
    }

    pub fn threads(&self) -> impl Iterator<Item = &Thread> {
        self.threads.values().map(|watched| &*watched.thread)
    }

    /// Forgets the CPU time so far, as that of a pause.
    pub fn settle(&self) {
        for (&tid, watched) in &self.threads {
            if let Some(stat) = Stat::of_thread(tid) {
                watched.thread.ledger().settle(usage(tid, &stat));
            }
        }
    }

    /// The processes that started during the run, and have not ended.
    pub fn survivors(&self) -> Vec<i32> {
        let new = self.processes.iter().filter(|(_, process)| process.is_new).map(|(&pid, _)| pid);
        new.filter(|&pid| crate::living_thread_name(pid).is_some()).collect()
    }

    /// The CPU time of the processes and of the children that they waited for, in nanoseconds. It
    /// has an arbitrary start, and can fall when one ends. `None` if only some threads are watched.
    pub fn cpu_time(&self) -> Option<u64> {
        if !self.inherits || matches!(self.target, Target::Threads(_)) {
            return None;
        }
        // Parents come first, so that a child that ends meanwhile is not counted twice.
        let is_launched = matches!(self.target, Target::Launched(_));
        let reaped = if is_launched { reaped_cpu_time() } else { Duration::ZERO };
        let stats = self.processes.keys().filter_map(Stat::of_process);
        let living: Duration = stats.map(|stat| stat.time_with_children()).sum();
        Some((reaped + living).as_nanos() as u64)
    }

    /// Its time counts from `usage` on.
    fn watch(&mut self, pid: i32, tid: i32, usage: Usage) {
        let ledger = Mutex::new(Ledger::new(usage));
        let thread = Arc::new(Thread {
            pid,
            tid,
            first_usage: usage,
            is_taken: AtomicBool::new(false),
            ledger,
        });
        let watched = Watched { thread, looked: usage.time, ran: now(), running: 0 };
        self.threads.insert(tid, watched);
    }

    fn list_threads(&mut self, pid: i32) {
        let threads = threads_of(pid);
        let Some(process) = self.processes.get_mut(&pid).filter(|_| !threads.is_empty()) else {
            self.processes.remove(&pid);
            return;
        };
        let since = std::mem::replace(&mut process.listed, now());
        let spacing = process.size * LISTING_SPACING;
        process.size = threads.len() as u64;
        for tid in threads {
            if !self.threads.contains_key(&tid) {
                self.watch(pid, tid, Usage { time: since, ..Usage::default() });
                self.queue.push((tid, spacing));
            }
        }
    }

    /// Stops may cost each thread the share `budget` of its CPU time.
    pub fn begin_round(&mut self, budget: f64) {
        let time = now();
        self.round_start = time;
        let is_idle = |watched: &Watched| time - watched.ran > IDLE;
        let idle = self.threads.values().filter(|watched| is_idle(watched)).count() as u64;
        let active = self.threads.len() as u64 - idle;
        for (&tid, watched) in &self.threads {
            let crowd = if is_idle(watched) { idle } else { active / self.cpus.min(8) };
            let spacing = watched.thread.ledger().spacing(budget).max(crowd * LOOK_SPACING);
            if time - watched.looked >= spacing {
                self.queue.push((tid, spacing));
            }
        }
        let is_due = |process: &Process| time - process.listed >= process.size * LISTING_SPACING;
        let due = self.processes.iter().filter(|(_, process)| is_due(process));
        for pid in Vec::from_iter(due.map(|(&pid, _)| pid)) {
            self.list_threads(pid);
        }
    }

    /// Goes on with the round, whose planned length is `period`. The state of a runnable thread is
    /// the last thing that is read, so that it has little time to change.
    pub fn next(&mut self, period: u64) -> Option<Sighting> {
        while let Some((tid, spacing)) = self.queue.pop() {
            self.runnable.remove(&tid);
            self.adopt_children(tid);
            let times = schedule_times(tid);
            let Some(stat) = Stat::of_thread(tid).filter(|stat| !self.has_ended(tid, stat)) else {
                return Some(Sighting::Gone(self.threads.remove(&tid)?.thread));
            };
            let watched = self.threads.get_mut(&tid)?;
            let usage = usage_of(times, &stat);
            let interval = usage.time - std::mem::replace(&mut watched.looked, usage.time);
            if std::mem::replace(&mut watched.running, usage.running) != usage.running {
                watched.ran = usage.time;
            }
            let is_held = self.target == Target::Launched(tid) && stat.is_before_exec;
            if stat.state == 'R' && !is_held {
                let interval = interval.min(2 * period + spacing + LATEST_LOOK);
                let look = Look { round_start: self.round_start, interval, usage, cpu: stat.cpu };
                self.runnable.insert(tid);
                return Some(Sighting::Runnable(Arc::clone(&watched.thread), stat, look));
            }
            if self.tells_of_blocked && !is_held && !stat.is_exiting {
                return Some(Sighting::Blocked(Arc::clone(&watched.thread), stat, usage));
            }
        }
        None
    }

    /// A command counts until we have waited for it, and know its CPU time. So does the first
    /// thread of a process while others run, since a listing would bring it back.
    fn has_ended(&self, tid: i32, stat: &Stat) -> bool {
        matches!(stat.state, 'Z' | 'X') && stat.threads <= 1 && self.target != Target::Launched(tid)
    }

    fn adopt_children(&mut self, tid: i32) {
        let Some(listed) = self.threads.get(&tid).filter(|_| self.inherits).map(|it| it.looked)
        else {
            return;
        };
        for pid in children_of(tid) {
            if let Entry::Vacant(entry) = self.processes.entry(pid) {
                entry.insert(Process { listed, size: 0, is_new: true });
                self.list_threads(pid);
            }
        }
    }
}
