//! Signals to a program that handles them.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use crate::record::wait_until;
use crate::support::{Scratch, TISON, tool};

const HUP: i32 = 1;
const INT: i32 = 2;
const USR1: i32 = 10;
const TERM: i32 = 15;
const PWR: i32 = 30;
/// QUIT, USR1, USR2, ALRM, XCPU and a real-time signal.
const OTHERS: [i32; 6] = [3, USR1, 12, 14, 24, 36];
const COMMANDS: [&str; 4] = ["record --", "stat --", "flamegraph --", "top --stdio --"];

/// tison, as the leader of a process group, with `handles_signals` ready.
struct Run {
    scratch: Scratch,
    tison: Child,
}

impl Run {
    fn start(wrapper: &str, arguments: &str) -> Self {
        let scratch = Scratch::new();
        scratch.compile("handles_signals.c", &[]);
        let line = format!("exec env --default-signal {wrapper} {TISON} {arguments} 2>stderr");
        let mut command = scratch.command("sh", &["-c", &line]);
        let tison = command.process_group(0).stdout(Stdio::null()).spawn().unwrap();
        wait_until(|| scratch.path("ready").exists());
        Self { scratch, tison }
    }

    fn of(command: &str) -> Self {
        Self::start("", &format!("{command} ./handles_signals"))
    }

    fn send_to_group(&self, signal: i32) {
        self.scratch.shell(&format!("kill -{signal} -- -{}", self.tison.id())).success();
    }

    fn send_to_tison(&self, signal: i32) {
        self.scratch.shell(&format!("kill -{signal} {}", self.tison.id())).success();
    }

    fn await_receipt(&self, signal: i32) {
        wait_until(|| self.scratch.path(&format!("got-{signal}")).exists());
    }

    /// Lets the program end, and gives tison's exit code and the signals that the program got.
    fn finish(&mut self) -> (Option<i32>, String) {
        // Once tison has passed this on, it has dealt with the earlier ones.
        self.send_to_tison(PWR);
        self.await_receipt(PWR);
        fs::write(self.scratch.path("finish"), "").unwrap();
        let code = self.tison.wait().unwrap().code();
        let counts = fs::read_to_string(self.scratch.path("counts")).unwrap();
        (code, counts.replace(&format!("{PWR}:1 "), ""))
    }
}

fn once(signals: &[i32]) -> String {
    signals.iter().map(|signal| format!("{signal}:1 ")).collect()
}

#[test]
fn both_go_on_after_signals_to_the_group() {
    for command in COMMANDS {
        let mut run = Run::of(command);
        for signal in OTHERS {
            run.send_to_group(signal);
        }
        OTHERS.into_iter().for_each(|signal| run.await_receipt(signal));
        assert_eq!(run.finish(), (Some(7), once(&OTHERS)), "{command}");
    }
}

#[test]
fn a_signal_to_stop_reaches_the_program_once_and_it_finishes() {
    for command in COMMANDS {
        for signal in [INT, TERM, HUP] {
            let mut run = Run::of(command);
            run.send_to_group(signal);
            run.await_receipt(signal);
            assert_eq!(run.finish(), (Some(7), once(&[signal])), "{command}");
        }
    }
}

#[test]
fn a_signal_to_tison_alone_is_passed_on() {
    for signal in [INT, TERM, USR1] {
        let mut run = Run::of("record");
        run.send_to_tison(signal);
        run.await_receipt(signal);
        assert_eq!(run.finish(), (Some(7), once(&[signal])));
    }
}

#[test]
fn signals_that_were_ignored_at_the_start_end_nothing() {
    let mut run = Run::start("--ignore-signal=HUP,INT,TERM,QUIT", "record ./handles_signals");
    for signal in [HUP, INT, TERM, 3] {
        run.send_to_group(signal);
    }
    assert_eq!(run.finish(), (Some(7), String::new()));
}

#[test]
fn a_comparison_goes_on_after_signals_to_the_group() {
    let line = "'./handles_signals; cat counts >>all'";
    let mut run = Run::start("", &format!("diff --runs 2 --warmup 0 --before {line} --after true"));
    for signal in OTHERS {
        run.send_to_group(signal);
        run.await_receipt(signal);
    }
    let scratch = &run.scratch;
    fs::write(scratch.path("finish"), "").unwrap();
    let status = run.tison.wait().unwrap();
    assert!(status.success(), "{status}: {:?}", fs::read_to_string(scratch.path("stderr")));
    assert_eq!(fs::read_to_string(scratch.path("all")).unwrap(), once(&OTHERS));
}

#[test]
fn a_signal_to_all_that_name_the_program_reaches_it_once() {
    let Some(_) = tool("pkill") else { return };
    let mut run = Run::of("record --");
    run.scratch.shell(&format!("pkill -{USR1} -g {} -f handles_signals", run.tison.id())).success();
    run.await_receipt(USR1);
    assert_eq!(run.finish(), (Some(7), once(&[USR1])));
}

#[test]
fn a_program_that_signals_its_parent_does_not_get_the_signal_back() {
    // A subshell's signal is passed on, and in order, so its arrival ends the wait.
    let program = "trap 'exit 7' USR2; kill -USR1 $PPID; (kill -USR2 $PPID); while :; do :; done";
    for command in ["record", "stat"] {
        let ran = Scratch::new().tison(&[command, "bash", "-c", program]);
        assert_eq!(ran.status.code(), Some(7), "{command}: {}", ran.stderr);
    }
}
