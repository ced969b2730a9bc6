//! Where a recording goes.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::process::Stdio;

use super::{figure, is_finished, samples_in, summary, wait_until, with_split};
use crate::support::{Scratch, TISON, tool};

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
