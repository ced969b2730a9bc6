//! `export --format chrome`: the calls of a trace, on a timeline.

use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;

use anyhow::{bail, ensure};
use tison_export::{Moment, Timeline};
use tison_format::Reader;
use tison_load::{Input, Recording, Selection, SymbolOptions};
use tison_profile::{Code, Filter, Quality};
use tison_replay::{Made, Options, Outcome, Streamed, Synthesis, TraceEntry, Wanted, stream};
use tison_views::limits::Limits;

use crate::output::{JsonWriter, Outfile, tell_limits, warn};

pub fn export(
    input: Input,
    names: &SymbolOptions,
    selection: &Selection,
    outfile: Outfile,
) -> anyhow::Result<()> {
    let Input::Recording(recording) = input else {
        bail!("--format chrome takes one trace; name a single recording with -i");
    };
    let name = recording.origin.name.clone();
    ensure!(
        recording.origin.header.trace.is_some(),
        "{name} has no trace, and --format chrome needs every call; record with -e intel_pt//u, \
         or show the samples on a timeline with --format firefox"
    );
    ensure!(
        !names.has_own_trace && names.trace.is_some(),
        "--format chrome always writes every call; leave out --itrace and --no-itrace"
    );
    ensure!(
        selection.dsos.is_empty() && selection.symbols.is_empty() && names.max_stack.is_none(),
        "--format chrome writes whole stacks; choose with --time, --cpu, --pid, --tid or --comms"
    );
    let options = recording.options(names, selection)?;
    let options = Options { inlines: false, progress: recording.progress(), ..options };
    let (filter, Recording { reader, origin, .. }) = (selection.filter()?, *recording);
    let mut written = Written::default();
    outfile.write(|output| {
        let mut output = JsonWriter(output);
        let mut timeline = Timeline::new(&mut output)?;
        written = write(reader, &options, &filter, &mut timeline)?;
        let troubles = origin.troubles(&written.outcome);
        timeline.finish(&Limits::new(&written.quality, troubles).lines())
    })?;
    let Written { quality, outcome, has_time } = written;
    tell_limits(&quality);
    match has_time {
        Some(true) => {}
        Some(false) => warn(format_args!(
            "{name} has no times, so each nanosecond of the timeline is one instruction"
        )),
        None => warn("the timeline is empty; check the filters"),
    }
    origin.finish(outcome)
}

#[derive(Default)]
struct Written {
    quality: Quality,
    outcome: Outcome,
    /// Whether the trace has time, unless nothing of it was chosen.
    has_time: Option<bool>,
}

fn write(
    reader: Reader,
    options: &Options,
    filter: &Filter,
    timeline: &mut Timeline,
) -> io::Result<Written> {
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
    let (mut written, mut has_time) = (Ok(()), None);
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
    Ok(Written { quality: Quality { gaps: Some(gaps), ..quality }, outcome, has_time })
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
