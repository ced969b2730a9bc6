//! What cannot wait for a live recording's records to be put in order.

use foldhash::HashMap;
use tison_binary::Search;
use tison_format::{Header, RawRecord, Record, kind};

use crate::image::Images;
use crate::inference::Scout;
use crate::machine::Machine;

/// The scout tries this many of each thread's newest samples in a batch.
const SAMPLES_EXPLORED: usize = 3;

/// Sees each batch as it arrives. It opens files while they are still the ones that were mapped,
/// and shows the scout the stacks while they are still there.
pub(crate) struct Lookout<'a> {
    header: &'a Header,
    search: &'a Search,
    /// Ahead of the sequencer's, and in order only within each batch.
    machine: Machine,
    pub scout: Option<Scout<'a>>,
}

impl<'a> Lookout<'a> {
    pub fn new(header: &'a Header, search: &'a Search, scout: Option<Scout<'a>>) -> Self {
        Self { header, search, machine: Machine::new(header), scout }
    }

    pub fn see(&mut self, records: &[RawRecord], images: &mut Images) {
        let header = self.header;
        let mut changes: Vec<&RawRecord> =
            records.iter().filter(|record| record.kind != kind::SAMPLE).collect();
        let time_of =
            |record: &RawRecord| header.stamp(record, header.event_of(record)?).ok()?.time;
        changes.sort_by_cached_key(|record| time_of(record));
        for raw in changes {
            let Ok(record) = header.decode(raw) else { continue };
            if let (Some(image), Record::Mmap(mmap)) =
                (self.machine.apply(&record, images), &record)
            {
                images.witness(&image, mmap, time_of(raw).unwrap_or(0), self.search);
            }
        }

        let Some(scout) = &mut self.scout else { return };
        let mut newest: HashMap<i32, Vec<_>> = HashMap::default();
        for record in records.iter().rev().filter(|record| record.kind == kind::SAMPLE) {
            let Some(event) = header.event_of(record) else { continue };
            let Ok(Some((_, tid))) = header.stamp(record, event).map(|stamp| stamp.thread) else {
                continue;
            };
            let samples = newest.entry(tid).or_default();
            if samples.len() < SAMPLES_EXPLORED {
                samples.push((record, event));
            }
        }
        if !scout.start_round(newest.keys().copied()) {
            return;
        }
        for samples in newest.values() {
            samples.iter().any(|&(record, event)| {
                let copy_size = header.events()[event].attr.sample_stack_user;
                let sample = header.sample(record, event);
                sample.is_ok_and(|sample| {
                    let space = self.machine.space_of(sample.pid);
                    space.is_some_and(|space| scout.explore(&sample, copy_size, space))
                })
            });
        }
        scout.end_round();
    }
}
