//! Sampling where the kernel refuses perf events.

use std::fs;
use std::process::Stdio;

use serde_json::Value;

use super::{figure, perfs_read, samples_in, samples_so_far, stacks, summary, under, wait_until};
use crate::support::{Ran, Scratch, TISON, run};

/// A directory in which `./tison` runs as in a container.
fn confined(programs: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    ["refuse.c"].iter().chain(programs).for_each(|source| scratch.compile(source, &["-pthread"]));
    scratch
}

fn tison(scratch: &Scratch, arguments: &str) -> Ran {
    scratch.shell(&format!("./refuse perf $TISON {arguments}"))
}

/// The weight of the folded stacks that have `frames`, in seconds.
fn seconds(folded: &str, frames: &str) -> f64 {
    let lines = folded.lines().filter(|line| line.contains(frames));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
}

fn state_of(pid: u32) -> String {
    fs::read_to_string(format!("/proc/{pid}/status")).unwrap()
}

#[test]
fn shares_and_cpu_time_are_true_alone_in_a_crowd_and_in_bursts() {
    let scratch = confined(&["splits.c"]);
    for shape in ["1 2000", "8 2000", "2 2000 3000"] {
        let said = summary(tison(&scratch, &format!("record -g -F 1999 ./splits {shape}")));
        assert!(said.contains("through ptrace, since a seccomp filter"), "{said}");
        assert!(figure(&said, "% of stacks reach the root") >= 99.0, "{said}");
        let folded = scratch.tison(&["collapse"]).success();
        let [heavy, light] = ["work;heavy", "work;light"].map(|frames| seconds(&folded, frames));
        // Five standard deviations, of as many samples as a busy machine has allowed.
        let margin = 0.02 + 5.0 * (0.1875 / figure(&said, " samples)")).sqrt();
        assert!((heavy / (heavy + light) - 0.75).abs() < margin, "{shape}: {said}{folded}");
        assert!((1.5..2.6).contains(&seconds(&folded, "")), "{shape}: {said}{folded}");
    }
    perfs_read(&scratch, samples_in(&scratch, "perf.data"));
}

#[test]
fn stacks_beyond_a_record_are_whole_and_kept_copies_fit_in_one() {
    let scratch = confined(&["splits.c"]);
    tison(&scratch, "record -g ./splits 1 300 0 500").success();
    let found = stacks(&scratch, TISON, &[]);
    assert!(under(&found, "work") > 0 && under(&found, "[truncated]") == 0, "{found:?}");
    tison(&scratch, "record --keep-stacks ./splits 1 300 0 500").success();
    assert!(under(&stacks(&scratch, TISON, &[]), "[truncated]") > 0);
    perfs_read(&scratch, samples_in(&scratch, "perf.data"));
}

#[test]
fn forks_and_exec_are_followed() {
    let scratch = confined(&["splits.c", "split.c"]);
    tison(&scratch, "record -g sh -c '(./splits 1 300) & wait; exec ./split 300'").success();
    let folded = scratch.tison(&["collapse"]).success();
    for (start, callers) in [("splits;", "work;heavy"), ("split;", "main;heavy")] {
        let mut stacks = folded.lines().filter(|line| line.contains(callers)).peekable();
        assert!(stacks.peek().is_some() && stacks.all(|it| it.starts_with(start)), "{folded}");
    }
}

#[test]
fn a_library_is_never_taken_for_the_one_that_was_in_its_place() {
    let scratch = confined(&["plugins.c"]);
    for name in ["one", "two"] {
        let flags =
            [&format!("-DPLUGIN=in_{name}"), "-shared", "-fPIC", "-o", &format!("{name}.so")];
        scratch.compile("plugins.c", &flags);
    }
    tison(&scratch, "record -g -F 997 ./plugins").success();
    let found = stacks(&scratch, TISON, &[]);
    for name in ["one", "two"] {
        let inside: Vec<_> =
            found.iter().filter(|it| it[0] == format!("in_{name}")).cloned().collect();
        assert!(!inside.is_empty() && under(&inside, &format!("calls_{name}")) == inside.len());
    }
}

#[test]
fn no_system_call_or_signal_is_disturbed() {
    let scratch = confined(&["fragile.c"]);
    for work in [
        "epoll 50000",
        "write 600",
        "writev 600",
        "recv 1000",
        "zero 9000",
        "signals 100000",
        "ignored 600",
    ] {
        let ran = tison(&scratch, &format!("record -g -F 4999 ./fragile {work}"));
        assert!(figure(&ran.stderr, " samples)") > 0.0, "{work}: {}", ran.stderr);
        assert_eq!(ran.success(), "0 faults, and the child's status is 0\n", "{work}");
    }
}

#[test]
fn a_killed_recorder_leaves_the_program_running() {
    let scratch = confined(&["splits.c"]);
    let mut target = scratch.command("./splits", &["2", "600000"]).spawn().unwrap();
    let pid = target.id().to_string();
    for round in 0..10 {
        let file = format!("{round}.data");
        let flags = ["record", "--sampler=ptrace", "-gF9999", "-o", &file, "-p", &pid];
        let mut recorder = scratch.command(TISON, &flags).spawn().unwrap();
        wait_until(|| samples_so_far(&scratch, &file) > 0);
        recorder.kill().unwrap();
        recorder.wait().unwrap();
        let states =
            scratch.shell(&format!("grep -hE 'State|Tracer' /proc/{pid}/task/*/status")).success();
        assert!(
            !states.contains("stop") && states.matches("TracerPid:\t0").count() == 3,
            "{states}"
        );
    }
    target.kill().unwrap();
    target.wait().unwrap();
}

#[test]
fn a_stopped_program_stays_stopped_and_goes_on_when_told() {
    let scratch = confined(&["split.c"]);
    let mut target = scratch.command("./split", &["600000"]).spawn().unwrap();
    let pid = target.id();
    let flags = ["record", "--sampler=ptrace", "-F9999", "-p", &pid.to_string()];
    let mut recorder = scratch.command(TISON, &flags).stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| samples_so_far(&scratch, "perf.data") > 0);
    for _ in 0..20 {
        for (signal, state) in [("STOP", "T (stopped)"), ("CONT", "R (running)")] {
            scratch.shell(&format!("kill -{signal} {pid}")).success();
            wait_until(|| state_of(pid).contains(state));
        }
    }
    target.kill().unwrap();
    target.wait().unwrap();
    assert!(recorder.wait().unwrap().success());
}

#[test]
fn the_commands_status_is_passed_on() {
    let scratch = confined(&["split.c"]);
    assert_eq!(tison(&scratch, "record -F9999 sh -c './split 50; exit 7'").status.code(), Some(7));
}

#[test]
fn the_time_of_a_process_that_has_a_tracer_is_unsampled_and_explained() {
    let scratch = confined(&["split.c"]);
    let source = "#include <sys/ptrace.h>\n#include <time.h>\n\
        int main() { ptrace(PTRACE_TRACEME, 0, 0, 0); while (clock() < 500000) {} }";
    fs::write(scratch.path("traced.c"), source).unwrap();
    scratch.run("gcc", &["-o", "traced", "traced.c"]).success();
    let said = summary(tison(&scratch, "record sh -c './traced; ./split 100'"));
    assert!(said.contains("could not be traced"), "{said}");
    let folded = scratch.tison(&["collapse"]).success();
    assert!(seconds(&folded, "traced;[unsampled]") > 0.25, "{said}{folded}");
}

#[test]
fn only_the_region_that_is_switched_on_is_sampled() {
    let scratch = confined(&["split.c", "splits.c"]);
    let steps = "./split 200; echo enable >ask; head -c5 told; ./splits 1 200; \
        echo disable >ask; head -c5 told; ./split 200";
    scratch.shell("mkfifo ask told").success();
    tison(&scratch, &format!("record -g -D -1 --control fifo:ask,told sh -c '{steps}'")).success();
    let folded = scratch.tison(&["collapse"]).success();
    assert!(folded.contains("work;heavy") && !folded.contains("split;"), "{folded}");
}

#[test]
fn every_command_that_samples_works() {
    let scratch = confined(&["split.c"]);
    tison(&scratch, "flamegraph -- ./split 300").success();
    assert!(fs::read_to_string(scratch.path("flamegraph.svg")).unwrap().contains("heavy"));
    assert!(tison(&scratch, "top --stdio -g ./split 300").success().contains("spin"));
    let compared = tison(&scratch, "diff --runs 2 --before './split 100' --after './split 100'");
    assert!(compared.success().contains("spin"));
    let rank = "SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2 SLURM_NTASKS=2";
    let ranks = format!(
        "for rank in 0 1; do {rank} SLURM_PROCID=$rank ./refuse perf $TISON record -g -o job ./split 200; done"
    );
    scratch.shell(&ranks).success();
    assert!(scratch.tison(&["report", "--ranks", "-i", "job"]).success().contains("spin"));
}

#[test]
fn stat_gives_the_accounts_and_no_zero_for_the_rest() {
    let scratch = confined(&["page_faults.c"]);
    let ran = tison(
        &scratch,
        "stat -j -o counts -e task-clock,page-faults,cycles,cpu-migrations ./page_faults 3000",
    );
    assert!(summary(ran).contains("accounts of processes"));
    let lines = fs::read_to_string(scratch.path("counts")).unwrap();
    let value = |line| {
        serde_json::from_str::<Value>(line).unwrap()["counter-value"].as_str().unwrap().to_owned()
    };
    let values: Vec<_> = lines.lines().map(value).collect();
    assert!(values[0].parse::<f64>().unwrap() > 0.0, "{lines}");
    assert!((3000.0..3500.0).contains(&values[1].parse::<f64>().unwrap()), "{lines}");
    assert_eq!(values[2..], ["<not supported>"; 2]);
}

#[test]
fn what_ptrace_cannot_do_is_refused() {
    let scratch = confined(&[]);
    for (flags, cause) in [
        ("--sampler perf", "seccomp filter"),
        ("-e page-faults", "ptrace samples one clock"),
        ("--sampler ptrace -d", "ptrace samples one clock"),
    ] {
        let error = tison(&scratch, &format!("record {flags} touch ran")).failure();
        assert!(error.contains(cause) && !scratch.path("ran").exists(), "{flags}: {error}");
    }
    let both = ["perf", "./refuse", "trace", TISON];
    let error = run(scratch.command("./refuse", &both).args(["record", "true"])).failure();
    assert!(error.contains("ptrace is refused too") && error.contains("allow ptrace"), "{error}");
    let doctor = run(scratch.command("./refuse", &both).arg("doctor"));
    assert!(doctor.status.code() == Some(1) && doctor.stdout.contains("allow ptrace"));
}
