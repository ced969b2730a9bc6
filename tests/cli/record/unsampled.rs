//! Threads that are briefer than a period: their parent's share, and `[unsampled]`.

use std::collections::BTreeMap;
use std::process::Stdio;

use serde_json::Value;

use super::{figure, perfs_read, samples_in, summary, wait_until, with_split};
use crate::support::{Scratch, TISON, assert_near, with_stolen_time};

/// Runs what follows on the one CPU that the shell is on.
const ON_ONE_CPU: &str = "taskset -c $(cut -d' ' -f39 /proc/self/stat)";

fn with_spawner() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("spawn_join.c", &["-pthread"]);
    scratch
}

fn report(scratch: &Scratch) -> Value {
    let flags = ["report", "--json", "--no-children", "-g", "none", "-s", "comm,sym"];
    serde_json::from_str(&scratch.tison(&flags).success()).unwrap()
}

/// The seconds in each function of perf.data.
fn seconds(scratch: &Scratch) -> BTreeMap<String, f64> {
    let mut seconds = BTreeMap::from([("[unsampled]".into(), 0.0)]);
    for entry in report(scratch)["events"][0]["entries"].as_array().unwrap() {
        let name = entry["symbol"]["name"].as_str().unwrap_or_default();
        *seconds.entry(name.into()).or_default() += entry["self"]["period"].as_f64().unwrap() / 1e9;
    }
    seconds
}

/// `printed` is the program's own account.
#[track_caller]
fn assert_true_times(scratch: &Scratch, printed: &str, stolen: f64) {
    let truth: Vec<f64> = printed.split_whitespace().map(|word| word.parse().unwrap()).collect();
    let seconds = seconds(scratch);
    let parent = seconds.get("in_parent").unwrap_or(&0.0);
    assert_near(*parent, truth[0], 0.2, stolen);
    // Starting and ending a thread adds to its time.
    let brief = seconds["[unsampled]"] + seconds.get("in_brief").unwrap_or(&0.0);
    assert_near(brief, 1.1 * truth[1], 0.37, stolen);
}

#[test]
fn a_parent_keeps_its_samples_wherever_it_is_in_the_program() {
    let scratch = with_spawner();
    for (event, parent) in [(":u", "first"), ("", "thread"), (":u", "process")] {
        let record = format!("$TISON record -g -e task-clock{event}");
        let line = format!("{record} {ON_ONE_CPU} ./spawn_join {parent} 1500");
        let (ran, stolen) = with_stolen_time(|| scratch.shell(&line));
        assert!(ran.stderr.contains("of the profile is [unsampled]"), "{}", ran.stderr);
        assert_true_times(&scratch, &ran.success(), stolen);
    }
}

#[test]
fn a_parent_keeps_its_samples_when_attached_to() {
    let scratch = with_spawner();
    let line = format!("exec {ON_ONE_CPU} ./spawn_join wait 1500");
    let mut command = scratch.command("sh", &["-c", &line]);
    let target = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let pid = target.id().to_string();
    let flags = ["record", "-q", "-e", "task-clock", "-F997", "-p", &pid];
    let mut recorder = scratch.command(TISON, &flags).spawn().unwrap();
    wait_until(|| scratch.path("perf.data").exists());
    let (printed, stolen) = with_stolen_time(|| target.wait_with_output().unwrap().stdout);
    assert!(recorder.wait().unwrap().success());
    assert_true_times(&scratch, &String::from_utf8(printed).unwrap(), stolen);
}

#[test]
fn every_view_has_the_unsampled_time_and_no_count_includes_it() {
    let scratch = with_spawner();
    let summary = summary(scratch.shell("$TISON record -g -e task-clock ./spawn_join first 500"));
    let samples = samples_in(&scratch, "perf.data");
    assert_eq!(figure(&summary, " samples)"), samples as f64);
    perfs_read(&scratch, samples);
    let report = report(&scratch);
    assert_eq!(report["events"][0]["samples"], samples);
    let entries = report["events"][0]["entries"].as_array().unwrap();
    let entry = entries.iter().find(|entry| entry["symbol"]["name"] == "[unsampled]").unwrap();
    assert_eq!(entry["self"]["samples"], 0);
    assert!(entry["self"]["percent"].as_f64().unwrap() > 30.0, "{entry}");
    // Linux 5.13 to 6.17 do not tell threads' counts apart.
    let thread = entry["comm"].as_str().unwrap();
    assert!(["brief", "[ended threads]"].contains(&thread), "{entry}");

    for view in [
        "report --stdio | grep -v '^#'",
        "collapse",
        "top -d60 -e task-clock ./spawn_join first 500",
        "flamegraph | grep '<title>'",
        "export --format speedscope -o out.json && cat out.json",
        "diff perf.data perf.data --json",
        "record -q -e task-clock -F997 -o - ./spawn_join first 500 | $TISON collapse -i -",
    ] {
        let text = scratch.shell(&format!("$TISON {view}")).success();
        assert!(text.contains("[unsampled]"), "{view}");
    }
}

#[test]
fn hidden_kernel_time_and_pauses_are_not_unsampled_time() {
    let scratch = with_spawner();
    let record = "$TISON record -F997 -e task-clock";
    for events in [":u", ":u,page-faults:u"] {
        let printed =
            scratch.shell(&format!("{record}{events} ./spawn_join kernel 1500")).success();
        let in_kernel: f64 = printed.split_whitespace().nth(1).unwrap().parse().unwrap();
        assert!(seconds(&scratch)["[unsampled]"] < in_kernel / 2.0, "{events}: {printed}");
    }

    scratch.compile("split.c", &[]);
    let work = "./spawn_join first 300; echo enable >&8; head -c5 <&9; ./split 100";
    let control = "mkfifo ctl ack; exec 8<>ctl 9<>ack";
    scratch.shell(&format!("{control}; {record} -D-1 --control fd:8,9 sh -c '{work}'")).success();
    assert_eq!(seconds(&scratch)["[unsampled]"], 0.0);
}

#[test]
fn the_last_periods_of_an_ordinary_program_get_no_entry() {
    let scratch = with_split();
    let summary = summary(scratch.shell("$TISON record -g sh -c './split 200; ls; true'"));
    let text = scratch.tison(&["report", "--stdio"]).success() + &summary;
    assert!(text.contains("heavy") && !text.contains("nsampled"), "{text}");
}
