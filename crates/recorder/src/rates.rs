//! How often to sample.

use anyhow::{Context, Result, ensure};
use tison_capture::{Pace, Rate, SHORTEST_CLOCK_PERIOD, Sampling, Stacks};
use tison_events::Group;

use crate::{Config, Frequency, Notice};

const LIMIT: &str = "kernel.perf_event_max_sample_rate";

/// Primes, so that sampling does not fall into step with a program's own timers.
fn default_hertz(stacks: Stacks, is_for_screen: bool) -> u64 {
    match (stacks, is_for_screen) {
        (Stacks::Copied { .. }, false) => 997,
        (Stacks::Copied { .. }, true) => 499,
        (_, false) => 3989,
        (_, true) => 997,
    }
}

pub(crate) fn choose(
    config: &Config,
    stacks: Stacks,
    notices: &mut Vec<Notice>,
) -> Result<(Rate, Pace)> {
    if let Some(period) = config.period {
        return Ok((Rate::Period(period), Pace::Exact));
    }
    let wanted = match config.frequency {
        Some(Frequency::Hertz(hertz)) => hertz,
        Some(Frequency::Highest) => tison_capture::highest_frequency()
            .with_context(|| format!("cannot read {LIMIT}; give -F a number"))?,
        None => default_hertz(stacks, config.is_for_screen),
    };
    let hertz = within_limit(wanted, config.is_frequency_strict, notices)?;
    let pace = match config.overhead {
        Some(share) => Pace::Budget(share),
        None if config.is_frequency_strict => Pace::Exact,
        // Varying a prime would cost a fifth of a screen's CPU time, for little.
        None if config.frequency.is_none() && config.is_for_screen => Pace::Exact,
        None if config.frequency.is_none() || is_round(hertz) => Pace::Varied,
        None => Pace::Exact,
    };
    Ok((Rate::Frequency(hertz), pace))
}

pub(crate) fn within_limit(wanted: u64, is_strict: bool, notices: &mut Vec<Notice>) -> Result<u64> {
    let hertz = tison_capture::highest_frequency().map_or(wanted, |highest| wanted.min(highest));
    if hertz < wanted {
        ensure!(!is_strict, "{wanted} Hz is above {LIMIT}, which is {hertz}; lower the rate");
        notices.push(Notice::RateLowered { wanted, hertz });
    }
    Ok(hertz)
}

/// Whether programs are likely to have timers at this frequency, or at a fraction of it.
fn is_round(hertz: u64) -> bool {
    hertz.is_multiple_of(5) || hertz.is_multiple_of(12) || hertz.is_power_of_two()
}

/// Refuses rates that cannot be had, and warns of those that may keep step with the program.
pub(crate) fn check(
    groups: &[Group],
    sampling: &Sampling,
    notices: &mut Vec<Notice>,
) -> Result<()> {
    let samplers = groups.iter().flat_map(|group| match group[0].samples_group {
        true => &group[..1],
        false => group,
    });
    for event in samplers {
        let name = &event.name;
        let rate = sampling.for_event(event).rate;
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
            notices.push(Notice::Lockstep { event: name.clone() });
        }
    }
    Ok(())
}
