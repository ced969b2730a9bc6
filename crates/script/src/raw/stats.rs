//! `--stats`: records by type, and samples by event.

use std::collections::{BTreeMap, HashMap};

use tison_format::{AttrFlags, Header, Malformed, RawRecord, Record, Sample, SampleType, kind};

use super::text::name;

/// Stands for every type that has no name, and sorts last.
const UNKNOWN: u32 = u32::MAX;

/// Counts of the records of one recording.
pub struct Stats<'a> {
    header: &'a Header,
    by_kind: BTreeMap<u32, u64>,
    by_event: Vec<EventCounts>,
    without_event: u64,
    /// The last value read from each counter, by id and, if it is inherited, by thread.
    totals: HashMap<(u64, i32), u64>,
}

#[derive(Clone, Default)]
struct EventCounts {
    samples: u64,
    lost: u64,
}

impl<'a> Stats<'a> {
    /// No records yet.
    pub fn new(header: &'a Header) -> Self {
        let by_event = vec![EventCounts::default(); header.events().len()];
        let totals = HashMap::new();
        Self { header, by_kind: BTreeMap::new(), by_event, without_event: 0, totals }
    }

    /// Counts a record, unless it is malformed.
    pub fn add(&mut self, record: &RawRecord) -> Result<(), Malformed> {
        match (self.header.decode(record)?, self.header.event_of(record)) {
            (Record::Sample(sample), Some(event)) => self.add_sample(&sample, event),
            (Record::LostSamples(count), Some(event)) => {
                self.by_event[event].lost = self.by_event[event].lost.saturating_add(count);
            }
            _ => self.without_event += u64::from(record.kind == kind::SAMPLE),
        }
        let kind = kind::name(record.kind).map_or(UNKNOWN, |_| record.kind);
        *self.by_kind.entry(kind).or_default() += 1;
        Ok(())
    }

    /// A sample that reads counters is a sample of each one that has moved.
    fn add_sample(&mut self, sample: &Sample, event: usize) {
        let attr = &self.header.events()[event].attr;
        if !attr.sample_type.contains(SampleType::READ) {
            self.by_event[event].samples += 1;
            return;
        }
        let thread = if attr.flags.contains(AttrFlags::INHERIT) { sample.tid } else { 0 };
        for counter in sample.counters() {
            let before = self.totals.insert((counter.id.unwrap_or(0), thread), counter.value);
            if let Some(event) = counter.id.map_or(Some(event), |id| self.header.event_with_id(id))
            {
                self.by_event[event].samples += u64::from(before.unwrap_or(0) != counter.value);
            }
        }
    }

    /// Appends the tables.
    pub fn write(&self, out: &mut String) {
        let total: u64 = self.by_kind.values().sum();
        put!(out, "\nAggregated stats:\n{:>20} events: {total:10}\n", "TOTAL");
        for (&kind, &count) in &self.by_kind {
            let name = kind::name(kind).unwrap_or("UNKNOWN");
            let share = count as f64 / total as f64;
            put!(out, "{name:>20} events: {count:10}  ({:4.1}%)\n", 100.0 * share);
        }
        let unknown = EventCounts { samples: self.without_event, lost: 0 };
        let names = self.header.events().iter().map(|event| event.name.as_str());
        for (event, counts) in names.zip(&self.by_event).chain([("[unknown event]", &unknown)]) {
            if counts.samples > 0 || counts.lost > 0 {
                put!(out, "{} stats:\n", name(event));
            }
            for (label, count) in [("SAMPLE", counts.samples), ("LOST_SAMPLES", counts.lost)] {
                if count > 0 {
                    put!(out, "{label:>20} events: {count:10}\n");
                }
            }
        }
    }
}
