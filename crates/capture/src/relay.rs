//! Seeing to it that a command gets each signal once: from its sender, or else from us.

use std::ffi::OsString;
use std::fs;
use std::time::Duration;

use libc::{SIGINT, SIGTERM, SIGXCPU};
use rustix::process::{Pid, Resource, getpgid, getpgrp, getrlimit};
use tison_proc::{signal_set, status_of};

use crate::now;
use crate::witness::{ONE_SENDING, Witness};

/// These catch SIGINT only to put it off until their present command has ended.
const SHELLS: [&str; 6] = ["sh", "ash", "dash", "bash", "ksh", "busybox"];

/// The way of signals to one command.
#[derive(Debug)]
pub(crate) struct Relay {
    /// Without one, every signal is taken to be for us alone.
    witness: Option<Witness>,
    /// Whether the command leads a session of its own.
    is_apart: bool,
    /// Signals from before this time are not the command's.
    pub since: u64,
    /// The signals that the witness has seen, and when it last said so.
    seen: Vec<(i32, u64)>,
}

impl Relay {
    /// Make it just before the command's process.
    pub fn new(command: &[OsString], is_apart: bool) -> Self {
        Self {
            witness: Witness::start(command, is_apart),
            is_apart,
            since: now(),
            seen: Vec::new(),
        }
    }

    /// Whether the sender of `signal`, which came at `time`, sent it to the process `pid` too.
    pub fn has_reached(&mut self, pid: i32, signal: i32, time: u64) -> bool {
        // Signals that come together wait together.
        let wait = ONE_SENDING.saturating_sub(Duration::from_nanos(now().saturating_sub(time)));
        match self.witness.as_mut().and_then(|witness| witness.has_seen(signal, wait)) {
            Some(true) => {
                self.seen.retain(|&(earlier, _)| earlier != signal);
                self.seen.push((signal, now()));
            }
            Some(false) => {}
            None => self.witness = None,
        }
        // `timeout` signals us and then the group, so we get two for the command's one.
        let margin = ONE_SENDING.as_nanos() as u64;
        let was_seen = self.seen.iter().any(|&(seen, at)| seen == signal && time <= at + margin);
        let has_left_group = getpgid(Pid::from_raw(pid)).is_ok_and(|group| group != getpgrp());
        was_seen && (self.is_apart || !has_left_group)
    }

    /// Sends `signal` to the command, or to its group if it is apart. It must not have been waited for.
    #[expect(unsafe_code, reason = "rustix has no safe name for a real-time signal")]
    pub fn send(&self, pid: i32, signal: i32) {
        let target = if self.is_apart { -pid } else { pid };
        // SAFETY: this touches no memory. A command that changed its user refuses the signal, and
        // can only be waited for.
        unsafe { libc::kill(target, signal) };
    }

    /// What the process `pid` gets for a `signal` that came to us alone. One that `asks_to_stop`
    /// becomes SIGTERM, as in perf, unless the command has a handler for it.
    pub fn translate(&self, pid: i32, signal: i32, asks_to_stop: bool) -> Option<i32> {
        let may_be_our_limit = signal == SIGXCPU && getrlimit(Resource::Cpu).current.is_some();
        if may_be_our_limit {
            return None;
        }
        if !asks_to_stop {
            return Some(signal);
        }
        let is_put_off = signal == SIGINT && !self.is_apart && is_shell(pid);
        Some(if handles(pid, signal) && !is_put_off { signal } else { SIGTERM })
    }
}

/// A program that blocks a signal takes it from `sigwait` or a signalfd.
fn handles(pid: i32, signal: i32) -> bool {
    let status = status_of(pid).unwrap_or_default();
    (signal_set(&status, "SigCgt") | signal_set(&status, "SigBlk")) >> (signal - 1) & 1 == 1
}

fn is_shell(pid: i32) -> bool {
    let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
    SHELLS.iter().any(|shell| program.ends_with(shell))
}
