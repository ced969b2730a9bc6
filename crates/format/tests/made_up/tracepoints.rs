//! The `print fmt` language. Expected texts are what C's printf and perf's helpers give.

use tison_format::features::{self, Features};
use tison_format::{Attr, EventDesc, Header, Tracepoints};

use crate::build::little;

const LAYOUT: &str = "name: tick\nID: 40\nformat:
\tfield:int common_pid;\toffset:0;\tsize:4;\tsigned:1;

\tfield:int ret;\toffset:4;\tsize:4;\tsigned:1;
\tfield:char comm[8];\toffset:8;\tsize:8;\tsigned:0;
\tfield:const void * site;\toffset:16;\tsize:8;\tsigned:0;
\tfield:u16 pair[2];\toffset:24;\tsize:4;\tsigned:0;
\tfield:__data_loc char[] path;\toffset:28;\tsize:4;\tsigned:0;
\tfield:__rel_loc u8[] blob;\toffset:32;\tsize:4;\tsigned:0;
\tfield:unsigned int mode;\toffset:36;\tsize:4;\tsigned:0;
";
const PLAIN: &str = "ret=-2 comm=worker site=0x1010 pair=ARRAY[07, 00, 2c, 01] path=/etc \
    blob=ARRAY[0a, 00, 00, 01, 00, 00, 00, 00, 00, 00, 00, 00, 00, 00, 00, ff] mode=13";

fn raw() -> Vec<u8> {
    let start = little().int(4, 1).int(4, -2_i64 as u64).bytes(b"worker\0x").words(&[0x1010]);
    let places = start.int(2, 7).int(2, 300).int(4, 5 << 16 | 40).int(4, 16 << 16 | 9).int(4, 13);
    places.bytes(b"/etc\0").words(&[0x0100_000a, 0xff << 56]).0
}

fn print(format: &str, raw: &[u8]) -> String {
    let attr = Attr { kind: Attr::TYPE_TRACEPOINT, config: 40, ..Attr::default() };
    let text = format!("{LAYOUT}\nprint fmt: {format}\n");
    let mut features = Features::default();
    features.set(
        features::TRACING_DATA,
        Tracepoints::encode(&[("clock", &text)], "0x1010 : \"Start\"\n"),
    );
    let header =
        Header::new(vec![EventDesc { attr: attr.clone(), ..EventDesc::default() }], features);
    let symbols = |address: u64| Some(("tick_fn".to_owned(), address.checked_sub(0x1000)?));
    let mut out = String::new();
    Tracepoints::from_header(&header).write_fields(&attr, raw, &symbols, &mut out);
    out
}

fn check(cases: &[(&str, &str)]) {
    for (format, expected) in cases {
        assert_eq!(print(format, &raw()), *expected, "{format}");
    }
}

#[test]
fn conversions() {
    check(&[
        (r#""%d %u %x %ld", REC->ret, REC->ret, REC->ret, REC->ret"#, "-2 4294967294 fffffffe -2"),
        (
            r#""[%5d][%-5d][%05d][%+d]", REC->ret, REC->ret, REC->ret, 3"#,
            "[   -2][-2   ][-0002][+3]",
        ),
        (r#""%#x %#x %#o %.3X %hhu %c%%", 255, 0, 8, 10, 257, 'z'"#, "0xff 0 010 00A 1 z%"),
        (
            r#""[%8s][%-*s][%.*s]", REC->comm, 7, REC->comm, 2, REC->comm"#,
            "[  worker][worker ][wo]",
        ),
        (r#""a\"" "b %s %s\n", __get_str(path), REC->site"#, "a\"b /etc Start"),
    ]);
}

#[test]
fn expressions() {
    check(&[
        (r#""%d %d %d", 1 + REC->mode * 2, 20 - REC->mode - 1, REC->mode & 6 | 1 << 4"#, "27 6 20"),
        (r#""%s", REC->ret < 0 ? "failed" : REC->mode ? "a" : "b""#, "failed"),
        (r#""%d %d %u", !REC->mode, -REC->mode, (u8)~(REC)->mode"#, "0 -13 242"),
        (r#""%lx %u", ((unsigned long)(REC->site)) >> 4, (( gfp_t)(1UL << 3))"#, "101 8"),
        (r#""%u %u %zu", REC->pair[0], REC->pair[REC->mode - 12], sizeof(u16)"#, "7 300 2"),
    ]);
}

#[test]
fn helpers() {
    check(&[
        (r#""%s", __print_flags(REC->mode, "|", {1, "A"}, {2, "B"}, {(1 << 2), "C"})"#, "A|C|0x8"),
        (r#""%s", __print_flags(REC->mode, "", {1 << UNKNOWN, "A"}, {13, "ALL"})"#, "ALL"),
        (r#""%s", __print_symbolic(REC->ret, {0, "OK"}, {-2, "ENOENT"}, { })"#, "ENOENT"),
        (r#""%s", __print_symbolic(REC->mode, {0, "OK"})"#, "0xd"),
        (r#""%s %s", __print_hex(REC->pair, 3), __print_hex_str(REC->pair, 3)"#, "07 00 2c 07002c"),
        (r#""%s", __print_array(REC->pair, 2, 2)"#, "7 300"),
        (
            r#""%d %s", __get_rel_dynamic_array_len(blob), __get_rel_cpumask(blob)"#,
            "16 1,3,24,120-127",
        ),
        (r#""%s", __get_rel_bitmask(blob)"#, "ff000000,00000000,00000000,0100000a"),
    ]);
}

#[test]
fn pointers() {
    check(&[
        (
            r#""%p %p %ps %pS %pS", REC->site, 0, REC->site, REC->site, 5"#,
            "0x1010 (nil) tick_fn tick_fn+0x10 0x5",
        ),
        (
            r#""%pI4 %pI6c %pM", REC->blob, REC->blob, REC->blob"#,
            "10.0.0.1 a00:1::ff 0a:00:00:01:00:00",
        ),
        (r#""%*phC %pU", 2, REC->blob, REC->blob"#, "0a:00 0a000001-0000-0000-0000-0000000000ff"),
    ]);
    let mut raw = raw();
    raw[8..16].copy_from_slice(&[2, 0, 0, 80, 192, 0, 2, 1]);
    assert_eq!(print(r#""%pISpc", REC->comm"#, &raw), "192.0.2.1:80");
}

#[test]
fn what_cannot_be_evaluated_falls_back_to_every_field() {
    let nested = format!("\"%d\", {}1{}", "(".repeat(10_000), ")".repeat(10_000));
    let chained = format!("\"%d\", {}1", "REC->mode + ".repeat(10_000));
    for format in [
        r#""%u", jiffies_to_msecs(REC->mode)"#,
        r#""ok %d", 1 / (REC->mode - 13)"#,
        r#""%d", REC->pair[2]"#,
        r#""%d %d", REC->mode"#,
        r#""%d", REC->absent"#,
        r#""unterminated"#,
        &nested,
        &chained,
    ] {
        assert_eq!(print(format, &raw()), PLAIN, "{format:.60}");
    }
}

#[test]
fn a_field_past_the_end_of_the_sample_is_not_shown_as_zero() {
    assert!(
        print(r#""%u", REC->mode"#, &raw()[..16]).starts_with("ret=-2 comm=worker site=<missing>")
    );
}
