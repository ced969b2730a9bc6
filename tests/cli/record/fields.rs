//! What samples hold, and the flags and terms that choose it.

use std::collections::BTreeSet;
use std::time::SystemTime;

use tison_format::{AttrFlags, SampleType, kind};

use super::{header_of, hits, perfs_read, records_of_kind, samples_in, summary};
use crate::support::{Scratch, skip, tool};

fn record_faults(flags: &str) -> (Scratch, String) {
    let scratch = Scratch::new();
    scratch.compile("page_faults.c", &[]);
    let summary = summary(scratch.shell(&format!("$TISON record {flags} ./page_faults 200")));
    (scratch, summary)
}

#[test]
fn addresses_cpus_periods_and_the_chosen_clock_reach_the_reader() {
    let (scratch, _) =
        record_faults("-e page-faults:u -c1 -d -W -P -R -T --sample-cpu -k CLOCK_REALTIME");
    let text = scratch.tison(&["script", "-F", "cpu,time,period,addr,ip,sym"]).success();
    let faults = text.lines().filter(|line| line.ends_with(" fault"));
    let faults: Vec<Vec<_>> = faults.map(|line| line.split_whitespace().collect()).collect();
    let addresses: BTreeSet<_> = faults.iter().map(|fields| fields[3]).collect();
    assert_eq!((faults.len(), addresses.len()), (200, 1), "{text}");
    assert!(faults[0][3].ends_with("000") && faults[0][2] == "1", "{text}");
    let time: f64 = faults[0][1].trim_end_matches(':').parse().unwrap();
    assert!((SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() - time).abs() < 3600.0);
    let attr = header_of(&scratch).events()[0].attr.clone();
    let fields = SampleType::DATA_SRC | SampleType::WEIGHT_STRUCT | SampleType::RAW;
    assert!(attr.sample_type.contains(fields) && attr.flags.contains(AttrFlags::MMAP_DATA));
    perfs_read(&scratch, samples_in(&scratch, "perf.data"));
}

#[test]
fn asking_for_periods_does_not_change_them() {
    let (scratch, _) = record_faults("-e page-faults:u -c10 -P");
    assert!((19..=21).contains(&hits(&scratch, "fault")));
}

#[test]
fn each_event_may_have_its_own_rate_and_stacks() {
    let events = "page-faults/period=1,call-graph=dwarf,stack-size=1024/u,minor-faults/period=20/u";
    let (scratch, summary) = record_faults(&format!("-e {events}"));
    assert!(
        summary.contains("a period of 1 and") && summary.contains("a period of 20"),
        "{summary}"
    );
    assert!((209..=211).contains(&hits(&scratch, "fault")));
    let header = header_of(&scratch);
    let has_chains =
        header.events().iter().map(|it| it.attr.sample_type.contains(SampleType::CALLCHAIN));
    assert!(has_chains.eq([true, false]));
}

#[test]
fn a_leaders_samples_carry_the_counts_of_its_group() {
    let (scratch, _) = record_faults("-c 10 -e '{minor-faults,page-faults}:uS'");
    let text = scratch.tison(&["script", "-F", "event,period,ip,sym"]).success();
    let member =
        text.lines().filter(|line| line.contains("page-faults") && line.ends_with(" fault"));
    let count: u32 =
        member.map(|line| line.split_whitespace().next().unwrap().parse::<u32>().unwrap()).sum();
    assert!((185..=215).contains(&count), "{text}");
    assert_eq!(header_of(&scratch).features.groups()[0].members, 2);
    perfs_read(&scratch, text.lines().count());
}

#[test]
fn switches_and_thread_counts_are_recorded() {
    let scratch = Scratch::new();
    scratch.compile("crowd.c", &["-pthread"]);
    scratch
        .shell("$TISON record -e page-faults -c1 -s --switch-events ./crowd threads 8 0")
        .success();
    assert!(records_of_kind(&scratch, kind::SWITCH) >= 16);
    assert!(records_of_kind(&scratch, kind::READ) >= 8);
    perfs_read(&scratch, samples_in(&scratch, "perf.data"));
}

#[test]
fn all_user_and_all_kernel_split_the_events() {
    assert_eq!(hits(&record_faults("-e page-faults -c1 --all-user").0, "fault"), 200);
    let Some(()) = crate::support::root() else { return };
    let (scratch, _) = record_faults("-e page-faults -c1 --all-kernel");
    assert!(samples_in(&scratch, "perf.data") > 0 && hits(&scratch, "fault") == 0);
}

#[test]
fn the_size_of_the_rings_can_be_set() {
    let page = rustix::param::page_size() as u32;
    for (size, bytes) in [("3", 4 * page), ("100k", 128 << 10)] {
        let (scratch, _) = record_faults(&format!("-m {size}"));
        assert_eq!(header_of(&scratch).events()[0].attr.wakeup_events, bytes / 2);
    }
    assert!(Scratch::new().tison(&["record", "-m", "0", "true"]).failure().contains("pages"));
}

#[test]
fn a_tracepoint_is_filtered_and_its_fields_can_be_read() {
    let scratch = Scratch::new();
    let format = "/sys/kernel/tracing/events/task/task_rename/format";
    let Some(_) = std::fs::read(format).ok().or_else(|| skip("tracefs")) else { return };
    let renames = "for name in one two two three; do printf $name >/proc/$$/comm; done";
    let record = |filter| {
        scratch.tison(&[
            "record",
            "-e",
            "task:task_rename",
            "--filter",
            filter,
            "sh",
            "-c",
            renames,
        ])
    };
    assert!(record("no_such_field == 1").failure().contains("refuses the filter"));
    record("newcomm == \"two\"").success();
    for reader in tool("perf612").into_iter().chain([crate::support::TISON.into()]) {
        let text = scratch.run(&reader, &["script"]).success();
        assert_eq!((text.lines().count(), text.matches("newcomm=two").count()), (2, 2), "{text}");
    }
}

#[test]
fn branches_need_a_hardware_event() {
    let scratch = Scratch::new();
    for (flags, cause) in [
        ("-b", "cannot record branches"),
        ("-j any_call,u", "cannot record branches"),
        ("--call-graph lbr", "cannot record branches"),
        ("-j calls", "any_call"),
        ("-b --call-graph lbr", "either calls or branches"),
    ] {
        let message = scratch.shell(&format!("$TISON record -e task-clock {flags} true")).failure();
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn verbose_flags_are_taken_and_two_show_the_attr() {
    let period = "{ sample_period, sample_freq }   7\n";
    for (flag, is_shown) in [("-v", false), ("-vv", true)] {
        let (_, told) = record_faults(&format!("{flag} -e page-faults:u -c7"));
        assert_eq!(told.contains(period), is_shown, "{told}");
    }
}
