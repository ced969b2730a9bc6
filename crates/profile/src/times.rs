//! How much of the elapsed time of a rank or a thread its samples can show.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{Event, EventId, Profile, Quality, Row, Unit, Weight};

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
    pub fn of_quality(quality: &Quality) -> Self {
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

    /// Those of one recording. `span` has the times of its first and last sample, if the profile
    /// has all samples. It and a clock's samples stand in for what the recorder did not measure.
    pub fn of_recording(profile: &Profile, span: Option<(u64, u64)>) -> Self {
        let mut times = Self::of_quality(&profile.quality);
        let Some((first, last)) = span else { return times };
        times.elapsed = times.elapsed.or(Some(Duration::from_nanos(last.saturating_sub(first))));
        let mut events = profile.events.iter();
        let clock = events.find(|(_, it)| it.unit == Unit::Nanoseconds && it.core_type.is_none());
        let sampled = clock.map(|(id, _)| Duration::from_nanos(profile.total(id).period));
        times.visible = times.visible.or(sampled);
        times.busiest_thread =
            times.visible.zip(busiest_share(profile)).map(|(time, share)| time.mul_f64(share));
        times
    }

    /// Those of a thread that has `rows`, in a process that has these times and `all` of the event.
    /// Recorders measure kernel time and waiting only for the whole process.
    pub(crate) fn of_thread(
        self,
        profile: &Profile,
        event: EventId,
        rows: &[&Row],
        all: u64,
    ) -> Self {
        let own = rows.iter().fold(0, |sum: u64, row| sum.saturating_add(row.weight.period));
        let event = &profile.events[event];
        let visible = if event.unit == Unit::Nanoseconds {
            Some(Duration::from_nanos(own))
        } else if event.name.contains("cycles") {
            self.visible.map(|visible| visible.mul_f64((own as f64 / all.max(1) as f64).min(1.0)))
        } else {
            None
        };
        Self { elapsed: self.elapsed, visible, ..Self::default() }
    }

    /// The time that was hidden in the kernel or spent off the CPU.
    pub fn unseen(&self) -> Option<Duration> {
        if self.hidden_kernel.is_none() && self.off_cpu.is_none() {
            // Threads that ran at once for longer than the run tell nothing of their waiting.
            return self.elapsed?.checked_sub(self.visible?);
        }
        Some(
            self.hidden_kernel.unwrap_or_default().saturating_add(self.off_cpu.unwrap_or_default()),
        )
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

/// The share of the busiest thread in the samples of time or of cycles.
fn busiest_share(profile: &Profile) -> Option<f64> {
    let is_time = |event: &Event| event.unit == Unit::Nanoseconds || event.name.contains("cycles");
    let (_, first) = profile.events.iter().find(|(_, event)| is_time(event))?;
    let mut threads = BTreeMap::<i32, Weight>::new();
    for row in &profile.rows {
        let event = &profile.events[row.event];
        if is_time(event) && event.unit == first.unit {
            *threads.entry(profile.threads[row.thread].tid).or_default() += row.weight;
        }
    }
    let most = threads.values().map(|weight| weight.period).max()?;
    let all: Weight = threads.into_values().sum();
    Some(most as f64 / all.period.max(1) as f64)
}
