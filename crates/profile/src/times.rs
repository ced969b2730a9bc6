//! How much of the elapsed time of a rank or a thread its samples can show.

use std::time::Duration;

use crate::Quality;

/// Where the elapsed time went. `None` is what the recording does not tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Times {
    /// The length of the run, or else the time from its first sample to its last.
    pub elapsed: Option<Duration>,
    /// The CPU time in which samples could be taken, in all threads together.
    pub visible: Option<Duration>,
    /// The part of that in the busiest thread.
    pub busiest_thread: Option<Duration>,
    /// The CPU time in the kernel, when the kernel was not sampled.
    pub hidden_kernel: Option<Duration>,
    /// The time by which the CPU time falls short of the elapsed time.
    pub off_cpu: Option<Duration>,
}

impl Times {
    /// What the recorder measured.
    pub(crate) fn of_quality(quality: &Quality) -> Self {
        let user = quality.hidden_kernel.map(|time| time.whole.saturating_sub(time.part));
        let running = quality.off_cpu.map(|time| time.whole.saturating_sub(time.part));
        Self {
            elapsed: quality.off_cpu.map(|time| time.whole),
            visible: user.or(running),
            busiest_thread: None,
            hidden_kernel: quality.hidden_kernel.map(|time| time.part),
            off_cpu: quality.off_cpu.map(|time| time.part),
        }
    }

    /// The time that was hidden in the kernel or spent off the CPU.
    pub fn unseen(&self) -> Option<Duration> {
        if self.hidden_kernel.is_none() && self.off_cpu.is_none() {
            // Threads that ran at once for longer than the run tell nothing of their waiting.
            return self.elapsed?.checked_sub(self.visible?);
        }
        let in_kernel = self.hidden_kernel.unwrap_or_default();
        Some(in_kernel.saturating_add(self.off_cpu.unwrap_or_default()))
    }

    /// The part of the elapsed time in which the busiest thread was not seen to run, if it is known.
    /// Threads that run at once can make up for the time in which all of them wait.
    pub(crate) fn busiest_unseen_share(&self) -> Option<f64> {
        let elapsed = self.elapsed.filter(|elapsed| !elapsed.is_zero())?;
        Some(1.0 - self.busiest_thread?.div_duration_f64(elapsed))
    }

    /// The unseen time, as a part of all time. It is 0 if none is known.
    pub(crate) fn unseen_share(&self) -> f64 {
        let unseen = self.unseen().unwrap_or_default().as_secs_f64();
        let visible = self.visible.unwrap_or_default().as_secs_f64();
        if unseen > 0.0 { unseen / (unseen + visible) } else { 0.0 }
    }
}
