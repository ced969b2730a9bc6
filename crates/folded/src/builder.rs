//! Sums stacks as they arrive, and puts them in an order that does not depend on how they did.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};
use rayon::prelude::*;

use crate::decode::text_of;
use crate::{Cost, Error, Folded, Frame, Kind, Measure, Options, Stack, Unreadable, find_event};

/// The stacks of every event in a part of the input.
pub(crate) struct Builder<'a> {
    pub options: &'a Options,
    frames: Vec<Frame>,
    frame_ids: HashTable<Slot>,
    hasher: RandomState,
    events: Vec<EventStacks>,
    event_ids: HashMap<Vec<u8>, usize>,
    unreadable: Option<Unreadable>,
}

struct EventStacks {
    /// Empty when the input does not name it.
    name: Vec<u8>,
    /// The position of its first sample in the input, and what that sample measures.
    first: (u64, Measure),
    /// In order of arrival, which makes sorted input cheap to sort.
    stacks: Vec<Stack>,
    stack_ids: HashTable<Slot>,
}

/// An index with its item's hash, so that a table grows without reading the items again.
#[derive(Clone, Copy)]
struct Slot {
    hash: u32,
    index: u32,
}

impl Slot {
    /// The table takes bits from both ends of a hash.
    fn wide_hash(&self) -> u64 {
        u64::from(self.hash) << 32 | u64::from(self.hash)
    }

    /// The index of the item that `is_same` accepts, or else this one's, which is then added.
    fn intern(self, table: &mut HashTable<Self>, is_same: impl Fn(usize) -> bool) -> u32 {
        let matches = |other: &Self| other.hash == self.hash && is_same(other.index as usize);
        table.entry(self.wide_hash(), matches, Self::wide_hash).or_insert(self).get().index
    }
}

impl<'a> Builder<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            frames: Vec::new(),
            frame_ids: HashTable::new(),
            hasher: RandomState::default(),
            events: Vec::new(),
            event_ids: HashMap::new(),
            unreadable: None,
        }
    }

    /// The index of a frame, which is added if it is new.
    pub fn frame(&mut self, name: &str, kind: Kind) -> u32 {
        let new = self.slot(name.as_bytes(), self.frames.len());
        let frames = &self.frames;
        let id = new
            .intern(&mut self.frame_ids, |id| frames[id].kind == kind && frames[id].name == name);
        if id == new.index {
            self.frames.push(Frame { name: name.to_owned(), kind });
        }
        id
    }

    /// The index of a frame with that name, of any kind.
    pub fn frame_named(&self, name: &[u8]) -> Option<u32> {
        let has_name = |slot: &Slot| self.frames[slot.index as usize].name.as_bytes() == name;
        self.frame_ids.find(self.slot(name, 0).wide_hash(), has_name).map(|slot| slot.index)
    }

    fn slot(&self, item: impl Hash, index: usize) -> Slot {
        Slot { hash: self.hasher.hash_one(item) as u32, index: index as u32 }
    }

    /// The index of an event that has a sample at `position`.
    pub fn event(&mut self, name: &[u8], position: u64, measure: Measure) -> usize {
        let first = (position, measure);
        let index = *self.event_ids.entry_ref(name).or_insert_with(|| {
            let (stacks, stack_ids) = Default::default();
            self.events.push(EventStacks { name: name.to_vec(), first, stacks, stack_ids });
            self.events.len() - 1
        });
        if position < self.events[index].first.0 {
            self.events[index].first = first;
        }
        index
    }

    /// Adds to a stack, given root first.
    pub fn add(&mut self, event: usize, frames: &[u32], cost: Cost) {
        let new = self.slot(frames, self.events[event].stacks.len());
        let EventStacks { stacks, stack_ids, .. } = &mut self.events[event];
        let index = if self.options.in_order {
            stacks.len() - usize::from(stacks.last().is_some_and(|last| last.frames == frames))
        } else {
            new.intern(stack_ids, |id| stacks[id].frames == frames) as usize
        };
        match stacks.get_mut(index) {
            Some(known) => known.cost += cost,
            None => stacks.push(Stack { frames: frames.into(), cost }),
        }
    }

    /// Counts a line that could not be understood.
    pub fn skip(&mut self, line: u64, text: &[u8]) {
        match &mut self.unreadable {
            Some(first) if first.line <= line => first.count += 1,
            _ => {
                let excerpt = text_of(text[..text.len().min(80)].trim_ascii()).into_owned();
                self.note(Unreadable { count: 1, line, excerpt });
            }
        }
    }

    fn note(&mut self, mut new: Unreadable) {
        if let Some(old) = self.unreadable.take() {
            let count = old.count + new.count;
            new = Unreadable { count, ..if old.line < new.line { old } else { new } };
        }
        self.unreadable = Some(new);
    }

    /// Takes in another part of the input. Stacks that both have are summed by `finish`.
    pub fn merge(mut self, other: Self) -> Self {
        let ids: Vec<_> = other.frames.iter().map(|it| self.frame(&it.name, it.kind)).collect();
        for EventStacks { name, first, mut stacks, .. } in other.events {
            renumber(&mut stacks, &ids);
            let event = self.event(&name, first.0, first.1);
            self.events[event].stacks.append(&mut stacks);
        }
        other.unreadable.into_iter().for_each(|lines| self.note(lines));
        self
    }

    /// The stacks of the chosen event.
    pub fn finish(self) -> Result<Folded, Error> {
        let Self { options, frames, mut events, unreadable, .. } = self;
        if events.is_empty() {
            let filtered = !options.filter.is_everything();
            let garbage = unreadable.filter(|_| !filtered);
            return Err(garbage.map_or(Error::NoSamples { filtered }, Error::NotStacks));
        }
        // Text that starts in mid-stack has a first sample without an event.
        events.sort_by_key(|event| (event.name.is_empty(), event.first.0));
        let chosen = match &options.event {
            Some(wanted) => find_event(events.iter().map(EventStacks::title).collect(), wanted)?,
            None => 0,
        };
        let chosen = events.remove(chosen);
        let event = (!chosen.name.is_empty()).then(|| chosen.title());

        let (frames, ids) = sort_frames(frames);
        let mut stacks = chosen.stacks;
        renumber(&mut stacks, &ids);
        if !options.in_order {
            stacks.par_sort_by(|a, b| a.frames.cmp(&b.frames));
            stacks.dedup_by(|later, kept| {
                let is_same = later.frames == kept.frames;
                if is_same {
                    kept.cost += later.cost;
                }
                is_same
            });
        }
        let other_events = events.iter().map(|event| (event.title(), event.samples())).collect();
        Ok(Folded { frames, stacks, measure: chosen.first.1, event, other_events, unreadable })
    }
}

impl EventStacks {
    fn title(&self) -> String {
        if self.name.is_empty() { "[unnamed]".to_owned() } else { text_of(&self.name).into_owned() }
    }

    fn samples(&self) -> u64 {
        self.stacks.iter().fold(0, |sum, stack| sum.saturating_add(stack.cost.samples))
    }
}

/// The frames in order of label, and the new index of each.
fn sort_frames(frames: Vec<Frame>) -> (Vec<Frame>, Vec<u32>) {
    let mut numbered: Vec<_> = frames.into_iter().enumerate().collect();
    numbered.par_sort_unstable_by(|(_, a), (_, b)| {
        a.label().cmp(b.label()).then_with(|| (&a.name, a.kind).cmp(&(&b.name, b.kind)))
    });
    let mut ids = vec![0; numbered.len()];
    for (new, (old, _)) in numbered.iter().enumerate() {
        ids[*old] = new as u32;
    }
    (numbered.into_iter().map(|(_, frame)| frame).collect(), ids)
}

fn renumber(stacks: &mut [Stack], ids: &[u32]) {
    stacks.par_iter_mut().with_min_len(1024).for_each(|stack| {
        stack.frames.iter_mut().for_each(|frame| *frame = ids[*frame as usize]);
    });
}
