//! Sampling a part of a run: `-D` and `--control`.

use std::os::unix::process::ExitStatusExt;

use super::{figure, header_of, hits, perfs_read, samples_in, summary};
use crate::support::{Ran, Scratch};

fn with_region() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile("region.c", &[]);
    scratch.run("mkfifo", &["ctl", "ack"]).success();
    scratch
}

fn record(scratch: &Scratch, rest: &str) -> Ran {
    scratch.shell(&format!("exec 8<>ctl 9<>ack; exec $TISON record -c1 -e page-faults:u {rest}"))
}

fn phases(scratch: &Scratch) -> [usize; 3] {
    ["before", "inside", "after"].map(|function| hits(scratch, function))
}

#[test]
fn a_program_chooses_its_region_through_either_form_of_control() {
    let scratch = with_region();
    for control in ["fd:8,9", "fifo:ctl,ack"] {
        record(&scratch, &format!("-D -1 --control {control} sh -c './region; true'")).success();
        assert_eq!(phases(&scratch), [0, 50, 0], "{control}");
        assert_eq!(header_of(&scratch).events().len(), 1);
    }
    perfs_read(&scratch, samples_in(&scratch, "perf.data"));
    record(&scratch, "--control fd:8,9 ./region").success();
    assert_eq!(phases(&scratch), [50, 50, 0]);
}

#[test]
fn one_event_can_be_enabled_and_stop_ends_the_command() {
    let scratch = with_region();
    let requests = "'enable minor-faults:u' ping $'snapshot\\n' stop";
    let ran =
        record(&scratch, &format!("-e minor-faults:u -D-1 --control=fd:8,9 ./region {requests}"));
    assert_eq!(ran.status.signal(), Some(15), "{}", ran.stderr);
    assert!(ran.stderr.contains("ignored `snapshot`"), "{}", ran.stderr);
    assert_eq!(phases(&scratch), [0, 50, 0]);
    assert!(!scratch.tison(&["script", "-F", "event"]).success().contains("page-faults"));
}

#[test]
fn a_delay_leaves_out_the_start_but_not_its_mappings() {
    let scratch = Scratch::new();
    scratch.compile("split.c", &[]);
    let late = summary(scratch.tison(&["record", "-D", "20", "-g", "./split", "200"]));
    assert!(figure(&late, "% of stacks reach the root") > 95.0, "{late}");
    // A window is on the wall's clock, so a busy machine may leave it empty.
    let windows =
        summary(scratch.tison(&["record", "-D", "0-30,60-90", "-F997", "./split", "300"]));
    assert!(figure(&windows, " samples)") < 150.0, "{windows}");
    let never = summary(scratch.tison(&["record", "-D", "600000", "./split", "20"]));
    assert!(never.contains("(0 samples)") && never.contains("never switched on"), "{never}");
}

#[test]
fn bad_regions_are_named() {
    let scratch = with_region();
    for (flags, cause) in [
        ("-D -1", "add --control"),
        ("-D 30-40,10-20", "ascending"),
        ("--control ctl", "fifo:PATH"),
        ("--control fd:8,77", "77 is not open"),
        ("--control fifo:missing", "mkfifo"),
        ("--control fifo:region", "another kind of file"),
    ] {
        let message = record(&scratch, &format!("{flags} true")).failure();
        assert!(message.contains(cause), "{message}");
    }
}
