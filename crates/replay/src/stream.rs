//! Showing each sample in turn, with its names.

use std::cell::Cell;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use tison_format::{Header, RawRecord, Reader, Sample, SampleId, Tracepoints, kind};
use tison_profile::{Code, Quality};
use tison_symbolize::Namer;

use crate::decode::{Decoded, Decoder, Place, Tally};
use crate::options::within;
use crate::sequence::{Chunk, Consumer, Sequencer};
use crate::synthesis::Synthesis;
use crate::trace::{self, Batch, KnownSites, Listing, TraceEntry};
use crate::{Options, Outcome, pipeline};

/// What a stream holds besides samples, their leaves and their stacks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted {
    /// The records that are not samples.
    pub records: bool,
    /// The places of branch records.
    pub branches: bool,
    /// The place of each sample's data address.
    pub data: bool,
    /// The places of the kernel functions in tracepoints' fields.
    pub traced_functions: bool,
}

/// One item of a stream that includes a trace.
pub enum Streamed<'a> {
    /// From a record.
    Recorded(Entry<'a>),
    /// From the trace.
    Traced(&'a TraceEntry<'a>),
}

/// One record of a stream.
pub enum Entry<'a> {
    /// A sample.
    Sample(&'a SampleEntry<'a>),
    /// Any other record.
    Record {
        /// Its bytes.
        record: &'a RawRecord,
        /// The index of its event.
        event: usize,
        /// Who made it, and when.
        stamp: SampleId,
        /// The name of that thread.
        comm: &'a str,
    },
}

/// A sample and its places.
pub struct SampleEntry<'a> {
    /// Its fields.
    pub sample: Sample<'a>,
    /// The index of its event.
    pub event: usize,
    /// The name that its thread had.
    pub comm: &'a str,
    /// The sampled instruction.
    pub leaf: Place,
    /// Leaf first.
    pub stack: &'a [Place],
    /// Two for each branch record: from, then to.
    pub branches: &'a [Place],
    /// The data address.
    pub data: Option<Place>,
    /// What its tracepoint prints with `%ps` or `%pS`.
    pub traced_functions: &'a [Place],
}

/// Calls `visit` for each record in order of time, until it breaks.
/// The events that `synthesis` makes of an Intel PT trace come among the records.
pub fn stream(
    reader: Reader,
    options: &Options,
    wanted: Wanted,
    synthesis: Option<Synthesis>,
    mut visit: impl FnMut(Streamed, &Code) -> ControlFlow<()>,
) -> (Quality, Outcome) {
    let mut known = KnownSites::default();
    let header = &*Arc::clone(reader.header());
    let mut namer = Namer::new(header, &options.for_symbols());
    let tracepoints = &Tracepoints::from_header(header);
    let mut tally = Tally::default();
    let mut totals = pipeline::run(
        usize::MAX,
        |send| {
            let traced = Cell::default();
            let send = &mut |chunk| send((chunk, traced.take()));
            let consumer = Consumer { send, wants_records: wanted.records, is_live: false };
            let sequencer = Sequencer::new(header, consumer);
            match synthesis.filter(|_| header.trace.is_some()) {
                Some(synthesis) => {
                    let listing = Listing::new(synthesis, options, wanted.records, &traced);
                    trace::list(sequencer, reader, options, listing)
                }
                None => sequencer.read(reader, options),
            }
        },
        || {
            let mut decoder = Decoder::new(header, options);
            move |(chunk, traced)| {
                (Listed::new(&mut decoder, chunk, wanted, header, tracepoints), traced)
            }
        },
        |(mut listed, traced): (Listed, Batch)| {
            tally.add(&mut listed.decoded);
            let locations = listed.decoded.sites.locate(&mut namer);
            known.add(&traced, &mut namer);
            namer.name_new_locations();
            let place = |site: u32| Place {
                address: listed.decoded.sites.list[site as usize].0,
                location: locations[site as usize],
            };
            let mut places: Vec<Place> = listed.sites.iter().copied().map(place).collect();
            let mut stack = Vec::new();
            for line in &listed.lines {
                let item = &listed.chunk.items[line.item];
                let record = &item.record;
                let layout = item.event as usize;
                let comm = &listed.chunk.contexts[item.context as usize].comm;
                if record.kind != kind::SAMPLE {
                    let stamp =
                        kind::is_from_kernel(record.kind).then(|| header.stamp(record, layout));
                    let stamp = stamp.and_then(Result::ok).unwrap_or_default();
                    if within(&options.cpus, stamp.cpu) && within(&options.times, stamp.time) {
                        let entry = Entry::Record { record, event: layout, stamp, comm };
                        visit(Streamed::Recorded(entry), namer.code())?;
                    }
                } else if let Ok(mut sample) = header.sample(record, layout) {
                    let (event, period) =
                        listed.chunk.counter(line.item).unwrap_or((item.event, sample.period));
                    sample.period = period;
                    let mut leaf = place(line.leaf);
                    stack.clear();
                    stack.extend(places[line.stack.clone()].iter().map(|frame| frame.location));
                    namer.resolve_shared_code(&mut leaf.location, &mut stack);
                    for (frame, &location) in places[line.stack.clone()].iter_mut().zip(&stack) {
                        frame.location = location;
                    }
                    let entry = SampleEntry {
                        sample,
                        event: event as usize,
                        comm,
                        leaf,
                        stack: &places[line.stack.clone()],
                        branches: &places[line.branches.clone()],
                        data: line.data.map(place),
                        traced_functions: &places[line.traced_functions.clone()],
                    };
                    visit(Streamed::Recorded(Entry::Sample(&entry)), namer.code())?;
                }
            }
            known.visit(&traced, |entry| visit(Streamed::Traced(entry), namer.code()))
        },
    );
    totals.outcome.warnings.extend(namer.warnings());
    (tally.finish(&mut totals), totals.outcome)
}

/// A chunk with the sites of each selected item.
struct Listed {
    chunk: Chunk,
    decoded: Decoded,
    lines: Vec<Line>,
    sites: Vec<u32>,
}

#[derive(Default)]
struct Line {
    item: usize,
    leaf: u32,
    stack: Range<usize>,
    branches: Range<usize>,
    data: Option<u32>,
    traced_functions: Range<usize>,
}

impl Listed {
    fn new(
        decoder: &mut Decoder,
        chunk: Chunk,
        wanted: Wanted,
        header: &Header,
        tracepoints: &Tracepoints,
    ) -> Self {
        let mut lines = Vec::with_capacity(chunk.items.len());
        let mut sites = Vec::new();
        let decoded = decoder.decode(&chunk, |decoded, item, resolved| {
            let mut line = Line { item, ..Line::default() };
            if let Some(resolved) = resolved {
                let context = &chunk.contexts[chunk.items[item].context as usize];
                line.leaf = resolved.leaf;
                line.stack = sites.len()..sites.len() + resolved.stack.len();
                sites.extend_from_slice(resolved.stack);
                if wanted.branches {
                    line.branches = decoded.branches(resolved.sample, context, &mut sites);
                }
                if wanted.traced_functions {
                    let start = sites.len();
                    sites.extend(decoded.traced_functions(&resolved, context, header, tracepoints));
                    line.traced_functions = start..sites.len();
                }
                let address = resolved.sample.addr.filter(|_| wanted.data);
                line.data = address.map(|address| decoded.data(address, context));
            }
            lines.push(line);
        });
        Self { chunk, decoded, lines, sites }
    }
}
