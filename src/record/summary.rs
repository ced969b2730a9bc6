//! The few lines that follow a recording.

use std::path::Path;
use std::time::Duration;

use tison_capture::{Rate, Stacks};
use tison_format::AttrFlags;
use tison_profile::printable;

use super::plan::Copies;
use super::{DEFAULT_OUTPUT, Outcome};

/// Shares of time are not worth a remark in a run shorter than this.
const NOTICEABLE: Duration = Duration::from_millis(50);

impl Outcome {
    /// The size and the number of samples, in perf's words.
    pub fn headline(&self) -> String {
        let megabytes = self.written.size as f64 / f64::from(1 << 20);
        let path = self.path.to_string_lossy();
        let (path, samples) = (printable(&path), self.samples());
        format!(
            "[ tison record: Captured and wrote {megabytes:.3} MB {path} ({samples} samples) ]\n"
        )
    }

    /// What was sampled, how good the profile is, and what it cannot show.
    pub fn findings(&self) -> String {
        let first = if self.samples() == 0 { self.why_empty() } else { self.quality() };
        let remarks = [
            self.losses(),
            self.cut_stacks(),
            self.truncation(),
            self.throttling(),
            self.hidden_kernel(),
            self.short_threads(),
            self.waiting(),
        ];
        let lines = [self.settings(), first].into_iter().chain(remarks.into_iter().flatten());
        lines.chain(self.notes.clone()).map(|line| format!("  {}\n", printable(&line))).collect()
    }

    /// The command to type next, if there is anything to look at.
    pub fn next_step(&self) -> String {
        if self.samples() == 0 || self.written.unnamed_samples.is_none() {
            return String::new();
        }
        let is_default = self.path == Path::new(DEFAULT_OUTPUT);
        let input = if is_default { String::new() } else { format!(" -i {}", quoted(&self.path)) };
        match self.sampling.stacks {
            Stacks::None => format!("  Next: tison report{input}\n"),
            _ => format!("  Next: tison report{input}, or tison flamegraph{input} -o cpu.svg\n"),
        }
    }

    fn settings(&self) -> String {
        let names: Vec<_> = self.events.iter().map(|event| event.name.as_str()).collect();
        let rate = match self.sampling.rate {
            Rate::Frequency(hertz) => format!("at {hertz} Hz"),
            Rate::Period(period) => format!("with a period of {period}"),
        };
        format!("Sampled {} {rate} for {}.", names.join(", "), seconds(self.duration))
    }

    fn quality(&self) -> String {
        let quality = &self.written.quality;
        let mut parts = Vec::new();
        if quality.unwound > 0 {
            let rooted = percent(quality.unwound - quality.truncated, quality.unwound);
            parts.push(format!("{rooted} of stacks reach the root"));
            if quality.inferred > 0 {
                parts.push(format!(
                    "{} have inferred frames",
                    percent(quality.inferred, quality.unwound)
                ));
            }
        } else if self.sampling.stacks == Stacks::FramePointers {
            parts.push("Stacks follow frame pointers, and may be incomplete".into());
        }
        if let Some(unnamed) = self.written.unnamed_samples {
            parts.push(format!("{} of samples have no name", percent(unnamed, quality.samples)));
        }
        parts.push(format!("{} lost", quality.lost));
        parts.join("; ") + "."
    }

    /// The CPU time between two samples, if it is known.
    fn interval(&self) -> Option<Duration> {
        let is_timed = self.events.iter().any(|event| event.attr.is_clock());
        match self.sampling.rate {
            Rate::Frequency(hertz) => Some(Duration::from_secs(1).div_f64(hertz as f64)),
            Rate::Period(period) => is_timed.then(|| Duration::from_nanos(period)),
        }
    }

    fn why_empty(&self) -> String {
        let (used, interval) = (self.time_on_cpu(), self.interval());
        // Ticks that fall in the kernel may be hidden, so a run of a few intervals can be empty too.
        match interval.filter(|&interval| used < interval.saturating_mul(10)) {
            Some(interval) => format!(
                "Too short to sample: it was on a CPU for {}, and samples are {} apart. \
                 Give it more work, or raise -F.",
                seconds(used),
                seconds(interval)
            ),
            None if self.is_kernel_hidden() => {
                "No samples: the event occurred too seldom, or only in the kernel, which was left out.".into()
            }
            None => "No samples: the event occurred too seldom. Try a smaller period with -c.".into(),
        }
    }

    fn losses(&self) -> Option<String> {
        let (lost, tally) = (self.written.quality.lost, &self.tally);
        (lost > 0).then(|| {
            format!(
                "{} of the records were lost: {} found the kernel's buffers full, and tison had no \
                 time for {}. Lower the rate.",
                percent(lost, lost + self.samples()),
                tally.overflowed,
                tally.dropped
            )
        })
    }

    fn cut_stacks(&self) -> Option<String> {
        let trimmed = self.tally.trimmed;
        (trimmed > 0).then(|| {
            format!("{trimmed} stacks were cut because tison fell behind. Lower the rate.")
        })
    }

    /// The main cause of truncated stacks, when there are enough to matter.
    fn truncation(&self) -> Option<String> {
        let quality = &self.written.quality;
        if quality.truncated * 100 <= quality.unwound || quality.truncated < 10 {
            return None;
        }
        let lost_track = quality.truncated - quality.beyond_copy - quality.too_deep;
        if quality.too_deep > lost_track.max(quality.beyond_copy) {
            let share = percent(quality.too_deep, quality.unwound);
            return Some(format!(
                "{share} of stacks have over 8000 frames, and hang under [too deep]."
            ));
        }
        if lost_track > quality.beyond_copy {
            let share = percent(lost_track, quality.unwound);
            return Some(format!(
                "{share} of stacks stop in code with neither unwind tables nor frame pointers. \
                 Build it with -fasynchronous-unwind-tables."
            ));
        }
        let cause = match self.copies {
            Copies::Extended if self.written.was_memory_refused => {
                "the program's memory may not be read. Start it under tison instead of attaching, \
                 or give tison CAP_SYS_PTRACE"
            }
            Copies::Extended => "their outer frames changed too fast to be inferred",
            Copies::Unwound => "--no-infer was given",
            Copies::Kept => "--keep-stacks infers nothing",
        };
        let share = percent(quality.beyond_copy, quality.unwound);
        Some(format!("{share} of stacks are deeper than the kernel's copy, and {cause}."))
    }

    fn throttling(&self) -> Option<String> {
        let times = self.written.quality.throttles;
        (times > 0).then(|| {
            format!("The kernel paused sampling {times} times to limit its cost. Lower the rate.")
        })
    }

    fn is_kernel_hidden(&self) -> bool {
        self.events.iter().all(|event| event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL))
    }

    fn hidden_kernel(&self) -> Option<String> {
        let time = self.cpu_time.filter(|_| self.is_kernel_hidden())?;
        let total = time.user + time.system;
        let remedy = match tison_capture::paranoid_level() {
            Some(2..) => {
                " Sampling it takes CAP_PERFMON, or kernel.perf_event_paranoid at 1 or less."
            }
            _ => "",
        };
        (total >= NOTICEABLE && time.system * 10 >= total).then(|| {
            let (time, share) = (seconds(time.system), 100.0 * time.system.div_duration_f64(total));
            format!("{share:.0}% of the CPU time ({time}) was in the kernel, which the profile cannot show.{remedy}")
        })
    }

    /// Each thread's clock starts anew on each CPU, so one that runs briefly is never sampled.
    fn short_threads(&self) -> Option<String> {
        let ([event], interval) = (&self.events[..], self.interval()?) else { return None };
        let (time, quality) = (self.cpu_time?, &self.written.quality);
        let unless = |excluded, time| {
            if event.attr.flags.contains(excluded) { Duration::ZERO } else { time }
        };
        let visible = unless(AttrFlags::EXCLUDE_USER, time.user)
            + unless(AttrFlags::EXCLUDE_KERNEL, time.system);
        let due = visible.div_duration_f64(interval);
        let share = (quality.samples + quality.lost) as f64 / due;
        let is_clear = visible >= NOTICEABLE && due >= 100.0 && quality.throttles == 0;
        (event.attr.is_clock() && is_clear && share < 0.5).then(|| {
            format!(
                "The samples cover only {:.0}% of the CPU time. Threads that run for less than {} \
                 are missed; raise -F to see them.",
                100.0 * share,
                seconds(interval)
            )
        })
    }

    /// Each source can fall short: the events when they take turns on a counter, and the CPU time
    /// when a child was not waited for.
    fn time_on_cpu(&self) -> Duration {
        let accounted = self.cpu_time.map_or(Duration::ZERO, |time| time.user + time.system);
        accounted.max(self.tally.time_running)
    }

    fn waiting(&self) -> Option<String> {
        let used = self.time_on_cpu();
        (self.duration >= NOTICEABLE && used * 2 < self.duration).then(|| {
            format!(
                "It mostly waited, asleep or for a free CPU, and ran for {} of {}. The profile cannot \
                 show the other {:.0}%.",
                seconds(used),
                seconds(self.duration),
                (100.0 * (1.0 - used.div_duration_f64(self.duration))).floor()
            )
        })
    }
}

/// Only all is 100%, and only none is 0%.
fn percent(part: u64, whole: u64) -> String {
    match part {
        0 => "0%".into(),
        _ if part == whole => "100%".into(),
        _ if part * 1000 < whole => "under 0.1%".into(),
        _ => format!("{:.1}%", (100.0 * part as f64 / whole as f64).min(99.9)),
    }
}

fn seconds(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds @ 0.1.. => format!("{seconds:.2} s"),
        seconds => format!("{:.2} ms", seconds * 1e3),
    }
}

/// `path` as a shell would need it.
fn quoted(path: &Path) -> String {
    let text = printable(&path.to_string_lossy()).into_owned();
    let is_plain = text.chars().all(|letter| letter.is_alphanumeric() || "/._-+".contains(letter));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn rounding_never_hides_the_exceptions() {
        let shares = [0, 1, 2500, 9999, 10_000].map(|part| super::percent(part, 10_000));
        assert_eq!(shares, ["0%", "under 0.1%", "25.0%", "99.9%", "100%"]);
    }
}
