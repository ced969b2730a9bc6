//! `--switch-output`.

use std::fs;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use super::{figure, is_finished, samples_in, stacks, summary, under, wait_until, with_split};
use crate::support::{Scratch, TISON, tool};

/// The finished files, oldest first.
fn series(scratch: &Scratch) -> Vec<String> {
    let names = fs::read_dir(scratch.path("")).unwrap().map(|entry| entry.unwrap().file_name());
    let is_dump =
        |name: &String| name.strip_prefix("perf.data.").is_some_and(|time| time.len() == 16);
    let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).filter(is_dump).collect();
    names.sort();
    names
}

#[test]
fn each_file_stands_alone_and_no_sample_is_lost_between_them() {
    let scratch = with_split();
    let summary =
        summary(scratch.shell("$TISON record -g --switch-output=30K sh -c './split 600; :'"));
    let files = series(&scratch);
    assert!(files.len() >= 2 && !scratch.path("perf.data").exists(), "{summary}");
    assert_eq!(summary.matches("Dump perf.data.").count(), files.len());
    let total: usize = files.iter().map(|file| samples_in(&scratch, file)).sum();
    assert_eq!(total as f64, figure(&summary, " samples)"));

    let later = files[1..].iter().max_by_key(|file| samples_in(&scratch, file)).unwrap();
    let check = |reader: &std::path::Path| {
        let stacks = stacks(&scratch, reader, &["-i", later, "--comms", "split"]);
        assert!(under(&stacks, "main") * 2 > samples_in(&scratch, later), "{reader:?}");
    };
    ["perf", "perf612", "perfnew"].into_iter().filter_map(tool).for_each(|perf| check(&perf));
    fs::remove_file(scratch.path("split")).unwrap();
    check(TISON.as_ref());
}

#[test]
fn sigusr2_ends_a_file_that_has_all_that_came_before_it() {
    let scratch = Scratch::new();
    scratch.compile("page_faults.c", &[]);
    let work = "./page_faults 100; touch done; exec cat";
    let arguments =
        ["record", "-qg", "-e", "page-faults", "-c1", "--switch-output", "sh", "-c", work];
    let mut recorder = scratch.command(TISON, &arguments).stdin(Stdio::piped()).spawn().unwrap();
    wait_until(|| scratch.path("done").exists());
    kill_process(Pid::from_child(&recorder), Signal::USR2).unwrap();
    wait_until(|| !series(&scratch).is_empty());
    let first = &series(&scratch)[0];
    assert!(is_finished(&scratch, first));
    assert_eq!(under(&stacks(&scratch, TISON, &["-i", first]), "fault"), 100);
    assert!(scratch.tison(&["record", "true"]).failure().contains("another recorder"));
    assert!(recorder.wait().unwrap().success());
    assert_eq!(series(&scratch).len(), 2);
}

#[test]
fn a_timer_switches_staged_files_and_only_the_newest_stay() {
    let scratch = Scratch::new();
    let line = "mkdir stage; $TISON record --stage stage --switch-output=0.2s --switch-max-files 2 sleep 2.5";
    let summary = summary(scratch.shell(line));
    let dumps: Vec<_> = summary.lines().filter_map(|line| line.split("Dump ").nth(1)).collect();
    assert!(dumps.len() > 2, "{summary}");
    let newest = dumps[dumps.len() - 2..].iter().map(|dump| dump.trim_end_matches(" ]"));
    assert_eq!(series(&scratch), newest.collect::<Vec<_>>());
    assert_eq!(scratch.shell("ls -A stage; ls -A | wc -l").success(), "3\n");
}

#[test]
fn files_that_end_in_quick_succession_keep_their_code() {
    let scratch = with_split();
    // Each of these processes brings the C library's debug file into play.
    let work = "for round in 1 2 3 4 5 6; do ./split 50; kill -USR2 $PPID; sleep 0.1; done";
    let flags = ["record", "-g", "-F2999", "--switch-output", "sh", "-c", work];
    let summary = summary(scratch.tison(&flags));
    fs::remove_file(scratch.path("split")).unwrap();
    let mut files = series(&scratch);
    files.retain(|file| under(&stacks(&scratch, TISON, &["-i", file]), "spin") >= 10);
    assert!(files.len() >= 2, "{summary}");
    for file in files {
        let listing = scratch.tison(&["annotate", "--stdio", "-i", &file, "spin"]).success();
        assert!(listing.contains("sink += step"), "{listing}");
    }
}

#[test]
fn the_summary_accounts_for_all_of_tisons_cpu_time() {
    let scratch = with_split();
    let record = "$TISON record -g --overhead 1 --switch-output=0.5s sh -c './split 1500; sleep 1'";
    let ran = scratch.shell(&format!("TIMEFORMAT=' %U user, %S system'; time {record}"));
    let summary = summary(ran);
    let used = figure(&summary, " user,") + figure(&summary, " system") - 1.5;
    let during = figure(&summary, "% in tison") / 100.0 * 1.5;
    let unit = " s of CPU time more";
    // Less than 0.2 s is not told.
    let after = if summary.contains(unit) { figure(&summary, unit) } else { 0.2 };
    // Starting up comes before the run.
    assert!(during + after + 0.15 > used, "{summary}");
}
