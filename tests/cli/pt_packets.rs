//! `-D` on Intel PT traces.

use std::fs::{self, File};

use serde_json::Value;
use sha2::{Digest, Sha256};
use tison_format::trailer::{Metadata, Trailer};
use tison_format::{Attr, AuxTrace, EventDesc, PtInfo, SampleType, Writer};

use crate::support::{Scratch, corpus, tool};

const HEADING: &str = ". ... Intel Processor Trace data: size ";
/// Each kind of packet, then bad ones, padding, and one that is cut.
const ALL_PACKETS: &str = "02820282028202820282028202820282 0223 0283 9906 9901 9900 9922 9921 \
    0243010100000000 02c80100000002 0273341200ff01 0f0302 02c3880900000000000001 1901020304050607 \
    02b20900000000000001 021209000000 0262 02e2 02c22112000003000000 02228021 02a2121f000000 \
    0213810e 0253020900000000000000 026381 0c07000000 0233 026301 0c0700000000000001 02b3 02f3 \
    0d 2d0102 4d01020304 6d010203040586 8d010203040586 cd0102030405060708 310100 01 3d0000 5907 \
    02031f00 02a3ff0100000080 0c ad 9903 02ff04 0000000000000000000000000000000000 04 1901";

/// Puts a raw trace in perf.data.
fn wrap(scratch: &Scratch, trace: Vec<u8>, is_pipe: bool) {
    let attr = Attr { kind: 8, sample_type: SampleType::IP | SampleType::TID, ..Attr::default() };
    let events = [EventDesc { name: "intel_pt//".into(), attr, ids: vec![1] }];
    let file = File::create(scratch.path("perf.data")).unwrap();
    let start = if is_pipe { Writer::stream } else { Writer::new };
    let mut writer = start(file, &events, Default::default(), &Metadata::default(), None).unwrap();
    let filter = b"filter 0x10/0x20@/app".into();
    let mut records = Vec::new();
    let info = PtInfo { pmu_type: 8, tsc_bit: 0x400, filter, ..PtInfo::default() };
    PtInfo { has_event_trace: Some(true), ..info }.encode(&mut records);
    writer.push(&records);
    writer.flush().unwrap();
    writer.write_trace(&AuxTrace { data: trace.into(), ..AuxTrace::default() }).unwrap();
    writer.finish(&Trailer::default()).unwrap();
}

/// The trace's settings and its packets.
fn trace_lines(dump: &str) -> Vec<&str> {
    let parts = ["PERF_RECORD_AUXTRACE_INFO", HEADING].into_iter().flat_map(|start| {
        dump.split(start).skip(1).flat_map(|part| part.lines().take_while(|line| !line.is_empty()))
    });
    parts.collect()
}

#[test]
fn every_kind_of_packet_is_dumped_as_perf_does_from_a_file_or_a_pipe() {
    let Some(perf) = tool("perf612") else { return };
    let scratch = Scratch::new();
    let trace = hex::decode(ALL_PACKETS.replace(' ', "")).unwrap();
    wrap(&scratch, trace.clone(), false);
    let expected = scratch.run(perf, &["report", "-D"]).success();
    let expected = trace_lines(&expected);
    assert!(expected.len() > 70, "{expected:#?}");
    assert_eq!(trace_lines(&scratch.tison(&["report", "-D"]).success()), expected);
    wrap(&scratch, trace, true);
    assert_eq!(
        trace_lines(&scratch.shell("cat perf.data | $TISON script -D -i -").success()),
        expected
    );
}

#[test]
fn public_traces_have_the_expected_packets_in_a_possible_order() {
    let Some(folder) = corpus("intel-pt") else { return };
    let mut count = 0;
    for answers in fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()) {
        let Ok(answers) = serde_json::from_slice::<Value>(&fs::read(answers).unwrap()) else {
            continue;
        };
        let scratch = Scratch::new();
        let name = answers["file"].as_str().unwrap();
        let bytes = fs::read(folder.join(name)).unwrap();
        match name.ends_with(".pt") {
            true => wrap(&scratch, bytes, false),
            false => fs::write(scratch.path("perf.data"), bytes).unwrap(),
        }
        let dump = scratch.tison(&["report", "-D"]).success();
        let found: Vec<_> = dump.split(HEADING).skip(1).map(digest_of_packets).collect();
        let buffers = answers["pt_packets"]["buffers"].as_array().unwrap().iter();
        let expected: Vec<_> = buffers.map(|buffer| buffer["sha256"].as_str().unwrap()).collect();
        assert_eq!(found, expected, "{name}");
        let said = scratch.tison(&["script", "--symfs", "."]).stderr;
        assert!(said.contains("the trace has") && !said.contains("disagree"), "{name}: {said}");
        count += found.len();
    }
    assert!(count > 0, "the corpus has no traces");
}

/// Of each packet's offset and meaning, without padding.
fn digest_of_packets(buffer: &str) -> String {
    let mut digest = Sha256::new();
    for line in buffer.lines().skip(1).take_while(|line| !line.is_empty()) {
        let offset = &line[3..11];
        let meaning = &line[62..];
        if meaning != "PAD" {
            digest.update(format!("{offset} {meaning}\n"));
        }
    }
    hex::encode(digest.finalize())
}
