//! Intel PT traces: the flow of each ring, in step with the records that say what ran there.
//!
//! A ring's bytes can come long after the records of the same time, so the whole recording is read
//! first. The rings are then decoded up to each record in turn. A [`Sink`] takes what they tell.

mod calls;
mod counts;
mod gaps;
mod listing;
mod memory;
mod pace;
mod ring;
mod sideband;
mod sink;
mod stream;
mod switches;
mod tracer;
mod turn;

use tison_format::{Reader, SampleType};

pub(crate) use self::counts::Counts;
pub use self::listing::TraceEntry;
pub(crate) use self::listing::{Batch, KnownAddresses, Listing};
use self::sideband::Sideband;
pub(crate) use self::sideband::stamp;
use self::sink::Sink;
use self::tracer::Tracer;
use crate::Options;
use crate::sequence::{Sequencer, Totals};

/// [`read`] for a stream. Streams are generic, and would each compile a decoder of their own.
pub(crate) fn list(
    sequencer: Sequencer,
    reader: Reader,
    options: &Options,
    mut listing: Listing,
) -> Totals {
    read(sequencer, reader, options, &mut listing)
}

/// Reads a recording that has a trace. Its other records go through `sequencer` as ever.
pub(crate) fn read(
    mut sequencer: Sequencer,
    reader: Reader,
    options: &Options,
    sink: &mut impl Sink,
) -> Totals {
    let header = std::sync::Arc::clone(reader.header());
    let (sideband, rings) = Sideband::read(reader, sequencer.outcome());
    if header.events().iter().any(|event| event.attr.sample_type.contains(SampleType::AUX)) {
        let warning = "the pieces of trace inside samples are not decoded. Record without \
            --aux-sample, and with -S for the last moments only";
        sequencer.outcome().warnings.push(warning.into());
    }
    Tracer::new(&header, options, &sideband, rings, sequencer, sink).read()
}
