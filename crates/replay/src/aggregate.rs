//! Summing samples into a profile.

use std::num::NonZeroU64;
use std::ops::ControlFlow;
use std::sync::Arc;

use foldhash::HashMap;
use tison_format::{BranchType, Header, Reader, SampleType};
use tison_profile::{
    Branch, Event, EventId, LocationId, Profile, Row, StackId, Stacks, Table, Unit, Weight,
};

use crate::decode::{Decoded, Decoder, Tally};
use crate::names::{NameCache, Namer};
use crate::sequence::{Chunk, Consumer, Sequencer};
use crate::trace::{self, Counts};
use crate::{Options, Outcome, pipeline};

/// Which samples to keep apart, besides those of different events, threads and stacks.
#[derive(Clone, Copy, Debug, Default)]
pub struct Slicing {
    /// Those of different CPUs.
    pub cpus: bool,
    /// Those of different time slices, this many nanoseconds long.
    pub time: Option<NonZeroU64>,
    /// Make a row of each branch record, in place of one for the sample.
    pub branches: bool,
}

/// Reads a recording into a profile. Memory follows the distinct stacks, not the size of the file.
pub fn profile(reader: Reader, options: &Options, slicing: Slicing) -> (Profile, Outcome) {
    profile_among_many(reader, options, slicing, &mut NameCache::default())
}

/// As [`profile`], for one of many recordings of the same programs. `names` keeps their debug files
/// open, and must always be used with the same options.
pub fn profile_among_many(
    reader: Reader,
    options: &Options,
    slicing: Slicing,
    names: &mut NameCache,
) -> (Profile, Outcome) {
    let header = &*Arc::clone(reader.header());
    let mut namer = Namer::new(header, options);
    let mut sums = Sums::default();
    let mut tally = Tally::default();
    let mut counts = Counts::new(header, options, slicing);
    let mut totals = pipeline::run(
        usize::MAX,
        |send| {
            let consumer = Consumer { send, wants_records: false, is_live: false };
            let sequencer = Sequencer::new(header, consumer);
            match &mut counts {
                Some(counts) => trace::read(sequencer, reader, options, counts),
                None => sequencer.read(reader, options),
            }
        },
        || {
            let mut decoder = Decoder::new(header, options, None);
            move |chunk| sum_chunk(&mut decoder, &chunk, slicing)
        },
        |(mut decoded, partial): (Decoded, Sums)| {
            tally.add(&mut decoded);
            sums.absorb(partial, &namer.locate(&decoded.sites));
            ControlFlow::Continue(())
        },
    );
    let mut quality = crate::quality::completed(tally.finish(&mut totals), header);
    let mut events = events(header, &totals.lost_by_event);
    if let Some(counts) = counts {
        totals.outcome.warnings.extend(counts.warnings());
        let locations = namer.locate(counts.sites());
        counts.expand(&locations, &mut events, |row, stack| {
            quality.samples = quality.samples.saturating_add(row.weight.samples);
            let stack = sums.stacks.intern(stack);
            sums.add(Row { stack, ..row });
        });
    }
    let (code, warnings) = namer.finish(names);
    totals.outcome.warnings.extend(warnings);
    let unnamed = sums.rows.iter().filter(|row| code.locations[row.leaf].unnamed.is_some());
    quality.unnamed =
        (options.symbols && !slicing.branches).then(|| unnamed.map(|row| row.weight.samples).sum());
    let profile = Profile {
        events,
        threads: totals.threads,
        code,
        stacks: sums.stacks,
        rows: sums.rows,
        quality,
        job: Default::default(),
    };
    (profile, totals.outcome)
}

/// Rows and their stacks. In a worker's sums, location ids are indices into the chunk's sites.
#[derive(Default)]
struct Sums {
    stacks: Stacks,
    rows: Vec<Row>,
    /// Most stacks have one row, which is then found without hashing.
    first_rows: Vec<Option<u32>>,
    /// The others are keyed by themselves, without their weight.
    later_rows: HashMap<Row, u32>,
}

impl Sums {
    #[inline]
    fn add(&mut self, row: Row) {
        let key = Row { weight: Weight::default(), ..row };
        let Self { stacks, rows, first_rows, later_rows } = self;
        let new = rows.len() as u32;
        first_rows.resize(stacks.len(), None);
        let mut index = *first_rows[usize::from(row.stack)].get_or_insert(new);
        let differs = |first: &Row| Row { weight: key.weight, ..*first } != key;
        if rows.get(index as usize).is_some_and(differs) {
            index = *later_rows.entry(key).or_insert(new);
        }
        match rows.get_mut(index as usize) {
            Some(known) => known.weight += row.weight,
            None => rows.push(row),
        }
    }

    fn absorb(&mut self, partial: Self, locations: &[LocationId]) {
        let global = |local: LocationId| locations[usize::from(local)];
        let mut stack = Vec::new();
        let stacks: Table<StackId, StackId> = (0..partial.stacks.len() as u32)
            .map(|local| {
                stack.clear();
                stack.extend(partial.stacks.get(StackId(local)).iter().copied().map(global));
                self.stacks.intern(&stack)
            })
            .collect();
        for row in partial.rows {
            let branch = row.branch.map(|branch| Branch {
                from: global(branch.from),
                to: global(branch.to),
                ..branch
            });
            self.add(Row { leaf: global(row.leaf), stack: stacks[row.stack], branch, ..row });
        }
    }
}

fn sum_chunk(decoder: &mut Decoder, chunk: &Chunk, slicing: Slicing) -> (Decoded, Sums) {
    let mut sums = Sums::default();
    let (mut frames, mut ends) = (Vec::new(), Vec::new());
    // By site, the stack of a sample without a call chain.
    let mut lone_leaves = Vec::new();
    let decoded = decoder.decode(chunk, |decoded, index, resolved| {
        let Some(resolved) = resolved else { return };
        let (sample, context) =
            (resolved.sample, &chunk.contexts[chunk.items[index].context as usize]);
        let leaf = LocationId(resolved.leaf);
        let stack = if resolved.stack.is_empty() {
            lone_leaves.resize(decoded.sites.list.len(), None);
            *lone_leaves[usize::from(leaf)].get_or_insert_with(|| sums.stacks.intern(&[leaf]))
        } else {
            frames.clear();
            frames.extend(resolved.stack.iter().copied().map(LocationId));
            sums.stacks.intern(&frames)
        };
        let row = Row {
            event: EventId(resolved.event),
            thread: context.thread,
            leaf,
            stack,
            cpu: sample.cpu.filter(|_| slicing.cpus),
            time: slicing.time.zip(sample.time).map(|(slice, time)| time - time % slice),
            branch: None,
            weight: Weight { samples: 1, period: sample.period },
        };
        if !slicing.branches {
            return sums.add(row);
        }
        ends.clear();
        decoded.branches(sample, context, &mut ends);
        for (entry, ends) in sample.branches.iter().zip(ends.chunks_exact(2)) {
            let branch = Branch {
                from: LocationId(ends[0]),
                to: LocationId(ends[1]),
                mispredicted: entry.mispredicted,
                in_transaction: entry.in_transaction,
                aborted: entry.aborted,
                cycles: entry.cycles,
            };
            sums.add(Row { branch: Some(branch), weight: Weight { samples: 1, period: 1 }, ..row });
        }
    });
    (decoded, sums)
}

pub(crate) fn events(header: &Header, lost: &[u64]) -> Table<EventId, Event> {
    let groups = header.features.groups();
    let described = header.events().iter().zip(lost).zip(0_u32..);
    described
        .map(|((desc, &lost), index)| {
            let attr = &desc.attr;
            let group = groups.iter().find(|group| {
                group.members > 1
                    && index.checked_sub(group.leader).is_some_and(|rank| rank < group.members)
            });
            let has_branch_records = attr.sample_type.contains(SampleType::BRANCH_STACK);
            Event {
                name: desc.name.clone(),
                unit: if attr.is_clock() { Unit::Nanoseconds } else { Unit::Events },
                leader: group.map(|group| EventId(group.leader)),
                group_name: group.map(|group| group.name.clone()),
                has_stacks: attr.sample_type.contains(SampleType::CALLCHAIN)
                    || attr.has_stack_copies(),
                has_branches: has_branch_records
                    && !attr.branch_sample_type.contains(BranchType::CALL_STACK),
                is_dummy: attr.is_dummy(),
                is_precise: attr.precise_ip > 0,
                lost,
            }
        })
        .collect()
}
