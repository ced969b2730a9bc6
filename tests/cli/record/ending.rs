//! How a recording ends, and the status that it leaves.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;
use std::thread::{self, sleep};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use super::{
    is_finished, samples_in, stacks, start_sampling, under, wait_until, with_mounts, with_split,
};
use crate::support::{Scratch, TISON, tool};

#[test]
fn the_childs_status_is_passed_on_and_the_recording_kept() {
    let scratch = with_split();
    for (end, code, signal) in [("exit 3", Some(3), None), ("kill -ABRT $$", None, Some(6))] {
        let ran = scratch.tison(&["record", "sh", "-c", &format!("./split 30; {end}")]);
        assert_eq!((ran.status.code(), ran.status.signal()), (code, signal));
        assert!(is_finished(&scratch, "perf.data") && samples_in(&scratch, "perf.data") > 0);
    }
}

#[test]
fn ctrl_c_leaves_a_complete_file() {
    let scratch = with_split();
    // A shell has its background jobs ignore SIGINT, and these tests may be one.
    let words = ["--default-signal=INT", TISON, "record", "-g", "./split", "60000"];
    let mut command = scratch.command("env", &words);
    command.process_group(0);
    let mut recorder = start_sampling(&scratch, command);
    kill_process_group(Pid::from_child(&recorder), Signal::INT).unwrap();
    assert_eq!(recorder.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    assert!(is_finished(&scratch, "perf.data"));
}

#[test]
fn repeated_signals_finish_the_file_and_end_the_command() {
    for signal in [Signal::TERM, Signal::HUP] {
        let scratch = with_split();
        // The tests may run under nohup.
        let words = ["--default-signal", TISON, "record", "-g", "./split", "60000"];
        let mut recorder = start_sampling(&scratch, scratch.command("env", &words));
        (0..2).for_each(|_| kill_process(Pid::from_child(&recorder), signal).unwrap());
        assert_eq!(recorder.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
        assert!(is_finished(&scratch, "perf.data"));
    }
}

#[test]
fn a_killed_recorder_leaves_a_file_that_all_can_read() {
    for flags in ["-g", "-gz"] {
        let scratch = with_split();
        let mut command = scratch.command(TISON, &["record", flags, "./split", "60000"]);
        command.process_group(0);
        let mut recorder = start_sampling(&scratch, command);
        kill_process_group(Pid::from_child(&recorder), Signal::KILL).unwrap();
        recorder.wait().unwrap();
        assert!(!is_finished(&scratch, "perf.data"));
        let perfs = ["perf", "perf612", "perfnew"].into_iter().filter_map(tool);
        for reader in perfs.chain([TISON.into()]) {
            let stacks = stacks(&scratch, &reader, &[]);
            assert_eq!(stacks.len(), samples_in(&scratch, "perf.data"), "{reader:?} {flags}");
            assert!(under(&stacks, "main") * 2 > stacks.len(), "{reader:?} {flags}");
        }
    }
}

#[test]
fn fifty_kills_at_scattered_moments_leave_fifty_readable_files() {
    let scratch = Scratch::new();
    let perf = tool("perf612");
    let kill_one = |number: u64| {
        let file = format!("{number}.data");
        let flags = ["-g", "-gz"][number as usize % 2];
        // It sleeps, so that many can run at once, and each of its forks is sampled.
        let work = "while :; do sleep 0.05; done";
        let arguments =
            ["record", flags, "-e", "page-faults", "-c50", "-o", &file, "sh", "-c", work];
        let mut recorder = scratch.command(TISON, &arguments).process_group(0).spawn().unwrap();
        wait_until(|| scratch.path(&file).exists());
        sleep(Duration::from_millis(number * 677 % 1000));
        kill_process_group(Pid::from_child(&recorder), Signal::KILL).unwrap();
        recorder.wait().unwrap();
        let samples = samples_in(&scratch, &file);
        for reader in perf.iter().filter(|_| number.is_multiple_of(5)).chain([&TISON.into()]) {
            let text = scratch.run(reader, &["script", "-i", &file, "-G", "-F", "tid"]).success();
            assert_eq!(text.lines().count(), samples, "{reader:?} {file}");
        }
        samples
    };
    let samples: usize = thread::scope(|scope| {
        let five =
            |first| scope.spawn(move || (first..50).step_by(10).map(kill_one).sum::<usize>());
        (0..10).map(five).collect::<Vec<_>>().into_iter().map(|kills| kills.join().unwrap()).sum()
    });
    assert!(samples > 0);
}

#[test]
fn the_size_limit_ends_the_recording_and_the_command() {
    let scratch = with_split();
    let ran = scratch.tison(&["record", "--max-size", "20K", "-F997", "./split", "60000"]);
    assert_eq!(ran.status.signal(), Some(Signal::TERM.as_raw()));
    assert!(
        ran.stderr.contains("size limit") && is_finished(&scratch, "perf.data"),
        "{}",
        ran.stderr
    );
    let size = scratch.path("perf.data").metadata().unwrap().len();
    assert!((20 << 10..200 << 10).contains(&size), "{size}");
}

#[test]
fn a_full_disk_leaves_a_readable_file_and_the_program_runs_on() {
    let scratch = with_split();
    let line = "mkdir small; mount -t tmpfs -o size=64k none small
        $TISON record -g -o small/out sh -c './split 1200; echo done'; code=$?; cp small/out .; exit $code";
    let Some(ran) = with_mounts(&scratch, line) else { return };
    assert_eq!(ran.stdout, "done\n");
    assert!(ran.failure().contains("No space left"));
    assert!(samples_in(&scratch, "out") > 0);
}

#[test]
fn a_limit_on_file_size_is_reported_and_does_not_kill() {
    let scratch = with_split();
    assert!(
        scratch.shell("ulimit -f 8; $TISON record ./split 200").failure().contains("incomplete")
    );
    assert!(!is_finished(&scratch, "perf.data"));
}

#[test]
fn a_failed_start_explains_itself_runs_nothing_and_destroys_nothing() {
    let scratch = Scratch::new();
    scratch.shell("echo new >perf.data; echo old >perf.data.old; mkdir folder").success();
    scratch.shell(r"printf '#!/bin/sh\r\n' >folder/script; chmod +x folder/script").success();
    for (arguments, cause) in [
        ("", "nothing to record"),
        ("./missing", "command not found"),
        ("./folder", "Permission denied"),
        ("folder/script", "interpreter is missing"),
        ("-e page-fault touch ran", "did you mean page-faults"),
        ("-p 2147483647 touch ran", "no process 2147483647"),
        ("-F 0 touch ran", "above 0"),
        ("-F 99 -c 99 touch ran", "cannot be used with"),
        ("-e cpu-clock -c 1 touch ran", "counts nanoseconds"),
        ("--call-graph dwarf,70000 touch ran", "65528"),
        ("--stage missing touch ran", "cannot stage in missing"),
        ("--stage folder -o missing/out touch ran", "No such file"),
        ("--stage . ./missing", "command not found"),
        ("--stage . -o - touch ran", "need a file"),
        ("--max-size 12 touch ran", "with its unit"),
        ("--switch-output=0s touch ran", "above 0"),
        ("-o folder touch ran", "not a file"),
        ("-o missing/out touch ran", "No such file"),
    ] {
        let message = scratch.shell(&format!("$TISON record {arguments}")).failure();
        assert!(message.contains(cause), "{arguments}: {message}");
    }
    let left = scratch.shell("ls -A; cat perf.data perf.data.old").success();
    assert_eq!(left, "folder\nperf.data\nperf.data.old\nnew\nold\n");
}

#[test]
fn a_stalled_reader_does_not_outlast_a_signal() {
    let scratch = with_split();
    let flags = ["record", "-o-", "-g", "--keep-stacks", "sh", "-c"];
    let mut command = scratch.command(TISON, &flags);
    command.arg("./split 300; touch ran; exec sleep 600");
    let mut recorder = command.stdout(Stdio::piped()).spawn().unwrap();
    let _never_read = recorder.stdout.take();
    wait_until(|| scratch.path("ran").exists());
    kill_process(Pid::from_child(&recorder), Signal::TERM).unwrap();
    assert_eq!(recorder.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
}
