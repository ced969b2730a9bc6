//! Frames that are not native code, from a made-up source.

use std::path::Path;

use tison_format::features::Features;
use tison_format::{
    Announcer, Attr, AttrFlags, Batch, Comm, CpuMode, EventDesc, Header, NewSample, Runtime,
    RuntimeFunction, SampleId, SampleType, context,
};
use tison_recorder::{Destination, Output, RecordingWriter, StackCopies, Usage};

use crate::support::{Scratch, tool};

/// Above the kernel's limit, so that no real process has it.
const PID: i32 = 5_000_000;
const SAMPLES: u64 = 20;

fn header() -> Header {
    let thread = SampleType::IP | SampleType::TID | SampleType::TIME;
    let attr = Attr {
        kind: Attr::TYPE_SOFTWARE,
        sample_type: thread | SampleType::PERIOD | SampleType::CALLCHAIN,
        sample_period: 1000,
        flags: AttrFlags::SAMPLE_ID_ALL,
        ..Attr::default()
    };
    let event = EventDesc { name: "cpu-clock".into(), attr, ids: vec![1] };
    Header::new(vec![event], Features::default())
}

/// `serve` at line 30 calls `Parser.feed` at line 7.
fn samples(attr: &Attr) -> Batch {
    let stamp = SampleId { thread: Some((PID, PID)), time: Some(1), ..SampleId::default() };
    let mut records = Vec::new();
    Comm { pid: PID, tid: PID, name: b"app", is_exec: true }.encode(attr, &stamp, &mut records);
    let mut announcer = Announcer::default();
    let [serve, feed] =
        [("serve", "app.py", 30), ("Parser.feed", "parse.py", 7)].map(|(name, file, line)| {
            let function =
                RuntimeFunction { runtime: Runtime::Python, name: name.into(), file: file.into() };
            announcer.address(&function, line, attr, &stamp, &mut records)
        });
    for time in 2..2 + SAMPLES {
        let sample = NewSample {
            mode: CpuMode::User,
            ip: feed,
            pid: PID,
            tid: PID,
            time,
            period: 1000,
            chain: &[context::USER, feed, serve],
            ..NewSample::default()
        };
        sample.encode(attr, &mut records);
    }
    Batch { records: records.into(), watermark: u64::MAX, ..Batch::default() }
}

fn write(path: &Path) -> RecordingWriter {
    let header = header();
    let output = Output::reserve(&Destination { path: path.into(), ..Destination::default() });
    let mut writer =
        RecordingWriter::begin(output.unwrap(), &header, StackCopies::Unwound, None, drop).unwrap();
    writer.publish();
    writer.write_samples(&header, [samples(&header.events()[0].attr)].into_iter(), None, &|| {});
    writer
}

#[test]
fn their_names_and_lines_survive_a_killed_recorder_and_a_stream_and_perf_reads_each_sample() {
    let scratch = Scratch::new();
    write(&scratch.path("finished")).finish(&Usage::default(), None).unwrap();
    drop(write(&scratch.path("killed")));
    scratch.run("mkfifo", &["pipe"]).success();
    let mut reader = scratch.command("sh", &["-c", "cat pipe >stream"]).spawn().unwrap();
    write(&scratch.path("pipe")).finish(&Usage::default(), None).unwrap();
    reader.wait().unwrap();

    for input in ["-i finished", "-i killed", "-i - <stream"] {
        let folded = scratch.shell(&format!("$TISON collapse {input}")).success();
        assert_eq!(folded, "app;serve (app.py);Parser.feed (parse.py) 20000\n", "{input}");
        let lines = scratch.shell(&format!("$TISON script -F ip,sym,srcline {input}")).success();
        assert!(lines.contains("parse.py:7") && lines.contains("app.py:30"), "{input}: {lines}");

        for perf in ["perf", "perf612", "perfnew"].into_iter().filter_map(tool) {
            let script = format!("{} script -f -F ip,dso {input}", perf.display());
            let text = scratch.shell(&script).success();
            let count = |name| text.matches(name).count() as u64;
            assert_eq!([count("Parser.feed"), count("serve")], [SAMPLES; 2], "{script}: {text}");
        }
    }
}
