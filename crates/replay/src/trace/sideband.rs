//! The records around a trace, in order of time, and the pieces of each ring.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tison_format::{
    Aux, AuxTrace, Header, Malformed, Mmap, RawRecord, Reader, Record, SampleId, kind,
};

use super::ring::Ring;
use super::stream::Stream;
use crate::Outcome;

/// Bounds the search for a mapping that is recorded after its first use.
const MOST_LATER_MAPPINGS: usize = 16;

/// All records but the pieces of the trace.
#[derive(Default)]
pub(super) struct Sideband {
    /// In order of time, which is 0 for those that have none.
    pub records: Vec<(u64, RawRecord)>,
    /// The indices of each process's mmap records.
    mappings: HashMap<i32, Vec<usize>>,
}

impl Sideband {
    pub fn read(reader: Reader, outcome: &mut Outcome) -> (Self, Vec<(Ring, Stream)>) {
        let header = std::sync::Arc::clone(reader.header());
        let mut sideband = Self::default();
        let mut pieces: BTreeMap<u32, Vec<AuxTrace>> = BTreeMap::new();
        let mut losses = Vec::new();
        let mut take = |record: RawRecord| -> Result<(), Malformed> {
            if record.kind == kind::AUXTRACE {
                let piece = AuxTrace::parse(&record, header.order)?;
                pieces.entry(piece.ring).or_default().push(piece);
                return Ok(());
            }
            let stamp = stamp(&header, &record);
            if record.kind == kind::AUX {
                let Aux { offset, size, flags } = Aux::parse(&record, header.order)?;
                if flags & Aux::TRUNCATED != 0 {
                    losses.push((stamp, offset.wrapping_add(size)));
                }
            }
            sideband.records.push((stamp.time.filter(|&it| it != u64::MAX).unwrap_or(0), record));
            Ok(())
        };
        for record in reader {
            let taken = record.and_then(|record| {
                let offset = record.offset;
                take(record).map_err(|malformed| malformed.at(offset))
            });
            taken.unwrap_or_else(|error| outcome.note_damage(error));
        }
        sideband.records.sort_by_key(|&(time, _)| time);
        for (index, (_, record)) in sideband.records.iter().enumerate() {
            if let Ok(Record::Mmap(mmap)) = header.decode(record) {
                sideband.mappings.entry(mmap.pid).or_default().push(index);
            }
        }
        let rings = pieces.into_values().map(|pieces| {
            let ring = Ring::new(&header, &pieces[0]);
            let own = losses.iter().filter(|(stamp, _)| ring.owns(stamp)).map(|&(_, end)| end);
            let stream = Stream::new(&header, &pieces, own);
            (ring, stream)
        });
        (sideband, rings.collect())
    }

    /// The first mapping of `address` from `time` on.
    pub fn later_mapping(
        &self,
        header: &Header,
        pid: i32,
        time: u64,
        address: u64,
    ) -> Option<Mmap<'_>> {
        let all = self.mappings.get(&pid)?;
        let later = &all[all.partition_point(|&index| self.records[index].0 < time)..];
        later.iter().take(MOST_LATER_MAPPINGS).find_map(|&index| {
            let Ok(Record::Mmap(mmap)) = header.decode(&self.records[index].1) else { return None };
            (address.wrapping_sub(mmap.start) < mmap.length).then_some(mmap)
        })
    }
}

/// Empty for a record that has none. The sequencer reports one that is malformed.
pub(crate) fn stamp(header: &Header, record: &RawRecord) -> SampleId {
    let event = kind::is_from_kernel(record.kind).then(|| header.event_of(record)).flatten();
    event.and_then(|event| header.stamp(record, event).ok()).unwrap_or_default()
}
