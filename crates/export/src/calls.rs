//! The calls of a trace, on a timeline.

use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;

use tison_format::Reader;
use tison_profile::{Code, Filter, Quality};
use tison_replay::{Made, Options, Outcome, Streamed, Synthesis, TraceEntry, Wanted, stream};

use crate::chrome::{Moment, Timeline};

/// What there is to say of a trace once it is written.
#[derive(Default)]
pub struct WrittenCalls {
    /// Its gaps and losses.
    pub quality: Quality,
    /// What was skipped.
    pub outcome: Outcome,
    /// Whether the trace has time, unless nothing of it was chosen.
    pub has_time: Option<bool>,
}

/// Decodes the trace, and adds the calls of the threads that pass `filter`.
pub fn write_calls(
    reader: Reader,
    options: &Options,
    filter: &Filter,
    timeline: &mut Timeline,
) -> io::Result<WrittenCalls> {
    let synthesis = Synthesis {
        calls: true,
        returns: true,
        jumps: true,
        ptwrites: true,
        gaps: true,
        stacks: Some(usize::MAX),
        branch_stacks: true,
        ..Synthesis::default()
    };
    let mut written = Ok(());
    let mut has_time = None;
    let mut gaps = BTreeMap::new();
    let visit = |item: Streamed, code: &Code| {
        if let Streamed::Traced(entry) = item
            && let Some((pid, tid)) = entry.stamp.thread
            && filter.accepts_thread(pid, tid, entry.comm)
        {
            has_time = Some(entry.stamp.time.is_some());
            let time = entry.stamp.time.unwrap_or(entry.instructions);
            if entry.kind == Made::Gap {
                *gaps.entry(entry.gap.1.to_owned()).or_default() += 1;
            }
            written = add(timeline, Moment { pid, tid, comm: entry.comm, time }, entry, code);
        }
        if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    let (quality, outcome) = stream(reader, options, Wanted::default(), Some(synthesis), visit);
    written?;
    Ok(WrittenCalls { quality: Quality { gaps: Some(gaps), ..quality }, outcome, has_time })
}

fn add(timeline: &mut Timeline, moment: Moment, entry: &TraceEntry, code: &Code) -> io::Result<()> {
    match entry.kind {
        Made::Gap => timeline.gap(moment, entry.gap.1),
        Made::Ptwrite => timeline.mark(moment, &format!("ptwrite {:#x}", entry.payload.0)),
        // The thread stays in its calls while it is not traced.
        _ if entry.target.address == 0 => timeline.pass(moment),
        _ => timeline.stack(moment, entry.stack.iter().map(|place| place.location), code),
    }
}
