//! `tison annotate`, on a program whose hot lines and loops are known.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::{Scratch, tool};

/// `loops`, built from a copy of its sources in `src`.
fn built() -> Scratch {
    let scratch = Scratch::new();
    let programs = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs");
    fs::create_dir(scratch.path("src")).unwrap();
    for name in ["loops.c", "loops.h"] {
        fs::copy(programs.join(name), scratch.path("src").join(name)).unwrap();
    }
    scratch.shell("gcc -O2 -ftree-vectorize -g -o loops src/loops.c").success();
    scratch
}

fn recorded(flags: &str) -> Scratch {
    let scratch = built();
    scratch.shell(&format!("$TISON record -e cpu-clock:u {flags} ./loops")).success();
    scratch
}

fn annotate(scratch: &Scratch, words: &str) -> String {
    scratch.shell(&format!("$TISON annotate {words}")).success()
}

fn functions(scratch: &Scratch, words: &str) -> Value {
    let json: Value = serde_json::from_str(&annotate(scratch, &format!("--json {words}"))).unwrap();
    json["functions"].clone()
}

/// The first number in the line that holds `mark`.
#[track_caller]
fn share(text: &str, mark: &str) -> f64 {
    let line = text.lines().find(|line| line.contains(mark));
    let number = line.and_then(|line| line.split_whitespace().next()?.parse().ok());
    number.unwrap_or_else(|| panic!("no share for {mark} in {text}"))
}

/// The cells, address and mnemonic of each instruction.
fn instructions(text: &str) -> Vec<Vec<&str>> {
    let lines = text.lines().map(|line| line.split_whitespace().take(4).collect::<Vec<_>>());
    lines.filter(|words| words.len() == 4 && words[1] == ":" && words[2].ends_with(':')).collect()
}

#[test]
fn hot_lines_loops_and_inlined_code_are_found() {
    let scratch = recorded("");
    let text = annotate(&scratch, "--source-only two_lines");
    assert!((65.0..85.0).contains(&share(&text, "three quarters")), "{text}");
    assert!((15.0..35.0).contains(&share(&text, "one quarter")), "{text}");
    let text = annotate(&scratch, "--stdio -l -s two_lines");
    assert!(text.lines().nth(4).unwrap().ends_with(" loops.c:11"), "{text}");
    assert!(text.contains(" // loops.c:11\n") && text.contains(" ↑"), "{text}");
    assert!(!annotate(&scratch, "--no-source two_lines").contains("quarter"));
    assert!(annotate(&scratch, "--arrows two_lines").contains("┌→"));

    // An inlined function is shown where it ran.
    let text = annotate(&scratch, "scramble");
    assert!(text.contains("scramble(): loops.h, inlined into with_header at loops.c:17"), "{text}");
    let text = annotate(&scratch, "--source-only with_header");
    assert!(share(&text, "the call") > 90.0 && share(&text, "the header's line") > 80.0, "{text}");

    assert!(annotate(&scratch, "vectorised").contains(": vector, 128-bit, 4 x f32"));
    assert!(annotate(&scratch, "carried").contains(": scalar, f64"));
    let vector = &functions(&scratch, "vectorised")[0]["loops"][0];
    assert_eq!((&vector["arithmetic"], &vector["vector_bits"]), (&"vector".into(), &128.into()));
    if cfg!(target_arch = "x86_64") {
        assert!(annotate(&scratch, "-M intel vectorised").contains("XMMWORD PTR ["));
        assert!(annotate(&scratch, "vectorised").contains(" <ys>"));
    }
}

#[test]
fn functions_come_hottest_first_and_keep_every_sample() {
    let scratch = recorded("-e page-faults:u");
    let all = functions(&scratch, "-d loops");
    let count = |weights: &Value| weights[0]["samples"].as_u64().unwrap();
    let counts: Vec<_> = all.as_array().unwrap().iter().map(|it| count(&it["events"])).collect();
    assert_eq!(all[0]["name"], "two_lines");
    let placed =
        all.as_array().unwrap().iter().flat_map(|it| it["instructions"].as_array().unwrap());
    assert_eq!(placed.map(|it| count(&it["self"])).sum::<u64>(), counts.iter().sum::<u64>());
    let script = scratch.shell("$TISON script -F event,ip,dso | grep -c 'cpu-clock.*/loops)'");
    assert_eq!(script.success().trim().parse(), Ok(counts.iter().sum::<u64>()));

    let text = annotate(&scratch, "-q -d loops --percent-limit 30");
    assert!(text.contains("<two_lines>:") && !text.contains("<with_header>:"), "{text}");
    assert!(annotate(&scratch, "-q").contains(" for cpu-clock:u, page-faults:u ("));
    assert!(!text.contains("warning"), "{text}");

    let global = annotate(&scratch, "--source-only --percent-type global-period two_lines");
    let part = share(&global, "three quarters") / all[0]["events"][0]["percent"].as_f64().unwrap();
    let local = share(&annotate(&scratch, "--source-only two_lines"), "three quarters");
    assert!((100.0 * part - local).abs() < 0.1, "{global}");

    let once = count(&all[0]["events"]);
    fs::copy(scratch.path("perf.data"), scratch.path("other")).unwrap();
    assert_eq!(
        count(&functions(&scratch, "-i perf.data -i other two_lines")[0]["events"]),
        2 * once
    );
}

#[test]
fn perfs_recording_gets_perfs_numbers_in_perfs_columns() {
    let Some(perf) = tool("perf") else { return };
    let scratch = built();
    scratch
        .run(&perf, &["record", "-N", "-o", "perf.data", "-e", "cpu-clock:u", "./loops"])
        .success();
    for flag in ["--no-source", "-n", "--show-total-period", "--percent-type=local-hits"] {
        let words = ["annotate", "--stdio", flag, "-s", "two_lines"];
        let ours = scratch.tison(&words).success();
        let theirs = scratch.run(&perf, &words).success();
        assert!(instructions(&ours).len() > 8, "{ours}");
        assert_eq!(instructions(&ours), instructions(&theirs), "{flag}");
        assert_eq!(ours.lines().next(), theirs.lines().next());
    }
}

#[test]
fn sources_that_moved_or_changed_are_found_or_told() {
    let scratch = recorded("");
    fs::rename(scratch.path("src"), scratch.path("moved")).unwrap();
    let text = annotate(&scratch, "--source-only two_lines");
    assert!(
        text.contains("loops.c is missing or held back") && share(&text, ": 11") > 50.0,
        "{text}"
    );
    let depth = scratch.path("src").iter().count() - 1;
    let words = format!("--prefix moved --prefix-strip {depth} two_lines");
    let text = annotate(&scratch, &words);
    assert!(text.contains("three quarters") && !text.contains("warning"), "{text}");
    scratch.shell("sed -i 1d moved/loops.c").success();
    let text = annotate(&scratch, &words);
    assert!(text.contains("so it is not quoted") && !text.contains("three quarters"), "{text}");
}

#[test]
fn a_function_s_name_stands_for_its_clones_and_needs_no_scope() {
    let scratch = Scratch::new();
    scratch.compile("split.c", &[]);
    let record = "objcopy --redefine-sym spin=spin.constprop.0 --strip-debug split \
        --redefine-sym heavy=__solver_MOD_heavy
        $TISON record -g -e task-clock:u ./split 50";
    scratch.shell(record).success();
    assert!(annotate(&scratch, "spin").contains("<spin>:"));
    let callers = scratch.tison(&["report", "--callers", "spin"]).success();
    assert!(callers.contains("Callers of spin") && !callers.contains("constprop"), "{callers}");
    let callees = scratch.tison(&["report", "--callees", "heavy"]).success();
    assert!(callees.contains("Callees of solver::heavy"), "{callees}");
}

#[test]
fn what_cannot_be_annotated_says_why() {
    let scratch = recorded("--no-code");
    let error = scratch.tison(&["annotate", "two_line"]).failure();
    assert!(error.contains("the nearest are:\n  two_lines"), "{error}");
    let error = scratch.tison(&["annotate", "-d", "libnone.so"]).failure();
    assert!(error.contains("passes the filters"), "{error}");
    assert!(scratch.tison(&["annotate", "-C", "0"]).failure().contains("--sample-cpu"));
    fs::remove_file(scratch.path("loops")).unwrap();
    let error = scratch.tison(&["annotate", "two_lines"]).failure();
    assert!(
        error.contains("cannot annotate two_lines in loops") && error.contains("--symfs"),
        "{error}"
    );
}

#[test]
fn the_share_of_functions_without_code_is_of_one_event() {
    let scratch = Scratch::new();
    let source = "char pages[40 << 20]; volatile long sink;
        void touch(void) { for (long at = 0; at < sizeof pages; at += 4096) pages[at] = 1; }
        void spin(void) { for (long step = 0; step < 200000000; step++) sink += step; }
        int main(void) { touch(); spin(); }";
    std::fs::write(scratch.path("app.c"), source).unwrap();
    let events = "task-clock/period=1000000/u,page-faults/period=1/u";
    let line = format!("gcc app.c -o app && $TISON record --no-code -e {events} ./app && rm app");
    scratch.shell(&line).success();
    let told = scratch.tison(&["annotate", "--stdio", "-d", "app"]).failure();
    let share = told.split_once(" more in app (").and_then(|(_, rest)| rest.split_once("% of "));
    let share: f64 = share.expect(&told).0.parse().unwrap();
    assert!((50.0..=100.0).contains(&share), "{told}");
}
