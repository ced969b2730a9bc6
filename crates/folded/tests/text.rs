//! Text in, folded lines out.

use std::collections::BTreeMap;
use std::io::Read;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tison_folded::{Error, Folded, Kind, Measure, Options, ThreadLabel, from_text};
use tison_profile::Filter;

fn read(text: impl AsRef<[u8]>) -> Folded {
    from_text(text.as_ref(), &Options::default()).unwrap()
}

fn written(folded: &Folded) -> String {
    let mut out = Vec::new();
    folded.write(&mut out).unwrap();
    String::from_utf8(out).unwrap()
}

fn fold_with(text: &str, options: Options) -> String {
    let folded = from_text(text.as_bytes(), &options).unwrap();
    assert_eq!(folded.unreadable, None, "{text}");
    written(&folded)
}

fn fold(text: &str) -> String {
    fold_with(text, Options::default())
}

#[test]
fn a_header_may_lack_any_field() {
    for (header, expected) in [
        ("a 1 b  7/8  [003]  5.000001:         40 cycles:u: ", "a_1_b-7/8;f 40"),
        ("worker 1     8  5.000001: cycles: ", "worker_1-?/8;f 1"),
        ("worker 1     8 cycles: ", "worker_1-?/8;f 1"),
        ("worker     8         40 cycles: ", "worker-?/8;f 40"),
        ("app     8 [001] U      5.000001:         40 cycles: ", "app-?/8;f 40"),
        ("app  5.000001:         40 ", "app-?/?;f 40"),
        ("app cycles: ", "app-?/?;f 1"),
        ("dd     8 ", "dd-?/8;f 1"),
        (":-1    -1 [000]  5.000001: 40 cycles: ", ":-1-?/-1;f 40"),
        ("#1 x: y     8  5.000001: 40 cycles: ", "#1_x:_y-?/8;f 40"),
        ("app 8 [000] 5.000001: sched:sched_switch: a 1 2.5: b=3", "app-?/8;f 1"),
    ] {
        let options = Options { thread_label: ThreadLabel::Tid, ..Options::default() };
        let text = format!("{header}\n\t  401000 f+0x1 (/app)\n\n");
        assert_eq!(fold_with(&text, options), format!("{expected}\n"), "{header}");
    }
}

#[test]
fn a_frame_may_lack_its_symbol_or_module() {
    let text =
        "a 1 1.0: e:\n\t10 f(int)\n\t20 (/lib/x.so (deleted))\n\t30\n\t40 P::operator-> (/a)\n";
    assert_eq!(fold(text), "a;P::operator->;[unknown];[x.so (deleted)];f 1\n");
}

#[test]
fn samples_without_stacks_find_their_symbol_after_other_fields() {
    let text =
        "               a 1 1.0:          2 faults:      7ffc0000dead           401000 add+0x1 (/a)
  a.c:3
               a 1 1.1:          3 faults:            401000 add
               a 1 1.2: PERF_RECORD_MMAP2 1/1: [0x400000(0x1000) @ 0]: r-xp /a
               a 1 1.3: PERF_RECORD_COMM: a:1/1
";
    assert_eq!(fold(text), "a;add 5\n");
    assert_eq!(read(text).other_events, []);
}

#[test]
fn a_source_line_can_mark_its_frame_as_inlined() {
    let folded =
        read("a 1 1.0: e:\n\t10 inner+0x1\n  a.h:3 (inlined)\n\t10 outer+0x1 (/a)\n  a.c:9\n");
    let kinds = folded.stacks[0].frames.iter().map(|&frame| folded.frames[frame as usize].kind);
    assert_eq!(kinds.collect::<Vec<_>>(), [Kind::Thread, Kind::Application, Kind::Inlined]);
}

#[test]
fn filters_choose_by_thread_and_leaf() {
    let text = "a 1/2 1.0: e:\n\t1 in (inlined)\n\t1 f (/lib/x.so)\n\t2 g (/a)\n\nb 3/4 1.0: e:\n\t2 g (/a)\n";
    let names = |name: &str| vec![name.to_owned()];
    for (filter, expected) in [
        (Filter { comms: names("b"), ..Filter::default() }, "b;g 1\n"),
        (Filter { pids: vec![1], ..Filter::default() }, "a;g;f;in 1\n"),
        (Filter { modules: names("x.so"), ..Filter::default() }, "a;g;f;in 1\n"),
        (Filter { symbols: names("in"), ..Filter::default() }, "a;g;f;in 1\n"),
        (Filter { symbols: names("g"), ..Filter::default() }, "b;g 1\n"),
    ] {
        assert_eq!(fold_with(text, Options { filter, ..Options::default() }), expected);
    }
}

#[test]
fn folded_text_sums_exactly() {
    assert_eq!(
        fold("b 0.1\n# made in 2024\na;<[u8; 4]>::f\t2\nb  0.2\n"),
        "a;<[u8: 4]>::f 2\nb 0.3\n"
    );
    assert_eq!(fold("a 18446744073709551615\na 1\n"), "a 18446744073709551616\n");
}

#[test]
fn a_count_may_have_an_exponent() {
    let text = "a 1e+06\na 5\nb 1.23457E+07\nc 25e-1\nc .5\nd 1e-20\n";
    assert_eq!(fold(text), "a 1000005\nb 12345700\nc 3\nd 0\n");
    assert_eq!(fold("a 1e3 2e3\nb 1 2\n"), "a 1000 2000\nb 1 2\n");
}

#[test]
fn a_number_that_is_no_count_is_refused_with_its_line() {
    for count in ["1,234", "3,5", "-5", "1.234.567", "1e30", "18446744073709551616"] {
        let text = format!("m;a 5\nm;b {count}\n");
        let error = from_text(text.as_bytes(), &Options::default()).unwrap_err().to_string();
        assert!(error.starts_with(&format!("line 2 ends in `{count}`")), "{error}");
    }
}

#[test]
fn a_late_line_with_one_count_is_not_dropped() {
    let text = "main;worker 1 5\n".repeat(20_000) + "main;idle 7\n";
    let read = from_text(text.as_bytes(), &Options::default());
    assert!(matches!(read, Err(Error::OneCount { line: 20_001 })));
}

#[test]
fn a_frame_that_cannot_be_read_keeps_its_place() {
    let folded = read("a 1 1.0: e:\n\t1 leaf (/a)\n\t2 mid (/li\n\t3 main (/a)\n");
    assert_eq!(written(&folded), "a;main;[unknown];leaf 1\n");
}

#[test]
fn two_counts_are_seen_on_a_long_first_line() {
    let text = format!("{}f 1 2\n", "function;".repeat(40_000));
    assert_eq!(read(text).measure, Measure::Comparison);
}

#[test]
fn two_counts_are_a_comparison_only_on_every_line() {
    assert_eq!(read("a 1 2\nb 3 4\n").measure, Measure::Comparison);
    assert_eq!(fold("a 1 2\na 3 4\n"), "a 4 6\n");
    assert_eq!(fold("worker 1 2\nworker 1 4\nb 3\n"), "b 3\nworker 1 6\n");
}

#[test]
fn large_text_gives_the_same_on_any_number_of_threads() {
    let mut text = String::new();
    for sample in 0..30_000 {
        let event = if sample % 1000 == 999 { "other" } else { "cycles" };
        text += &format!(
            "app 1 1.0: 3 {event}:\n\t{sample:x} f{} (/app)\n\t1 main (/app)\n\n",
            sample % 7
        );
        if sample == 20_000 || sample == 29_000 {
            text += "Warning: lost chunks\n";
        }
    }
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| read(&text))
    };
    let folded = on(1);
    assert_eq!(folded, on(4));
    assert_eq!((folded.total().samples, folded.total().weight), (29_970, 89_910.into()));
    assert_eq!(folded.other_events, [("other".to_owned(), 30)]);
    assert_eq!(folded.unreadable.map(|lines| (lines.count, lines.line)), Some((2, 80_005)));
}

#[test]
fn an_endless_line_is_refused() {
    let endless = b"a 1\n".chain(std::io::repeat(b'x'));
    assert!(matches!(from_text(endless, &Options::default()), Err(Error::TooLong { line: 2, .. })));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn folded_lines_are_summed_and_sorted_by_their_bytes(
        lines in prop::collection::vec(("[ab]{1,2}(;[ab:<]{1,2}){0,12}", 0..9u64), 1..30)
    ) {
        let mut sums = BTreeMap::new();
        lines.iter().for_each(|(stack, count)| *sums.entry(stack.clone()).or_insert(0) += count);
        let join = |lines: Vec<(String, u64)>| -> String {
            lines.iter().map(|(stack, count)| format!("{stack} {count}\n")).collect()
        };
        prop_assert_eq!(fold(&join(lines)), join(sums.into_iter().collect()));
    }

    #[test]
    fn any_text_gives_printable_lines_or_an_error(
        text in r"(a 1 1\.0: e:\n\t1 )?(\n|\n\t1 |\n  | \(/|operator|->|1\.0:|\+0x|[ ();:<>\[\]#/1aé\x1b])*"
    ) {
        match from_text(text.as_bytes(), &Options::default()) {
            Ok(folded) => prop_assert!(!written(&folded).contains(|c: char| c.is_control() && c != '\n')),
            Err(error) => prop_assert!(!error.to_string().contains(char::is_control)),
        }
    }
}
