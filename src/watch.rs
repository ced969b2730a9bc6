//! Waiting for a measured command, and ending it.

use std::os::fd::BorrowedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::Signal;
use tison_capture::{Child, Exit, Supervisor, Wake};

/// Ctrl-C reaches the command too, which gets this long to end in its own way before SIGTERM.
const GRACE_AFTER_INTERRUPT: Duration = Duration::from_millis(500);

/// What a shell makes of `status`: the code, or 128 plus the fatal signal.
pub fn shell_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    ExitCode::from(code.unwrap_or(0) as u8)
}

/// The command, if there is one, and what has happened to it and to us.
pub struct Watch<'a> {
    pub supervisor: &'a Supervisor,
    pub child: Option<Child>,
    pub signal: Option<i32>,
    pub exit: Option<Exit>,
}

impl<'a> Watch<'a> {
    pub fn new(supervisor: &'a Supervisor, child: Option<Child>) -> Self {
        Self { supervisor, child, signal: None, exit: None }
    }

    pub fn wait(
        &mut self,
        descriptor: Option<BorrowedFd>,
        deadline: Option<Instant>,
    ) -> Result<()> {
        match self.supervisor.wait(self.child.as_mut(), descriptor, deadline)? {
            Wake::Exited(exit) => self.exit = Some(exit),
            Wake::Signal(signal) => self.signal = Some(signal),
            Wake::Ready | Wake::Deadline => {}
        }
        Ok(())
    }

    /// Sees the command to its end, and gives the status to pass on. A command that is not the
    /// target is a timer.
    pub fn conclude(&mut self, is_target: bool) -> Result<ExitStatus> {
        let is_timer_cut_short = !is_target && self.exit.is_none();
        while self.child.is_some() && self.exit.is_none() {
            if self.signal == Some(Signal::INT.as_raw()) {
                self.wait(None, Some(Instant::now() + GRACE_AFTER_INTERRUPT))?;
            }
            if self.signal.is_some() || !is_target {
                self.child.iter().for_each(Child::terminate);
            }
            self.wait(None, None)?;
        }
        Ok(match self.exit {
            Some(exit) if !is_timer_cut_short => exit.status,
            _ => ExitStatus::from_raw(self.signal.unwrap_or(0)),
        })
    }
}
