//! This process's signals and limits while it measures.
#![expect(unsafe_code, reason = "signal dispositions and masks have no safe wrapper")]

use std::ffi::OsString;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Instant;
use std::{io, mem, ptr};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGXFSZ};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{
    DumpableBehavior, Resource, Rlimit, Signal, getrlimit, set_dumpable_behavior,
    set_parent_process_death_signal, setrlimit, setsid,
};
use signal_hook::{flag, low_level};

use crate::child::redirect;
use crate::error::During;
use crate::{Child, Error, Exit, HeldChild};

const CHANGED_SIGNALS: [i32; 5] = [SIGINT, SIGTERM, SIGHUP, SIGCHLD, SIGXFSZ];
const RAISED_LIMITS: [Resource; 2] = [Resource::Nofile, Resource::Memlock];

/// What this process was started with, and its children must be too.
pub struct Inherited {
    limits: [(Resource, Rlimit); 2],
    handlers: [(i32, libc::sighandler_t); 5],
    mask: libc::sigset_t,
}

impl Inherited {
    /// The present state. Take it before there is a [`Supervisor`].
    pub fn current() -> Self {
        let limits = RAISED_LIMITS.map(|resource| (resource, getrlimit(resource)));
        // SAFETY: zeros are valid for both structs, and the calls write only through their pointers.
        unsafe {
            let handlers = CHANGED_SIGNALS.map(|signal| {
                let mut action: libc::sigaction = mem::zeroed();
                libc::sigaction(signal, ptr::null(), &mut action);
                let is_ignored = action.sa_sigaction == libc::SIG_IGN;
                (signal, if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL })
            });
            let mut mask = mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut mask);
            Self { limits, handlers, mask }
        }
    }

    /// Notes the present state, then raises the limits and unblocks the signals.
    fn take_over() -> Self {
        let inherited = Self::current();
        for (resource, limit) in inherited.limits {
            // If this fails, the message for running out says what to do.
            let _ = setrlimit(resource, Rlimit { current: limit.maximum, ..limit });
        }
        // SAFETY: zeros are an empty set, and the calls touch nothing else.
        unsafe {
            let mut wanted = mem::zeroed();
            for signal in CHANGED_SIGNALS {
                libc::sigaddset(&mut wanted, signal);
            }
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &wanted, ptr::null_mut());
        }
        inherited
    }

    /// Replaces this process with `command`, as if that had been started instead. It returns only
    /// if that fails.
    pub fn exec(&self, command: &[OsString]) -> Error {
        let Some((program, arguments)) = command.split_first() else {
            return Error::CommandNotFound(String::new());
        };
        self.restore();
        let reason = Command::new(program).args(arguments).exec();
        crate::child::exec_error(program.to_string_lossy().into_owned(), reason)
    }

    /// For a child between fork and exec: it only makes system calls.
    pub(crate) fn restore(&self) {
        for (resource, limit) in self.limits {
            // Lowering a soft limit cannot fail.
            let _ = setrlimit(resource, limit);
        }
        // SAFETY: no handler is a function, and the mask is one that the kernel gave us.
        unsafe {
            // Rust ignores SIGPIPE before main, so the original is unknown; shells leave the default.
            libc::signal(SIGPIPE, libc::SIG_DFL);
            for (signal, handler) in self.handlers {
                libc::signal(signal, handler);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask, ptr::null_mut());
        }
    }
}

/// Why [`Supervisor::wait`] returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// The child ended.
    Exited(Exit),
    /// SIGINT, SIGTERM or SIGHUP asks us to stop.
    Signal(i32),
    /// The descriptor can be read, or was closed at its other end.
    Ready,
    /// The deadline has passed.
    Deadline,
}

/// While it lives, signals to stop are reported instead of killing the process, however many come.
/// Afterwards they kill it again, so a process makes only one.
pub struct Supervisor {
    inherited: Inherited,
    alarm: UnixStream,
    signal: Arc<AtomicUsize>,
    is_over: Arc<AtomicBool>,
}

impl Supervisor {
    /// Catches the signals, and raises the soft limits on open files and locked memory.
    pub fn new() -> Result<Self, Error> {
        let inherited = Inherited::take_over();
        let (alarm, bell) = UnixStream::pair().during("create a socket pair")?;
        let supervisor = Self { inherited, alarm, signal: Arc::default(), is_over: Arc::default() };
        supervisor.catch_signals(&bell).during("catch signals")?;
        Ok(supervisor)
    }

    fn catch_signals(&self, bell: &UnixStream) -> io::Result<()> {
        for (signal, handler) in self.inherited.handlers {
            // nohup means it. An ignored SIGINT only means that a script put us in the background,
            // and such a script stops us with `kill -INT`.
            if signal == SIGHUP && handler == libc::SIG_IGN {
                continue;
            }
            // SIGXFSZ is caught only so that the write fails instead.
            if signal != SIGCHLD && signal != SIGXFSZ {
                flag::register_conditional_default(signal, Arc::clone(&self.is_over))?;
                flag::register_usize(signal, Arc::clone(&self.signal), signal as usize)?;
            }
            low_level::pipe::register(signal, bell.try_clone()?)?;
        }
        Ok(())
    }

    /// Sets `raised` whenever one of `signals` comes from now on, except a SIGHUP under nohup.
    /// Call it after [`Self::hold`], so that the child keeps its dispositions.
    pub fn flag_on(&self, signals: &[i32], raised: &Arc<AtomicBool>) -> Result<(), Error> {
        let is_nohup = self.inherited.handlers.contains(&(SIGHUP, libc::SIG_IGN));
        for &signal in signals.iter().filter(|&&signal| !(signal == SIGHUP && is_nohup)) {
            flag::register(signal, Arc::clone(raised)).during("catch signals")?;
        }
        Ok(())
    }

    /// Forks a process for `command`, with the limits and signals that we started with. Without
    /// `keeps_stdout`, what it prints goes to standard error.
    pub fn hold(&self, command: &[OsString], keeps_stdout: bool) -> Result<HeldChild, Error> {
        HeldChild::fork(command, &self.inherited, || {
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
        HeldChild::fork(command, &self.inherited, || {
            // Neither can fail in a process that has just been forked.
            let _ = (setsid(), set_parent_process_death_signal(Some(Signal::KILL)));
            (0..).zip(streams).for_each(|(stream, file)| redirect(stream, file));
        })
    }

    /// A signal to stop that has come, and has not yet been reported.
    pub fn take_signal(&self) -> Option<i32> {
        Some(self.signal.swap(0, Ordering::SeqCst) as i32).filter(|&signal| signal > 0)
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
            if let Some(signal) = self.take_signal() {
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
