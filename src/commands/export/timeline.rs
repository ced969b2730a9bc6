//! `export --format chrome`: the calls of a trace, on a timeline.

use anyhow::{bail, ensure};
use tison_export::{Timeline, WrittenCalls, write_calls};
use tison_load::{Input, Recording, Selection, SymbolOptions};
use tison_views::JsonWriter;
use tison_views::limits::Limits;

use crate::output::{Outfile, tell_limits, warn};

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
    let mut options = recording.options(names, selection)?;
    options.symbols.inlines = false;
    options.progress = recording.progress();
    let filter = selection.filter()?;
    let Recording { reader, origin, .. } = *recording;
    let mut written = WrittenCalls::default();
    outfile.write(|output| {
        let mut output = JsonWriter(output);
        let mut timeline = Timeline::new(&mut output)?;
        written = write_calls(reader, &options, &filter, &mut timeline)?;
        let troubles = origin.troubles(&written.outcome);
        timeline.finish(&Limits::new(&written.quality, troubles).lines())
    })?;
    let WrittenCalls { quality, outcome, has_time } = written;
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
