//! Intel PT traces: the flow of each ring, in step with the records that say what ran there.
//!
//! A ring's bytes can come long after the records of the same time, so the whole recording is read
//! first. The rings are then decoded up to each record in turn. A [`Sink`] takes what they tell.

mod calls;
mod counts;
mod gaps;
mod listing;
mod memory;
mod ring;
mod sideband;
mod synthesis;
mod tracer;

use tison_format::{Reader, kind};

pub(crate) use self::counts::Counts;
pub(crate) use self::listing::{Batch, KnownSites, Listing};
pub use self::listing::{Streamed, TraceEntry};
use self::sideband::Sideband;
use self::synthesis::Sink;
pub use self::synthesis::{Made, Period, Synthesis, trace_event};
use self::tracer::Tracer;
use crate::Options;
use crate::sequence::{Sequencer, Totals};

/// Reads a recording that has a trace. Its other records go through `sequencer` as ever.
pub(crate) fn read(
    mut sequencer: Sequencer,
    reader: Reader,
    options: &Options,
    sink: &mut impl Sink,
) -> Totals {
    let header = std::sync::Arc::clone(reader.header());
    let (sideband, rings) = Sideband::read(reader, sequencer.outcome());
    let mut tracer = Tracer::new(&header, options, &sideband, rings, sequencer, sink);
    for (time, record) in &sideband.records {
        tracer.run_until(*time);
        tracer.note(record);
        if record.kind == kind::SAMPLE || tracer.sink.shows_records() {
            tracer.send(true);
        }
        tracer.sequencer.push(record.clone());
        tracer.sequencer.release(u64::MAX);
        if !tracer.sequencer.is_open() {
            break;
        }
    }
    tracer.finish()
}
