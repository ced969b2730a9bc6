//! The live pipeline, fed from bytes: no kernel, no process and no clock takes part.

mod made_up;
mod model;

use std::cell::Cell;
use std::path::PathBuf;

use made_up::{Records, STACK, begin, header, profile, rows, sample_times};
use tempfile::TempDir;
use tison_format::Batch;
use tison_recorder::{Destination, Notice, Source, Switch, Usage, Written, merge};
use tison_replay::{Live, LiveOptions, Window};

/// Above the kernel's limit, so that no real process has it.
const PID: i32 = 5_000_000;
const CHILD: i32 = PID + 1;

fn records() -> Records {
    Records::default()
}

/// A process that has `first.so` at 0x1000.
fn started() -> Records {
    records().exec(1, PID, "app").map(2, PID, 0x1000, "/made-up/first.so")
}

fn destination(directory: &TempDir) -> Destination {
    Destination { path: directory.path().join("perf.data"), ..Destination::default() }
}

fn record(
    destination: &Destination,
    batches: impl IntoIterator<Item = Batch, IntoIter: Send>,
) -> Written {
    let mut writer = begin(destination);
    writer.write_samples(&header(), batches.into_iter(), None, &|| {});
    writer.finish(&Usage::default(), None).unwrap()
}

fn files_in(directory: &TempDir) -> Vec<PathBuf> {
    let entries = directory.path().read_dir().unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

#[test]
fn records_are_written_in_order_of_time_whichever_ring_they_came_from() {
    let directory = TempDir::new().unwrap();
    let batches = [
        started().sample(9, PID, 0x1000).sample(4, PID, 0x1000).sample(7, PID, 0x2000).until(5),
        // The mapping arrives after the sample that needs it.
        records().map(6, PID, 0x2000, "/made-up/second.so").sample(8, PID, 0x1000).last(),
    ];
    let written = record(&destination(&directory), batches);
    assert_eq!(sample_times(&written.path), [4, 7, 8, 9]);
    assert_eq!(rows(&profile(&written.path)), ["app first.so 3", "app second.so 1"]);
}

#[test]
fn nothing_is_written_past_the_watermark_of_the_slowest_source() {
    let directory = TempDir::new().unwrap();
    let sample = |time| records().sample(time, PID, 0x1000);
    let fast = [started().sample(10, PID, 0x1000).until(20), sample(30).until(40)];
    let slow = [records().until(3), sample(5).until(6), sample(25).until(26), sample(50).last()];
    let sources: Vec<Source> = vec![Box::new(fast.into_iter()), Box::new(slow.into_iter())];
    let written = record(&destination(&directory), merge(sources));
    assert_eq!(sample_times(&written.path), [5, 10, 25, 30, 50]);
}

#[test]
fn a_child_has_its_parent_s_mappings_until_it_calls_exec() {
    let directory = TempDir::new().unwrap();
    let batch = started()
        .fork(3, PID, CHILD)
        .map(4, PID, 0x1000, "/made-up/second.so")
        .sample(5, PID, 0x1000)
        .sample(6, CHILD, 0x1000)
        .exec(7, CHILD, "other")
        .sample(8, CHILD, 0x1000);
    let written = record(&destination(&directory), [batch.last()]);
    let expected = ["app first.so 1", "app second.so 1", "other [unknown] 1"];
    assert_eq!(rows(&profile(&written.path)), expected);
}

#[test]
fn a_copy_of_the_stack_becomes_a_chain_that_says_where_it_stops() {
    let directory = TempDir::new().unwrap();
    // Two frame records, and a frame pointer that leads out of the copy.
    let stack = [STACK + 16, 0x3200, STACK + 4096, 0x3300];
    let batch = started().map(3, PID, 0x3000, "//anon").sample_with_stack(4, PID, 0x3100, &stack);
    let written = record(&destination(&directory), [batch.last()]);
    assert_eq!((written.quality.unwound, written.quality.truncated), (1, 1));

    let profile = profile(&written.path);
    let frames = profile.stacks.get(profile.rows[0].stack);
    let offsets: Vec<u64> = frames.iter().map(|&id| profile.code.locations[id].offset).collect();
    assert_eq!(offsets[..3], [0x3100, 0x3200, 0x3300]);
    let root = profile.code.locations[frames[3]].symbol().unwrap();
    assert_eq!(profile.code.functions[root].name, "[truncated]");
}

#[test]
fn the_kernel_s_losses_and_the_closing_count_are_the_same_losses() {
    let directory = TempDir::new().unwrap();
    let batch = started().sample(3, PID, 0x1000).lost(4, 5).lost_in_all(5, 7);
    let written = record(&destination(&directory), [batch.last()]);
    assert_eq!(written.quality.lost, 7);
    assert_eq!(profile(&written.path).quality.lost, 7);
}

#[test]
fn each_rotated_file_stands_alone_and_counts_its_own_losses() {
    let directory = TempDir::new().unwrap();
    let destination = Destination { switch: Some(Switch::Size(1)), ..destination(&directory) };
    let batches = [
        started().fork(3, PID, CHILD).sample(4, PID, 0x1000).lost(5, 5).until(6),
        records().sample(7, CHILD, 0x1000).sample(8, CHILD, 0x1000).lost_in_all(9, 7).last(),
    ];
    let written = record(&destination, batches);
    assert_eq!((written.quality.samples, written.quality.lost), (3, 7));

    let profiles: Vec<_> = files_in(&directory).iter().map(|file| profile(file)).collect();
    let contents: Vec<_> = profiles.iter().map(|it| (rows(it).concat(), it.quality.lost)).collect();
    assert_eq!(contents, [("app first.so 1".into(), 5), ("app first.so 2".into(), 2)]);
}

#[test]
fn a_full_file_stops_the_sources_and_takes_nothing_more() {
    let directory = TempDir::new().unwrap();
    let destination = Destination { max_size: Some(1), ..destination(&directory) };
    let batches =
        [started().sample(3, PID, 0x1000).until(4), records().sample(5, PID, 0x1000).last()];
    let mut writer = begin(&destination);
    let was_stopped = Cell::new(false);
    writer.write_samples(&header(), batches.into_iter(), None, &|| was_stopped.set(true));
    let written = writer.finish(&Usage::default(), None).unwrap();
    assert!(was_stopped.get());
    assert_eq!(written.notices, [Notice::SizeLimit]);
    assert_eq!(sample_times(&written.path), [3]);
}

#[test]
fn a_recording_that_is_never_finished_has_its_samples() {
    let directory = TempDir::new().unwrap();
    let destination = destination(&directory);
    let mut writer = begin(&destination);
    writer.write_samples(
        &header(),
        [started().sample(3, PID, 0x1000).last()].into_iter(),
        None,
        &|| {},
    );
    drop(writer);
    assert_eq!(rows(&profile(&destination.path)), ["app first.so 1"]);
}

#[test]
fn each_window_of_a_live_profile_has_its_own_part_of_the_past() {
    let live = Live::new(&header(), LiveOptions::default());
    for (path, count) in [("/made-up/first.so", 8), ("/made-up/second.so", 2)] {
        let mapped = records().exec(1, PID, "app").map(2, PID, 0x1000, path);
        let batch = (0..count).fold(mapped, |batch, index| batch.sample(3 + index, PID, 0x1000));
        assert!(live.follow(&header(), [batch.last()].into_iter(), None).is_none());
        live.refresh();
    }
    let window = |window| rows(&live.snapshot(window).profile);
    assert_eq!(window(Window::LastInterval), ["app second.so 2"]);
    assert_eq!(window(Window::SinceStart), ["app first.so 8", "app second.so 2"]);
    assert_eq!(window(Window::Recent), ["app first.so 7", "app second.so 2"]);
}
