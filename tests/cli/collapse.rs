//! `tison collapse`.

use std::collections::BTreeMap;
use std::fs;

use crate::support::{Ran, Scratch, corpus};

pub const TWO_EVENTS: &str = "\
app 7 1.0: 10 cycles:u:\n\t1 f (/app)\n\n\
app 7 1.1: 3 page-faults:u:\n\t2 g (/app)\n\n";

fn run(text: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    let scratch = Scratch::new();
    fs::write(scratch.path("in"), text).unwrap();
    scratch.tison(&[&["collapse", "in"], flags].concat())
}

/// The folded lines of a text in which nothing is left out.
#[track_caller]
fn collapse(text: impl AsRef<[u8]>) -> String {
    let ran = run(text, &[]);
    assert_eq!(ran.stderr, "");
    ran.success()
}

fn sums(folded: &str) -> BTreeMap<&str, u64> {
    let mut sums = BTreeMap::new();
    for (stack, count) in folded.lines().map(|line| line.rsplit_once(' ').unwrap()) {
        *sums.entry(stack).or_default() += count.parse::<u64>().unwrap();
    }
    sums
}

#[test]
fn thread_names_are_whole_and_their_samples_merge() {
    for comm in ["[NET 0]", "pool wheel #1", "worker 1 x", "t", "dd", "#2 a:"] {
        let sample =
            |tid| format!("{comm} {tid:5} [001]  5.000001:   2 cycles: \n\t1 f+0x1 (/app)\n\n");
        assert_eq!(collapse(sample(7) + &sample(8)), format!("{};f 4\n", comm.replace(' ', "_")));
    }
}

#[test]
fn frames_are_whole() {
    let lambda = "std::_Function_handler<void (int&), main::{lambda(int&)#1}>::_M_invoke";
    for (frame, folded) in [
        ("run<(mode)0>::step+0x4 (/app)", "run<(mode)0>::step"),
        (
            "std::function<void(int&)>::operator()+0x4 (/app)",
            "std::function<void(int&)>::operator()",
        ),
        (&format!("{lambda}+0x4 (inlined)"), lambda),
        ("<[u8; 4] as a::Sum>::sum+0x4 (/app)", "<[u8: 4] as a::Sum>::sum"),
        ("f+0x4 (/my dir (v2)/app)", "f"),
        ("[unknown] (/my dir (v2)/app)", "[app]"),
        ("f+0x4 ([JIT app cache])", "f"),
    ] {
        assert_eq!(
            collapse(format!("a 1 1.0: e:\n\t          401000 {frame}\n")),
            format!("a;{folded} 1\n")
        );
    }
}

#[test]
fn source_lines_tracepoints_and_flat_samples_all_count() {
    let with_lines = "a 1 1.0: 1 e: \n\t10 f+0x1 (/a)\n  a.c:3\n\t20 main+0x1 (/a)\n  a[20]\n\n";
    assert_eq!(collapse(with_lines.repeat(2)), "a;main;f 2\n");
    let tracepoint =
        "a 1 [000] 1.0: sched:sched_switch: prev_comm=a prev_pid=1 ==> next_comm=b (x)\n";
    assert_eq!(
        collapse(format!("{tracepoint}\t10 f (/a)\n\n{tracepoint}{tracepoint}")),
        "a 2\na;f 1\n"
    );
    let flat = "               a     1     1.000000:          5 e:            401000 f+0x1 (/a)\n";
    assert_eq!(collapse(flat.repeat(3)), "a;f 15\n");
}

#[test]
fn text_reads_the_same_however_it_was_saved() {
    let script = "a 1 1.0: 2 e:\n\t1 f (/a)\n\t2 main (/a)\n\na 1 1.1: 3 e:\n\t2 main (/a)\n\n";
    let folded = "a;main 3\na;main;f 2\n";
    for clean in [script, folded] {
        let utf16: Vec<_> =
            format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(collapse(utf16), folded);
        for variant in [
            clean.trim_end().to_owned(),
            clean.replace('\n', "\r\n"),
            clean.replace('\t', "        "),
            format!("\u{feff}{clean}"),
            format!("# ========\n# nrcpus online : 2\n#\n\n{clean}\n\n"),
        ] {
            assert_eq!(collapse(&variant), folded, "{variant:?}");
        }
    }
}

#[test]
fn events_are_never_added_together() {
    let ran = run(TWO_EVENTS, &[]);
    for word in ["cycles:u", "page-faults:u (1)", "--event-filter"] {
        assert!(ran.stderr.contains(word), "{}", ran.stderr);
    }
    assert_eq!(ran.success(), "app;f 10\n");
    assert_eq!(run(TWO_EVENTS, &["--event-filter=page-faults"]).success(), "app;g 3\n");
    let error = run(TWO_EVENTS, &["--event-filter=cache-misses"]).failure();
    assert!(error.contains("choose from: cycles:u, page-faults:u"), "{error}");
}

#[test]
fn an_event_that_was_recorded_twice_counts_once() {
    let scratch = Scratch::new();
    scratch.compile("split.c", &[]);
    scratch.shell("$TISON record -q -c 1 -e faults:u,faults:u ./split 1").success();
    let both = scratch.shell("$TISON script -F tid | wc -l").success();
    let folded: u64 = sums(&scratch.tison(&["collapse"]).success()).values().sum();
    assert_eq!((2 * folded).to_string(), both.trim());
}

#[test]
fn names_cannot_steer_the_terminal() {
    assert_eq!(
        collapse(b"a\x1b[2J 1 1.0: e:\n\t1 f\x07\xff (/a)\n"),
        "a\\x1b[2J;f\\x07\u{fffd} 1\n"
    );
}

#[test]
fn bad_input_is_named() {
    let ran = run("a;b 1\nAttaching probes\n", &[]);
    assert!(ran.stderr.contains("line 2: Attaching probes"), "{}", ran.stderr);
    assert_eq!(ran.success(), "a;b 1\n");
    for (text, flags, cause) in [
        ("", &[][..], "in: the file is empty"),
        ("a 1\rb 2\r", &[], "CR alone"),
        ("a;b 1\na;b 1,5\n", &[], "line 2 ends in `1,5`"),
        ("Dear diary\n", &[], "line 1 is `Dear diary`"),
        ("\x7fELF\x02\x01\x01", &[], "in is a program"),
        ("a;b 1\n", &["--comms", "a"], "folded stacks do not tell"),
        (TWO_EVENTS, &["--only-tid", "8"], "no sample of in passes the filters"),
        (TWO_EVENTS, &["--time", "1,2"], "--time needs a recording"),
    ] {
        let error = run(text, flags).failure();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_recording_folds_like_its_script_text_from_a_file_or_a_pipe() {
    let Some(folder) = corpus("perf-data") else { return };
    let scratch = Scratch::new();
    for name in [
        "converter-callchain-3.16",
        "converter-multi-process-3.16",
        "quipper-piped-features-aligned-6.12",
    ] {
        fs::copy(folder.join(format!("{name}.data")), scratch.path("perf.data")).unwrap();
        let direct = scratch.tison(&["collapse", "--all"]).success();
        for line in ["$TISON script |", "cat perf.data |", "< perf.data"] {
            let piped = scratch.shell(&format!("{line} $TISON collapse --all")).success();
            assert!(piped == direct, "{name}: {line}");
        }
    }
}

/// The corpus's answers, where stackcollapse-perf.pl or inferno lost nothing.
#[test]
fn the_corpus_gives_the_same_bytes_as_the_scripts() {
    let Some(folder) = corpus("perf-script") else { return };
    let sources = fs::read_to_string(folder.join("../SOURCES.tsv")).unwrap();
    let mut compared = 0;
    for row in sources.lines().filter(|row| !row.contains("STALE") && !row.contains("repairs Rust"))
    {
        let file = row.split('\t').next().unwrap().strip_prefix("perf-script/").unwrap_or_default();
        let Some((stem, option)) = file.split_once("collapsed") else { continue };
        let name = stem.split('.').next().unwrap();
        let flag = option
            .strip_suffix(".txt")
            .and_then(|it| it.strip_prefix('-'))
            .map(|it| format!("--{it}"));
        let flags: Vec<_> = flag.iter().map(String::as_str).collect();
        let text = fs::read_to_string(folder.join(format!("{name}.txt"))).unwrap();
        // The script leaves out this frame, whose line is cut short.
        let text = text.replace("\t    7fa4c73bc184 start_thread (/lib/x86_64-linux-gnu\n", "");
        let expected = fs::read_to_string(folder.join(file)).unwrap();
        let ours = run(&text, &flags).success();
        match name {
            // They cut `operator()` short, and drop frames that start with a parenthesis.
            "firefox-test" | "inferno-cpp-stacks-std-function" => {
                let cut = ours.replace("operator()", "operator");
                assert_eq!(
                    sums(&cut.replace(";(anonymous namespace)::CreateThread", "")),
                    sums(&expected)
                );
            }
            // inferno adds `cycles` to `cycles:u`.
            "inferno-single-line-stacks" => {
                assert_eq!(ours + &run(&text, &["--event-filter=cycles"]).success(), expected);
            }
            _ if ours == expected => {}
            // The script drops a last sample that has no blank line after it.
            _ => {
                let (ended, last) = text.rsplit_once("\n\n").unwrap();
                assert!(run(ended, &flags).success() == expected, "{file}");
                assert!(sums(&ours) == sums(&(expected + &run(last, &flags).success())), "{file}");
            }
        }
        compared += 1;
    }
    assert!(compared >= 58, "{compared}");
}
