//! The stacks behind entries, sorted once so that each entry's call tree is quick to build.

use std::cmp::Reverse;
use std::ops::Range;

use crate::sites::{Numbering, Site, SiteNumbers};
use crate::tree::{self, Run, common_length};
use crate::{CallTree, Code, Entry, Grouping, Line, Order, Symbol, Threshold, Weight};

/// What tells the frames of a call tree apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FrameKey {
    /// The function.
    #[default]
    Function,
    /// The function and the source line.
    Line,
    /// The instruction.
    Address,
}

/// A frame of a call tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallFrame {
    /// Its name.
    pub symbol: Symbol,
    /// `None` where the [`FrameKey`] merges lines.
    pub line: Option<Line>,
}

/// What it takes to build the call trees of some entries.
///
/// A sample taken in an entry adds its whole stack to the entry's tree. Any other adds the part
/// of its stack from the first frame of that entry onwards, in the query's [`Order`].
#[derive(Debug)]
pub struct CallPaths {
    frames: Vec<CallFrame>,
    /// The stacks, as indices into `frames`, end to end.
    steps: Vec<u32>,
    /// In order of context, and then of steps.
    paths: Vec<(Range<usize>, Weight)>,
    members: Vec<Members>,
}

/// The paths of one entry.
#[derive(Clone, Debug, Default)]
struct Members {
    paths: Vec<u32>,
    /// They cover `paths`.
    runs: Vec<Run>,
    /// The path that opened the prefix which the last run skips.
    last_prefix: u32,
}

impl Members {
    fn add(&mut self, path: u32, skip: usize, prefix: u32) {
        let index = self.paths.len() as u32;
        self.paths.push(path);
        match self.runs.last_mut() {
            Some(run) if run.skip == skip as u32 && self.last_prefix == prefix => run.end += 1,
            _ => self.runs.push(Run { start: index, end: index + 1, skip: skip as u32 }),
        }
        self.last_prefix = prefix;
    }
}

impl CallPaths {
    /// Gathers the paths of `entries`, which are distinct and belong to `grouping`.
    pub fn new(grouping: &Grouping, entries: &[&Entry], key: FrameKey) -> Self {
        let Grouping { profile, query, .. } = grouping;
        let (frames, numbers) = number_frames(&profile.code, key);
        let mut wanted: Vec<_> = entries.iter().zip(0..).collect();
        wanted.sort_by_key(|(entry, _)| entry.context);
        let members = vec![Members::default(); entries.len()];
        let mut all = Self { frames, steps: Vec::new(), paths: Vec::new(), members };
        let mut steps_of_stack = vec![0..0; profile.stacks.len()];
        let mut entry_at = vec![u32::MAX; grouping.place_count];
        let mut last_path = vec![u32::MAX; entries.len()];
        let mut stack = Vec::new();
        let mut prefixes = Vec::new();
        let read = |numbers: &SiteNumbers, id, stack: &mut Vec<u32>| {
            numbers.of_stack(profile.stacks.get(id), stack);
            if query.order == Order::CallerFirst {
                stack.reverse();
            }
        };

        for wanted in wanted.chunk_by(|a, b| a.0.context == b.0.context) {
            wanted.iter().for_each(|(entry, index)| entry_at[entry.place as usize] = *index);
            let entry_at_place =
                |place: u32| entry_at.get(place as usize).filter(|&&it| it != u32::MAX).copied();
            let context = wanted[0].0.context;
            let first = grouping.rows.partition_point(|row| row.context < context);
            let mut rows = Vec::new();
            for placed in grouping.rows[first..].iter().take_while(|row| row.context == context) {
                let matters = query.children || entry_at_place(placed.place).is_some();
                if matters && placed.row.event == query.events[0] {
                    let range = &mut steps_of_stack[usize::from(placed.row.stack)];
                    if range.end == 0 {
                        read(&numbers, placed.row.stack, &mut stack);
                        *range = all.steps.len()..all.steps.len() + stack.len();
                        all.steps.extend_from_slice(&stack);
                    }
                    rows.push((range.clone(), placed));
                }
            }
            rows.sort_by(|a, b| all.steps[a.0.clone()].cmp(&all.steps[b.0.clone()]));

            // prefixes[n] is the first path that began with the same n steps as the current one.
            prefixes.clear();
            let mut previous: &[u32] = &[];
            for (range, placed) in rows {
                let path = all.paths.len() as u32;
                let steps = &all.steps[range.clone()];
                all.paths.push((range, placed.row.weight));
                prefixes.truncate(common_length(previous, steps) + 1);
                prefixes.resize(steps.len() + 1, path);
                previous = steps;
                let mut add = |place: u32, skip: usize| {
                    let Some(entry) = entry_at_place(place) else { return };
                    if std::mem::replace(&mut last_path[entry as usize], path) != path {
                        all.members[entry as usize].add(path, skip, prefixes[skip]);
                    }
                };
                add(placed.place, 0);
                if let Some(site_places) = &grouping.site_places {
                    read(site_places, placed.row.stack, &mut stack);
                    stack.iter().enumerate().for_each(|(skip, &place)| add(place, skip));
                }
            }
            wanted.iter().for_each(|(entry, _)| entry_at[entry.place as usize] = u32::MAX);
        }
        all
    }

    /// The frames that the trees refer to by index.
    pub fn frames(&self) -> &[CallFrame] {
        &self.frames
    }

    /// The tree of the entry that was given at `index`, without the branches under `threshold`.
    pub fn tree(&self, index: usize, threshold: Threshold) -> CallTree<'_> {
        let members = &self.members[index];
        let path = |member: u32| &self.paths[members.paths[member as usize] as usize];
        let weights = members.paths.iter().map(|&path| self.paths[path as usize].1);
        tree::build(|member| &self.steps[path(member).0.clone()], weights, &members.runs, threshold)
    }
}

/// Numbers the frames from the highest address down, which is how perf orders equal branches.
pub(crate) fn number_frames(code: &Code, key: FrameKey) -> (Vec<CallFrame>, SiteNumbers) {
    let mut frames = Numbering::new();
    let mut addresses = Vec::new();
    let mut numbers = SiteNumbers::new(code, |site: Site| {
        let location = site.location;
        let line = match (key, site.line()) {
            (FrameKey::Address, line) | (FrameKey::Line, line @ Line::Source(..)) => Some(line),
            _ => None,
        };
        let instruction = (key == FrameKey::Address).then_some(location.offset);
        let number = frames.number(&(CallFrame { symbol: site.symbol(), line }, instruction));
        if number as usize == addresses.len() {
            addresses.push(Reverse((location.module, location.offset)));
        }
        number
    });
    let mut sorted: Vec<_> = (0..addresses.len()).collect();
    sorted.sort_by_key(|&number| addresses[number]);
    let mut ranks = vec![0; sorted.len()];
    sorted.iter().zip(0..).for_each(|(&number, rank)| ranks[number] = rank);
    numbers.renumber(&ranks);
    (sorted.into_iter().map(|number| frames.items[number].0).collect(), numbers)
}
