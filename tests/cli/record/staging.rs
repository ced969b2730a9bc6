//! `--stage`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;

use rustix::process::{Pid, Signal, kill_process};

use super::{is_finished, samples_in, wait_until, with_mounts, with_split};
use crate::support::{Scratch, TISON};

#[test]
fn the_file_moves_to_another_file_system_only_at_the_end() {
    let scratch = with_split();
    let line = "mkdir ram; mount -t tmpfs none ram; echo previous >perf.data
        $TISON record --stage ram sh -c './split 50; cat perf.data; ls ram | wc -l' && ls -A ram";
    let Some(ran) = with_mounts(&scratch, line) else { return };
    assert_eq!(ran.success(), "previous\n1\n");
    assert!(is_finished(&scratch, "perf.data") && samples_in(&scratch, "perf.data") > 0);
    assert_eq!(scratch.path("perf.data").metadata().unwrap().mode() & 0o777, 0o600);
    assert_eq!(fs::read(scratch.path("perf.data.old")).unwrap(), b"previous\n");
}

#[test]
fn the_destination_is_held_during_the_run_and_reached_after_sigterm() {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path("stage")).unwrap();
    let arguments = ["record", "-q", "--stage=stage", "sh", "-c", "touch started; exec sleep 100"];
    let mut recorder = scratch.command(TISON, &arguments).spawn().unwrap();
    wait_until(|| scratch.path("started").exists());
    assert!(scratch.tison(&["record", "touch", "ran"]).failure().contains("another recorder"));
    (0..2).for_each(|_| kill_process(Pid::from_child(&recorder), Signal::TERM).unwrap());
    assert_eq!(recorder.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    assert!(is_finished(&scratch, "perf.data"));
    assert_eq!(scratch.shell("ls -A; ls -A stage").success(), "perf.data\nstage\nstarted\n");
}

#[test]
fn a_move_that_fails_keeps_the_file_and_leaves_no_half() {
    let scratch = with_split();
    let line = "mkdir small stage; mount -t tmpfs -o size=8k none small; echo previous >small/out
        $TISON record -g --stage stage -o small/out ./split 200; code=$?
        ls -A small; cat small/out; exit $code";
    let Some(ran) = with_mounts(&scratch, line) else { return };
    assert_eq!(ran.stdout, "out\nprevious\n");
    let message = ran.failure();
    let (cause, kept) = message.trim().split_once("it is kept in ").expect(&message);
    assert!(cause.contains("No space left") && is_finished(&scratch, kept), "{message}");
}

#[test]
fn a_link_that_appears_at_the_destination_is_not_followed() {
    let scratch = Scratch::new();
    scratch
        .shell("echo kept >precious; $TISON record --stage . ln -s precious perf.data")
        .success();
    assert!(is_finished(&scratch, "perf.data"));
    assert_eq!(fs::read(scratch.path("precious")).unwrap(), b"kept\n");
}
