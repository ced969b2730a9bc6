//! The samples of a stretch of time, summed in bounded memory.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::quality::FixedState;

/// At either of these, light rows are merged until half is left.
const MOST_ROWS: usize = 16 << 10;
const MOST_FRAMES: usize = 512 << 10;
/// What `perf top` keeps of its weights at each refresh.
const DECAY: f64 = 7.0 / 8.0;
/// A decayed row goes when it is this part of a sample.
const FAINTEST: f64 = 1.0 / 32.0;

/// A thread under one name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Task {
    pub pid: i32,
    pub tid: i32,
    pub comm: Arc<str>,
}

/// What the samples of a row share. Locations are slots in the table of locations.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Key {
    pub event: u32,
    pub leaf: u32,
    pub task: Task,
    pub cpu: Option<u32>,
    /// Leaf first.
    pub stack: Arc<[u32]>,
}

/// Both are whole numbers until they decay.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Amount {
    pub samples: f64,
    pub period: f64,
}

impl std::ops::AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.period += other.period;
    }
}

#[derive(Default)]
pub(super) struct Sums {
    rows: HashMap<Key, Amount>,
    frames: usize,
    /// How often rows have been merged.
    thinnings: u64,
}

impl Sums {
    pub fn rows(&self) -> impl Iterator<Item = (&Key, Amount)> {
        self.rows.iter().map(|(key, &amount)| (key, amount))
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn is_thinned(&self) -> bool {
        self.thinnings > 0
    }

    pub fn add(&mut self, key: Key, amount: Amount) {
        let depth = key.stack.len();
        *self.rows.entry(key).or_insert_with(|| {
            self.frames += depth;
            Amount::default()
        }) += amount;
    }

    pub fn decay(&mut self) {
        self.rows.retain(|key, amount| {
            amount.samples *= DECAY;
            amount.period *= DECAY;
            self.frames -= if amount.samples < FAINTEST { key.stack.len() } else { 0 };
            amount.samples >= FAINTEST
        });
    }

    /// If there is too much, replaces runs of light rows by one of them each, which is drawn by
    /// weight and takes the sum. So totals stay exact, every stack that is left was seen, and no
    /// share is biased. Rows are in order of `position` of their leaves, so that a run seldom
    /// spans two functions.
    pub fn bound<P: Ord>(&mut self, position: impl Fn(u32) -> P) {
        let excess = (self.rows.len() as f64 / MOST_ROWS as f64)
            .max(self.frames as f64 / MOST_FRAMES as f64);
        if excess < 1.0 {
            return;
        }
        let mut rows: Vec<_> = self.rows.drain().collect();
        self.frames = 0;
        self.thinnings += 1;
        rows.sort_unstable_by(|(a, _), (b, _)| {
            (a.event, position(a.leaf), a).cmp(&(b.event, position(b.leaf), b))
        });
        for rows in rows.chunk_by(|(a, _), (b, _)| a.event == b.event) {
            let wanted = (rows.len() as f64 / excess / 2.0).ceil() as usize;
            self.add_thinned(rows, least_heavy(rows, wanted));
        }
    }

    fn add_thinned(&mut self, rows: &[(Key, Amount)], heavy: f64) {
        let random = FixedState::with_seed(self.thinnings);
        let mut drawn = None;
        let mut run = Amount::default();
        for (index, (key, amount)) in rows.iter().enumerate() {
            if amount.period >= heavy {
                self.add(key.clone(), *amount);
                continue;
            }
            run += *amount;
            let draw = random.hash_one(index) as f64 / u64::MAX as f64;
            drawn = drawn.filter(|_| draw * run.period > amount.period).or(Some(key));
            if let Some(key) = drawn.take_if(|_| run.period >= heavy) {
                self.add(key.clone(), std::mem::take(&mut run));
            }
        }
        drawn.into_iter().for_each(|key| self.add(key.clone(), run));
    }
}

/// The period at which about `wanted` rows are left, if lighter ones are merged up to it.
fn least_heavy(rows: &[(Key, Amount)], wanted: usize) -> f64 {
    let mut periods: Vec<f64> = rows.iter().map(|(_, amount)| amount.period).collect();
    periods.sort_unstable_by(|a, b| b.total_cmp(a));
    let mut rest = periods.iter().sum::<f64>();
    let mut places = wanted as f64;
    for period in periods {
        if places <= 1.0 || period < rest / places {
            break;
        }
        rest -= period;
        places -= 1.0;
    }
    // Rows without weight must be merged too.
    (rest / places).max(f64::MIN_POSITIVE)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn key(stack: &[u32]) -> Key {
        let task = Task { pid: 1, tid: 1, comm: "app".into() };
        Key { event: 0, leaf: stack[0], task, cpu: None, stack: stack.into() }
    }

    pub fn samples(count: u32) -> Amount {
        Amount { samples: count.into(), period: f64::from(count) * 1000.0 }
    }

    fn total(sums: &Sums, is_chosen: impl Fn(&Key) -> bool) -> f64 {
        sums.rows().filter(|(key, _)| is_chosen(key)).map(|(_, amount)| amount.samples).sum()
    }

    #[test]
    fn endless_distinct_stacks_keep_their_shares_in_bounded_memory() {
        const COUNT: u32 = 100_000;
        let mut sums = Sums::default();
        for index in 0..COUNT {
            let caller = if index / 10 % 4 == 0 { 100 } else { 101 };
            sums.add(key(&[index % 10, caller, 1000 + index]), samples(1));
            sums.add(key(&[50]), samples(1));
            sums.bound(|leaf| leaf);
            assert!(sums.rows.len() <= MOST_ROWS);
        }
        assert!(sums.is_thinned());
        assert_eq!(total(&sums, |_| true), f64::from(2 * COUNT));
        assert_eq!(total(&sums, |key| key.leaf == 50), f64::from(COUNT));
        assert!((total(&sums, |key| key.leaf == 3) - 10_000.0).abs() < 50.0);
        assert!((total(&sums, |key| key.stack.contains(&100)) - 25_000.0).abs() < 500.0);
    }

    #[test]
    fn deep_stacks_are_bounded_by_their_frames() {
        let mut sums = Sums::default();
        for index in 0..300 {
            sums.add(key(&[index; 8000]), samples(1));
            sums.bound(|leaf| leaf);
        }
        assert!(sums.rows().map(|(key, _)| key.stack.len()).sum::<usize>() <= MOST_FRAMES);
        assert_eq!(total(&sums, |_| true), 300.0);
    }
}
