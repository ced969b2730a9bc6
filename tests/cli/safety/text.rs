//! Arguments stay private, and names stay text.

use std::io::Read;

use base64::Engine;

use crate::support::Scratch;

#[test]
fn output_for_others_has_arguments_only_on_request() {
    let scratch = Scratch::new();
    scratch.compile("split.c", &[]);
    let record = "$TISON record -g -o a -- ./split 50 --token=secret-a
        $TISON record -g -o b ./split 50 --token=secret-b";
    scratch.shell(record).success();
    let lines = "--runs 2 --warmup 0 --before 'T=secret ./split 20' --after './split 20 secret'";
    for command in [
        "diff a b --markdown >out",
        "diff a b --html out",
        "report -i a --html out",
        "report -i b --html out",
        &format!("diff {lines} --markdown >out"),
        &format!("diff {lines} --html out"),
    ] {
        let text = |flag: &str| {
            scratch.shell(&format!("$TISON {command} {flag}")).success();
            unpacked(&std::fs::read_to_string(scratch.path("out")).unwrap())
        };
        assert!(!text("").contains("secret"), "{command}");
        assert!(text("--show-arguments").contains("secret"), "{command}");
    }
    let others = "$TISON diff a b -o d.svg -q >/dev/null; cat d.svg; $TISON flamegraph -i a
        for format in firefox speedscope; do $TISON export -i a --format $format; done
        $TISON export -i a --format pprof | gunzip";
    let text = scratch.shell(others).success();
    assert!(text.contains("heavy") && !text.contains("secret"));
}

/// A page with its data unpacked. Other text stays as it is.
fn unpacked(page: &str) -> String {
    let mut text = page.to_owned();
    if let Some((_, rest)) = page.split_once(r#"<script id="data" type="text/plain">"#) {
        let packed = base64::prelude::BASE64_STANDARD.decode(rest.split('<').next().unwrap());
        let mut data = Vec::new();
        flate2::read::ZlibDecoder::new(&packed.unwrap()[..]).read_to_end(&mut data).unwrap();
        text += &String::from_utf8_lossy(&data);
    }
    text
}

/// A recording of a program whose file and thread have this name, and `stat` of such a thread.
fn named(name: &str, stat_flag: &str) -> (Scratch, String) {
    let scratch = Scratch::new();
    scratch.compile("named_thread.c", &[]);
    let line = format!(
        "set -e; mv named_thread '{name}'; $TISON record -g './{name}' '{name}'
        mkfifo ready; cp /bin/sh shell; mkdir bin; mv shell 'bin/{name}'
        'bin/{name}' -c 'echo >ready; while :; do :; done' & trap 'kill $!' EXIT; read <ready
        $TISON stat --log-fd 1 {stat_flag} -e task-clock --per-thread -p $! -- sleep 0.2"
    );
    let counts = scratch.shell(&line).success();
    (scratch, counts)
}

#[test]
fn a_name_is_no_formula_in_csv() {
    let (scratch, counts) = named("=1+1", "-x,");
    assert!(counts.starts_with("'=1+1-"), "{counts}");
    for command in ["report -t , -g none", "diff perf.data perf.data -t , -s comm,dso"] {
        let text = scratch.shell(&format!("$TISON {command}")).success();
        let fields: Vec<_> = text.split([',', '\n']).map(str::trim).collect();
        assert!(fields.contains(&"'=1+1") && !fields.contains(&"=1+1"), "{command}: {text}");
    }
}

#[test]
fn no_output_has_a_control_character_of_a_name() {
    let name = "zq\u{9b}2J\u{202e}b";
    let (scratch, counts) = named(name, "-j");
    let is_clean = |text: &str| text.contains("zq") && !text.contains(['\u{9b}', '\u{202e}']);
    assert!(is_clean(&counts), "{counts}");
    for command in [
        "report",
        "report --json",
        "report --threads --json",
        "report -D",
        "report --header-only",
        "script",
        "collapse",
        "flamegraph",
        "annotate --stdio",
        "annotate --json",
        "diff perf.data perf.data --json",
        "diff perf.data perf.data --markdown",
        "diff perf.data perf.data --folded",
        "export --format firefox",
        "export --format speedscope",
        "buildid-list",
    ] {
        let text = scratch.shell(&format!("$TISON {command} 2>&1")).success();
        assert!(is_clean(&text), "{command}: {text}");
    }
    let json = scratch.tison(&["report", "--json"]).success();
    assert!(serde_json::from_str::<serde_json::Value>(&json).unwrap().to_string().contains(name));
}
