//! The views of raw records, `evlist` and `buildid-list`, against perf 6.12.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::PathBuf;

use tison_format::features::{self, Features};
use tison_format::{Attr, BranchType, EventDesc, SampleType, Tracepoints, Writer, kind};

use crate::support::{Scratch, corpus, skip, tool};

/// A scratch folder with perf 6.12 to compare with.
struct Pair {
    scratch: Scratch,
    perf: PathBuf,
}

impl Pair {
    fn new() -> Option<Self> {
        Some(Self { scratch: Scratch::new(), perf: tool("perf612")? })
    }

    /// With `perf.data` recorded by perf.
    fn recorded(flags: &[&str]) -> Option<Self> {
        let pair = Self::new()?;
        pair.scratch.compile("split.c", &[]);
        pair.perf(&[&["record", "-o", "perf.data"], flags, &["./split", "30"]].concat());
        Some(pair)
    }

    fn perf(&self, arguments: &[&str]) -> String {
        self.scratch.run(&self.perf, arguments).success()
    }

    fn tison(&self, arguments: &[&str]) -> String {
        self.scratch.tison(arguments).success()
    }

    /// Both print the same lines, of those that `is_compared` picks, and there are some.
    #[track_caller]
    fn agree(&self, arguments: &[&str], is_compared: impl Fn(&str) -> bool) {
        let lines = |text: String| -> Vec<String> {
            let lines = text.lines().filter(|line| is_compared(line));
            lines.map(|line| line.trim_end().replace("'tison ", "'perf ")).collect()
        };
        let ours = lines(self.tison(arguments));
        let theirs = lines(self.perf(arguments));
        assert!(!theirs.is_empty(), "{arguments:?}");
        for (ours, theirs) in ours.iter().zip(&theirs) {
            assert_eq!(ours, theirs, "{arguments:?}");
        }
        assert_eq!(ours.len(), theirs.len(), "{arguments:?}");
    }

    /// Writes `perf.data` with one event, and a sample for each of `bodies`.
    fn make_up(&self, attr: Attr, features: Features, bodies: impl IntoIterator<Item = Vec<u8>>) {
        let file = File::create(self.scratch.path("perf.data")).unwrap();
        let event = EventDesc { name: "made:up".into(), attr, ids: vec![1] };
        let mut writer = Writer::new(file, &[event], features, &Default::default(), None).unwrap();
        for body in bodies {
            let header = u64::from(kind::SAMPLE) | 2 << 32 | (8 + body.len() as u64) << 48;
            writer.push(&[words(&[header]), body].concat());
        }
        writer.finish(&Default::default()).unwrap();
    }
}

fn words(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn all(_: &str) -> bool {
    true
}

/// tison leaves out BPF programs and perf's advice.
fn is_in_our_header(line: &str) -> bool {
    !["bpf_prog", "# btf info", "# AMD systems"].iter().any(|part| line.contains(part))
}

#[test]
fn the_header_and_the_event_list_are_perfs() {
    let Some(pair) = Pair::recorded(&["-z", "-k", "mono", "-e", "{cpu-clock:u,page-faults:u}:S"])
    else {
        return;
    };
    pair.agree(&["report", "--header-only"], is_in_our_header);
    pair.agree(&["script", "--header-only", "-I"], is_in_our_header);
    for flag in ["-f", "-v", "-F", "-g", "--trace-fields"] {
        pair.agree(&["evlist", flag], all);
    }
    let header = pair.tison(&["script", "--header-only"]);
    let samples = pair.tison(&["script"]);
    assert_eq!(pair.tison(&["script", "--header"]), header.clone() + &samples);
    assert!(pair.tison(&["report", "--header"]).starts_with(&header));
}

#[test]
fn the_statistics_are_perfs_for_a_file_and_a_directory() {
    for flags in
        [&["-e", "{cpu-clock:u,page-faults:u}:S"][..], &["-z", "--threads", "-e", "cpu-clock:u"]]
    {
        let Some(pair) = Pair::recorded(flags) else { return };
        assert_eq!(pair.tison(&["report", "--stats"]), pair.perf(&["report", "--stats"]));
    }
}

#[test]
fn the_dump_has_perfs_lines() {
    let flags = ["-g", "-d", "-W", "--user-regs=sp", "--switch-events", "-e", "cpu-clock:u"];
    let Some(pair) = Pair::recorded(&flags) else { return };
    let ours = pair.tison(&["report", "-D"]);
    let theirs = pair.perf(&["report", "-D"]).replace(": unhandled!", "");
    let theirs: BTreeSet<&str> = theirs.lines().collect();
    // perf misspells "Multiplier".
    let extra = ours.lines().filter(|line| !theirs.contains(line) && !line.contains("Multiplier"));
    assert_eq!(Vec::from_iter(extra), [""; 0]);
    let lacking =
        theirs.iter().filter(|line| line.contains("PERF_RECORD_") && !ours.contains(**line));
    assert_eq!(lacking.count(), 0);
    assert!(ours.contains("... FP chain") && ours.contains("PERF_RECORD_MMAP2"));
}

#[test]
fn build_ids_come_from_the_table_from_mmap_records_and_from_files() {
    for flag in ["--buildid-all", "--buildid-mmap"] {
        let Some(pair) = Pair::recorded(&["-N", "-e", "cpu-clock:u", flag]) else { return };
        pair.agree(&["buildid-list", "-i", "split"], all);
        // perf's order varies, and it also lists files whose id is not in the recording.
        let [ours, theirs] =
            [pair.tison(&["buildid-list"]), pair.perf(&["buildid-list"])].map(|text| {
                let files =
                    text.lines().filter(|line| !line.starts_with(' ') && !line.ends_with("[vdso]"));
                BTreeSet::from_iter(files.map(String::from))
            });
        assert_eq!(ours, theirs);
        let id = pair.tison(&["buildid-list", "-i", "split"]);
        let hits = pair.tison(&["buildid-list", "-H"]);
        assert!(
            hits.lines().any(|line| line.starts_with(id.trim()) && line.ends_with("/split")),
            "{hits}"
        );
        assert!(!hits.contains("kallsyms"), "{hits}");
    }
    let Some(pair) = Pair::new() else { return };
    pair.agree(&["buildid-list", "-k"], all);
    pair.scratch.compile("split.c", &["-Wl,--build-id=none"]);
    assert!(
        pair.scratch
            .tison(&["buildid-list", "-i", "split"])
            .failure()
            .contains("split has no build-id")
    );
}

#[test]
fn a_cut_file_gives_what_it_has_and_fails() {
    let Some(pair) = Pair::recorded(&["-e", "cpu-clock:u"]) else { return };
    let whole = fs::read(pair.scratch.path("perf.data")).unwrap();
    let data_start = u64::from_le_bytes(whole[40..48].try_into().unwrap()) as usize;
    fs::write(pair.scratch.path("cut"), &whole[..data_start + 1001]).unwrap();
    for (command, expected) in [
        (&["script", "--stats"][..], "COMM events"),
        (&["script", "-D"], "PERF_RECORD_COMM"),
        (&["script", "--header-only"], "# data offset"),
        (&["evlist"], "cpu-clock"),
    ] {
        let ran = pair.scratch.tison(&[command, &["-i", "cut"]].concat());
        assert!(ran.stdout.contains(expected), "{}", ran.stdout);
        assert!(ran.failure().contains("cut: damaged at offset"));
    }
}

#[test]
fn every_data_source_and_branch_flag_reads_as_in_perf() {
    let Some(pair) = Pair::new() else { return };
    let fields = SampleType::IP | SampleType::TID | SampleType::BRANCH_STACK | SampleType::DATA_SRC;
    let attr = Attr { sample_type: fields, branch_sample_type: BranchType::ANY, ..Attr::default() };
    let levels = [1, 2, 3, 4, 8, 9, 10, 11, 12, 13, 14, 15].map(|level| level << 33 | 1 << 6);
    let hops = (1..5).map(|hops| hops << 43 | 1 << 37 | 13 << 33 | 1 << 7);
    let sources = (0..33).chain(38..43).map(|bit| 1 << bit).chain(levels).chain(hops);
    let bodies = sources.zip(0_u64..).map(|(source, index)| {
        let flags =
            (index % 16) | index << 4 | (index % 16) << 20 | (index % 4) << 24 | (index % 8) << 26;
        words(&[0x1000, 0, 1, 0x10, 0x20, flags, source])
    });
    pair.make_up(attr, Features::default(), bodies);
    pair.agree(&["script", "-F", "data_src"], all);
    pair.agree(&["script", "-F", "brstack"], all);
}

#[test]
fn perf_reads_our_tracing_data_and_prints_the_same_fields() {
    let Some(pair) = Pair::new() else { return };
    let format = "name: up\nID: 40\nformat:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;

\tfield:int mode;\toffset:4;\tsize:4;\tsigned:1;
\tfield:char comm[4];\toffset:8;\tsize:4;\tsigned:0;

print fmt: \"%-5s %03d %s %s\", REC->comm, REC->mode, REC->mode ? \
__print_flags(REC->mode, \"|\", { 1, \"R\" }, { 2, \"W\" }) : \"none\", __print_array(REC->comm, 2, 2)\n";
    let mut features = Features::default();
    features.set(features::TRACING_DATA, Tracepoints::encode(&[("made", format)], ""));
    let sample_type = SampleType::TID | SampleType::RAW;
    let attr = Attr { kind: Attr::TYPE_TRACEPOINT, config: 40, sample_type, ..Attr::default() };
    let bodies = (0..8).map(|mode| words(&[0, 12 | 40 << 32, mode | 0x6873 << 32]));
    pair.make_up(attr, features, bodies);
    pair.agree(&["script", "-F", "trace"], all);
    pair.agree(&["evlist", "--trace-fields"], all);
}

#[test]
fn the_kernels_tracepoints_print_as_in_perf() {
    let Some(pair) = Pair::new() else { return };
    let events =
        "sched:sched_switch,sched:sched_process_exec,signal:signal_generate,raw_syscalls:sys_enter";
    let record =
        ["record", "-o", "perf.data", "-e", events, "sh", "-c", "sleep 0.01; kill -CONT $$"];
    if !pair.scratch.run(&pair.perf, &record).status.success() {
        return skip("access to tracefs").unwrap_or_default();
    }
    pair.agree(&["script", "-F", "event,trace"], all);
}

#[test]
fn the_corpus_has_perfs_headers_and_tracepoint_fields() {
    let (Some(pair), Some(folder)) = (Pair::new(), corpus("perf-data")) else { return };
    let path =
        |name: &str| folder.join(name).with_added_extension("data").to_str().unwrap().to_owned();
    for name in [
        "quipper-hybrid-topology-5.15",
        "quipper-numatopology-3.2",
        "quipper-i686-3.4",
        "lpd-sleep-6.16",
    ] {
        pair.agree(&["script", "-f", "--header-only", "-I", "-i", &path(name)], is_in_our_header);
    }
    for name in ["damo-tracepoint-5.12", "mstracepoints-user-events-6.6", "perfparser-uprobe-pipe"]
    {
        pair.agree(&["script", "-f", "-F", "trace", "-i", &path(name)], all);
    }
}
