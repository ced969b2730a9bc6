//! What to say of the rate of a run, and of its cost.

use std::time::Duration;

use tison_capture::{CaptureStats, LEAST_BUDGETED_LOAD, Pace, Rate, Sampling};
use tison_format::{AttrFlags, EventDesc};
use tison_views::quality::seconds;

use super::Outcome;

/// In a shorter run, starting up would pass for the cost of sampling.
const STEADY: Duration = Duration::from_millis(200);

/// The rate at which `event` was sampled, on average.
pub fn achieved(event: &EventDesc, sampling: &Sampling, stats: &CaptureStats) -> Rate {
    if !event.attr.flags.contains(AttrFlags::FREQ) {
        return Rate::Period(event.attr.sample_period);
    }
    let hertz = event.attr.sample_period as f64 * mean_level(sampling, stats).unwrap_or(1.0);
    Rate::Frequency((hertz.round() as u64).max(1))
}

/// The mean rate as a multiple of the one asked for, if that was only its limit.
fn mean_level(sampling: &Sampling, stats: &CaptureStats) -> Option<f64> {
    let is_steered = matches!(sampling.pace, Pace::Budget(_))
        || stats.control.was_lowered
        || stats.control.was_slowed;
    let steered = is_steered.then_some(stats.control.mean_level);
    stats.ptrace.as_ref().map(|ptrace| ptrace.mean_level).or(steered)
}

/// The events and their rates, as in "a, b at 997 Hz and c with a period of 1".
pub fn describe(events: &[EventDesc], sampling: &Sampling, stats: &CaptureStats) -> String {
    let rate = |event| achieved(event, sampling, stats);
    let about = if mean_level(sampling, stats).is_some() { "an average of " } else { "" };
    let alike = events
        .chunk_by(|a, b| b.attr.sample_period == 0 || a.attr.sample_period == b.attr.sample_period);
    let parts = alike.map(|events| {
        let names: Vec<_> = events.iter().map(|event| event.name.as_str()).collect();
        match rate(&events[0]) {
            Rate::Frequency(hertz) => format!("{} at {about}{hertz} Hz", names.join(", ")),
            Rate::Period(period) => format!("{} with a period of {period}", names.join(", ")),
        }
    });
    parts.collect::<Vec<_>>().join(" and ")
}

/// The summary's lines on what the run cost, and on how it was controlled.
pub fn remarks(outcome: &Outcome) -> Vec<String> {
    let Outcome { stats, finishing_time, .. } = outcome;
    let mut cost = overhead(outcome);
    if *finishing_time >= STEADY {
        cost +=
            &format!(" After the run, tison used {} of CPU time more.", seconds(*finishing_time));
    }
    let ignored = stats.control.ignored_requests.iter().map(|request| {
        format!("--control ignored `{request}`; it takes enable [EVENT], disable [EVENT], stop and ping.")
    });
    let lowered = "The default rate fell because there were many threads. -F keeps a rate.";
    let lowered = stats.control.was_lowered.then(|| lowered.into());
    [cost].into_iter().chain(lowered).chain(ignored).collect()
}

/// What the run cost, as a share of the target's CPU time.
fn overhead(outcome: &Outcome) -> String {
    let Outcome { events, sampling, stats, written, .. } = outcome;
    let kernel = match stats.kernel_time(events) {
        Ok(time) => time,
        Err(error) => return format!("The overhead is unknown: {error}."),
    };
    let running = stats.time_running;
    let own = stats.control.own_time;
    let place = if stats.ptrace.is_some() { "stopped" } else { "in the kernel" };
    if running < STEADY {
        let [kernel, own] = [kernel, own].map(|time| time.as_secs_f64() * 1e3);
        return format!("Estimated overhead: {kernel:.1} ms {place}, and {own:.1} ms in tison.");
    }
    let kernel = 100.0 * kernel.min(running).div_duration_f64(running);
    let of_one_cpu = 100.0 * own.div_duration_f64(stats.control.time_on);
    let budgeted_time = running.max(stats.control.time_on.mul_f64(LEAST_BUDGETED_LOAD));
    let spent = kernel + 100.0 * own.div_duration_f64(budgeted_time);
    let own = 100.0 * own.div_duration_f64(running);
    let idle = if budgeted_time > running {
        format!(" The target mostly waited, and tison used {of_one_cpu:.1}% of one CPU.")
    } else {
        String::new()
    };
    let is_over = matches!(sampling.pace, Pace::Budget(share) if spent > 100.0 * share);
    let verdict = match (is_over, written.series.is_some()) {
        (false, _) => "",
        (true, false) => " That is over the budget; starting up weighs less in a longer run.",
        (true, true) => {
            " That is over the budget; starting up and finishing files weigh less in a longer run, \
             and with fewer files."
        }
    };
    format!(
        "Estimated overhead: {:.1}% ({kernel:.1}% {place}, {own:.1}% in tison).{idle}{verdict}",
        kernel + own
    )
}
