//! The code and the sources of functions: in the recording, and from this machine.

mod made_up;
mod sources;

use serde_json::Value;
use tison_format::Reader;
use tison_profile::{Body, NoCode, Profile};
use tison_replay::Options;

use crate::support::{Ran, Scratch, tool};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");
const BUILD: &str = "gcc -O2 -g $PWD/src/deep/hot.c -o hot";
const RECORD: &str = "$TISON record -e task-clock:u";

/// A folder with `hot` and its source, built with `flags`.
fn built(flags: &str) -> Scratch {
    let scratch = Scratch::new();
    let copy = format!("install -D -m644 {PROGRAMS}/code/hot.c src/deep/hot.c");
    scratch.shell(&format!("{copy} && {BUILD} -DFACTOR=77 {flags}")).success();
    scratch
}

fn record(scratch: &Scratch, flags: &str) -> String {
    let ran = scratch.shell(&format!("{RECORD} {flags} ./hot"));
    assert!(ran.status.success(), "{}", ran.stderr);
    ran.stderr
}

fn profile(scratch: &Scratch, file: &str) -> Profile {
    let options = Options {
        symbols: tison_symbolize::Options::live(false),
        shows_interpreter: true,
        ..Options::default()
    };
    tison_replay::profile(Reader::open(&scratch.path(file)).unwrap(), &options, Default::default())
        .0
}

fn body_in(profile: &Profile, name: &str) -> Result<Body, NoCode> {
    let code = &profile.code;
    let (function, _) = code.functions.iter().find(|(_, it)| it.name == name).expect(name);
    let pieces = code.locations.iter().filter_map(|(id, _)| code.piece_of(id));
    let first = pieces.filter(|piece| piece.function == function).min().expect(name);
    tison_symbolize::bodies(code, &[first]).remove(0)
}

fn hot_body(scratch: &Scratch) -> Result<Body, NoCode> {
    body_in(&profile(scratch, "perf.data"), "hot")
}

fn annotate(scratch: &Scratch, flags: &str) -> Ran {
    scratch.shell(&format!("$TISON annotate --json {flags}"))
}

#[track_caller]
fn listing(scratch: &Scratch, flags: &str) -> Value {
    let all: Value = serde_json::from_str(&annotate(scratch, flags).success()).unwrap();
    all["functions"][0].clone()
}

/// The address and the bytes of a function, as objdump shows them.
fn dumped(scratch: &Scratch, objdump: &str, arguments: &str) -> (u64, Vec<u8>) {
    let text = scratch.shell(&format!("{objdump} -w {arguments}")).success();
    let rows: Vec<_> = text.lines().filter_map(|line| line.trim().split_once(":\t")).collect();
    let words =
        rows.iter().flat_map(|(_, rest)| rest.split('\t').next().unwrap().split_whitespace());
    let bytes = words.flat_map(|word| hex::decode(word).unwrap().into_iter().rev());
    (u64::from_str_radix(rows[0].0, 16).unwrap(), bytes.collect())
}

fn target_names(body: &Body) -> Vec<&str> {
    let mut names: Vec<_> = body.targets.iter().map(|target| &*target.name).collect();
    names.sort_unstable();
    names
}

#[test]
fn code_and_lines_outlive_a_rebuild_and_the_binary() {
    let Some(_) = tool("objdump") else { return };
    for flags in ["", "-no-pie -Wl,--build-id=none"] {
        let scratch = built(flags);
        let truth = dumped(&scratch, "objdump", "--disassemble=hot hot");
        assert!(record(&scratch, "").contains("is included (--no-code leaves it out)"));
        let before = listing(&scratch, "hot")["instructions"].clone();
        for change in [format!("{BUILD} -DFACTOR=1234567 -O0 {flags}"), "rm -r hot src".into()] {
            scratch.shell(&change).success();
            let body = hot_body(&scratch).unwrap();
            assert_eq!((body.address, &body.bytes), (truth.0, &truth.1), "{change}");
            let lines = |frames: &[tison_profile::InlineFrame]| {
                Vec::from_iter(frames.iter().map(|it| format!("{}:{}", it.function, it.line)))
            };
            assert!(body.spans.iter().any(|span| lines(&span.frames) == ["step:7", "hot:13"]));
            assert_eq!(listing(&scratch, "hot")["instructions"], before, "{change}");
        }
    }
}

#[test]
fn stored_code_equals_the_binary_s_and_names_its_targets() {
    for (flags, clock) in [("", "clock@plt"), ("-fno-plt", "clock@got")] {
        let scratch = built(flags);
        record(&scratch, "");
        let stored = hot_body(&scratch).unwrap();
        record(&scratch, "--no-code");
        let profile = profile(&scratch, "perf.data");
        let local = body_in(&profile, "hot").unwrap();
        assert!(stored.provenance.is_stored && !local.provenance.is_stored);
        assert_eq!(Body { provenance: local.provenance.clone(), ..stored }, local);
        // arm64 reaches data in two steps, of which neither has the address.
        if cfg!(target_arch = "x86_64") {
            assert_eq!(target_names(&local), [clock, "cold", "sink"]);
        }
        let cold = local.targets.iter().find(|target| *target.name == *"cold").unwrap();
        let (module, _) = profile.code.modules.iter().find(|(_, it)| it.name == "hot").unwrap();
        let followed = profile.code.body(module, cold.start.unwrap(), "cold").unwrap();
        assert_eq!((followed.address, followed.frames_at(0)[0].line), (cold.address, 9));
    }
}

#[test]
fn without_code_another_build_is_never_shown() {
    let scratch = built("");
    assert!(!record(&scratch, "--no-code").contains("included"));
    scratch.shell(&format!("{BUILD} -DFACTOR=78")).success();
    assert_eq!(hot_body(&scratch), Err(NoCode::FileChanged));
    assert!(annotate(&scratch, "hot").failure().contains("its binary has changed"));
    scratch.shell("rm hot").success();
    assert_eq!(hot_body(&scratch), Err(NoCode::FileMissing));
}

#[test]
fn a_flame_graph_s_recording_has_no_code() {
    let scratch = built("");
    scratch.shell("$TISON flamegraph -o cpu.svg -- ./hot").success();
    assert!(!hot_body(&scratch).unwrap().provenance.is_stored);
}

#[test]
fn a_stripped_function_has_the_code_of_its_range() {
    let Some(_) = tool("objdump") else { return };
    let scratch = built("");
    let (address, bytes) = dumped(&scratch, "objdump", "--disassemble=hot hot");
    scratch.shell(&format!("strip hot; {RECORD} ./hot; rm hot")).success();
    let body = body_in(&profile(&scratch, "perf.data"), &format!("hot+{address:#x}")).unwrap();
    assert_eq!((body.bytes, body.spans), (bytes, vec![]));
}

#[test]
fn a_job_and_its_merged_file_keep_the_code() {
    let scratch = built("");
    let job = |flags: &str| {
        let step = "export SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID";
        let ranks = format!("for SLURM_PROCID in 0 1; do {RECORD} {flags} ./hot; done");
        scratch.shell(&format!("{step}; {ranks}")).success();
    };
    job("--with-source -o job");
    job("--no-code -o bare");
    let before = listing(&scratch, "-i job hot");
    scratch.shell("$TISON merge bare -o bare.tison").success();
    assert_eq!(listing(&scratch, "-i bare.tison hot")["address"], before["address"]);
    scratch.shell("rm -r hot src; $TISON merge job -o one; $TISON merge one -o two").success();
    for input in ["job", "one", "two"] {
        let after = listing(&scratch, &format!("-i {input} hot"));
        assert_eq!(
            [&after["instructions"], &after["files"]],
            [&before["instructions"], &before["files"]]
        );
    }
    // Later ranks carry code without lines.
    assert_eq!(listing(&scratch, "-i job --rank 1 hot")["address"], before["address"]);
    assert!(annotate(&scratch, "-i bare.tison hot").failure().contains("was not found"));
}

#[test]
fn merged_builds_without_build_ids_each_keep_their_code() {
    let scratch = built("-Wl,--build-id=none");
    record(&scratch, "-o first");
    record(&scratch, "-o again");
    scratch.shell(&format!("{BUILD} -DFACTOR=79 -Wl,--build-id=none")).success();
    record(&scratch, "-o second");
    scratch.shell("$TISON merge first second again -o merged").success();
    let seen = |listing: &Value| {
        let instructions = listing["instructions"].as_array().unwrap().iter();
        let code = String::from_iter(instructions.map(|it| it["operands"].to_string()));
        (code, listing["events"][0]["samples"].as_u64().unwrap())
    };
    let [first, again, second] =
        ["first", "again", "second"].map(|it| seen(&listing(&scratch, &format!("-i {it} hot"))));
    assert_ne!(first.0, second.0);
    let mut expected = [(first.0, first.1 + again.1), second];
    expected.sort();
    for input in ["-i first -i second -i again", "-i merged"] {
        let all = annotate(&scratch, &format!("{input} hot")).success();
        let all: Value = serde_json::from_str(&all).unwrap();
        let mut found = Vec::from_iter(all["functions"].as_array().unwrap().iter().map(seen));
        found.sort();
        assert_eq!(found, expected, "{input}");
    }
}

#[test]
fn generated_code_comes_from_a_jitdump_file() {
    let scratch = Scratch::new();
    let build = format!("gcc -O2 {PROGRAMS}/names/generator.c -o generator");
    scratch
        .shell(&format!("{build}; {RECORD} --with-jit-code ./generator dump; rm jit-*"))
        .success();
    // Two functions had this address.
    assert_eq!(body_in(&profile(&scratch, "perf.data"), "late"), Err(NoCode::Generated));
    // It can hold the program's data, so it is stored only on request.
    scratch.shell(&format!("{RECORD} ./generator dump apart; rm jit-*")).success();
    assert_eq!(body_in(&profile(&scratch, "perf.data"), "late"), Err(NoCode::Generated));
    scratch.shell(&format!("{RECORD} --with-jit-code ./generator dump apart; rm jit-*")).success();
    let body = body_in(&profile(&scratch, "perf.data"), "late").unwrap();
    let start: &[u8] = if cfg!(target_arch = "x86_64") { b"\x48\xff\xcf" } else { b"\0\x04\0\xf1" };
    assert!(body.address == 0x1000_0040 && body.bytes.starts_with(start), "{body:?}");
    assert_eq!(body.frames_at(0)[0].line, 120);
}

#[test]
fn the_trailer_of_cpython_is_under_a_megabyte_and_perf_reads_the_file() {
    let Some(_) = tool("python3").and(tool("perf")) else { return };
    let scratch = Scratch::new();
    let python = "/usr/bin/python3 -m tabnanny $(/usr/bin/python3 -c 'import email; print(*email.__path__)')";
    scratch.shell(&format!("{RECORD} -F 10000 -g {python}")).success();
    let file = std::fs::read(scratch.path("perf.data")).unwrap();
    let size = u64::from_le_bytes(*file[file.len() - 24..].first_chunk().unwrap());
    assert!((50_000..1_000_000).contains(&size), "{size}");
    let profile = profile(&scratch, "perf.data");
    let pieces =
        Vec::from_iter(profile.rows.iter().filter_map(|it| profile.code.piece_of(it.leaf)));
    let is_stored = |piece: &&tison_profile::Piece| {
        let mut stores = profile.code.stores.of(piece.module);
        stores.any(|store| store.stored_starts().is_some_and(|it| it.contains(&piece.start)))
    };
    assert!(pieces.iter().filter(is_stored).count() * 100 > pieces.len() * 95);
    let lines = scratch.shell("perf script -F tid | wc -l").success();
    assert_eq!(lines.trim(), profile.quality.samples.to_string());
}
