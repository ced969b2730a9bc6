//! Rates that change during a run, and the weights that must stay right.

use std::collections::{BTreeMap, BTreeSet};

use super::{figure, header_of, perfs_read, samples_in, summary};
use crate::support::{Scratch, assert_near, with_stolen_time};

struct Weighed {
    thread: u32,
    period: u64,
    function: String,
}

/// Records four threads whose cycle is exactly 1/`hertz` s, each for `milliseconds` of CPU time.
fn record_cycles(flags: &str, hertz: u32, milliseconds: u32) -> (Scratch, String, Vec<Weighed>) {
    let scratch = Scratch::new();
    scratch.compile("lockstep.c", &["-pthread"]);
    let line = format!("$TISON record -e task-clock {flags} ./lockstep {hertz} 4 {milliseconds}");
    let summary = summary(scratch.shell(&line));
    let parse = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let thread = fields[0].parse().unwrap();
        let period = fields[1].parse().unwrap();
        Weighed { thread, period, function: fields[3].into() }
    };
    let text = scratch.tison(&["script", "-G", "-F", "tid,period,ip,sym"]).success();
    let samples = text.lines().map(parse).collect();
    (scratch, summary, samples)
}

fn weight<'a>(samples: impl IntoIterator<Item = &'a Weighed>) -> f64 {
    samples.into_iter().map(|sample| sample.period as f64).sum()
}

/// The four working threads.
fn by_thread(samples: &[Weighed]) -> Vec<Vec<&Weighed>> {
    let mut threads: BTreeMap<u32, Vec<_>> = BTreeMap::new();
    samples.iter().for_each(|sample| threads.entry(sample.thread).or_default().push(sample));
    threads.retain(|_, samples| samples.iter().any(|sample| sample.function == "heavy"));
    assert_eq!(threads.len(), 4);
    threads.into_values().collect()
}

fn periods(samples: &[&Weighed]) -> usize {
    samples.iter().map(|sample| sample.period).collect::<BTreeSet<_>>().len()
}

#[test]
fn a_cycle_of_the_default_or_a_round_period_gives_a_true_profile() {
    for (flags, hertz) in [("", 3989), ("-F 4000", 4000)] {
        let ((scratch, summary, samples), stolen) =
            with_stolen_time(|| record_cycles(flags, hertz, 900));
        for thread in by_thread(&samples) {
            let of = |name| weight(thread.iter().copied().filter(|sample| sample.function == name));
            let share = of("heavy") / (of("heavy") + of("light"));
            assert!((share - 0.75).abs() < 0.05, "{flags}: {share}");
            assert_eq!(periods(&thread), 2);
        }
        assert_near(weight(&samples) / 1e9, 3.6, 0.05, stolen);
        assert!(
            summary.contains(&format!("at {hertz} Hz")) && !summary.contains("round"),
            "{summary}"
        );
        let header = header_of(&scratch);
        assert!(matches!(header.events(), [event] if event.attr.sample_period == u64::from(hertz)));
        perfs_read(&scratch, samples_in(&scratch, "perf.data"));
    }
}

#[test]
fn samples_and_losses_are_the_cpu_time_times_the_rate() {
    let ((_, summary, samples), stolen) = with_stolen_time(|| record_cycles("-F 4999", 3989, 200));
    let total = figure(&summary, " samples)") + figure(&summary, " lost.");
    assert_near(total / 4999.0, 0.8, 0.05, stolen);
    assert!(samples.iter().all(|sample| sample.period == 1_000_000_000 / 4999));
    assert!((0.05..60.0).contains(&figure(&summary, "% in the kernel")), "{summary}");
}

#[test]
fn a_budget_lowers_the_rate_of_running_threads_and_keeps_their_weights() {
    let ((_, summary, samples), stolen) =
        with_stolen_time(|| record_cycles("-F max --overhead 3", 3989, 800));
    assert!(figure(&summary, " Hz") < 30_000.0 && summary.contains("an average of"), "{summary}");
    assert!(figure(&summary, "% in the kernel") < 3.0, "{summary}");
    for thread in by_thread(&samples) {
        assert!(periods(&thread) >= 2, "{summary}");
        // What is left of a period at each rate level, on each CPU, is never sampled.
        assert_near(weight(thread) / 1e9, 0.8, 0.2, stolen);
    }
}

#[test]
fn a_round_rate_that_is_kept_gets_a_warning() {
    let scratch = Scratch::new();
    let warns = |flags: &str| {
        summary(scratch.shell(&format!("$TISON record -e task-clock {flags} true")))
            .contains("keep step")
    };
    assert!(warns("-F 1000 --strict-freq") && warns("-c 1000000"));
    assert!(!warns("-F 997 --strict-freq") && !warns("-c 1000003"));
}

#[test]
fn rates_that_cannot_be_had_are_refused() {
    let scratch = Scratch::new();
    for (flags, cause) in [
        ("-F 99999999 --strict-freq", "perf_event_max_sample_rate"),
        ("--overhead 0", "percentage"),
        ("--overhead 1 -c 5", "cannot be used with"),
        ("--overhead 1 -e page-faults/period=5/", "sampled by count"),
        ("-e task-clock/period=5/", "too short"),
        ("-e duration_time", "tison stat"),
    ] {
        let message = scratch.shell(&format!("$TISON record {flags} true")).failure();
        assert!(message.contains(cause), "{message}");
    }
}
