//! Comparing: from files to runs, and from runs to a comparison for each event.

mod facts;
mod reader;

use anyhow::{Result, bail, ensure};
use tison_compare::{Comparison, Options, Run, compare, is_same_event};

pub use self::reader::{EventRuns, RunReader};
use crate::observer::Observer;

/// Compares each event that all runs have. Failing that, the sides' first events, by shares alone.
pub fn compare_events(
    mut sides: [Vec<EventRuns>; 2],
    options: &Options,
    observer: &dyn Observer,
) -> Result<Vec<Comparison>> {
    let mut all = sides.iter().flatten();
    if let Some((text, recording)) =
        all.clone().find(|it| it.is_text).zip(all.find(|it| !it.is_text))
    {
        bail!(
            "{} is text and {} is a recording; fold that with `tison collapse`, or give recordings only",
            text.name,
            recording.name
        );
    }
    let mut pairs = Vec::new();
    while let Some(event) = common_event(sides.iter().flatten(), &sides[0][0]) {
        pairs.push(sides.each_mut().map(|side| take(side, event.as_deref())));
    }
    if pairs.is_empty() {
        let [before, after] = sides.each_mut().map(|side| take_first(side));
        pairs.push([before?, after?]);
    }
    let left = sides.iter().flatten().flat_map(|it| &it.runs).filter(|run| !run.is_empty());
    for event in std::collections::BTreeSet::from_iter(left.filter_map(Run::event)) {
        observer.warn(&format!("{event} is not in every recording, and is not compared"));
    }
    // Of several events, those that never fired tell nothing.
    let has_samples = |pair: &[Vec<Run>; 2]| pair.iter().flatten().any(|run| !run.is_empty());
    if pairs.iter().any(has_samples) {
        pairs.retain(has_samples);
    }
    // The events share the chance of error.
    let confidence = 1.0 - (1.0 - options.confidence) / pairs.len() as f64;
    let options = Options { confidence, ..options.clone() };
    Ok(pairs.iter().map(|[before, after]| compare(before, after, &options)).collect())
}

fn is_of(run: &Run, event: Option<&str>) -> bool {
    run.event().zip(event).map_or(run.event() == event, |(own, event)| is_same_event(own, event))
}

/// The first event of `first` that all have. Folded text has one without a name.
fn common_event<'a>(
    all: impl Iterator<Item = &'a EventRuns> + Clone,
    first: &EventRuns,
) -> Option<Option<String>> {
    let is_common = |event| all.clone().all(|it| it.runs.iter().any(|run| is_of(run, event)));
    first.runs.iter().map(Run::event).find(|&it| is_common(it)).map(|it| it.map(String::from))
}

fn take(side: &mut [EventRuns], event: Option<&str>) -> Vec<Run> {
    let run = |it: &mut EventRuns| it.runs.extract_if(.., |run| is_of(run, event)).next();
    side.iter_mut().filter_map(run).collect()
}

fn take_first(side: &mut [EventRuns]) -> Result<Vec<Run>> {
    let event = common_event(side.iter(), &side[0]);
    ensure!(
        event.is_some(),
        "{} and the other files of its side have no event in common, so they are not runs of one \
         thing; `tison evlist -i FILE` shows a recording's events",
        side[0].name
    );
    Ok(take(side, event.flatten().as_deref()))
}
