//! Several recordings read as one job. `cluster.rs` has those that real launchers make.

use std::fs;

use serde_json::Value;

use crate::support::Scratch;

/// Four recordings, `0` to `3`, of which `2` works twice as long. Each has its own load addresses.
fn four_ranks() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("split.c", &[]);
    for (name, milliseconds) in [("0", "150"), ("1", "150"), ("2", "300"), ("3", "150")] {
        scratch.tison_as_user(&["record", "-gz", "-o", name, "./split", milliseconds]).success();
    }
    scratch
}

const ALL: &str = "-i 0 -i 1 -i 2 -i 3";

fn tison(scratch: &Scratch, words: &str) -> String {
    scratch.shell(&format!("$TISON {words}")).success()
}

fn json(scratch: &Scratch, words: &str) -> Value {
    serde_json::from_str(&tison(scratch, &format!("report --json {words}"))).unwrap()
}

#[test]
fn ranks_are_summed_compared_and_chosen() {
    let scratch = four_ranks();
    let samples = |words: &str| {
        tison(&scratch, &format!("script -F tid {words} | grep -vc '^#'"))
            .trim()
            .parse::<u64>()
            .unwrap()
    };
    let each = ["-i 0", "-i 1", "-i 2", "-i 3"].map(samples);
    assert_eq!(json(&scratch, ALL)["quality"]["samples"], each.iter().sum::<u64>());
    assert_eq!(samples(&format!("{ALL} --rank 1,3")), each[1] + each[3]);
    let by_rank = json(&scratch, &format!("{ALL} --sort rank,host -g none"));
    let first = &by_rank["events"][0]["entries"][0];
    assert_eq!((&first["rank"], &first["self"]["samples"]), (&2.into(), &each[2].into()));
    assert_eq!(
        tison(&scratch, &format!("report {ALL} --no-children -g none")).matches("[.] spin").count(),
        1
    );

    let balance = json(&scratch, &format!("{ALL} --ranks"));
    let spin = &balance["functions"][0];
    assert_eq!((&spin["name"], &spin["max_rank"]), (&"spin".into(), &2.into()));
    let ratio = spin["max"].as_f64().unwrap() / spin["min"].as_f64().unwrap();
    assert!((1.6..2.5).contains(&ratio), "{spin}");
    let text = tison(&scratch, &format!("report {ALL} --ranks --heat-map map.svg"));
    // On a busy machine the ranks wait for a CPU, and that leaves no verdict.
    let verdict =
        balance["no_verdict"].as_str().unwrap_or("Outlying ranks, against the median: 2 (");
    assert!(text.contains(verdict), "{text}");

    let map = fs::read_to_string(scratch.path("map.svg")).unwrap();
    let map = roxmltree::Document::parse(&map).unwrap();
    assert_eq!(
        map.descendants()
            .filter(|node| node.is_text() && node.text().unwrap().ends_with(" s in spin"))
            .count(),
        4
    );
    assert!(tison(&scratch, &format!("flamegraph {ALL} --colors imbalance")).contains(">1.5x<"));
}

#[test]
fn merging_in_parts_equals_merging_at_once_and_needs_no_binaries() {
    let scratch = four_ranks();
    let views = |input: &str| {
        ["report -n", "report --ranks --json", "report -s srcline -g none", "collapse"]
            .map(|view| tison(&scratch, &format!("{view} {input}")))
    };
    let direct = views(ALL);
    for words in [
        "0 1 2 3 -o whole",
        "0 1 -o left",
        "2 3 -o right",
        "left right -o parts",
        "1 right -o rest",
        "0 rest -o others",
    ] {
        tison(&scratch, &format!("merge {words}"));
    }
    fs::remove_file(scratch.path("split")).unwrap();
    for merged in ["whole", "parts", "others"] {
        assert_eq!(views(&format!("-i {merged}")), direct, "{merged}");
    }
    for (words, message) in [
        ("report -i whole --sort rank", "merged file"),
        ("report -i whole --time 1,2", "--time needs the job's folder"),
        ("script -i whole", "keeps no single records"),
        ("merge 0 1 -o 2", "is not a merged file"),
        ("report -i 0 -i /bin/sh", "sh is a program"),
        ("report -i 0 -i 1 --host elsewhere", "no rank that"),
    ] {
        let error = scratch.shell(&format!("$TISON {words}")).failure();
        assert!(error.contains(message), "{words}: {error}");
    }
    assert!(
        scratch
            .shell("head -c -9 whole > cut; $TISON report -i cut")
            .failure()
            .contains("cut: damaged")
    );
}

#[test]
fn a_damaged_rank_is_named_and_left_out_of_the_comparison() {
    let scratch = four_ranks();
    let ran = scratch.shell(&format!("truncate -s 2500 1; $TISON report --ranks --json {ALL}"));
    let balance: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(balance["ranks"].as_array().unwrap().len(), 3);
    assert_eq!(balance["incomplete_ranks"]["damaged"], "1");
    assert!(balance["computation"]["min"].as_f64().unwrap() > 0.1);
    assert!(ran.failure().contains("whose file is damaged"));
}

#[test]
fn threads_are_compared_like_ranks() {
    let scratch = Scratch::new();
    scratch.compile("split.c", &[]);
    scratch
        .tison_as_user(&["record", "-g", "bash", "-c", "./split 100 & ./split 300; wait"])
        .success();
    let balance = json(&scratch, "--threads --comms split");
    let threads = balance["threads"].as_array().unwrap();
    let busiest = threads
        .iter()
        .max_by_key(|thread| (thread["computation"].as_f64().unwrap() * 1e3) as u64)
        .unwrap();
    assert_eq!((threads.len(), &balance["functions"][0]["max_thread"]), (2, &busiest["thread"]));
    assert!((1.35..1.65).contains(&balance["computation"]["imbalance"].as_f64().unwrap()));
}

/// The start of a shell line that runs as one of four tasks of Open MPI.
fn task(rank: u32) -> String {
    format!("OMPI_COMM_WORLD_RANK={rank} OMPI_COMM_WORLD_SIZE=4 PMIX_NAMESPACE=test $TISON")
}

#[test]
fn tasks_share_a_merge_and_the_last_one_finishes_it() {
    let scratch = four_ranks();
    for rank in [3, 0, 2, 1] {
        assert!(!scratch.path("job").exists());
        scratch.shell(&format!("{} merge 0 1 2 3 -o job", task(rank))).success();
    }
    assert_eq!(json(&scratch, "--ranks -i job"), json(&scratch, &format!("--ranks {ALL}")));
    assert_eq!(scratch.shell("ls -d job*").success(), "job\n");
}

#[test]
fn counts_are_summed_over_the_ranks_that_left_some() {
    let scratch = Scratch::new();
    scratch.compile("split.c", &[]);
    for (rank, milliseconds) in [(0, 50), (1, 150), (3, 50)] {
        scratch
            .shell(&format!("{} stat -e task-clock -o counts ./split {milliseconds}", task(rank)))
            .success();
    }
    let job: Value = serde_json::from_str(&tison(&scratch, "stat report counts -j")).unwrap();
    let clock = &job["events"][0];
    assert_eq!((&clock["max_rank"], &clock["ranks"]), (&1.into(), &3.into()));
    assert!(
        clock["min"].as_f64().unwrap() >= 45.0 && clock["sum"].as_f64().unwrap() >= 240.0,
        "{clock}"
    );
    assert_eq!(job["incomplete_ranks"]["missing"], "2");

    let alone =
        |flags: &str| scratch.shell(&format!("{} stat -e task-clock {flags} true", task(2))).stderr;
    assert!(alone("").contains("'true', rank 2 on "));
    assert!(alone("-x,").starts_with("rank2,") && !alone("-x, --no-job").contains("rank"));
    assert!(scratch.tison(&["stat", "report", "."]).failure().contains("holds no counts"));
}
