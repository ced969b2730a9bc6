//! Grouping rows into entries, with self and total weights.

use crate::sites::{Numbering, Site, SiteNumbers};
use crate::values::Values;
use crate::{
    Aspect, EventId, Filter, FunctionId, LocationId, Profile, Row, SortKey, Table, ThreadId, Value,
    Weight,
};

/// Stands for the number of a place that the query leaves out.
pub(crate) const EXCLUDED: u32 = u32::MAX;

/// How to group a profile.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// The events to show side by side. Call trees are those of the first.
    pub events: Vec<EventId>,
    /// Samples that agree in all of these are one entry.
    pub keys: Vec<SortKey>,
    /// Threads choose samples. Modules and symbols choose the frames that have entries.
    pub filter: Filter,
    /// Whether a sample also counts towards the totals of its callers.
    pub children: bool,
    /// The direction in which stacks are read.
    pub order: Order,
    /// The functions that [`SortKey::Parent`] looks for.
    pub parents: Vec<FunctionId>,
    /// Whether samples without a parent are left out.
    pub only_with_parent: bool,
    /// Whether addresses without names are left out.
    pub only_named: bool,
}

/// The direction in which a stack is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// From the root to the leaf.
    #[default]
    CallerFirst,
    /// From the leaf to the root.
    CalleeFirst,
}

/// The samples that agree in every key.
#[derive(Clone, Debug)]
pub struct Entry {
    /// One for each key of the query.
    pub values: Vec<Value>,
    /// One for each event of the query.
    pub costs: Vec<Cost>,
    /// The frames in the longest path of its call tree.
    pub depth: u32,
    pub(crate) context: u32,
    pub(crate) place: u32,
}

/// What an entry weighs in one event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// The samples taken in the entry itself.
    pub own: Weight,
    /// Those, and with [`Query::children`] the samples that have it in their stack, each once.
    pub total: Weight,
}

/// The samples of one event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EventTotal {
    /// All of them.
    pub all: Weight,
    /// Those that count towards some entry.
    pub chosen: Weight,
}

/// A profile as a list of entries.
///
/// The values of an entry are of two sorts. Its *context* is the same for a whole row: the thread,
/// the time. Its *place* differs from frame to frame: the module, the symbol. Both are numbered
/// beforehand and rows are taken one context at a time, so a frame costs no hashing.
#[derive(Debug)]
pub struct Grouping<'p> {
    /// In no useful order, but always in the same.
    pub entries: Vec<Entry>,
    /// One for each event of the query.
    pub totals: Vec<EventTotal>,
    pub(crate) profile: &'p Profile,
    pub(crate) query: Query,
    /// In order of context.
    pub(crate) rows: Vec<PlacedRow<'p>>,
    /// The places of frames, when callers count.
    pub(crate) site_places: Option<SiteNumbers>,
    pub(crate) place_count: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct PlacedRow<'p> {
    pub row: &'p Row,
    pub context: u32,
    /// The place of the sampled instruction.
    pub place: u32,
}

impl<'p> Grouping<'p> {
    /// Groups the rows of `profile`.
    pub fn new(profile: &'p Profile, query: Query) -> Self {
        let values = Values::new(profile, &query);
        let mut places = Places::new(profile, &query, &values);
        let (rows, contexts) = place_rows(profile, &query, &values, &mut places);
        let site_places =
            query.children.then(|| SiteNumbers::new(&profile.code, |site| places.of_site(site)));
        let places = places.numbering.items;
        let totals = query.events.iter();
        let totals = totals.map(|&id| EventTotal { all: profile.total(id), ..Default::default() });
        let mut grouping = Self {
            entries: Vec::new(),
            totals: totals.collect(),
            place_count: places.len(),
            profile,
            query,
            rows,
            site_places,
        };
        grouping.add_up(&contexts, &places);
        grouping
    }

    /// What it was made from.
    pub fn query(&self) -> &Query {
        &self.query
    }

    fn add_up(&mut self, contexts: &[Vec<Value>], places: &[Vec<Value>]) {
        let Self { entries, totals, profile, query, rows, site_places, .. } = self;
        let events = query.events.len();
        let mut tallies = vec![Tally::default(); places.len()];
        let mut costs = vec![Cost::default(); places.len() * events];
        let (mut touched, mut stack) = (Vec::new(), Vec::new());
        let mut serial = 0;
        for rows in rows.chunk_by(|a, b| a.context == b.context) {
            for &PlacedRow { row, place: leaf, .. } in rows {
                let Some(event) = query.events.iter().position(|&id| id == row.event) else {
                    continue;
                };
                serial += 1;
                if let Some(site_places) = site_places {
                    site_places.of_stack(profile.stacks.get(row.stack), &mut stack);
                }
                let mut chosen = false;
                let mut count = |place: u32, depth: usize| {
                    let Some(tally) = tallies.get_mut(place as usize) else { return };
                    if tally.last_row == 0 {
                        touched.push(place);
                    }
                    if tally.last_row != serial {
                        tally.last_row = serial;
                        costs[place as usize * events + event].total += row.weight;
                        chosen = true;
                    }
                    if event == 0 {
                        tally.depth = tally.depth.max(depth as u32);
                    }
                };
                count(leaf, stack.len());
                for (index, &place) in stack.iter().enumerate() {
                    match query.order {
                        Order::CallerFirst => count(place, index + 1),
                        Order::CalleeFirst => count(place, stack.len() - index),
                    }
                }
                if leaf != EXCLUDED {
                    costs[leaf as usize * events + event].own += row.weight;
                }
                if chosen {
                    totals[event].chosen += row.weight;
                }
            }
            let context = rows[0].context;
            entries.extend(touched.drain(..).map(|place| {
                let index = place as usize;
                let costs = &mut costs[index * events..][..events];
                Entry {
                    values: interleave(&query.keys, &contexts[context as usize], &places[index]),
                    costs: costs.iter_mut().map(std::mem::take).collect(),
                    depth: std::mem::take(&mut tallies[index]).depth,
                    context,
                    place,
                }
            }));
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Tally {
    /// The serial number of the row that last counted here; 0 if none of this context has.
    last_row: u32,
    depth: u32,
}

/// Puts the values of a place among those of a context.
fn interleave(keys: &[SortKey], context: &[Value], place: &[Value]) -> Vec<Value> {
    let mut values = context.to_vec();
    let slots = values.iter_mut().zip(keys).filter(|(_, key)| matches!(key, SortKey::Code(_)));
    slots.zip(place).for_each(|((slot, _), &value)| *slot = value);
    values
}

/// The rows that the query chooses, and the values of their contexts.
fn place_rows<'p>(
    profile: &'p Profile,
    query: &Query,
    values: &Values,
    places: &mut Places,
) -> (Vec<PlacedRow<'p>>, Vec<Vec<Value>>) {
    let threads = profile.threads.values().iter();
    let chosen: Table<ThreadId, bool> =
        threads.map(|it| query.filter.accepts_thread(it.pid, it.tid, &it.comm)).collect();
    let mut leaf_places: Table<LocationId, _> =
        profile.code.locations.iter().map(|_| None).collect();
    let mut contexts = Numbering::new();
    let (mut rows, mut context) = (Vec::new(), Vec::new());
    for row in &profile.rows {
        if !query.events.contains(&row.event)
            || !chosen[row.thread]
            || (query.only_with_parent && values.parent(row).is_none())
        {
            continue;
        }
        context.clear();
        context.extend(query.keys.iter().map(|&key| values.of_row(key, row)));
        let leaf = row.branch.map_or(row.leaf, |branch| branch.to);
        let place = *leaf_places[leaf].get_or_insert_with(|| places.of_leaf(leaf));
        rows.push(PlacedRow { row, context: contexts.number(&context), place });
    }
    rows.sort_by_key(|row| row.context);
    (rows, contexts.items)
}

/// Numbers the distinct places that the query chooses.
struct Places<'a> {
    profile: &'a Profile,
    query: &'a Query,
    values: &'a Values<'a>,
    aspects: Vec<Aspect>,
    numbering: Numbering<Vec<Value>>,
    scratch: Vec<Value>,
}

impl<'a> Places<'a> {
    fn new(profile: &'a Profile, query: &'a Query, values: &'a Values) -> Self {
        let aspects = query.keys.iter().filter_map(|key| match key {
            SortKey::Code(aspect) => Some(*aspect),
            _ => None,
        });
        let (numbering, scratch) = (Numbering::new(), Vec::new());
        Self { profile, query, values, aspects: aspects.collect(), numbering, scratch }
    }

    fn of_leaf(&mut self, leaf: LocationId) -> u32 {
        let (code, values) = (&self.profile.code, self.values);
        let unwanted = self.query.only_named && code.locations[leaf].frames.is_empty();
        if unwanted || !self.query.filter.accepts_location(code, leaf) {
            return EXCLUDED;
        }
        self.number(|aspect| values.of_location(aspect, leaf))
    }

    fn of_site(&mut self, site: Site) -> u32 {
        let (code, values) = (&self.profile.code, self.values);
        let function = site.symbol().function();
        let unwanted = self.query.only_named && function.is_none();
        if unwanted || !self.query.filter.accepts_frame(code, site.location.module, function) {
            return EXCLUDED;
        }
        self.number(|aspect| values.of_site(aspect, site))
    }

    fn number(&mut self, value: impl Fn(Aspect) -> Value) -> u32 {
        self.scratch.clear();
        self.scratch.extend(self.aspects.iter().copied().map(value));
        self.numbering.number(&self.scratch)
    }
}
