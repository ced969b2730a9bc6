//! Recordings from other machines, older perfs and simpleperf.

use std::io::Cursor;

use tison_format::{
    Attr, AttrFlags, ByteOrder, Error, Reader, Record, SampleType, Tracepoints, features, kind,
};

use crate::build::*;

const TRACEPOINT: &str = "name: tick\nID: 40\nformat:\n\nprint fmt: \"\"\n";

fn tracepoint() -> Attr {
    Attr { kind: Attr::TYPE_TRACEPOINT, config: 40, ..attr() }
}

#[test]
fn a_big_endian_file() {
    let big = || Out(Vec::new(), ByteOrder::Big);
    let fields = SampleType::IP
        | SampleType::TID
        | SampleType::CPU
        | SampleType::CALLCHAIN
        | SampleType::BRANCH_STACK;
    // Bit fields count from the top: disabled in the attr; mispredicted and 9 cycles in the branch.
    let attr = big().int(4, 1).int(4, 64).words(&[1, 1000, fields.bits(), 0, 1 << 63, 0, 0]);
    let sample = big().words(&[0x1234]).int(4, 10).int(4, 11).int(4, 3).int(4, 0);
    let sample = sample.words(&[2, 0xa, 0xb]).words(&[1, 0xc, 0xd, 1 << 63 | 9 << 44]);
    let data = big().record(kind::SAMPLE, &sample.0).0;
    let host = big().int(4, 4).bytes(b"s39\0").0;
    let mut reader = open(big().file(&attr.0, &data, data.len(), &[(features::HOSTNAME, &host)]));

    let header = reader.header().clone();
    assert_eq!(header.features.string(features::HOSTNAME).unwrap(), "s39");
    let event = &header.events()[0];
    assert_eq!(
        (event.attr.config, event.attr.flags, &event.ids),
        (1, AttrFlags::DISABLED, &vec![7])
    );
    let record = reader.next().unwrap().unwrap();
    let sample = header.sample(&record, 0).unwrap();
    assert_eq!(
        (sample.ip, sample.pid, sample.tid, sample.cpu, sample.period),
        (0x1234, 10, 11, Some(3), 1000)
    );
    assert_eq!(Vec::from_iter(sample.chain.iter()), [0xa, 0xb]);
    let branch = sample.branches.iter().next().unwrap();
    assert_eq!(
        (branch.from, branch.to, branch.mispredicted, branch.cycles),
        (0xc, 0xd, Some(true), 9)
    );
}

#[test]
fn an_attr_may_be_smaller_than_its_slot_or_larger_than_any_known() {
    let small = [attr().to_bytes(64), vec![0xff; 48]].concat();
    let large = [&attr().to_bytes(200)[..144], &[0xff; 56]].concat();
    for (slot, size) in [(small, 64), (large, 200)] {
        let reader = open(little().file(&slot, &samples(7, [1]), 24, &[]));
        assert_eq!(reader.header().events()[0].attr, Attr { size, ..attr() });
        assert_eq!(reader.header().events()[0].ids, [7]);
    }
}

#[test]
fn build_ids_with_and_without_the_machine_pid() {
    for pid in [&[][..], &[0xff; 4]] {
        let entry = |id, path: &[u8]| [pid, &[id; 20], &[0; 4], path].concat();
        let table = little()
            .record(0, &entry(1, b"/bin/sh\0"))
            .record(0, &entry(2, b"[kernel.kallsyms]\0"));
        let reader = open(little().file(
            &attr().to_bytes(64),
            &samples(7, [1]),
            24,
            &[(features::BUILD_ID, &table.0)],
        ));
        let found = reader.header().features.build_ids();
        let found = Vec::from_iter(found.iter().map(|entry| (entry.id, entry.path)));
        assert_eq!(found, [(&[1; 20][..], &b"/bin/sh"[..]), (&[2; 20], b"[kernel.kallsyms]")]);
    }
}

#[test]
fn a_late_attr_is_found_in_a_saved_pipe_and_refused_in_a_stream() {
    let late = [Attr { config: 1, ..attr() }.to_bytes(64), words(&[8])].concat();
    let bytes =
        pipe(&attr()).bytes(&samples(7, [1])).record(kind::ATTR, &late).bytes(&samples(8, [2])).0;
    let reader = open(bytes.clone());
    let header = reader.header().clone();
    let sampled = reader.map(Result::unwrap).filter(|record| record.kind == kind::SAMPLE);
    let names =
        sampled.map(|record| header.events()[header.event_of(&record).unwrap()].name.as_str());
    assert_eq!(Vec::from_iter(names), ["cycles", "instructions"]);

    let streamed = addresses(Reader::from_stream(Cursor::new(bytes)).unwrap());
    assert!(matches!(streamed, (found, Some(Error::LateEvent)) if found == [1]));
}

#[test]
fn a_repeated_attr_is_one_event() {
    let again = [attr().to_bytes(64), words(&[7])].concat();
    let start = pipe(&attr()).record(kind::ATTR, &again).bytes(&samples(7, [1]));
    let bytes = start.record(kind::ATTR, &again).bytes(&samples(7, [2])).0;
    let reader = Reader::from_stream(Cursor::new(bytes)).unwrap();
    assert_eq!(reader.header().events().len(), 1);
    assert_eq!(sound_addresses(reader), [1, 2]);
}

#[test]
fn a_tracepoint_is_named_by_whichever_record_describes_it() {
    let data = Tracepoints::encode(&[("clock", TRACEPOINT)], "");
    let size = little().int(4, data.len() as u64).0;
    let inside = [&size[..], &data].concat();
    let whole = little().record(32777, &inside).0;
    let (first, second) = whole.split_at(30);
    for description in [
        little().record(kind::EVENT_TYPE, &little().words(&[40]).bytes(b"clock:tick\0").0),
        little().record(kind::TRACING_DATA, &size).bytes(&data),
        little().record(kind::TRACING_DATA, &[size.clone(), vec![0; 4]].concat()).bytes(&data),
        // simpleperf has had three ways.
        little().record(kind::TRACING_DATA, &inside),
        little().bytes(&whole),
        little().record(32772, first).record(32772, second).record(32773, &[]),
    ] {
        let reader = open(pipe(&tracepoint()).bytes(&description.0).bytes(&samples(7, [1])).0);
        assert_eq!(reader.header().events()[0].name, "clock:tick");
        assert_eq!(sound_addresses(reader), [1]);
    }
}

#[test]
fn simpleperf_adds_ids_and_records_of_more_than_64_kb() {
    let second = [attr().to_bytes(64), words(&[8])].concat();
    let start = pipe(&attr()).record(kind::ATTR, &second).record(32774, &words(&[1, 1, 99]));
    let long = start.int(4, 32769).int(2, 1).int(2, 0).bytes(&[0; 0x1_0000 - 8]);
    let reader = open(long.bytes(&samples(99, [1])).0);
    assert_eq!(reader.header().event_with_id(99), Some(1));
    assert_eq!(sound_addresses(reader), [1]);
}

#[test]
fn unknown_records_and_trace_payloads_are_passed_over() {
    let trace =
        pipe(&attr()).record(200, &[9; 8]).record(kind::AUXTRACE, &words(&[24, 0, 0, 0, 0]));
    let reader = open(trace.bytes(&samples(7, [666, 1])).0);
    let header = reader.header().clone();
    let records = Vec::from_iter(reader.map(Result::unwrap));
    assert_eq!(
        Vec::from_iter(records.iter().map(|record| record.kind)),
        [kind::ATTR, 200, kind::AUXTRACE, kind::SAMPLE]
    );
    assert!(matches!(header.decode(&records[3]), Ok(Record::Sample(sample)) if sample.ip == 1));
}
