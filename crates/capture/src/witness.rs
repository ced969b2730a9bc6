//! Telling a signal that the command got too from one that was sent to this process alone.
//!
//! The kernel describes both alike. So an idle process stands beside the command, in its process
//! group and its cgroup, with every signal blocked. What is pending there has reached the command.
#![expect(unsafe_code, reason = "std cannot fork without exec, nor wait for a blocked signal")]

use std::ffi::{CStr, OsString};
use std::io::{Read, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{mem, ptr};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, setsid, waitpid};
use tison_proc::Stat;

/// `timeout`, Slurm and systemd signal one process after another, within about this time.
pub(crate) const ONE_SENDING: Duration = Duration::from_millis(250);
/// Only a witness that was stopped takes this long to answer.
const PATIENCE: Duration = Duration::from_secs(5);

const NAME: &CStr = c"signal-witness";

/// The idle process. It ends when this is dropped, or when this process ends.
#[derive(Debug)]
pub(crate) struct Witness {
    pid: Pid,
    socket: UnixStream,
}

impl Witness {
    /// With `is_apart`, it leaves our process group, as its command will.
    pub fn start(command: &[OsString], is_apart: bool) -> Option<Self> {
        let (socket, theirs) = UnixStream::pair().ok()?;
        socket.set_read_timeout(Some(PATIENCE)).ok()?;
        let arguments = Stat::of_process("self").and_then(|stat| stat.arguments);
        let command_line = command_line(command);
        // SAFETY: zeros are a valid signal set. The child neither allocates nor locks, so other
        // threads cannot wedge it.
        let pid = unsafe {
            let mut all = mem::zeroed();
            let mut previous = mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut previous);
            let pid = libc::fork();
            if pid == 0 {
                drop(socket);
                if is_apart {
                    let _ = setsid();
                }
                take_own_name(arguments, &command_line);
                close_all_but(&theirs);
                answer(&theirs);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &previous, ptr::null_mut());
            pid
        };
        Some(Self { pid: Pid::from_raw(pid.max(0))?, socket })
    }

    /// Whether `signal` has come since the last such question, or comes within `wait`.
    /// `None` if the witness is gone.
    pub fn has_seen(&mut self, signal: i32, wait: Duration) -> Option<bool> {
        let mut answer = [0];
        self.socket.write_all(&[signal as u8, wait.min(ONE_SENDING).as_millis() as u8]).ok()?;
        self.socket.read_exact(&mut answer).ok()?;
        Some(answer == [1])
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // Both can fail only if it is already gone.
        let _ = kill_process(self.pid, Signal::KILL);
        let _ = retry_on_intr(|| waitpid(Some(self.pid), WaitOptions::empty()));
    }
}

/// `pkill tison` is meant for tison alone, and must not find the witness. `pkill -f app` finds tison
/// and the command, and must find the witness too.
fn command_line(command: &[OsString]) -> Vec<u8> {
    let words = command.iter().map(|word| word.as_encoded_bytes());
    [NAME.to_bytes()].into_iter().chain(words).collect::<Vec<_>>().join(&0)
}

fn take_own_name(arguments: Option<Range<usize>>, command_line: &[u8]) {
    let _ = rustix::thread::set_name(NAME);
    let Some(arguments) = arguments.filter(|it| !it.is_empty()) else { return };
    // `tison stat` is shorter than our name, which then gives way to the command.
    let excess = command_line.len().saturating_sub(arguments.len() - 1);
    let shown = &command_line[excess..];
    // SAFETY: the kernel put the arguments in writable memory, which this process no longer reads.
    unsafe {
        let start = ptr::with_exposed_provenance_mut::<u8>(arguments.start);
        start.write_bytes(0, arguments.len());
        start.copy_from(shown.as_ptr(), shown.len());
    }
}

/// A copy of a descriptor would keep a pipe open, or a recording locked.
fn close_all_but(socket: &UnixStream) {
    let kept = socket.as_raw_fd();
    // SAFETY: this process uses no other descriptor, and runs no destructor.
    unsafe {
        for lower in 0..kept {
            libc::close(lower);
        }
        // Before Linux 5.9 this fails, and the higher ones close when the command has ended.
        libc::syscall(libc::SYS_close_range, kept + 1, u32::MAX, 0);
    }
}

fn answer(socket: &UnixStream) -> ! {
    let mut question = [0_u8; 2];
    while retry_on_intr(|| rustix::io::read(socket, &mut question)) == Ok(2) {
        let signal = i32::from(question[0]);
        let has_come = take(signal, Duration::from_millis(question[1].into()));
        // Real-time signals queue up.
        while take(signal, Duration::ZERO) {}
        let _ = rustix::io::write(socket, &[u8::from(has_come)]);
    }
    // SAFETY: this ends the process without running the parent's exit handlers.
    unsafe { libc::_exit(0) }
}

/// Takes a blocked signal, if it is pending within `wait`, which is under a second.
fn take(signal: i32, wait: Duration) -> bool {
    let wait = libc::timespec { tv_sec: 0, tv_nsec: wait.subsec_nanos().into() };
    // SAFETY: zeros are an empty set, and the calls touch nothing else.
    unsafe {
        let mut wanted = mem::zeroed();
        libc::sigaddset(&mut wanted, signal);
        libc::sigtimedwait(&wanted, ptr::null_mut(), &wait) == signal
    }
}
