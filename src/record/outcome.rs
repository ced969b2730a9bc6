//! What came of a recording.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use tison_capture::{CpuTime, Sampling, Tally};
use tison_format::EventDesc;

use super::plan::Copies;
use super::transcript::Written;

pub struct Outcome {
    pub path: PathBuf,
    /// As the kernel had them.
    pub(super) events: Vec<EventDesc>,
    pub(super) sampling: Sampling,
    pub(super) copies: Copies,
    pub(super) notes: Vec<String>,
    pub(super) written: Written,
    pub(super) tally: Tally,
    pub(super) duration: Duration,
    /// The target's, where it is known.
    pub(super) cpu_time: Option<CpuTime>,
    /// The command's status, or else the signal that stopped the recording, or else success.
    pub status: ExitStatus,
}

impl Outcome {
    pub fn samples(&self) -> u64 {
        self.written.quality.samples
    }

    /// The command's exit code. If a signal ended it, the same signal ends this process here,
    /// without running destructors.
    pub fn pass_on_status(&self) -> ExitCode {
        if let Some(signal) = self.status.signal() {
            tison_capture::die_of(signal);
        }
        ExitCode::from(self.status.code().unwrap_or(1) as u8)
    }
}
