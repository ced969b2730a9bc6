//! Held reads: a thread's memory at the moment of its sample, without stopping the thread.
//!
//! A reader on the sample's own CPU is woken by the sample, and runs in the thread's place. A CPU
//! has a reader only while its samples need more than the kernel's copy of the stack.

mod blocks;
mod proof;
mod reader;
mod signal;
mod switches;

use std::collections::HashMap;
use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};

use rustix::event::{EventfdFlags, eventfd};
use rustix::param::page_size;
use tison_format::{Header, HeldRead, Memory, Sample, Walk};
use tison_proc::Stat;

pub(crate) use self::blocks::Blocks;
use self::switches::SwitchLog;
use crate::error::During;
use crate::ring::{Ring, RingView};
use crate::sources::Sources;
use crate::system::lock;
use crate::{Clock, Error, Permissions, Refusal, now, touch_pages};

/// Reading ends after this many samples in a row for which it gained nothing.
pub(crate) const MOST_IDLE_SAMPLES: u32 = 250;
/// With no more CPUs than this, each gets a reader as soon as one needs it, since threads move.
const FEW_CPUS: usize = 16;
/// The locked memory that the threads' logs may take. Each takes two pages.
const LOG_BYTES: usize = 8 << 20;
/// The log of a thread that has needed nothing for this many nanoseconds makes room for others.
const LOG_LIFE: u64 = 2_000_000_000;

/// Follows a sample's stack, with the memory of its process for what its copy lacks.
pub type Walker = Box<dyn FnMut(&Sample, &mut dyn Memory) -> Walk + Send>;

/// Asks for the memory that the next samples of a thread need. Its last one lacked the word at the
/// address. The flag says that an interpreter runs on the thread, so that reads are sure to gain.
pub type HoldRequest = Arc<dyn Fn(i32, u64, bool) + Send + Sync>;

/// How samples are held.
pub struct Holding {
    /// Makes a walker for each reader.
    pub new_walker: Box<dyn Fn() -> Walker + Send + Sync>,
    /// The share of its CPU's time that a reader may take.
    pub budget: f64,
}

/// What holding did.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HoldStats {
    /// How often a sample woke a reader.
    pub wakes: u64,
    /// Why memory could not be read, if that happened.
    pub refusal: Option<Box<Refusal>>,
    /// Whether a reader paused because it had spent its budget.
    pub was_over_budget: bool,
    /// Whether a thread went without a log, for want of locked memory.
    pub lacked_memory: bool,
}

/// The readers of a run.
pub(crate) struct Holder {
    header: Arc<Header>,
    sources: Arc<Sources>,
    holding: Holding,
    /// In the order of the rings.
    cpus: Vec<Cpu>,
    /// By thread, each with the time of its last use.
    logs: Mutex<HashMap<i32, (Arc<SwitchLog>, u64)>>,
    reads: Mutex<Vec<HeldRead>>,
    /// An eventfd that wakes the drain, which does not poll the rings of readers.
    bell: OwnedFd,
    is_over: AtomicBool,
    wakes: AtomicU64,
    /// Those for samples with an interpreter on their stack.
    interpreted: AtomicU64,
    refusal: OnceLock<Refusal>,
    was_over_budget: AtomicBool,
    lacked_memory: AtomicBool,
}

struct Cpu {
    number: u32,
    ring: RingView,
    reader: Mutex<Option<JoinHandle<Pause>>>,
    is_listening: AtomicBool,
    pause: Mutex<Pause>,
}

/// How long a CPU stays without a reader.
#[derive(Clone, Copy, Default)]
struct Pause {
    until: u64,
    /// How many readers in a row gained nothing.
    failures: u32,
}

impl Holder {
    /// `rings` are those of `cpus`.
    pub fn new(
        header: Arc<Header>,
        sources: Arc<Sources>,
        cpus: &[u32],
        rings: &[Ring],
        holding: Holding,
    ) -> Result<Self, Error> {
        let cpu = |(&number, ring): (&u32, &Ring)| Cpu {
            number,
            ring: ring.view(),
            reader: Mutex::default(),
            is_listening: AtomicBool::default(),
            pause: Mutex::default(),
        };
        let flags = EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK;
        Ok(Self {
            header,
            sources,
            holding,
            cpus: cpus.iter().zip(rings).map(cpu).collect(),
            logs: Mutex::default(),
            reads: Mutex::default(),
            bell: eventfd(0, flags).during("create an eventfd")?,
            is_over: AtomicBool::default(),
            wakes: AtomicU64::default(),
            interpreted: AtomicU64::default(),
            refusal: OnceLock::new(),
            was_over_budget: AtomicBool::default(),
            lacked_memory: AtomicBool::default(),
        })
    }

    /// Serves a [`HoldRequest`].
    pub fn hold(self: &Arc<Self>, thread: i32, address: u64, is_interpreted: bool) {
        if let Err(error) = touch_pages(thread, &[address]) {
            if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported) {
                self.refusal.get_or_init(|| Permissions::read().ptrace_blocker(thread, &error));
            }
            return;
        }
        let Some(stat) = Stat::of_thread(thread) else { return };
        let wants_all = self.cpus.len() <= FEW_CPUS;
        for index in
            (0..self.cpus.len()).filter(|&index| wants_all || self.cpus[index].number == stat.cpu)
        {
            self.start_reader(index, thread, is_interpreted);
        }
    }

    fn start_reader(self: &Arc<Self>, index: usize, thread: i32, is_interpreted: bool) {
        let cpu = &self.cpus[index];
        let mut reader = lock(&cpu.reader);
        let mut pause = lock(&cpu.pause);
        if let Some(ended) = reader.take_if(|reader| reader.is_finished()) {
            *pause = ended.join().unwrap_or_default();
        }
        let is_rested = now() >= pause.until || (is_interpreted && pause.failures > 0);
        let may_start = is_rested && !self.is_over.load(SeqCst);
        if may_start && self.log_of(thread).is_some() && reader.is_none() {
            let holder = Arc::clone(self);
            let failures = pause.failures;
            let serve = move || reader::serve(&holder, index, failures);
            // Without the thread, stacks stay truncated, and are counted as such.
            *reader = thread::Builder::new().name("hold".into()).spawn(serve).ok();
        }
    }

    fn clock(&self) -> Clock {
        Clock::of(&self.header.events()[0].attr)
    }

    /// Opens the log if the thread has none yet.
    fn log_of(&self, thread: i32) -> Option<Arc<SwitchLog>> {
        let time = now();
        let mut logs = lock(&self.logs);
        if let Some((log, used)) = logs.get_mut(&thread) {
            *used = time;
            return Some(Arc::clone(log));
        }
        logs.retain(|_, (_, used)| *used + LOG_LIFE > time);
        let has_room = 2 * page_size() * logs.len() < LOG_BYTES;
        // Other readers go on meanwhile.
        drop(logs);
        match has_room.then(|| SwitchLog::open(thread, self.clock()))? {
            Ok(log) => {
                let mut logs = lock(&self.logs);
                Some(Arc::clone(&logs.entry(thread).or_insert((Arc::new(log), time)).0))
            }
            Err(error) => {
                self.lacked_memory.fetch_or(error.raw_os_error() == Some(libc::EPERM), SeqCst);
                None
            }
        }
    }

    fn ring_bell(&self) {
        // Adding 1 to an eventfd cannot fail before it reaches 2^64 - 1.
        let _ = rustix::io::write(&self.bell, &1_u64.to_ne_bytes());
    }

    /// Can be read when a ring that is not polled has filled, or when [`Self::watches`] changes.
    pub fn bell(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    pub fn silence_bell(&self) {
        // It fails only if it is silent.
        let _ = rustix::io::read(&self.bell, &mut [0; 8]);
    }

    /// Whether a reader tells when `ring` fills. Each sample would wake a thread that polls it.
    pub fn watches(&self, ring: usize) -> bool {
        self.cpus
            .get(ring)
            .is_some_and(|cpu| cpu.is_listening.load(SeqCst) && !cpu.ring.is_behind())
    }

    pub fn wakes(&self) -> u64 {
        self.wakes.load(SeqCst)
    }

    pub fn interpreted(&self) -> u64 {
        self.interpreted.load(SeqCst)
    }

    pub fn take_reads(&self) -> Vec<HeldRead> {
        std::mem::take(&mut *lock(&self.reads))
    }

    /// Ends the readers, and waits for them.
    pub fn finish(&self) {
        self.is_over.store(true, SeqCst);
        for cpu in &self.cpus {
            let Some(reader) = lock(&cpu.reader).take() else { continue };
            // One that is not yet listening sees the flag before it waits.
            if cpu.is_listening.load(SeqCst) {
                signal::wake(&reader);
            }
            let _ = reader.join();
        }
    }

    /// What it has done so far.
    pub fn stats(&self) -> HoldStats {
        HoldStats {
            wakes: self.wakes(),
            refusal: self.refusal.get().cloned().map(Box::new),
            was_over_budget: self.was_over_budget.load(SeqCst),
            lacked_memory: self.lacked_memory.load(SeqCst),
        }
    }
}
