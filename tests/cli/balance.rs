//! What `--ranks` and `--threads` say when the samples do not show the whole run.

use serde_json::Value;

use crate::support::Scratch;

fn report(scratch: &Scratch, words: &str) -> String {
    scratch.shell(&format!("$TISON report {words}")).success()
}

fn json(scratch: &Scratch, words: &str) -> Value {
    serde_json::from_str(&report(scratch, &format!("--json {words}"))).unwrap()
}

#[track_caller]
fn assert_no_verdict(text: &str) {
    assert!(text.contains("No verdict on balance"), "{text}");
    assert!(!text.contains("computes") && !text.contains("Shares:"), "{text}");
}

#[test]
fn a_rank_that_sleeps_leaves_no_verdict_even_in_a_merged_file() {
    let scratch = Scratch::new();
    scratch.compile("two_costs.c", &[]);
    for (name, line) in [("0", "./two_costs 100 0; sleep 0.4"), ("1", "./two_costs 100 0")] {
        scratch.tison_as_user(&["record", "-g", "-o", name, "sh", "-c", line]).success();
    }
    scratch.tison(&["merge", "0", "1", "-o", "merged"]).success();
    for input in ["-i 0 -i 1", "-i merged"] {
        let text = report(&scratch, &format!("--ranks {input}"));
        assert_no_verdict(&text);
        assert!(
            text.contains("Time Off CPU:") && text.contains("Hidden Kernel  Min Off CPU"),
            "{text}"
        );
        let balance = json(&scratch, &format!("--ranks {input}"));
        let sleeper = &balance["ranks"][0];
        assert!(sleeper["off_cpu"].as_f64() > Some(0.35), "{sleeper}");
        assert!(sleeper["is_outlier"].is_null() && balance["quality"]["off_cpu"].is_object());
        let graph = scratch.shell(&format!("$TISON flamegraph --colors imbalance {input}"));
        assert!(graph.success().contains("No verdict on balance"));
    }
}

#[test]
fn time_in_a_hidden_kernel_leaves_no_verdict() {
    let scratch = Scratch::new();
    scratch.compile("two_costs.c", &[]);
    let line = "./two_costs 20 0 & timeout 0.3 cat /dev/urandom >/dev/null; wait";
    scratch.tison(&["record", "-e", "task-clock:u", "sh", "-c", line]).success();
    for view in ["--ranks", "--threads"] {
        let text = report(&scratch, view);
        assert_no_verdict(&text);
        assert!(text.contains("Hidden Kernel Time:"), "{text}");
    }
    assert!(json(&scratch, "--ranks")["ranks"][0]["hidden_kernel"].as_f64() > Some(0.0));
    // Nothing tells which thread was in the kernel.
    let thread = &json(&scratch, "--threads")["threads"][0];
    assert!(thread["hidden_kernel"].is_null() && thread["unseen"].as_f64() > Some(0.2), "{thread}");
}

#[test]
fn threads_that_take_turns_are_not_called_balanced() {
    let scratch = Scratch::new();
    scratch.compile("two_costs.c", &[]);
    let line = "./two_costs 100 0; ./two_costs 100 0";
    scratch.tison_as_user(&["record", "sh", "-c", line]).success();
    assert_no_verdict(&report(&scratch, "--threads --comms two_costs"));
}
