//! Where the time of a wall-clock profile went, in words.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Map, Value as Json, json};
use tison_profile::{StateTimes, ThreadState};

use super::{percent, seconds};

fn sum(times: &BTreeMap<ThreadState, u64>, is_counted: impl Fn(ThreadState) -> bool) -> u64 {
    let counted = times.iter().filter(|&(&state, _)| is_counted(state));
    counted.fold(0, |sum, (_, &time)| sum.saturating_add(time))
}

/// The states that have 1% of the time, the longest first.
pub fn time_by_state(times: &StateTimes) -> Option<String> {
    let whole = sum(&times.all, |_| true);
    let mut states = Vec::from_iter(times.all.iter().filter(|&(_, &time)| time >= whole / 100));
    states.sort_by_key(|&(_, time)| Reverse(time));
    let phrase = |state: ThreadState| {
        if state == ThreadState::Other { "in other waits" } else { state.phrase() }
    };
    let parts =
        states.iter().map(|&(&state, &time)| format!("{} {}", percent(time, whole), phrase(state)));
    let parts = Vec::from_iter(parts).join(", ");
    (whole > 0)
        .then(|| format!("Time of Threads: {}; {parts}", seconds(Duration::from_nanos(whole))))
}

pub(super) fn idle_threads(times: &StateTimes) -> Option<String> {
    match times.idle_threads {
        0 => None,
        1 => Some("1 thread that only waited for work is left out. --idle shows it.".into()),
        count => Some(format!(
            "{count} threads that only waited for work are left out. --idle shows them."
        )),
    }
}

pub(super) fn uncaught(times: &StateTimes) -> Option<String> {
    let whole = sum(&times.all, |_| true);
    let blocked = sum(&times.all, ThreadState::is_blocked);
    let of = |state| sum(&times.uncaught, |own| own == state);
    let mut sentences = Vec::new();
    let part = sum(&times.uncaught, ThreadState::is_blocked);
    if part > blocked / 50 && part > whole / 100 {
        sentences.push(format!("{} of the blocked time has no stack.", percent(part, blocked)));
    }
    if of(ThreadState::Kernel) > whole / 10 {
        sentences.push(format!(
            "{} of the time was in the kernel, which hides its stacks from this user. `--sampler \
             ptrace` shows the system calls that it was in.",
            percent(of(ThreadState::Kernel), whole)
        ));
    }
    if let part @ 1.. = of(ThreadState::Unknown) {
        let share = percent(part, whole);
        sentences.push(format!(
            "The state is unknown for {share} of the time, since records were lost."
        ));
    }
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

pub(super) fn json(times: &StateTimes) -> Json {
    let state = |(state, &time): (&ThreadState, &u64)| {
        let uncaught = times.uncaught.get(state).copied().unwrap_or(0);
        (state.name().into(), json!({"period": time, "without_stack": uncaught}))
    };
    let states: Map<_, _> = times.all.iter().map(state).collect();
    if states.is_empty() { Json::Null } else { states.into() }
}
