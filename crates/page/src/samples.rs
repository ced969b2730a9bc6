//! Rows as columns: the distinct stacks of names, and their weights by event, thread and time.

use foldhash::HashMap;
use tison_profile::{Profile, Row, Weight};

use crate::columns::Columns;
use crate::frames::Frames;
use crate::timeline::Timeline;

/// Slices are made longer until there are no more sums than this, which bounds the file's size.
const MOST_SUMS: usize = 1_000_000;

/// A stack's frames from the root, and the symbol that was sampled. That is not the last frame if
/// code was inlined there, and with a precise event it may not be in the stack at all.
type Path = (Vec<u32>, u32);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    path: u32,
    event: u32,
    thread: u32,
    slice: u32,
}

/// Adds the columns, and gives the timeline whose slices they count in.
pub(crate) fn pack(
    profile: &Profile,
    rows: &[&Row],
    mut timeline: Option<Timeline>,
    frames: &mut Frames,
    columns: &mut Columns,
) -> Option<Timeline> {
    let (paths, path_of_row) = paths(profile, rows, frames);
    columns.add_stacks(paths.iter().map(|(stack, _)| &stack[..]));
    columns.add(paths.iter().map(|&(_, own)| own.into()));

    let mut sums = sum(rows, &path_of_row, timeline.as_ref());
    while sums.len() > MOST_SUMS && timeline.is_some() {
        timeline = timeline.and_then(Timeline::coarser);
        sums = sum(rows, &path_of_row, timeline.as_ref());
    }
    let keys = || sums.iter().map(|&(key, _)| key);
    columns.add(steps(keys().map(|key| key.path), paths.len() as u64));
    columns.add(keys().map(|key| key.event.into()));
    columns.add(keys().map(|key| key.thread.into()));
    columns.add(steps(keys().map(|key| key.slice), timeline.as_ref().map_or(1, Timeline::count)));
    columns.add(sums.iter().map(|(_, weight)| weight.samples));
    columns.add(sums.iter().map(|(_, weight)| weight.period));
    timeline
}

/// The distinct paths in order, and the index of each row's.
fn paths(profile: &Profile, rows: &[&Row], frames: &mut Frames) -> (Vec<Path>, Vec<u32>) {
    let mut seen = HashMap::default();
    let mut found = Vec::<(Path, usize)>::new();
    let mut find = |row: &&Row| {
        *seen.entry((row.stack, row.leaf)).or_insert_with(|| {
            let mut stack = Vec::new();
            for &location in profile.stacks.get(row.stack).iter().rev() {
                stack.extend_from_slice(frames.at(location));
            }
            found.push(((stack, frames.at(row.leaf)[0]), found.len()));
            found.len() - 1
        })
    };
    let found_for_row: Vec<usize> = rows.iter().map(&mut find).collect();
    found.sort_unstable();
    let mut paths = Vec::new();
    let mut index = vec![0; found.len()];
    for (path, number) in found {
        if paths.last() != Some(&path) {
            paths.push(path);
        }
        index[number] = paths.len() as u32 - 1;
    }
    (paths, found_for_row.into_iter().map(|number| index[number]).collect())
}

fn sum(rows: &[&Row], paths: &[u32], timeline: Option<&Timeline>) -> Vec<(Key, Weight)> {
    let keyed = rows.iter().zip(paths).map(|(row, &path)| {
        let slice = timeline.map_or(0, |timeline| timeline.slice_of(row));
        (Key { path, event: row.event.0, thread: row.thread.0, slice }, row.weight)
    });
    let mut sums: Vec<_> = keyed.collect();
    sums.sort_unstable_by_key(|&(key, _)| key);
    sums.dedup_by(|next, kept| {
        let is_same = next.0 == kept.0;
        if is_same {
            kept.1 += next.1;
        }
        is_same
    });
    sums
}

/// How far each number is past the one before, on a dial of `size` numbers.
fn steps(numbers: impl Iterator<Item = u32>, size: u64) -> impl Iterator<Item = u64> {
    numbers.map(u64::from).scan(0, move |previous, number| {
        Some((number + size - std::mem::replace(previous, number)) % size)
    })
}
