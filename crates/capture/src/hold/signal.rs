//! Waking one thread at each sample, for as long as it wants.
//!
//! An event's wake-ups are fixed when it is opened, and would cost programs that need no reader.
//! `O_ASYNC` can be switched at any time, reaches inherited copies, and signals each sample.
#![expect(unsafe_code, reason = "signals to one thread have no safe wrapper")]

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::{io, ptr};

use rustix::fs::{OFlags, fcntl_setfl};

use crate::Counter;

const F_SETOWN_EX: i32 = 15;
const F_OWNER_TID: i32 = 0;

/// The calling thread has blocked SIGIO, which would otherwise end the process.
pub(super) struct Listener(libc::sigset_t);

impl Listener {
    pub fn new() -> Self {
        let mut set = MaybeUninit::uninit();
        // SAFETY: the first call fills the set, and the others use nothing else.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            libc::sigaddset(set.as_mut_ptr(), libc::SIGIO);
            libc::pthread_sigmask(libc::SIG_BLOCK, set.as_ptr(), ptr::null_mut());
            Self(set.assume_init())
        }
    }

    /// Has each sample of `counter` signal the calling thread.
    pub fn subscribe(&self, counter: &Counter) -> io::Result<()> {
        let owner = [F_OWNER_TID, rustix::thread::gettid().as_raw_pid()];
        // SAFETY: the kernel only reads the two numbers, which are a `struct f_owner_ex`.
        if unsafe { libc::fcntl(counter.as_fd().as_raw_fd(), F_SETOWN_EX, owner.as_ptr()) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(fcntl_setfl(counter, OFlags::ASYNC)?)
    }

    pub fn unsubscribe(&self, counter: &Counter) {
        // Taking the flag away cannot fail.
        let _ = fcntl_setfl(counter, OFlags::empty());
    }

    /// It has no timeout, since setting a timer would lengthen each hold.
    pub fn wait(&self) {
        // SAFETY: the set is only read, and nothing is written.
        unsafe { libc::sigwaitinfo(&raw const self.0, ptr::null_mut()) };
    }
}

/// Ends a wait of `thread`, which must have made a [`Listener`].
pub(super) fn wake<T>(thread: &JoinHandle<T>) {
    // SAFETY: a thread's id is valid until it is joined.
    unsafe { libc::pthread_kill(thread.as_pthread_t() as _, libc::SIGIO) };
}
