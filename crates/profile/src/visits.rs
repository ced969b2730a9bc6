//! Where entries stand in the stacks, for views that unfold one entry at a time.

use std::ops::Range;
use std::sync::OnceLock;

use crate::paths::number_frames;
use crate::sites::SiteNumbers;
use crate::{CallFrame, Entry, FrameKey, Grouping, Profile, StackId};

/// More stacks than this outgrow the caches. Those with the same callers are then kept together.
const CACHED_STACKS: usize = 20_000;
/// Reading this many stacks takes less time than making sieves for all.
const FEW_ROWS: usize = 4096;

/// Every stack of a profile as frames, with a frame for each inlined function.
#[derive(Debug)]
pub struct FlatStacks {
    /// What the steps refer to by index.
    pub frames: Vec<CallFrame>,
    /// The stacks end to end, each leaf first.
    pub steps: Vec<u32>,
    ranges: Vec<Range<usize>>,
}

impl FlatStacks {
    /// Spells out the stacks of `profile`.
    pub fn new(profile: &Profile, key: FrameKey) -> Self {
        let (frames, numbers) = number_frames(&profile.code, key);
        let ids = (0..profile.stacks.len() as u32).map(StackId);
        let mut order: Vec<_> = ids.map(|id| (id, profile.stacks.get(id))).collect();
        if order.len() > CACHED_STACKS {
            order.sort_unstable_by(|(_, a), (_, b)| a.iter().rev().cmp(b.iter().rev()));
        }
        let mut steps = Vec::new();
        let mut ranges = vec![0..0; order.len()];
        let mut stack = Vec::new();
        for (id, locations) in order {
            numbers.of_stack(locations, &mut stack);
            ranges[usize::from(id)] = steps.len()..steps.len() + stack.len();
            steps.extend_from_slice(&stack);
        }
        Self { frames, steps, ranges }
    }

    /// Where a stack is among the steps.
    pub fn range(&self, stack: StackId) -> Range<usize> {
        self.ranges[usize::from(stack)].clone()
    }
}

/// A row that counts towards an entry's total.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Visit {
    /// Its index among the profile's rows.
    pub row: usize,
    /// The entry's innermost and outermost frames in the row's [flat stack](FlatStacks), counted
    /// from the leaf. `None` where only the sampled instruction makes it count.
    pub frames: Option<(usize, usize)>,
}

/// What a [`Grouping`] knows of its rows, without its hold on the profile.
#[derive(Debug)]
pub struct Visits {
    /// In order of context.
    rows: Vec<Placed>,
    site_places: Option<SiteNumbers>,
    /// For each row, a Bloom filter of its places: most entries are in few stacks.
    sieves: OnceLock<Vec<[u64; 4]>>,
}

#[derive(Debug)]
struct Placed {
    row: usize,
    leaf: u32,
}

impl Grouping<'_> {
    /// The entries, and the means to find their rows later.
    pub fn detach(self) -> (Vec<Entry>, Visits) {
        let rows = self.rows.iter().filter_map(|placed| {
            let row = self.profile.rows.element_offset(placed.row)?;
            Some(Placed { row, leaf: placed.place })
        });
        let rows = rows.collect();
        (self.entries, Visits { rows, site_places: self.site_places, sieves: OnceLock::new() })
    }
}

impl Visits {
    /// The rows of `entry`. `profile` is the one that was grouped.
    pub fn of(&self, profile: &Profile, entry: &Entry) -> Vec<Visit> {
        let rows = entry.rows.start as usize..entry.rows.end as usize;
        let (word, bit) = sieve_position(entry.place);
        let samples: u64 = entry.costs.iter().map(|cost| cost.total.samples).sum();
        let is_sparse = rows.len() > FEW_ROWS && samples < rows.len() as u64;
        let sieves = self.site_places.as_ref().filter(|_| is_sparse);
        let sieves = sieves.map(|places| self.sieves(profile, places));
        let places = self.site_places.as_ref().map(|it| (it, it.locations_with(entry.place)));
        let visit = |index: usize| {
            let Placed { row, leaf } = self.rows[index];
            let is_likely = sieves.is_none_or(|sieves| sieves[index][word] & bit != 0);
            let frames = places.as_ref().filter(|_| is_likely).and_then(|(places, has_it)| {
                places.span(profile.stacks.get(profile.rows[row].stack), entry.place, has_it)
            });
            (frames.is_some() || leaf == entry.place).then_some(Visit { row, frames })
        };
        rows.filter_map(visit).collect()
    }

    fn sieves(&self, profile: &Profile, places: &SiteNumbers) -> &[[u64; 4]] {
        let mut stack = Vec::new();
        let sieve = |placed: &Placed| {
            places.of_stack(profile.stacks.get(profile.rows[placed.row].stack), &mut stack);
            let mut sieve = [0; 4];
            stack.iter().map(|&it| sieve_position(it)).for_each(|(word, bit)| sieve[word] |= bit);
            sieve
        };
        self.sieves.get_or_init(|| self.rows.iter().map(sieve).collect())
    }
}

fn sieve_position(place: u32) -> (usize, u64) {
    (place as usize / 64 % 4, 1 << (place % 64))
}
