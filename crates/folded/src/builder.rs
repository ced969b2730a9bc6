//! Sums stacks as they arrive, and puts them in an order that does not depend on how they did.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashTable};

use crate::names::text_of;
use crate::{Cost, Error, Folded, Frame, Kind, Measure, Options, Stack, Unreadable};

/// The stacks of every event in a part of the input.
pub(crate) struct Builder<'a> {
    pub options: &'a Options,
    frames: Vec<Frame>,
    frame_ids: HashTable<u32>,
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
    sums: HashMap<Vec<u32>, Cost>,
    sequence: Vec<Stack>,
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
        let Self { frames, frame_ids, hasher, .. } = self;
        let hash = hasher.hash_one(name);
        let same = |&id: &u32| frames[id as usize].name == name && frames[id as usize].kind == kind;
        if let Some(&id) = frame_ids.find(hash, same) {
            return id;
        }
        let id = frames.len() as u32;
        frames.push(Frame { name: name.to_owned(), kind });
        frame_ids.insert_unique(hash, id, |&id| hasher.hash_one(&*frames[id as usize].name));
        id
    }

    /// The index of an event that has a sample at `position`.
    pub fn event(&mut self, name: &[u8], position: u64, measure: Measure) -> usize {
        let first = (position, measure);
        let index = *self.event_ids.entry_ref(name).or_insert_with(|| {
            let (sums, sequence) = Default::default();
            self.events.push(EventStacks { name: name.to_vec(), first, sums, sequence });
            self.events.len() - 1
        });
        if position < self.events[index].first.0 {
            self.events[index].first = first;
        }
        index
    }

    /// Adds to a stack, given root first.
    pub fn add(&mut self, event: usize, frames: &[u32], cost: Cost) {
        let event = &mut self.events[event];
        if !self.options.in_order {
            *event.sums.entry_ref(frames).or_default() += cost;
        } else if let Some(last) = event.sequence.last_mut().filter(|last| *last.frames == *frames)
        {
            last.cost += cost;
        } else {
            event.sequence.push(Stack { frames: frames.into(), cost });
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

    /// Adds the sums of another part of the input. Sequences cannot be built in parts.
    pub fn merge(mut self, other: Self) -> Self {
        let ids: Vec<_> = other.frames.iter().map(|it| self.frame(&it.name, it.kind)).collect();
        for EventStacks { name, first, sums, .. } in other.events {
            let event = self.event(&name, first.0, first.1);
            for (mut frames, cost) in sums {
                renumber(&mut frames, &ids);
                *self.events[event].sums.entry(frames).or_default() += cost;
            }
        }
        other.unreadable.into_iter().for_each(|lines| self.note(lines));
        self
    }

    /// The stacks of the chosen event.
    pub fn finish(self) -> Result<Folded, Error> {
        let Self { options, frames, mut events, unreadable, .. } = self;
        if events.is_empty() {
            let filtered = options.filters();
            let garbage = unreadable.filter(|_| !filtered);
            return Err(garbage.map_or(Error::NoSamples { filtered }, Error::NotStacks));
        }
        // Text that starts in mid-stack has a first sample without an event.
        events.sort_by_key(|event| (event.name.is_empty(), event.first.0));
        let chosen = match &options.event {
            Some(wanted) => find_event(&events, wanted)?,
            None => 0,
        };
        let chosen = events.remove(chosen);
        let event = (!chosen.name.is_empty()).then(|| chosen.title());

        let (frames, ids) = sort_frames(frames);
        let mut stacks = chosen.sequence;
        stacks.extend(chosen.sums.into_iter().map(|(frames, cost)| Stack { frames, cost }));
        stacks.iter_mut().for_each(|stack| renumber(&mut stack.frames, &ids));
        if !options.in_order {
            stacks.sort_unstable_by(|a, b| a.frames.cmp(&b.frames));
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
        let costs = self.sums.values().chain(self.sequence.iter().map(|stack| &stack.cost));
        costs.fold(0, |sum, cost| sum.saturating_add(cost.samples))
    }
}

/// The event with that name, or else the only one that has it before its modifiers.
fn find_event(events: &[EventStacks], wanted: &str) -> Result<usize, Error> {
    let names: Vec<_> = events.iter().map(EventStacks::title).collect();
    if let Some(exact) = names.iter().position(|name| name == wanted) {
        return Ok(exact);
    }
    let mut close = (0..names.len()).filter(|&index| {
        names[index].strip_prefix(wanted).is_some_and(|rest| rest.starts_with([':', '/']))
    });
    match (close.next(), close.next()) {
        (Some(only), None) => Ok(only),
        _ => Err(Error::NoSuchEvent { wanted: wanted.to_owned(), events: names }),
    }
}

/// The frames in order of label, and the new index of each.
fn sort_frames(frames: Vec<Frame>) -> (Vec<Frame>, Vec<u32>) {
    let mut numbered: Vec<_> = frames.into_iter().enumerate().collect();
    numbered.sort_unstable_by(|(_, a), (_, b)| {
        (a.label(), &a.name, a.kind).cmp(&(b.label(), &b.name, b.kind))
    });
    let mut ids = vec![0; numbered.len()];
    for (new, (old, _)) in numbered.iter().enumerate() {
        ids[*old] = new as u32;
    }
    (numbered.into_iter().map(|(_, frame)| frame).collect(), ids)
}

fn renumber(frames: &mut [u32], ids: &[u32]) {
    frames.iter_mut().for_each(|frame| *frame = ids[*frame as usize]);
}
