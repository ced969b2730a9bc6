//! Recording with Intel PT, of which `fake_pt.c` plays the driver's part.
#![cfg(target_arch = "x86_64")]

use std::path::Path;

use tison_format::{Attr, Reader};

use super::summary;
use crate::events::FAKE_PMU;
use crate::support::{Ran, Scratch, TISON, run, tool};

/// The taken branches in one run of `self_traced`.
const BRANCHES: usize = 200 * 546;

struct Machine(Scratch);

impl Machine {
    fn new(cpu: &str) -> Self {
        let scratch = Scratch::new();
        scratch.compile("fake_pt.c", &["-shared", "-fPIC"]);
        scratch.compile("self_traced.c", &["-no-pie"]);
        scratch.run(FAKE_PMU, &[cpu, "sysfs", "sys"]).success();
        Self(scratch)
    }

    /// Runs a shell line in which `record` is that of `program`.
    fn shell(&self, program: impl AsRef<Path>, line: &str) -> Ran {
        let script = format!(
            "record() {{ SYSFS_PATH=$PWD/sys LD_PRELOAD=$PWD/fake_pt $RECORDER record \"$@\"; }}; {line}"
        );
        run(self.0.command("bash", &["-c", &script]).env("RECORDER", program.as_ref()))
    }

    fn record(&self, arguments: &str) -> Ran {
        self.shell(TISON, &format!("record {arguments}"))
    }

    /// How many turns of the loop perf and tison both decode for `command`, with no error.
    fn branches(&self, perf: &Path, command: &str) -> usize {
        let [theirs, ours] = [perf, Path::new(TISON)].map(|program| {
            let flags = ["script", "--itrace=be", "-F", "comm,flags,ip,sym"];
            let text = self.0.run(program, &flags).success();
            assert!(!text.contains("error"), "{}", &text[..text.len().min(1000)]);
            let is_turn = |line: &&str| line.contains(" jcc ") && line.ends_with(" spin");
            let lines = text.lines().filter(is_turn);
            lines.filter(|line| line.split_whitespace().next() == Some(command)).count()
        });
        assert_eq!(ours, theirs);
        ours
    }

    fn attr(&self) -> Attr {
        Reader::open(&self.0.path("perf.data")).unwrap().header().events()[0].attr.clone()
    }
}

#[test]
fn without_the_hardware_it_says_so_in_one_line() {
    let scratch = Scratch::new();
    let ran =
        crate::events::on_fake(&scratch, "zen4", TISON, &["record", "-e", "intel_pt//u", "true"]);
    let error = ran.failure();
    assert!(error.contains("no Intel PT") && error.lines().count() == 1, "{error}");
    assert!(!scratch.path("perf.data").exists());
}

#[test]
fn the_attr_is_perfs() {
    let Some(perf) = tool("perf612") else { return };
    let machine = Machine::new("icl");
    for arguments in [
        "-e intel_pt//u",
        "-e intel_pt/cyc,cyc_thresh=2,mtc_period=9,noretcomp/u -m,16",
        "-e intel_pt/tsc=0,mtc=0,psb_period=0,ptw,fup_on_ptw,branch=0/u -m 8,64K",
        "-e intel_pt/config=0x2400/u -S",
    ] {
        let [theirs, ours] = [&perf, Path::new(TISON)].map(|program| {
            machine
                .shell(program, &format!("record -N -B -o perf.data {arguments} true"))
                .success();
            Attr { size: 0, ..machine.attr() }
        });
        assert_eq!(ours, theirs, "{arguments}");
    }
    let shown = summary(machine.record("-vv -e intel_pt//u true"));
    assert!(shown.contains("0x300e601") && shown.contains("context_switch"), "{shown}");
}

#[test]
fn each_process_is_decoded_from_a_ring_that_wrapped_and_filled() {
    let Some(perf) = tool("perf") else { return };
    let machine = Machine::new("skl");
    let both = "sh -c './self_traced; cp self_traced twin; ./twin'";
    let said = summary(machine.record(&format!("-e intel_pt//u -m,8K -- {both}")));
    assert!(said.contains(": 51200 bytes.") && !said.contains("gap"), "{said}");
    assert_eq!(["self_traced", "twin"].map(|name| machine.branches(&perf, name)), [BRANCHES; 2]);

    machine.record("-e intel_pt//u --per-thread ./self_traced thread").success();
    assert_eq!(machine.branches(&perf, "self_traced"), BRANCHES);
}

#[test]
fn a_compressed_recording_is_decoded() {
    let Some(perf) = tool("perfnew") else { return };
    let machine = Machine::new("skl");
    machine.record("-e intel_pt//u -z ./self_traced").success();
    assert!(machine.0.tison(&["report", "--header-only"]).success().contains("Zstd"));
    assert_eq!(machine.branches(&perf, "self_traced"), BRANCHES);
}

#[test]
fn each_file_of_a_rotation_is_decoded_alone() {
    let Some(perf) = tool("perf") else { return };
    let machine = Machine::new("skl");
    // The program runs its loop once before the switch and once after, and maps nothing anew.
    let line = "record -e intel_pt//u --switch-output ./self_traced rotate; ls perf.data.*";
    let files = machine.shell(TISON, line).success();
    assert_eq!(files.lines().count(), 2, "{files}");
    for file in files.lines() {
        std::fs::rename(machine.0.path(file), machine.0.path("perf.data")).unwrap();
        assert_eq!(machine.branches(&perf, "self_traced"), BRANCHES, "{file}");
    }
}

#[test]
fn a_recording_is_decoded_through_a_pipe() {
    let line =
        "record -e intel_pt//u -o - ./self_traced | $RECORDER script -i - --itrace=b -F flags";
    let flags = Machine::new("skl").shell(TISON, line).success();
    assert_eq!(flags.lines().filter(|line| line.contains(" jcc ")).count(), BRANCHES);
}

#[test]
fn a_running_thread_or_user_is_traced() {
    let Some(perf) = tool("perf") else { return };
    let machine = Machine::new("skl");
    let attach = |launcher: &str, target: &str| {
        let line = format!(
            "rm -f ready go done; mkfifo -m 666 ready go done; chmod 777 .
             {launcher} sh -c 'echo >ready; read _ <go; exec ./self_traced 3>done' >&- 2>&- &
             read _ <ready; record -e intel_pt//u {target} -- sh -c 'echo >go; cat done' || kill $!"
        );
        machine.shell(TISON, &line).success();
        assert_eq!(machine.branches(&perf, "self_traced"), BRANCHES, "{target}");
    };
    attach("", "-t $!");
    if rustix::process::geteuid().is_root() {
        let uid = 8_000_000 + std::process::id();
        attach(&format!("setpriv --reuid={uid}"), &format!("-u {uid}"));
    } else {
        crate::support::skip::<()>("root");
    }
}

#[test]
fn a_signal_that_comes_as_the_command_exits_is_recorded() {
    let machine = Machine::new("skl");
    // The recorder wakes to find both.
    let command = "kill -STOP $PPID; kill -TERM $PPID; \
        (until grep -q zombie /proc/$$/status; do sleep 0.01; done; kill -CONT $PPID) &";
    machine.record(&format!("-e intel_pt//u sh -c '{command}'"));
    let reader = Reader::open(&machine.0.path("perf.data")).unwrap();
    assert_eq!(reader.header().trailer.as_ref().unwrap().fatal_signal, 15);
}

#[test]
fn truncations_are_counted_and_told() {
    let line = "FAKE_PT_TRUNCATES=1 record -e intel_pt//u -m,8K ./self_traced";
    let said = summary(Machine::new("skl").shell(TISON, line));
    assert!(said.contains("3 gap(s) where a buffer of 8 KB was full"), "{said}");
}

#[test]
fn snapshots_are_taken_on_a_signal_on_request_and_at_the_end() {
    let Some(perf) = tool("perf") else { return };
    let machine = Machine::new("skl");
    let said = summary(machine.record("-e intel_pt//u -S ./self_traced"));
    assert!(said.contains("No snapshot was asked for"), "{said}");

    // The last 8192 bytes hold 64 calls.
    machine.record("-e intel_pt//u -Se8K ./self_traced").success();
    assert_eq!(machine.branches(&perf, "self_traced"), 64 * 546);

    // The answer to the ping shows that the signal has been seen.
    let steps = "./self_traced; kill -USR2 $PPID; echo ping >ask; head -c5 told; ./self_traced; \
        echo snapshot >ask; head -c5 told";
    let line = format!(
        "mkfifo ask told; record -e intel_pt//u -S --control fifo:ask,told sh -c '{steps}'"
    );
    let said = summary(machine.shell(TISON, &line));
    assert!(said.contains("in 2 snapshots"), "{said}");
    assert_eq!(machine.branches(&perf, "self_traced"), 2 * BRANCHES);
}

#[test]
fn address_filters_resolve_as_in_perf() {
    let Some(perf) = tool("perf612") else { return };
    let machine = Machine::new("skl");
    for filters in [
        "--filter \"filter main @ $PWD/self_traced\" --filter \"stop spin #g@$PWD/self_traced\"",
        "--filter \"tracestop * @$PWD/self_traced, filter 0x100 / 16 @ $PWD/self_traced\"",
        "--filter \"filter main / spin @ $PWD/self_traced\"",
        "--filter \"filter main #1 / 0x20 @ $PWD/self_traced\"",
    ] {
        let [theirs, ours] = [&perf, Path::new(TISON)].map(|program| {
            machine
                .shell(program, &format!("record -N -B -o perf.data -e intel_pt//u {filters} true"))
                .success();
            let dump = machine.0.tison(&["report", "-D"]).success();
            dump.lines().find(|line| line.starts_with("  Filter string  ")).unwrap().to_owned()
        });
        assert!(ours == theirs && ours.contains("0x"), "{ours}\n{theirs}");
    }
}

#[test]
fn what_cannot_be_traced_is_refused_with_its_cause() {
    let machine = Machine::new("skl");
    for (arguments, cause) in [
        ("-e intel_pt/mtc_period=2/u", "mtc_period is one of 0,3,6,9"),
        ("-e intel_pt/ptw/u", "cannot trace with ptw"),
        ("-e intel_pt:u", "with slashes"),
        ("-e intel_pt//u,cs", "recorded alone"),
        ("-e intel_pt//u -g", "needs no -g"),
        ("-e intel_pt//u -k raw", "with -k"),
        ("-e intel_pt//u -m,1", "at least 8 KB"),
        ("-e intel_pt//u -S1M -m,8K", "larger than its buffer"),
        ("-S", "add -e intel_pt//u"),
        ("-e intel_pt//u --filter main", "write filter, start"),
        ("-e intel_pt//u --filter 'filter nothing @ self_traced'", "no such function"),
        ("-e intel_pt//u --filter 'filter 16 @ self_traced'", "has no size"),
        ("-e intel_pt//u --filter 'stop 1,stop 2,stop 3'", "at most 2"),
    ] {
        let error = machine.record(&format!("{arguments} true")).failure();
        assert!(error.contains(cause), "{arguments}: {error}");
    }
}
