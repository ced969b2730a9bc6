//! Why events or metrics cannot be understood.

use std::path::PathBuf;

/// Each message gives the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each variant's message describes it and its fields")]
pub enum Error {
    #[error("an event's name is missing in `{0}`; write a list such as cycles,page-faults")]
    Missing(String),
    #[error("cannot read the event `{text}`: {reason}")]
    Invalid { text: String, reason: String },
    #[error("unknown event `{name}`; {}", suggest(nearest, COMMON))]
    Unknown { name: String, nearest: Vec<String> },
    #[error("{name} is an event of {owners}, but not of this CPU; {advice}")]
    Foreign { name: String, owners: String, advice: String },
    #[error("this machine has no PMU called `{name}`; it has {}", known.join(", "))]
    UnknownPmu { name: String, known: Vec<String> },
    #[error(
        "this machine has no Intel PT: that takes an Intel processor from 2015 or later, and most \
         virtual machines hide it; sample with `tison record -g` instead"
    )]
    NoProcessorTrace,
    #[error("bad modifiers in `{0}`; use u, k, h, I, G, H, D, e, S, W, P, or p up to three times")]
    Modifiers(String),
    #[error("cannot read tracepoints in {}: {reason}", path.display())]
    Tracefs { path: PathBuf, reason: String },
    #[error(
        "--filter must follow an -e with a tracepoint or intel_pt, as in -e sched:sched_switch --filter 'prev_pid > 1'"
    )]
    Filter,
    #[error("cannot load events from {}: {reason}", path.display())]
    Table { path: PathBuf, reason: String },
    #[error("unknown metric `{name}`; {}", suggest(nearest, METRICS))]
    UnknownMetric { name: String, nearest: Vec<String> },
    #[error("cannot measure {name} on this CPU ({cpu}): {reason}")]
    NoMetric { name: String, cpu: String, reason: &'static str },
}

const COMMON: &str = "common ones are cycles, instructions, cache-misses, task-clock and \
                      page-faults, and `tison list` shows all";
const METRICS: &str = "the metrics are flops, ipc, branches, cache, tlb and topdown";

fn suggest(nearest: &[String], otherwise: &str) -> String {
    match nearest {
        [] => otherwise.into(),
        names => format!("did you mean {}?", names.join(" or ")),
    }
}

impl Error {
    pub(crate) fn invalid(text: &str, reason: impl Into<String>) -> Self {
        Self::Invalid { text: text.trim().into(), reason: reason.into() }
    }
}
