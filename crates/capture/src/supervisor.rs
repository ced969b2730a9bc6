//! This process's signals and limits while it measures.
#![expect(unsafe_code, reason = "signal dispositions and masks have no safe wrapper")]

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering};
use std::time::Instant;

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR2, SIGXFSZ};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{
    DumpableBehavior, Signal, set_dumpable_behavior, set_parent_process_death_signal, setsid,
};
use signal_hook::flag;

use crate::child::{Delivery, redirect};
use crate::error::During;
use crate::inherited::{Inherited, STOP_SIGNALS, changed_signals};
use crate::relay::Relay;
use crate::{Child, Error, Exit, HeldChild, now};

/// Why [`Supervisor::wait`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// The child ended.
    Exited(Exit),
    /// A signal asks us to stop. The child, if one was given, has had it.
    Signal(i32),
    /// The descriptor can be read, or was closed at its other end.
    Ready,
    /// The deadline has passed.
    Deadline,
}

/// The last time that one signal came.
#[derive(Default)]
struct Arrival {
    /// 0 once it has been dealt with.
    time: AtomicU64,
    /// The process that sent it, or 0 for the kernel.
    sender: AtomicI32,
}

/// While it lives, signals to stop are reported instead of killing the process, however many come.
/// Afterwards they kill it again, so a process makes only one.
///
/// Those are SIGINT, SIGTERM and SIGHUP, and SIGQUIT when there is no child. Other signals are the
/// child's, and so is a SIGINT that it got too, as from Ctrl-C: it may well go on after one.
pub struct Supervisor {
    inherited: Inherited,
    alarm: UnixStream,
    arrivals: Vec<(i32, Arc<Arrival>)>,
    keeps_usr2: AtomicBool,
    was_interrupted: AtomicBool,
    is_over: Arc<AtomicBool>,
}

impl Supervisor {
    /// Catches the signals, and raises the soft limits on open files and locked memory.
    pub fn new() -> Result<Self, Error> {
        let inherited = Inherited::take_over();
        let (alarm, bell) = UnixStream::pair().during("create a socket pair")?;
        let mut supervisor = Self {
            inherited,
            alarm,
            arrivals: Vec::new(),
            keeps_usr2: AtomicBool::new(false),
            was_interrupted: AtomicBool::new(false),
            is_over: Arc::default(),
        };
        supervisor.catch_signals(bell).during("catch signals")?;
        Ok(supervisor)
    }

    fn catch_signals(&mut self, bell: UnixStream) -> io::Result<()> {
        bell.set_nonblocking(true)?;
        let bell = Arc::new(bell);
        for signal in changed_signals() {
            // nohup means it. An ignored SIGINT only means that a script put us in the background,
            // and such a script stops us with `kill -INT`.
            if self.inherited.ignores(signal) && !matches!(signal, SIGINT | SIGCHLD) {
                continue;
            }
            if STOP_SIGNALS.contains(&signal) || signal == SIGQUIT {
                flag::register_conditional_default(signal, Arc::clone(&self.is_over))?;
            }
            let arrival = Arc::new(Arrival::default());
            // SIGCHLD only wakes us, and SIGXFSZ is caught so that the write fails instead.
            if !matches!(signal, SIGCHLD | SIGXFSZ) {
                self.arrivals.push((signal, Arc::clone(&arrival)));
            }
            let bell = Arc::clone(&bell);
            let note = move |info: &libc::siginfo_t| {
                let is_from_process = matches!(info.si_code, libc::SI_USER | libc::SI_QUEUE);
                // SAFETY: the kernel fills in the sender for those two codes.
                let sender = if is_from_process { unsafe { info.si_pid() } } else { 0 };
                arrival.sender.store(sender, Ordering::SeqCst);
                arrival.time.store(now(), Ordering::SeqCst);
                let _ = rustix::io::write(&*bell, &[0]);
            };
            // SAFETY: reading the clock, atomic stores and a write are all safe in a handler.
            unsafe { signal_hook_registry::register_sigaction(signal, note) }?;
        }
        // Each sample through ptrace stops a thread, which must not wake us.
        // SAFETY: zeros are a valid action, and the handler stays as it is.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(SIGCHLD, std::ptr::null(), &mut action);
            action.sa_flags |= libc::SA_NOCLDSTOP;
            libc::sigaction(SIGCHLD, &action, std::ptr::null_mut());
        }
        Ok(())
    }

    /// Sets `raised` whenever one of `signals` comes from now on, except a SIGHUP or a SIGTERM
    /// that was ignored at the start.
    pub fn flag_on(&self, signals: &[i32], raised: &Arc<AtomicBool>) -> Result<(), Error> {
        for &signal in signals {
            if !(matches!(signal, SIGHUP | SIGTERM) && self.inherited.ignores(signal)) {
                flag::register(signal, Arc::clone(raised)).during("catch signals")?;
            }
        }
        Ok(())
    }

    /// From now on SIGUSR2 is a request to this process, and is not passed on.
    pub fn keep_usr2(&self) {
        self.keeps_usr2.store(true, Ordering::SeqCst);
    }

    /// Forks a process for `command`, with the limits and signals that we started with. Without
    /// `keeps_stdout`, what it prints goes to standard error.
    pub fn hold(&self, command: &[OsString], keeps_stdout: bool) -> Result<HeldChild, Error> {
        HeldChild::fork(command, &self.inherited, Relay::new(command, false), || {
            if !keeps_stdout {
                redirect(libc::STDOUT_FILENO, io::stderr().as_fd());
            }
        })
    }

    /// As [`Self::hold`], for a command that must leave the terminal alone. It leads a session of
    /// its own, has `streams` as its standard three, and is killed when the calling thread ends.
    pub fn hold_apart(
        &self,
        command: &[OsString],
        streams: [BorrowedFd; 3],
    ) -> Result<HeldChild, Error> {
        HeldChild::fork(command, &self.inherited, Relay::new(command, true), || {
            // Neither can fail in a process that has just been forked.
            let _ = (setsid(), set_parent_process_death_signal(Some(Signal::KILL)));
            (0..).zip(streams).for_each(|(stream, file)| redirect(stream, file));
        })
    }

    /// A signal to stop that has come, and has not yet been reported. No child is told of it.
    pub fn take_signal(&self) -> Option<i32> {
        self.take_one_of(&STOP_SIGNALS)
    }

    /// Whether a SIGINT was left to a child. No further command should start after that.
    pub fn was_interrupted(&self) -> bool {
        self.was_interrupted.load(Ordering::SeqCst)
    }

    /// A signal after which no further command may start. Ctrl-C may have ended the last one before
    /// we heard of it, or that command may have dealt with it.
    pub fn signal_between_runs(&self) -> Option<i32> {
        self.take_signal().or(self.was_interrupted().then_some(SIGINT))
    }

    fn take_one_of(&self, signals: &[i32]) -> Option<i32> {
        let mut arrivals = self.arrivals.iter().filter(|(signal, _)| signals.contains(signal));
        let (signal, _) = arrivals.find(|(_, last)| last.time.swap(0, Ordering::SeqCst) != 0)?;
        Some(*signal)
    }

    /// Sees that `child` has the signals that have come, up to one that asks us to stop.
    fn relay_signals(&self, child: &mut Child) -> Option<i32> {
        for &(signal, ref arrival) in &self.arrivals {
            let time = arrival.time.swap(0, Ordering::SeqCst);
            if time == 0 || (signal == SIGUSR2 && self.keeps_usr2.load(Ordering::SeqCst)) {
                continue;
            }
            let asks_to_stop = STOP_SIGNALS.contains(&signal);
            // A command that signals its parent, as to say that it is ready, does not mean itself.
            if !asks_to_stop && arrival.sender.load(Ordering::SeqCst) == child.pid {
                continue;
            }
            let delivery = child.relay(signal, time, asks_to_stop);
            if signal == SIGINT && delivery == Delivery::BySender {
                self.was_interrupted.fetch_or(!self.inherited.ignores(SIGINT), Ordering::SeqCst);
            } else if asks_to_stop {
                child.was_told_to_end |= delivery != Delivery::None;
                return Some(signal);
            }
        }
        None
    }

    /// Sleeps until a signal to stop comes, or one of the given things happens.
    pub fn wait(
        &self,
        mut child: Option<&mut Child>,
        descriptor: Option<BorrowedFd>,
        deadline: Option<Instant>,
    ) -> Result<Wake, Error> {
        let descriptors = [self.alarm.as_fd()].into_iter().chain(descriptor);
        let mut polled: Vec<_> =
            descriptors.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        loop {
            if let Some(child) = &mut child
                && let Some(exit) = child.try_wait().during("wait for the command")?
            {
                return Ok(Wake::Exited(exit));
            }
            let signal = match &mut child {
                Some(child) => self.relay_signals(child),
                None => self.take_signal().or_else(|| self.take_one_of(&[SIGQUIT])),
            };
            if let Some(signal) = signal {
                return Ok(Wake::Signal(signal));
            }
            if polled.get(1).is_some_and(|other| !other.revents().is_empty()) {
                return Ok(Wake::Ready);
            }
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            match poll(&mut polled, left.and_then(|left| Timespec::try_from(left).ok()).as_ref()) {
                Ok(0) => return Ok(Wake::Deadline),
                Ok(_) if !polled[0].revents().is_empty() => {
                    rustix::io::read(&self.alarm, &mut [0_u8; 64]).during("wait for signals")?;
                }
                Ok(_) | Err(Errno::INTR) => {}
                Err(errno) => return Err(errno).during("wait for signals"),
            }
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::SeqCst);
    }
}

/// Makes a write past the limit on file size fail, where it would kill this process.
pub fn survive_file_size_limit() {
    // Without the handler, the limit has its usual effect.
    let _ = flag::register(SIGXFSZ, Arc::default());
}

/// Ends this process as `signal` would, so that a shell sees what happened to the child.
pub fn die_of(signal: i32) -> ! {
    // Our core file would replace the child's.
    let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
    // SAFETY: the default disposition runs none of our code.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    // A blocked signal does not kill, and none that it sends itself kills a container's first process.
    std::process::exit(128 + signal)
}
