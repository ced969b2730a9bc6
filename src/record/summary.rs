//! The few lines that follow a recording.

use std::path::Path;
use std::time::Duration;

use tison_capture::{Rate, Stacks, Tally, never_fires};
use tison_profile::printable;
use tison_views::quality::{self, percent, seconds};

use super::outcome::is_kernel_hidden;
use super::transcript::Written;
use super::{Outcome, rates};
use crate::input::DEFAULT_RECORDING;
use crate::output::{counted, megabytes};

impl Outcome {
    pub fn summary(&self) -> String {
        [self.headline(), self.findings(), self.next_step()].concat()
    }

    /// The size and the number of samples, in perf's words.
    pub fn headline(&self) -> String {
        let size = megabytes(self.written.size);
        let series =
            self.written.series.as_ref().map(|path| format!("{}.<timestamp>", path.display()));
        let path = series.unwrap_or_else(|| self.path.display().to_string());
        let samples = self.traced.is_none().then(|| format!(" ({} samples)", self.samples()));
        let (path, samples) = (printable(&path), samples.unwrap_or_default());
        format!("[ tison record: Captured and wrote {size} {path}{samples} ]\n")
    }

    /// What was sampled, how good the profile is, and what it cannot show.
    pub fn findings(&self) -> String {
        let own = match &self.traced {
            Some(traced) => traced.lines(&self.events[0]),
            None => self.sampling_lines(),
        };
        let lines = own.iter().chain(&self.notes).chain(&self.written.notes);
        lines.map(|line| format!("  {}\n", printable(line))).collect()
    }

    fn sampling_lines(&self) -> Vec<String> {
        let first = if self.samples() == 0 { self.why_empty() } else { self.quality() };
        let mut whole_run = self.written.quality.clone();
        self.usage.describe(&mut whole_run, &self.events);
        let remedies = quality::remedies(&whole_run).into_iter();
        let remedies = remedies.map(|(key, remedy)| match key {
            "off_cpu" => self.crowding().unwrap_or(remedy),
            // Generated code, for one, needs another remedy than a stripped file.
            "unnamed" => {
                "`tison report --stdio` tells why names are missing, for each module.".into()
            }
            _ => remedy,
        });
        let remarks = [
            self.silent_events(),
            self.losses(),
            self.cut_stacks(),
            self.uninherited(),
            self.code(),
        ];
        let cost = rates::remarks(&self.events, &self.sampling, &self.tally);
        let lines = [self.settings(), first].into_iter().chain(cost).chain(remedies);
        lines.chain(remarks.into_iter().flatten()).collect()
    }

    /// The command to type next, if there is anything to look at.
    fn next_step(&self) -> String {
        if self.is_empty() || self.written.is_stream {
            return String::new();
        }
        let is_default = self.path == Path::new(DEFAULT_RECORDING);
        let input = if is_default { String::new() } else { format!(" -i {}", quoted(&self.path)) };
        match self.sampling.stacks {
            _ if self.traced.is_some() => {
                format!("  Next: tison report{input}, or tison script{input} --call-trace\n")
            }
            Stacks::None => format!("  Next: tison report{input}\n"),
            _ => format!("  Next: tison report{input}, or tison flamegraph{input} -o cpu.svg\n"),
        }
    }

    fn settings(&self) -> String {
        let events = rates::describe(&self.events, &self.sampling, &self.tally);
        format!("Sampled {events} for {}.", seconds(self.usage.duration))
    }

    fn quality(&self) -> String {
        let quality = &self.written.quality;
        let mut parts = Vec::new();
        if quality.unwound > 0 {
            let rooted = percent(quality.unwound - quality.truncated, quality.unwound);
            parts.push(format!("{rooted} of stacks reach the root"));
        } else if self.sampling.stacks == Stacks::FramePointers {
            parts.push("Stacks follow frame pointers, and may be incomplete".into());
        }
        if let Some(unnamed) = quality.unnamed {
            parts.push(format!("{} of samples have no name", percent(unnamed, quality.samples)));
        }
        parts.push(format!("{} lost", quality.lost));
        let mut line = parts.join("; ") + ".";
        line[..1].make_ascii_uppercase();
        line
    }

    /// Whoever shares the file should know that it holds pieces of the program.
    fn code(&self) -> Option<String> {
        let Written { carried, wants_sources, is_stream, .. } = &self.written;
        if carried.functions == 0 {
            let remark = "A stream holds neither code nor sources; give -o a file.";
            return (*wants_sources && *is_stream).then(|| remark.into());
        }
        let rest = match (wants_sources, carried.sources) {
            (false, _) => " (--no-code leaves it out)".into(),
            (true, 0) => ", but no source file was found; compile with -g".into(),
            (true, count) => format!(", with {}", counted(count, "source file")),
        };
        Some(format!(
            "The code of {} is included{rest}.",
            counted(carried.functions, "hot function")
        ))
    }

    /// The CPU time between two samples, if it is known.
    fn interval(&self) -> Option<Duration> {
        let is_timed = self.events.iter().any(|event| event.attr.is_clock());
        match rates::achieved(&self.events[0], &self.sampling, &self.tally) {
            Rate::Frequency(hertz) => Some(Duration::from_secs(1).div_f64(hertz as f64)),
            Rate::Period(period) => is_timed.then(|| Duration::from_nanos(period)),
        }
    }

    fn why_empty(&self) -> String {
        if self.tally.course.time_on.is_zero() {
            return "Sampling was never switched on: the run ended before -D or --control said so."
                .into();
        }
        // A later line gives the cause.
        if self.events.iter().all(|event| never_fires(&event.attr)) || self.uninherited().is_some()
        {
            return "No samples were taken.".into();
        }
        let (used, interval) = (self.usage.time_on_cpu(), self.interval());
        // Ticks that fall in the kernel may be hidden, so a run of a few intervals can be empty too.
        match interval.filter(|&interval| used < interval.saturating_mul(10)) {
            Some(interval) => format!(
                "Too short to sample: it was on a CPU for {}, and samples are {} apart. \
                 Give it more work, or raise -F.",
                seconds(used),
                seconds(interval)
            ),
            _ if self.written.is_cut_short => "No samples were written.".into(),
            None if is_kernel_hidden(&self.events) => {
                "No samples: the event occurred too seldom, or only in the kernel, which was left out.".into()
            }
            None => "No samples: the event occurred too seldom. Try a smaller period with -c.".into(),
        }
    }

    fn crowding(&self) -> Option<String> {
        quality::crowding(self.usage.time_on_cpu(), self.usage.time_queued?, self.usage.duration)
    }

    fn silent_events(&self) -> Option<String> {
        let silent = self.events.iter().filter(|event| never_fires(&event.attr));
        let names: Vec<_> = silent.map(|event| event.name.as_str()).collect();
        (!names.is_empty()).then(|| {
            let remedy = match tison_capture::level_that_hides_kernel() {
                Some(level) => format!(
                    "At kernel.perf_event_paranoid {level}, that takes CAP_PERFMON; see `tison doctor`."
                ),
                None => "Leave out :u or --all-user.".into(),
            };
            format!("{} can be sampled only in the kernel. {remedy}", names.join(", "))
        })
    }

    /// The CPU time covers the target's children, and the events do not.
    fn uninherited(&self) -> Option<String> {
        let (all, own) = (self.usage.time_on_cpu(), self.usage.time_running);
        let is_clear = all > 2 * own + Duration::from_millis(10) && !self.written.is_cut_short;
        (!self.sampling.inherits && is_clear).then(|| {
            format!(
                "{} of the {} of CPU time was in new threads and processes, which --no-inherit \
                 leaves out.",
                seconds(all - own),
                seconds(all)
            )
        })
    }

    fn losses(&self) -> Option<String> {
        let Tally { overflowed, dropped, .. } = self.tally;
        (self.written.quality.lost > 0).then(|| {
            format!(
                "Of the lost records, {overflowed} found the kernel's buffers full, and tison had \
                 no time for {dropped}."
            )
        })
    }

    fn cut_stacks(&self) -> Option<String> {
        let trimmed = self.tally.trimmed;
        (trimmed > 0).then(|| {
            format!("{trimmed} stacks were cut because tison fell behind. Lower the rate.")
        })
    }
}

/// `path` as a shell would need it.
pub fn quoted(path: &Path) -> String {
    let text = printable(&path.to_string_lossy()).into_owned();
    let is_plain = text.chars().all(|letter| letter.is_alphanumeric() || "/._-+".contains(letter));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
