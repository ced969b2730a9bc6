//! Every format version that was released still opens, whole. The fixtures hold made-up data, and
//! are never rewritten: a new version gets a new one.

use std::fs::{self, File};

use tison_format::features::Features;
use tison_format::trailer::{Metadata, ModuleNames, Trailer};
use tison_format::{
    Attr, AttrFlags, Comm, CpuMode, EventDesc, FileIdentity, Mmap, SampleId, SampleType, Writer,
    context, kind,
};

use crate::support::Scratch;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const FOLDED: &str = "app;[truncated];solve;add 2000
app;main [inferred];solve;add 2000
app;main;solve;add 2000
";
/// The first merged files did not keep which frames were inferred.
const FOLDED_UNMARKED: &str = "app;[truncated];solve;add 2000\napp;main;solve;add 4000\n";

/// Three samples in `add`, inlined into `solve`: one whole, one truncated, and one inferred.
fn write_made_up(file: File) {
    let attr = Attr {
        kind: Attr::TYPE_SOFTWARE,
        sample_type: SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::CALLCHAIN,
        sample_period: 2000,
        flags: AttrFlags::SAMPLE_ID_ALL,
        ..Attr::default()
    };
    let id = SampleId::default();
    let mut records = Vec::new();
    Comm { pid: 7, tid: 7, name: b"app", is_exec: true }.encode(&attr, &id, &mut records);
    let identity = FileIdentity::BuildId(vec![1; 20]);
    let mmap = Mmap {
        mode: CpuMode::User,
        pid: 7,
        tid: 7,
        start: 0x1000,
        length: 0x1000,
        identity,
        protection: 5,
        path: b"/made/up/app",
        ..Mmap::default()
    };
    mmap.encode(&attr, &id, &mut records);
    let user = context::USER;
    let chains: [&[u64]; 3] =
        [&[user, 0x1010, 0x1101], &[user, 0x1010, user], &[user, 0x1010, user, user, 0x1101]];
    for (time, chain) in (1..).zip(chains) {
        let size = 40 + 8 * chain.len() as u64;
        let fields = [
            size << 48 | 2 << 32 | u64::from(kind::SAMPLE),
            0x1010,
            7 << 32 | 7,
            time,
            chain.len() as u64,
        ];
        records.extend(fields.iter().chain(chain).flat_map(|word| word.to_le_bytes()));
    }
    let names = ModuleNames {
        path: "/made/up/app".into(),
        identity: vec![1; 20],
        is_application: true,
        offset_steps: vec![0x10, 0xf0],
        symbol_offsets: vec![0, 0],
        unnamed: vec![0, 0],
        frame_counts: vec![2, 1],
        names: vec![0, 1, 2],
        files: vec![4, 4, 4],
        lines: vec![3, 9, 20],
        ..ModuleNames::default()
    };
    let events = [EventDesc { name: "cpu-clock".into(), attr, ids: vec![1] }];
    let metadata = Metadata { unwound_events: vec![0], ..Metadata::default() };
    let mut writer = Writer::new(file, &events, Features::default(), &metadata, Some(1)).unwrap();
    writer.push(&records);
    let strings = ["add", "solve", "main", "app.c"].map(String::from).into();
    writer.finish(&Trailer { strings, modules: vec![names], ..Trailer::default() }).unwrap();
}

#[test]
fn kept_files_read_like_fresh_ones() {
    let scratch = Scratch::new();
    write_made_up(File::create(scratch.path("recording")).unwrap());
    scratch.tison(&["merge", "recording", "-o", "merged"]).success();
    for kept in fs::read_dir(FIXTURES).unwrap() {
        let kept = kept.unwrap();
        fs::copy(kept.path(), scratch.path(kept.file_name().to_str().unwrap())).unwrap();
    }
    for file in ["recording", "merged", "recording-1", "merged-1"] {
        let folded = if file == "merged-1" { FOLDED_UNMARKED } else { FOLDED };
        assert_eq!(scratch.tison(&["collapse", "-i", file]).success(), folded, "{file}");
        let report = scratch.tison(&["report", "-s", "srcline", "-i", file]).success();
        for expected in
            ["app.c:3", "app.c:20", "Truncated Stacks: 1 of 3", "Inferred Stacks: 1 of 3"]
        {
            assert!(report.contains(expected), "{file} lacks {expected}: {report}");
        }
    }
}
