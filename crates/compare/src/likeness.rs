//! Whether runs were made alike.

use crate::{Facts, Run, is_same_event};

/// Lengths that differ by less than this part are the same.
const DURATION_TOLERANCE: f64 = 0.05;
/// From this part of the samples on, those that are lost or cut short can change a verdict.
const NOTICEABLE: f64 = 0.03;

/// What differs, and what it does to a comparison.
type Check = (&'static str, fn(&Run) -> Option<String>, &'static str);

const LEVELS: Check = (
    "privilege levels",
    |run| run.facts.levels.map(String::from),
    "Record both with the same -e, as the same user.",
);

const STACK_METHODS: [Check; 3] = [
    (
        "kinds of samples",
        |run| {
            let kind = if run.has_stacks { "with stacks" } else { "without stacks" };
            (!run.is_empty()).then(|| kind.into())
        },
        "Only own costs are compared.",
    ),
    ("ways of finding stacks", |run| run.facts.stack_method.clone(), OTHER_CALLERS),
    (
        "ways of finding stacks",
        |run| Some(if run.facts.is_unwound? { "unwound" } else { "not unwound" }.into()),
        OTHER_CALLERS,
    ),
];
const OTHER_CALLERS: &str = "Either can miss callers, so few totals have a verdict. Record both with the same --call-graph.";

const CHECKS: [Check; 6] = [
    ("sampling rates", |run| run.facts.rate.clone(), "A higher rate slows the program more."),
    ("kernels", |run| run.facts.kernel.clone(), "A change may be the kernel's."),
    ("CPUs", |run| run.facts.cpu.clone(), "A change may be the machine's."),
    (
        "arguments",
        |run| match run.facts.arguments.as_deref()? {
            "" => Some("none".into()),
            arguments => Some(format!("`{arguments}`")),
        },
        "The runs may have done different work.",
    ),
    (
        "numbers of ranks",
        |run| run.facts.ranks.map(|ranks| ranks.to_string()),
        "Amounts are sums over all ranks.",
    ),
    (
        "targets",
        |run| Some(if run.facts.is_attached? { "attached" } else { "launched" }.into()),
        "An attached recording covers only part of a run.",
    ),
];

/// Two runs that differ in a check, with their values.
fn difference<'r>(runs: &[&'r Run], (_, value, _): Check) -> Option<[(&'r Run, String); 2]> {
    let mut known = runs.iter().filter_map(|&run| Some((run, value(run)?)));
    let first = known.next()?;
    let other = known.find(|other| other.1 != first.1)?;
    Some([first, other])
}

pub(crate) fn levels_differ(runs: &[&Run]) -> bool {
    difference(runs, LEVELS).is_some()
}

/// Whether the runs differ in their rates, or in telling the time that no sample covers.
pub(crate) fn coverage_differs(runs: &[&Run]) -> bool {
    let coverage = |run: &Run| {
        (run.facts.rate.clone(), run.quality.as_ref().is_some_and(|it| it.unsampled.is_some()))
    };
    runs.iter().any(|run| coverage(run) != coverage(runs[0]))
}

pub(crate) fn stack_methods_differ(runs: &[&Run]) -> bool {
    STACK_METHODS.into_iter().any(|check| difference(runs, check).is_some())
}

pub(crate) fn warnings(before: &[Run], after: &[Run]) -> Vec<String> {
    let runs: Vec<_> = before.iter().chain(after).collect();
    let mut warnings = Vec::new();
    let mut differ = |what: &str, values: [(&Run, String); 2], effect: &str| {
        let [one, other] = values.map(|(run, value)| format!("{value} in {}", run.name));
        warnings.push(format!("The {what} differ: {one}, {other}. {effect}"));
    };
    if let (Some(one), Some(other)) = (before[0].event(), after[0].event())
        && !is_same_event(one, other)
    {
        let events = [(&before[0], one.into()), (&after[0], other.into())];
        differ("events", events, "Record both with the same -e, as the same user.");
    } else if let Some(values) = difference(&runs, LEVELS) {
        differ(LEVELS.0, values, LEVELS.2);
    }
    let stack_method = STACK_METHODS.into_iter().find(|&it| difference(&runs, it).is_some());
    for check @ (what, _, effect) in CHECKS.into_iter().chain(stack_method) {
        let Some([first, other]) = difference(&runs, check) else { continue };
        if what == "arguments" && first.0.facts.hides_arguments {
            differ(what, [(first.0, "some".into()), (other.0, "others".into())], effect);
        } else {
            differ(what, [first, other], effect);
        }
    }
    let attached = runs.iter().filter(|run| run.facts.is_attached == Some(true));
    let mut lengths: Vec<_> = attached.filter_map(|&run| Some((run, run.facts.seconds?))).collect();
    lengths.sort_by(|a, b| a.1.total_cmp(&b.1));
    if let [shortest, .., longest] = lengths[..]
        && longest.1 > shortest.1 * (1.0 + DURATION_TOLERANCE)
    {
        let lengths = [shortest, longest].map(|(run, seconds)| (run, format!("{seconds:.2} s")));
        let effect = "An attached recording that is longer has more of everything.";
        differ("durations", lengths, effect);
    }
    warnings.extend(gaps(&runs));
    warnings
}

/// The worst run of each kind.
fn gaps(runs: &[&Run]) -> impl Iterator<Item = String> {
    let worst = |part: fn(&Facts) -> f64, what: &str| {
        let run = runs.iter().max_by(|a, b| part(&a.facts).total_cmp(&part(&b.facts)))?;
        let part = Some(part(&run.facts)).filter(|&part| part >= NOTICEABLE)?;
        Some(format!("In {}, {:.0}% of the {what}.", run.name, 100.0 * part))
    };
    let first = |has_gap: fn(&Facts) -> bool, what: &str| {
        let run = runs.iter().find(|run| has_gap(&run.facts))?;
        Some(format!("In {}, {what}, so amounts are too low.", run.name))
    };
    let throttled = first(|facts| facts.throttles > 0, "the kernel paused the sampling");
    let killed = first(|facts| facts.was_cut_short, "a rank or its recorder was killed");
    let traced = first(|facts| facts.has_gaps, "the trace has gaps");
    let lost = worst(|facts| facts.lost, "samples were lost, so amounts are too low");
    let cut =
        worst(|facts| facts.truncated, "stacks are truncated, so callers' totals are too low");
    [lost, throttled, killed, traced, cut].into_iter().flatten()
}
