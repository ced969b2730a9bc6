//! The signals and limits that this process was started with.
#![expect(unsafe_code, reason = "signal dispositions and masks have no safe wrapper")]

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io, mem, ptr};

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGUSR2, SIGXFSZ};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::Error;

pub(crate) const STOP_SIGNALS: [i32; 3] = [SIGINT, SIGTERM, SIGHUP];
const PROGRAM_SIGNALS: [i32; 11] = [
    SIGQUIT,
    libc::SIGABRT,
    libc::SIGUSR1,
    SIGUSR2,
    libc::SIGALRM,
    libc::SIGSTKFLT,
    libc::SIGXCPU,
    libc::SIGVTALRM,
    libc::SIGPROF,
    libc::SIGIO,
    libc::SIGPWR,
];
const RAISED_LIMITS: [Resource; 2] = [Resource::Nofile, Resource::Memlock];

/// The signals that would kill us, though they are meant for the program.
pub fn program_signals() -> impl Iterator<Item = i32> {
    // Valgrind and QEMU keep the last two for themselves.
    PROGRAM_SIGNALS.into_iter().chain(libc::SIGRTMIN()..libc::SIGRTMAX() - 1)
}

pub(crate) fn changed_signals() -> impl Iterator<Item = i32> {
    STOP_SIGNALS.into_iter().chain([SIGCHLD, SIGXFSZ]).chain(program_signals())
}

/// What this process was started with, and its children must be too.
pub struct Inherited {
    limits: [(Resource, Rlimit); 2],
    handlers: Vec<(i32, libc::sighandler_t)>,
    mask: libc::sigset_t,
}

impl Inherited {
    /// The present state. Take it before there is a `Supervisor`.
    pub fn current() -> Self {
        let limits = RAISED_LIMITS.map(|resource| (resource, getrlimit(resource)));
        // SAFETY: zeros are valid for both structs, and the calls write only through their pointers.
        unsafe {
            let handlers = changed_signals().map(|signal| {
                let mut action: libc::sigaction = mem::zeroed();
                libc::sigaction(signal, ptr::null(), &mut action);
                let is_ignored = action.sa_sigaction == libc::SIG_IGN;
                (signal, if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL })
            });
            let mut mask = mem::zeroed();
            libc::pthread_sigmask(libc::SIG_BLOCK, ptr::null(), &mut mask);
            Self { limits, handlers: handlers.collect(), mask }
        }
    }

    pub(crate) fn ignores(&self, signal: i32) -> bool {
        self.handlers.contains(&(signal, libc::SIG_IGN))
    }

    /// Notes the present state, then raises the limits and unblocks the signals.
    pub(crate) fn take_over() -> Self {
        let inherited = Self::current();
        for (resource, limit) in inherited.limits {
            // If this fails, the message for running out says what to do.
            let _ = setrlimit(resource, Rlimit { current: limit.maximum, ..limit });
        }
        // SAFETY: zeros are an empty set, and the calls touch nothing else.
        unsafe {
            let mut wanted = mem::zeroed();
            for signal in changed_signals() {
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
        exec_error(program.to_string_lossy().into_owned(), reason)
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
            for &(signal, handler) in &self.handlers {
                libc::signal(signal, handler);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask, ptr::null_mut());
        }
    }
}

/// A folder on PATH that cannot be searched makes exec deny every command that it does not find.
pub(crate) fn exec_error(command: String, reason: io::Error) -> Error {
    let lacks_it = |path: OsString| env::split_paths(&path).all(|it| !it.join(&command).is_file());
    let is_missing = match reason.kind() {
        io::ErrorKind::PermissionDenied => {
            !command.contains('/') && env::var_os("PATH").is_some_and(lacks_it)
        }
        kind => kind == io::ErrorKind::NotFound,
    };
    if is_missing { Error::CommandNotFound(command) } else { Error::Exec { command, reason } }
}
