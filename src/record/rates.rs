//! How often to sample, and what to say of that and of its cost afterwards.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tison_capture::{
    LEAST_BUDGETED_LOAD, Pace, Rate, SHORTEST_CLOCK_PERIOD, Sampling, Stacks, Tally,
};
use tison_events::Group;
use tison_format::{AttrFlags, EventDesc};
use tison_views::quality::seconds;

use super::Outcome;
use super::options::{Frequency, Options};

/// Primes, so that sampling does not fall into step with a program's own timers.
const FLAT_HERTZ: u64 = 3989;
const UNWINDING_HERTZ: u64 = 997;
const LIMIT: &str = "kernel.perf_event_max_sample_rate";
/// In a shorter run, starting up would pass for the cost of sampling.
const STEADY: Duration = Duration::from_millis(200);

pub fn choose(options: &Options, stacks: Stacks, notes: &mut Vec<String>) -> Result<(Rate, Pace)> {
    if let Some(period) = options.period {
        return Ok((Rate::Period(period), Pace::Exact));
    }
    let wanted = match (options.frequency, stacks) {
        (Some(Frequency::Hertz(hertz)), _) => hertz,
        (Some(Frequency::Highest), _) => tison_capture::highest_frequency()
            .with_context(|| format!("cannot read {LIMIT}; give -F a number"))?,
        (None, Stacks::Copied { .. }) => UNWINDING_HERTZ,
        (None, _) => FLAT_HERTZ,
    };
    let hertz = within_limit(wanted, options.sample.strict_freq, notes)?;
    let pace = match options.sample.overhead {
        Some(share) => Pace::Budget(share),
        None if options.sample.strict_freq => Pace::Exact,
        None if options.frequency.is_none() || is_round(hertz) => Pace::Varied,
        None => Pace::Exact,
    };
    Ok((Rate::Frequency(hertz), pace))
}

pub fn within_limit(wanted: u64, is_strict: bool, notes: &mut Vec<String>) -> Result<u64> {
    let hertz = tison_capture::highest_frequency().map_or(wanted, |highest| wanted.min(highest));
    if hertz < wanted {
        ensure!(!is_strict, "{wanted} Hz is above {LIMIT}, which is {hertz}; lower the rate");
        notes.push(format!(
            "The rate was lowered from {wanted} Hz to {hertz} Hz, which is {LIMIT}."
        ));
    }
    Ok(hertz)
}

/// Whether programs are likely to have timers at this frequency, or at a fraction of it.
fn is_round(hertz: u64) -> bool {
    hertz.is_multiple_of(5) || hertz.is_multiple_of(12) || hertz.is_power_of_two()
}

/// Refuses rates that cannot be had, and warns of those that may keep step with the program.
pub fn check(groups: &[Group], sampling: &Sampling, notes: &mut Vec<String>) -> Result<()> {
    let samplers = groups.iter().flat_map(|group| match group[0].samples_group {
        true => &group[..1],
        false => group,
    });
    for event in samplers {
        let (name, rate) = (&event.name, sampling.for_event(event).rate);
        ensure!(
            matches!(rate, Rate::Frequency(_)) || !matches!(sampling.pace, Pace::Budget(_)),
            "--overhead steers a frequency, but {name} is sampled by count; add -F, or drop its period"
        );
        let risks_lockstep = match rate {
            _ if !event.attr.is_clock() => false,
            Rate::Frequency(hertz) => {
                let is_limit = tison_capture::highest_frequency() == Some(hertz);
                is_round(hertz) && !is_limit && !sampling.changes_rate_of(event)
            }
            Rate::Period(period) => {
                ensure!(
                    period >= SHORTEST_CLOCK_PERIOD,
                    "-c {period} is too short for {name}, which counts nanoseconds and fires at most \
                     once in {SHORTEST_CLOCK_PERIOD}; -c 1000003 samples about once a millisecond"
                );
                period.is_multiple_of(SHORTEST_CLOCK_PERIOD)
            }
        };
        if risks_lockstep {
            notes.push(format!(
                "A round, fixed rate can keep step with the program's own timers, and then gives a \
                 false profile. Prefer a prime for {name}, such as -F 997."
            ));
        }
    }
    Ok(())
}

/// The rate at which `event` was sampled, on average.
pub fn achieved(event: &EventDesc, sampling: &Sampling, tally: &Tally) -> Rate {
    match (event.attr.flags.contains(AttrFlags::FREQ), event.attr.sample_period, sampling.pace) {
        (true, hertz, Pace::Budget(_)) => {
            Rate::Frequency(((hertz as f64 * tally.course.mean_gear).round() as u64).max(1))
        }
        (true, hertz, _) => Rate::Frequency(hertz),
        (false, period, _) => Rate::Period(period),
    }
}

/// The events and their rates, as in "a, b at 997 Hz and c with a period of 1".
pub fn describe(events: &[EventDesc], sampling: &Sampling, tally: &Tally) -> String {
    let rate = |event| achieved(event, sampling, tally);
    let about = if matches!(sampling.pace, Pace::Budget(_)) { "an average of " } else { "" };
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
    let Outcome { tally, finishing_time, .. } = outcome;
    let mut cost = overhead(outcome);
    if *finishing_time >= STEADY {
        cost +=
            &format!(" After the run, tison used {} of CPU time more.", seconds(*finishing_time));
    }
    let ignored = tally.course.ignored_requests.iter().map(|request| {
        format!("--control ignored `{request}`; it takes enable [EVENT], disable [EVENT], stop and ping.")
    });
    [cost].into_iter().chain(ignored).collect()
}

/// What the run cost, as a share of the target's CPU time.
fn overhead(outcome: &Outcome) -> String {
    let Outcome { events, sampling, tally, written, .. } = outcome;
    let kernel = match tally.kernel_time(events) {
        Ok(time) => time,
        Err(error) => return format!("The overhead is unknown: {error}."),
    };
    let (running, own) = (tally.time_running, tally.course.own_time);
    if running < STEADY {
        let [kernel, own] = [kernel, own].map(|time| time.as_secs_f64() * 1e3);
        return format!(
            "Estimated overhead: {kernel:.1} ms in the kernel, and {own:.1} ms in tison."
        );
    }
    let kernel = 100.0 * kernel.min(running).div_duration_f64(running);
    let of_one_cpu = 100.0 * own.div_duration_f64(tally.course.time_on);
    let budgeted_time = running.max(tally.course.time_on.mul_f64(LEAST_BUDGETED_LOAD));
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
        "Estimated overhead: {:.1}% ({kernel:.1}% in the kernel, {own:.1}% in tison).{idle}{verdict}",
        kernel + own
    )
}
