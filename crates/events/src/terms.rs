//! What the terms between an event's slashes do. An error is the reason, without the event.

use crate::pmu::{Definition, Pmu, config_word, cpu_list};
use crate::syntax::{self, Term, number, raw_config};
use crate::{CallGraph, Event};

const LARGEST_STACK_COPY: u64 = 65528;
const COMMON: &str = "config, config1, config2, config3, name, cpu, period, freq, call-graph, \
                      stack-size, max-stack, time, inherit, no-inherit";
/// perf's terms that tison lacks.
const LACKING: [&str; 8] = [
    "aux-action",
    "aux-output",
    "aux-sample-size",
    "branch_type",
    "nr",
    "overwrite",
    "percore",
    "ratio-to-prev",
];

/// Gives `event` the encoding, scale and unit of a named event. `given` are the user's own terms.
pub(crate) fn define(
    event: &mut Event,
    pmu: &Pmu,
    definition: &Definition,
    given: &[Term],
) -> Result<(), String> {
    for term in syntax::terms(&definition.terms) {
        if term.value == Some("?") {
            if !given.iter().any(|given| given.key.eq_ignore_ascii_case(term.key)) {
                return Err(format!("{} needs a value for the term {}", definition.name, term.key));
            }
        } else if term.key != "period" {
            apply(event, Some(pmu), term)?;
        }
    }
    event.scale = definition.scale.unwrap_or(1.0);
    event.unit.clone_from(&definition.unit);
    Ok(())
}

/// Applies any term but `name`, which must wait until the event has its usual name.
pub(crate) fn apply(event: &mut Event, pmu: Option<&Pmu>, term: Term) -> Result<(), String> {
    let key = term.key.to_lowercase();
    let text = term.value.unwrap_or("1");
    let value = || {
        number(text).ok_or_else(|| format!("{key} takes a number such as 12 or 0xc, not `{text}`"))
    };
    let within = |least: u64, most: u64| match value()? {
        value if (least..=most).contains(&value) => Ok(value),
        _ => Err(format!("{key} is from {least} to {most}")),
    };
    let overrides = &mut event.overrides;
    match &*key {
        "name" if term.value.is_none_or(str::is_empty) => return Err("name needs a value".into()),
        "name" | "metric-id" | "no-overwrite" => {}
        "period" => {
            (overrides.period, overrides.frequency) = (Some(within(1, i64::MAX as u64)?), None)
        }
        "freq" => {
            (overrides.period, overrides.frequency) = (None, Some(within(1, u32::MAX.into())?))
        }
        "stack-size" => {
            overrides.stack_size = Some(within(1, LARGEST_STACK_COPY)?.next_multiple_of(8) as u32);
        }
        "max-stack" => overrides.max_stack = Some(within(0, u16::MAX.into())? as u16),
        "time" => overrides.time = Some(within(0, 1)? == 1),
        "inherit" => overrides.inherit = Some(within(0, 1)? == 1),
        "no-inherit" => overrides.inherit = Some(within(0, 1)? == 0),
        "call-graph" => overrides.call_graph = Some(call_graph(text)?),
        "cpu" => {
            let cpus = cpu_list(text).ok_or("cpu takes a number or a range, such as 0-3")?;
            event.cpus.get_or_insert_default().extend(cpus);
        }
        _ => {
            if let Some(word) = config_word(&mut event.attr, &key) {
                // As in perf, the terms of a PMU add their bits to those already set.
                *word = value()? | if pmu.is_some() { *word } else { 0 };
            } else if let Some(field) = pmu.and_then(|pmu| pmu.field(&key)) {
                field.set(&mut event.attr, value()?).map_err(|limit| format!("{key} {limit}"))?;
            } else if let (Some(config), Some(_), None) = (raw_config(&key), pmu, term.value) {
                event.attr.config |= config;
            } else {
                return Err(unknown(&key, pmu));
            }
        }
    }
    Ok(())
}

fn call_graph(text: &str) -> Result<CallGraph, String> {
    match &*text.to_lowercase() {
        "no" => Ok(CallGraph::None),
        "fp" => Ok(CallGraph::FramePointers),
        "dwarf" => Ok(CallGraph::Dwarf),
        _ => Err(format!("call-graph takes dwarf, fp or no, not `{text}`")),
    }
}

fn unknown(key: &str, pmu: Option<&Pmu>) -> String {
    if LACKING.contains(&key) {
        return format!("tison does not have perf's term {key}; leave it out");
    }
    let fields = pmu.map(Pmu::field_names).unwrap_or_default();
    let fields: String = fields.iter().map(|field| format!("{field}, ")).collect();
    let owner = pmu.map_or("it", |pmu| &pmu.name);
    format!("{owner} has no term `{key}` here; the terms are {fields}{COMMON}")
}

/// Whether `key` is a term that perf takes on any event.
pub(crate) fn is_setting(key: &str) -> bool {
    let mut all = COMMON.split(", ").chain(LACKING).chain(["metric-id", "no-overwrite"]);
    all.any(|setting| setting.eq_ignore_ascii_case(key))
}
