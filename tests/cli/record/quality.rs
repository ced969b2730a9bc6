//! What a recording says of its own quality, in the summary and in reports.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{start_sampling, summary, wait_until, with_split};
use crate::support::{Scratch, TISON, tool};

fn quality(scratch: &Scratch) -> Value {
    let report: Value =
        serde_json::from_str(&scratch.tison(&["report", "--json"]).success()).unwrap();
    report["quality"].clone()
}

#[test]
fn the_summary_and_the_report_give_the_same_remedies() {
    let scratch = with_split();
    let work = "dd if=/dev/zero of=/dev/null bs=1M count=2000; ./split 60; sleep 1.5";
    let flags = ["record", "-e", "task-clock:u", "--call-graph=dwarf,8", "--no-infer"];
    let summary = summary(scratch.tison(&[&flags[..], &["sh", "-c", work]].concat()));
    let quality = quality(&scratch);
    assert!(quality["off_cpu"]["seconds"].as_f64().unwrap() >= 1.4, "{quality}");
    assert!(
        quality["remedies"]["truncated"].as_str().unwrap().contains("a small copy of the stack")
    );
    for flags in ["--stdio", "--header-only"] {
        let text = scratch.tison(&["report", flags]).success();
        assert!(
            text.contains("# Hidden Kernel Time: ") && text.contains("# Time Off CPU: "),
            "{text}"
        );
        for key in ["truncated", "hidden_kernel", "off_cpu"] {
            let remedy = quality["remedies"][key].as_str().expect(key);
            assert!(summary.contains(remedy) && text.contains(remedy), "{summary}{text}");
        }
    }
}

#[test]
fn what_perfs_file_does_not_tell_is_left_out() {
    let (scratch, Some(perf)) = (with_split(), tool("perf612")) else { return };
    scratch
        .run(perf, &["record", "-NB", "-e", "task-clock:u", "-o", "perf.data", "./split", "30"])
        .success();
    let quality = quality(&scratch);
    assert!(quality["samples"].as_u64().unwrap() > 0);
    assert!(["off_cpu", "hidden_kernel", "truncated"].iter().all(|&key| quality[key].is_null()));
    let text = scratch.tison(&["report"]).success();
    assert!(!text.contains("Off CPU") && !text.contains("Kernel Time"), "{text}");
}

#[test]
fn what_brief_processes_miss_is_counted() {
    let scratch = Scratch::new();
    scratch.compile("crowd.c", &["-pthread"]);
    let missed = |crowd: &str| {
        let line = format!("$TISON record -e task-clock -F 97 ./crowd processes {crowd}");
        scratch.shell(&line).success();
        quality(&scratch)["missed"].as_u64().unwrap()
    };
    // 1.2 s of work in processes that each end before their first period does.
    let of_brief = missed("400 3000");
    assert!((100..200).contains(&of_brief), "{of_brief}");
    // Those work for 1.1 s at least.
    let of_long = missed("2 1100000");
    assert!(of_long < 25, "{of_long}");
}

#[test]
fn kernel_time_is_kept_when_a_signal_ends_the_recording() {
    let Some(_) = tool("pgrep") else { return };
    let scratch = Scratch::new();
    let flags = ["record", "-e", "task-clock:u", "-F997", "dd", "if=/dev/zero", "of=/dev/null"];
    let mut recorder = start_sampling(&scratch, scratch.command(TISON, &flags));
    let pid = scratch.run("pgrep", &["-x", "dd", "-P", &recorder.id().to_string()]).success();
    // Then the ticks of /proc are fine enough.
    let ticks = format!("(( $(cut -d' ' -f14,15 /proc/{}/stat | tr ' ' +) > 50 ))", pid.trim());
    wait_until(|| scratch.shell(&ticks).status.success());
    kill_process(Pid::from_child(&recorder), Signal::TERM).unwrap();
    recorder.wait().unwrap();
    let quality = quality(&scratch);
    assert!(quality["hidden_kernel"]["seconds"].as_f64().unwrap() > 0.05, "{quality}");
}
