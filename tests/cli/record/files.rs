//! Where a recording goes.

use std::fs;
use std::os::unix::fs::{MetadataExt, lchown, symlink};
use std::process::Stdio;

use super::{figure, is_finished, samples_in, stacks, summary, under, wait_until, with_split};
use crate::support::{Scratch, TISON, skip, tool};

#[test]
fn the_file_is_private_and_the_previous_one_is_kept() {
    let scratch = Scratch::new();
    fs::write(scratch.path("perf.data"), "previous").unwrap();
    // Standard output is a pipe here, which must not divert the recording.
    assert_eq!(scratch.tison(&["record", "echo", "-g", "hello"]).success(), "-g hello\n");
    assert!(is_finished(&scratch, "perf.data"));
    assert_eq!(scratch.path("perf.data").metadata().unwrap().mode() & 0o777, 0o600);
    assert_eq!(fs::read(scratch.path("perf.data.old")).unwrap(), b"previous");
}

#[test]
fn a_second_recorder_is_refused_before_it_runs_its_command() {
    let scratch = Scratch::new();
    let mut command = scratch.command(TISON, &["record", "-q", "cat"]);
    let mut first = command.stdin(Stdio::piped()).spawn().unwrap();
    wait_until(|| scratch.path("perf.data").exists());
    assert!(scratch.tison(&["record", "touch", "ran"]).failure().contains("another recorder"));
    assert!(first.wait().unwrap().success() && is_finished(&scratch, "perf.data"));
    assert_eq!(scratch.shell("ls -A").success(), "perf.data\n");
}

#[test]
fn links_are_not_followed() {
    let scratch = Scratch::new();
    fs::write(scratch.path("precious"), "kept").unwrap();
    symlink("precious", scratch.path("soft")).unwrap();
    symlink("precious", scratch.path(".hidden.new")).unwrap();
    fs::hard_link(scratch.path("precious"), scratch.path("hard")).unwrap();
    assert!(scratch.tison(&["record", "-o", "soft", "true"]).failure().contains("symbolic link"));
    assert!(scratch.tison(&["record", "-o", "hidden", "true"]).failure().contains("in the way"));
    scratch.tison(&["record", "-o", "hard", "true"]).success();
    assert_eq!(fs::read(scratch.path("precious")).unwrap(), b"kept");
}

#[test]
fn a_dash_streams_and_the_commands_output_stays_out_of_it() {
    let scratch = with_split();
    let summary =
        summary(scratch.shell("$TISON record -g -o - sh -c './split 50; echo hi' | cat >piped"));
    let samples = samples_in(&scratch, "piped");
    assert!(summary.starts_with("hi\n") && samples as f64 == figure(&summary, " samples)"));
    let perfs = ["perf", "perf612", "perfnew"].into_iter().filter_map(tool);
    for reader in perfs.chain([TISON.into()]) {
        let line = format!("cat piped | {} script -i - -F event -G", reader.display());
        assert_eq!(scratch.shell(&line).success().lines().count(), samples, "{reader:?}");
    }
}

#[test]
fn a_folder_that_another_user_linked_into_a_shared_one_is_refused() {
    let scratch = Scratch::new();
    scratch.shell("mkdir real; ln -s real planted; ln -s real own").success();
    if lchown(scratch.path("planted"), Some(65534), None).is_err() {
        return skip("root, to give a link to another user").unwrap_or(());
    }
    for flags in [["-o", "planted/out"], ["--stage", "planted/"]] {
        let message = scratch.tison(&[&["record"], &flags[..], &["true"]].concat()).failure();
        assert!(message.contains("another user's symbolic link"), "{message}");
    }
    scratch.tison(&["record", "-o", "own/mine", "true"]).success();
    assert_eq!(scratch.shell("ls -A real").success(), "mine\n");
}

#[test]
fn a_stream_keeps_the_marks_of_truncated_stacks() {
    let scratch = with_split();
    let line =
        "$TISON record -q --call-graph dwarf,8 --no-infer -o - ./split 50 | $TISON collapse -i -";
    let folded = scratch.shell(line).success();
    assert!(folded.contains("split;[truncated];"), "{folded}");
}

#[test]
fn a_reader_that_leaves_does_not_hide_the_commands_status() {
    let scratch = with_split();
    for reader in ["true", "head -c 1"] {
        let line = format!("$TISON record -o - sh -c './split 100; echo done; exit 3' | {reader}");
        let ran = scratch.shell(&line);
        assert!(ran.status.code() == Some(3) && ran.stderr.contains("done"), "{}", ran.stderr);
    }
}

#[test]
fn without_build_ids_the_names_come_from_the_binaries() {
    let scratch = with_split();
    assert_eq!(summary(scratch.tison(&["record", "-qgBN", "./split", "50"])), "");
    assert!(is_finished(&scratch, "perf.data") && under(&stacks(&scratch, TISON, &[]), "spin") > 0);
    fs::remove_file(scratch.path("split")).unwrap();
    assert_eq!(under(&stacks(&scratch, TISON, &[]), "spin"), 0);
}
