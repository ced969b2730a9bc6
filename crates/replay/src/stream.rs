//! Showing each sample in turn, with its names.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use tison_format::{Header, RawRecord, Reader, Sample, SampleId, Tracepoints, kind};
use tison_profile::{Code, LocationId, Quality};

use crate::decode::{Decoded, Decoder, Tally};
use crate::names::Namer;
use crate::options::within;
use crate::sequence::{Chunk, Consumer, Sequencer};
use crate::trace::{self, KnownSites, Listing, Streamed, Synthesis};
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

/// A runtime address and what was there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    /// 0 for a marker such as `[truncated]`.
    pub address: u64,
    /// In the [`Code`] that comes with the entry.
    pub location: LocationId,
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
    let mut namer = Namer::new(header, options);
    let tracepoints = &Tracepoints::from_header(header);
    let mut tally = Tally::default();
    let mut totals = pipeline::run(
        usize::MAX,
        |send| {
            let consumer = Consumer { send, wants_records: wanted.records, is_live: false };
            let sequencer = Sequencer::new(header, consumer);
            match synthesis.filter(|_| header.trace.is_some()) {
                Some(synthesis) => {
                    let listing = Listing::new(synthesis, options, wanted.records);
                    trace::list(sequencer, reader, options, listing)
                }
                None => sequencer.read(reader, options),
            }
        },
        || {
            let mut decoder = Decoder::new(header, options);
            move |chunk| Listed::new(&mut decoder, chunk, wanted, header, tracepoints)
        },
        |mut listed: Listed| {
            tally.add(&mut listed.decoded);
            let locations = namer.locate(&listed.decoded.sites);
            known.add(&listed.chunk.traced, &mut namer);
            namer.name_new_locations();
            let place = |site: u32| Place {
                address: listed.decoded.sites.list[site as usize].0,
                location: locations[site as usize],
            };
            let mut places: Vec<Place> = listed.sites.iter().copied().map(place).collect();
            let mut stack = Vec::new();
            for line in &listed.lines {
                let item = &listed.chunk.items[line.item];
                let (record, layout) = (&item.record, item.event as usize);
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
            known.visit(&listed.chunk.traced, |entry| visit(Streamed::Traced(entry), namer.code()))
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
        let (mut lines, mut sites) = (Vec::with_capacity(chunk.items.len()), Vec::new());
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
