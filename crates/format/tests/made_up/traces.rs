//! The records of instruction traces.

use tison_format::features::{self, Features};
use tison_format::trailer::{Metadata, Trailer};
use tison_format::{AuxTrace, ByteOrder, EventDesc, PtInfo, Reader, TimeConversion, Writer, kind};

use crate::build::*;

fn info_in(bytes: &[u8]) -> Option<PtInfo> {
    let record = open(pipe(&attr()).bytes(bytes).0).last().unwrap().unwrap();
    PtInfo::parse(&record, ByteOrder::Little).unwrap()
}

#[test]
fn the_description_reads_in_its_oldest_and_newest_length() {
    let oldest = |kind| words(&[kind, 8, 31, 5, 9, 1, 0x400, 0x800, 3, 0, 1]);
    let record = |kind| little().record(kind::AUXTRACE_INFO, &oldest(kind)).0;
    let info = info_in(&record(1)).unwrap();
    assert_eq!((info.pmu_type, info.switches, info.is_per_cpu, info.cyc_bit), (8, 3, true, 0));
    assert_eq!((info.stated_fields, info.has_event_trace), (10, None));
    assert_eq!(info_in(&record(3)), None);
    for filter in ["", "filter f", "filter main"] {
        let filter = filter.into();
        let has_event_trace = Some(true);
        let newest = PtInfo { filter, has_event_trace, stated_fields: 17, ..info.clone() };
        let mut bytes = Vec::new();
        newest.encode(&mut bytes);
        assert_eq!(info_in(&bytes), Some(newest));
    }
}

#[test]
fn the_counter_converts_to_a_time() {
    let conversion = TimeConversion { shift: 31, multiplier: 1 << 30, zero: -100_i64 as u64 };
    assert_eq!(conversion.time(1 << 50), (1 << 49) - 100);
}

#[test]
fn a_written_trace_comes_back_padded_and_indexed() {
    let file = tempfile::tempfile().unwrap();
    let events = [EventDesc { attr: attr(), ..EventDesc::default() }];
    let copy = file.try_clone().unwrap();
    let metadata = Metadata::default();
    let mut writer = Writer::new(copy, &events, Features::default(), &metadata, Some(1)).unwrap();
    let data = vec![7; 70_001].into();
    let trace = AuxTrace { offset: 64, reference: 5, ring: 2, tid: -1, cpu: 3, data };
    writer.write_trace(&trace).unwrap();
    writer.finish(&Trailer::default()).unwrap();
    let mut reader = Reader::from_file(file).unwrap();
    let record = reader.next().unwrap().unwrap();
    let data = [&trace.data[..], &[0; 7]].concat().into();
    assert_eq!(AuxTrace::parse(&record, ByteOrder::Little).unwrap(), AuxTrace { data, ..trace });
    let index = reader.header().features.get(features::AUXTRACE).unwrap();
    assert_eq!(index[..], words(&[1, record.offset, 48]));
}
