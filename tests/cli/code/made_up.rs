//! Recordings that this machine cannot make: of arm64, of a kernel with a vmlinux, and damaged.

use std::fs::{self, File};
use std::sync::Arc;

use tison_binary::Binary;
use tison_format::trailer::{CodeSection, ModuleNames, PackedCode, Trailer};
use tison_format::{
    Attr, CpuMode, EventDesc, FileIdentity, Mmap, SampleId, SampleType, Writer, kind,
};
use tison_profile::{Arch, Body, InlineFrame, NoCode, Span, StoredSource, Target};

use super::{PROGRAMS, annotate, body_in, dumped, listing, profile, target_names};
use crate::support::{Scratch, tool};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
const APP: &str = "/made/up/app";

/// Writes perf.data, with one sample `offset` bytes into `mmap`.
fn write(scratch: &Scratch, mmap: Mmap, offset: u64, trailer: &Trailer) {
    let sample_type = SampleType::IP | SampleType::TID;
    let attr = Attr { kind: Attr::TYPE_SOFTWARE, sample_period: 1, sample_type, ..Attr::default() };
    let mut records = Vec::new();
    let mode = if mmap.mode == CpuMode::Kernel { 1 } else { 2 };
    let sample =
        [24 << 48 | mode << 32 | u64::from(kind::SAMPLE), mmap.start + offset, 7 << 32 | 7];
    Mmap { length: 1 << 20, protection: 5, ..mmap }.encode(
        &attr,
        &SampleId::default(),
        &mut records,
    );
    records.extend(sample.into_iter().flat_map(u64::to_le_bytes));
    let events = [EventDesc { name: "cpu-clock".into(), attr, ids: vec![1] }];
    let file = File::create(scratch.path("perf.data")).unwrap();
    let mut writer =
        Writer::new(file, &events, Default::default(), &Default::default(), None).unwrap();
    writer.push(&records);
    writer.finish(trailer).unwrap();
}

fn mapped(path: &str, identity: FileIdentity) -> Mmap<'_> {
    let mode = CpuMode::User;
    let path = path.as_bytes();
    Mmap { mode, pid: 7, tid: 7, start: 0x10_0000, identity, path, ..Mmap::default() }
}

fn identity_of(scratch: &Scratch, file: &str) -> FileIdentity {
    let path = scratch.path(file);
    FileIdentity::BuildId(Binary::open(&path, &path).unwrap().0.build_id().unwrap().to_vec())
}

/// arm64's `add x0, x0, #1; bl report; ret`, of which the first is inlined.
fn solve() -> Body {
    let path = Arc::<str>::from("/made/up/app.c");
    let frame =
        |name: &str, line| InlineFrame { function: name.into(), file: Some(path.clone()), line };
    let mut body = Body {
        arch: Arch::Arm64,
        address: 0x40_0010,
        offset: 0x10,
        bytes: [0x9100_0400, 0x9400_003b, 0xd65f_03c0].map(u32::to_le_bytes).concat(),
        spans: vec![
            Span { bytes: 0..4, frames: vec![frame("add", 1), frame("solve", 2)] },
            Span { bytes: 8..12, frames: vec![frame("solve", 3)] },
        ],
        targets: vec![Target {
            address: 0x40_0100,
            name: "report".into(),
            offset: 0,
            start: Some(0x100),
        }],
        ..Body::default()
    };
    let text = Some("x + 1\nadd(x)\n}\n".into());
    body.provenance.sources =
        vec![StoredSource { path, checksum: 0, was_newer: false, text }.into()];
    body
}

fn write_solve(scratch: &Scratch, code: PackedCode) {
    let names = ModuleNames {
        path: APP.into(),
        identity: vec![1; 20],
        offset_steps: vec![0x10],
        symbol_offsets: vec![0],
        unnamed: vec![0],
        frame_counts: vec![1],
        names: vec![0],
        files: vec![0],
        lines: vec![0],
        code: Some(code),
        ..ModuleNames::default()
    };
    let trailer =
        Trailer { strings: vec!["solve".into()], modules: vec![names], ..Trailer::default() };
    write(scratch, mapped(APP, FileIdentity::BuildId(vec![1; 20])), 0x10, &trailer);
}

#[test]
fn kept_files_with_code_read_like_fresh_ones() {
    let scratch = Scratch::new();
    write_solve(&scratch, tison_symbolize::pack(&[solve()]).unwrap());
    scratch.tison(&["merge", "perf.data", "-o", "merged"]).success();
    let body = body_in(&profile(&scratch, "perf.data"), "solve").unwrap();
    assert_eq!((body.spans, body.targets), (solve().spans, solve().targets));
    let kept = ["recording-1-code", "merged-1-code"].map(|name| format!("{FIXTURES}/{name}"));
    for file in ["perf.data", "merged", &kept[0], &kept[1]] {
        let listing = listing(&scratch, &format!("-i {file}"));
        let [add, call, ret] = &listing["instructions"].as_array().unwrap()[..] else {
            panic!("{listing}")
        };
        assert_eq!([&add["mnemonic"], &call["mnemonic"], &ret["mnemonic"]], ["add", "bl", "ret"]);
        assert_eq!([&add["address"], &add["frames"][0]["function"]], ["0x400010", "add"]);
        assert_eq!(add["self"][0]["samples"], 1, "{file}");
        assert_eq!(call["target"]["name"], "report", "{file}");
        assert_eq!(listing["files"][0]["lines"][0]["text"], "x + 1", "{file}");
    }
}

#[test]
fn damaged_code_is_named_as_such() {
    let scratch = Scratch::new();
    let sound = tison_symbolize::pack(&[solve()]).unwrap().unpack().unwrap();
    let damages: [fn(&mut CodeSection); 10] = [
        |it| it.functions.clear(),
        |it| it.strings.truncate(1),
        |it| it.functions[0].bytes.truncate(5),
        |it| it.functions[0].bytes = vec![0; tison_profile::LARGEST_BODY as usize + 1],
        |it| it.functions[0].address = u64::MAX,
        |it| it.functions[0].frame_counts[0] = u32::MAX,
        |it| it.functions[0].run_sizes[0] = u32::MAX,
        |it| it.functions[0].target_names.clear(),
        |it| it.functions[0].names[0] = 99,
        |it| it.sources[0].path = u32::MAX,
    ];
    for (index, damage) in damages.into_iter().enumerate() {
        let mut section = sound.clone();
        damage(&mut section);
        write_solve(&scratch, PackedCode::new(vec![0x10], &section).unwrap());
        assert_eq!(
            body_in(&profile(&scratch, "perf.data"), "solve"),
            Err(NoCode::Damaged),
            "{index}"
        );
    }
    assert!(annotate(&scratch, "").failure().contains("its code is damaged"));
    assert!(scratch.tison(&["report"]).success().contains("solve"));

    let mut bytes = fs::read(scratch.path("perf.data")).unwrap();
    *bytes.iter_mut().nth_back(60).unwrap() ^= 0xff;
    fs::write(scratch.path("perf.data"), bytes).unwrap();
    assert!(annotate(&scratch, "").failure().contains("cannot be decoded"));
}

#[test]
fn a_recording_alone_gets_no_file_quoted_and_a_prefix_only_sources() {
    let scratch = Scratch::new();
    scratch
        .shell("mkdir include; echo secret | tee id_rsa key.pem app.F90 include/vector")
        .success();
    let shown = [("app.F90", true), ("include/vector", true)];
    let hidden = [("id_rsa", false), ("key.pem", false), ("include/../id_rsa", false)];
    for (file, is_shown) in shown.into_iter().chain(hidden) {
        let mut body = solve();
        body.spans[0].frames[0].file = Some(scratch.path(file).to_str().unwrap().into());
        write_solve(&scratch, tison_symbolize::pack(&[body]).unwrap());
        assert!(!annotate(&scratch, "").success().contains("secret"), "{file}");
        assert_eq!(
            annotate(&scratch, "--prefix /").success().contains("secret"),
            is_shown,
            "{file}"
        );
    }
}

#[test]
fn an_arm64_binary_gives_its_code_on_any_host() {
    let Some(_) = tool("aarch64-linux-gnu-gcc") else { return };
    let scratch = Scratch::new();
    let build = format!("aarch64-linux-gnu-gcc -O2 -g -DFACTOR=77 {PROGRAMS}/code/hot.c -o hot");
    scratch.shell(&build).success();
    let (address, bytes) = dumped(&scratch, "aarch64-linux-gnu-objdump", "--disassemble=hot hot");
    let path = scratch.path("hot");
    let mmap = mapped(path.to_str().unwrap(), identity_of(&scratch, "hot"));
    write(&scratch, mmap, address + 8, &Trailer::default());
    let body = body_in(&profile(&scratch, "perf.data"), "hot").unwrap();
    assert_eq!((body.arch, body.address, &body.bytes), (Arch::Arm64, address, &bytes));
    assert_eq!(target_names(&body), ["clock@plt", "cold"]);
    assert_eq!(body.frames_at(0)[0].line, 11);
}

#[test]
fn the_kernel_s_code_comes_from_its_vmlinux_wherever_each_boot_put_it() {
    let scratch = Scratch::new();
    let source =
        "__attribute__((noipa)) void idle(void) {}\nvoid schedule(void) { for (;;) idle(); }";
    fs::write(scratch.path("core.c"), source).unwrap();
    let link = "-Wl,-e,schedule,-Ttext=0xffffffff81000000,--defsym=_text=0xffffffff81000000";
    scratch.shell(&format!("gcc -O2 -g -nostdlib -static {link} core.c -o vmlinux")).success();
    let (address, _) = dumped(&scratch, "objdump", "--disassemble=schedule vmlinux");
    for (boot, start) in [(1, 0xffff_ffff_9a00_0000), (2, 0xffff_ffff_a400_0000)] {
        let kernel = mapped("[kernel.kallsyms]_text", identity_of(&scratch, "vmlinux"));
        let mmap = Mmap { mode: CpuMode::Kernel, pid: -1, start, file_offset: start, ..kernel };
        write(&scratch, mmap, address - 0xffff_ffff_8100_0000 + 4 * boot - 4, &Trailer::default());
        scratch.shell(&format!("mv perf.data boot{boot}")).success();
    }
    scratch.shell("$TISON merge boot1 boot2 -o merged").success();
    for (input, samples) in [("-i boot1", 1), ("-i boot1 -i boot2", 2), ("-i merged", 2)] {
        let listing = listing(&scratch, input);
        assert_eq!(listing["address"], format!("{address:#x}"), "{input}");
        assert_eq!(listing["events"][0]["samples"], samples, "{input}");
        assert!(listing["instructions"].to_string().contains(r#""name":"idle""#), "{listing}");
    }
    scratch.shell("mv vmlinux elsewhere").success();
    assert_eq!(listing(&scratch, "-i boot2 -k elsewhere")["name"], "schedule");
    assert!(annotate(&scratch, "-i merged").failure().contains("kernel's code cannot be read"));
}
