//! A remedy is given only for a known cause, and it works.

use std::fs;

use serde_json::Value;

use super::{summary, with_split};
use crate::support::{Scratch, corpus};

#[test]
fn a_descendant_that_outlives_the_command_is_told_of() {
    let scratch = Scratch::new();
    // The descendant waits until the recorder has ended.
    let line = "mkfifo end; $TISON record -F9 sh -c 'cat end & echo $!'; : >end";
    let ran = scratch.shell(line);
    let told = format!("descendants were still running (pid {})", ran.stdout.trim());
    assert!(ran.stderr.contains(&told) && !ran.stderr.contains("more work"), "{}", ran.stderr);
    let ordinary = summary(scratch.shell("$TISON record sh -c 'ls & ls; wait'"));
    assert!(!ordinary.contains("descendants"), "{ordinary}");
}

#[test]
fn a_program_that_waits_is_not_sent_to_count_its_switches() {
    let summary = summary(Scratch::new().tison(&["record", "sleep", "0.2"]));
    assert!(summary.contains("The profile cannot show") || summary.contains("stood in line"));
    assert!(!summary.contains("context-switches") && !summary.contains("CAP_"), "{summary}");
}

#[test]
fn an_event_that_never_got_a_counter_is_not_called_rare() {
    let scratch = with_split();
    scratch.compile("never_scheduled.c", &["-shared", "-fPIC"]);
    let record = "$TISON record -e page-faults:u -c 1000000 ./split 20";
    let starved = summary(scratch.shell(&format!("LD_PRELOAD=$PWD/never_scheduled {record}")));
    assert!(starved.contains("never got a counter") && !starved.contains("seldom"), "{starved}");
    let rare = summary(scratch.shell(record));
    assert!(rare.contains("too seldom") && !rare.contains("never got a counter"), "{rare}");
    let absent = summary(scratch.shell("$TISON record -e emulation-faults -c1 ./split 20"));
    assert!(absent.contains("did not occur") && !absent.contains("smaller period"), "{absent}");
}

#[test]
fn a_run_that_could_give_no_sample_is_refused_before_it_starts() {
    let scratch = Scratch::new();
    let refusal = scratch.tison(&["record", "-e", "cs:u", "touch", "ran"]).failure();
    assert!(refusal.contains("only in the kernel") && !scratch.path("ran").exists(), "{refusal}");
    let as_user = scratch.tison_as_user(&["record", "-e", "context-switches", "touch", "ran"]);
    if tison_capture::paranoid_level() >= Some(2) {
        assert!(as_user.failure().contains("perf_event_paranoid") && !scratch.path("ran").exists());
    } else {
        as_user.success();
    }
}

#[test]
fn skid_is_called_skid_and_shares_are_those_of_the_table() {
    let (scratch, Some(folder)) = (Scratch::new(), corpus("perf-data")) else { return };
    let file = folder.join("fetchme-amd-5.18.data");
    let report = |flags: &[&str]| {
        scratch.tison(&[&["report", "-s", "dso", "-i", file.to_str().unwrap()], flags].concat())
    };
    let json: Value = serde_json::from_str(&report(&["--json"]).success()).unwrap();
    let entries = json["events"][0]["entries"].as_array().unwrap();
    for unnamed in json["unnamed"].as_array().unwrap() {
        let entry = entries.iter().find(|entry| entry["dso"] == unnamed["dso"]).unwrap();
        if entry["self"]["samples"] == unnamed["samples"] {
            assert_eq!(entry["self"]["percent"], unnamed["percent"], "{unnamed}");
        }
    }
    let text = report(&["--stdio"]).success();
    let skid = text.lines().find(|line| line.contains("[unknown]: skid")).expect(&text);
    assert!(skid.contains(" 14.5") || skid.contains(" 14.4"), "{text}");
    assert!(!text.contains("CAP_SYSLOG"), "{text}");
}

#[test]
fn a_program_is_not_told_to_add_what_it_has() {
    let scratch = Scratch::new();
    // A loop that no symbol covers, in a program with symbols and lines.
    let source = r#"int main(void) { __asm__(
        #ifdef __x86_64__
        "mov $300000000, %%ecx; jmp 1f; .pushsection .nameless, \"ax\"; 1: dec %%ecx; jnz 1b; jmp 2f; .popsection; 2:" ::: "rcx"
        #else
        "mov x9, 1 << 28; b 1f; .pushsection .nameless, \"ax\"; 1: subs x9, x9, 1; b.ne 1b; b 2f; .popsection; 2:" ::: "x9"
        #endif
    ); }"#;
    fs::write(scratch.path("app.c"), source).unwrap();
    let line = "gcc -g app.c -o app && $TISON record -q -e task-clock:u ./app && $TISON report";
    let report = scratch.shell(line).success();
    assert!(report.contains("app: the file has symbols") && !report.contains("strip"), "{report}");

    for flag in ["-s", "-static"] {
        scratch.compile("split.c", &[flag]);
        let text = scratch.tison(&["doctor", "./split"]).success();
        assert!(!text.contains("with -g") && !text.contains("Nothing is missing"), "{text}");
    }
}
