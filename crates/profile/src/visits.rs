//! Where entries stand in the stacks, for views that unfold one entry at a time.

use std::sync::OnceLock;

use crate::paths::number_frames;
use crate::sites::SiteNumbers;
use crate::{CallFrame, Entry, FrameKey, Grouping, Profile, StackId};

/// Every stack of a profile as frames, with a frame for each inlined function.
#[derive(Debug)]
pub struct FlatStacks {
    /// What the steps refer to by index.
    pub frames: Vec<CallFrame>,
    /// The stacks end to end, each leaf first.
    pub steps: Vec<u32>,
    starts: Vec<usize>,
}

impl FlatStacks {
    /// Spells out the stacks of `profile`.
    pub fn new(profile: &Profile, key: FrameKey) -> Self {
        let (frames, numbers) = number_frames(&profile.code, key);
        let (mut steps, mut starts, mut stack) = (Vec::new(), vec![0], Vec::new());
        for id in 0..profile.stacks.len() as u32 {
            numbers.of_stack(profile.stacks.get(StackId(id)), &mut stack);
            steps.extend_from_slice(&stack);
            starts.push(steps.len());
        }
        Self { frames, steps, starts }
    }

    /// Where a stack is among the steps.
    pub fn range(&self, stack: StackId) -> std::ops::Range<usize> {
        self.starts[usize::from(stack)]..self.starts[usize::from(stack) + 1]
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
    context: u32,
    leaf: u32,
}

impl Grouping<'_> {
    /// The entries, and the means to find their rows later.
    pub fn detach(self) -> (Vec<Entry>, Visits) {
        let rows = self.rows.iter().filter_map(|placed| {
            let row = self.profile.rows.element_offset(placed.row)?;
            Some(Placed { row, context: placed.context, leaf: placed.place })
        });
        let rows = rows.collect();
        (self.entries, Visits { rows, site_places: self.site_places, sieves: OnceLock::new() })
    }
}

impl Visits {
    /// The rows of `entry`. `profile` is the one that was grouped.
    pub fn of(&self, profile: &Profile, entry: &Entry) -> Vec<Visit> {
        let first = self.rows.partition_point(|it| it.context < entry.context);
        let end = self.rows.partition_point(|it| it.context <= entry.context);
        let (word, bit) = sieve_position(entry.place);
        let sieves = self.site_places.as_ref().map(|places| (places, self.sieves(profile, places)));
        let mut stack = Vec::new();
        let visit = |index: usize| {
            let Placed { row, leaf, .. } = self.rows[index];
            let likely = sieves.filter(|(_, sieves)| sieves[index][word] & bit != 0);
            let frames = likely.and_then(|(places, _)| {
                places.of_stack(profile.stacks.get(profile.rows[row].stack), &mut stack);
                let is_entry = |&place: &u32| place == entry.place;
                Some((stack.iter().position(is_entry)?, stack.iter().rposition(is_entry)?))
            });
            (frames.is_some() || leaf == entry.place).then_some(Visit { row, frames })
        };
        (first..end).filter_map(visit).collect()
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
