//! What one thread's outer stack held, and when.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use foldhash::HashMap;

pub(super) const PAGE_SIZE: usize = 4096;
const WORDS: usize = PAGE_SIZE / 8;
/// How long the past is kept, in nanoseconds. Workers are about a tenth of a second behind.
pub(super) const RETENTION: u64 = 3_000_000_000;
/// A value must have lasted this many times as long as the gap between the reads around a sample.
const LEAST_GAPS: u64 = 3;
/// A word that leaves a value for at most this many reads changes about as fast as it is watched.
const LONGEST_FLICKER: usize = 2;
/// The value is distrusted when that happens more than once in this many reads.
const READS_PER_FLICKER: u64 = 100;
const MOST_FLICKERS_REMEMBERED: u64 = 8;
/// Bounds a page's history to about 150 KB, however busy its words are.
const MOST_RUNS_OF_A_WORD: usize = 8;
const MOST_FLICKERING_VALUES: usize = 2 * WORDS;

/// A time in which a word was seen with one value at every read.
#[derive(Clone, Copy)]
struct Run {
    value: u64,
    first_seen: u64,
    last_seen: u64,
}

struct Page {
    bytes: [u8; PAGE_SIZE],
    /// For each word, the value before the current one.
    previous: [u64; WORDS],
    /// For each word, the end of the first read that saw the current value.
    first_seen: [u64; WORDS],
    /// When each read started and ended, oldest first.
    reads: VecDeque<Range<u64>>,
    read_count: u64,
    /// By word, oldest first.
    ended: HashMap<usize, Vec<Run>>,
    /// By word and value: the read count at which its flickers will have been forgiven.
    flickers: HashMap<(usize, u64), u64>,
    last_wanted: u64,
}

fn word(bytes: &[u8], index: usize) -> u64 {
    u64::from_le_bytes(bytes.as_chunks().0[index])
}

impl Page {
    fn update(&mut self, bytes: &[u8], read: Range<u64>) {
        self.read_count += 1;
        if self.bytes != bytes {
            for index in 0..WORDS {
                if word(&self.bytes, index) != word(bytes, index) {
                    self.change(index, word(bytes, index), read.end);
                }
            }
            self.bytes.copy_from_slice(bytes);
        }
        let horizon = read.end.saturating_sub(RETENTION);
        self.reads.push_back(read);
        while self.reads.len() > 2 && self.reads[1].end < horizon {
            self.reads.pop_front();
        }
        if self.read_count.is_multiple_of(READS_PER_FLICKER) {
            self.flickers.retain(|_, &mut forgiven| forgiven > self.read_count);
            self.ended.retain(|_, runs| {
                runs.retain(|run| run.last_seen >= horizon);
                !runs.is_empty()
            });
        }
    }

    fn change(&mut self, index: usize, new: u64, time: u64) {
        let value = word(&self.bytes, index);
        let first_seen = std::mem::replace(&mut self.first_seen[index], time);
        let before = std::mem::replace(&mut self.previous[index], value);
        let Some(last) = self.reads.back() else { return };
        if first_seen < last.start {
            let runs = self.ended.entry(index).or_default();
            if runs.len() == MOST_RUNS_OF_A_WORD {
                runs.remove(0);
            }
            runs.push(Run { value, first_seen, last_seen: last.start });
        }
        let is_brief =
            self.reads.iter().nth_back(LONGEST_FLICKER).is_none_or(|read| read.end < first_seen);
        if is_brief && new == before && self.flickers.len() < MOST_FLICKERING_VALUES {
            let forgiven = self.flickers.entry((index, new)).or_default();
            let limit = self.read_count + MOST_FLICKERS_REMEMBERED * READS_PER_FLICKER;
            *forgiven = ((*forgiven).max(self.read_count) + READS_PER_FLICKER).min(limit);
        }
    }

    fn value_at(&self, index: usize, time: u64) -> Option<u64> {
        let last_seen = self.reads.back()?.start;
        let current =
            Run { value: word(&self.bytes, index), first_seen: self.first_seen[index], last_seen };
        let ended = || self.ended.get(&index)?.iter().rfind(|run| run.first_seen <= time).copied();
        let run = if current.first_seen <= time { current } else { ended()? };

        let after = self.reads.partition_point(|read| read.start < time);
        let gap = self.reads.get(after)?.start - self.reads.get(after.checked_sub(1)?)?.start;
        let is_steady = time <= run.last_seen && run.last_seen - run.first_seen >= LEAST_GAPS * gap;
        let forgiven = self.flickers.get(&(index, run.value));
        let flickers =
            forgiven.is_some_and(|&forgiven| forgiven > self.read_count + READS_PER_FLICKER);
        (is_steady && !flickers).then_some(run.value)
    }
}

/// The watched pages of one thread, by address.
#[derive(Default)]
pub(crate) struct History(BTreeMap<u64, Box<Page>>);

/// The page of an address, and the word's index in it. Saved registers are always aligned.
fn split(address: u64) -> Option<(u64, usize)> {
    let within = address as usize % PAGE_SIZE;
    within.is_multiple_of(8).then_some((address - within as u64, within / 8))
}

impl History {
    /// The word that was at `address` at `time`, if the reads around that time leave no doubt.
    pub fn value_at(&self, address: u64, time: u64) -> Option<u64> {
        let (page, index) = split(address)?;
        self.0.get(&page)?.value_at(index, time)
    }

    /// The word as it was last read. Its page stays watched for a while from `now`.
    pub(super) fn want(&mut self, address: u64, now: u64) -> Option<u64> {
        let (page, index) = split(address)?;
        let page = self.0.get_mut(&page)?;
        page.last_wanted = now;
        Some(word(&page.bytes, index))
    }

    /// Takes in a read of one page, which is watched from now on.
    pub(super) fn note(&mut self, address: u64, bytes: &[u8; PAGE_SIZE], read: Range<u64>) {
        let page = self.0.entry(address).or_insert_with(|| {
            Box::new(Page {
                bytes: *bytes,
                previous: [0; WORDS],
                first_seen: [read.end; WORDS],
                reads: VecDeque::new(),
                read_count: 0,
                ended: HashMap::default(),
                flickers: HashMap::default(),
                last_wanted: read.end,
            })
        });
        page.update(bytes, read);
    }

    /// Forgets the pages that no stack has needed lately, and lists the others.
    pub(super) fn watched(&mut self, now: u64) -> Vec<u64> {
        self.0.retain(|_, page| page.last_wanted + RETENTION >= now);
        self.0.keys().copied().collect()
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The history of a word that is read every 10 ns, and what it says between each two reads.
    fn answers(values: &[u8]) -> Vec<Option<u64>> {
        let mut history = History::default();
        for (time, &value) in (10..).step_by(10).zip(values) {
            let mut bytes = [0; PAGE_SIZE];
            bytes[8] = value;
            history.note(0x1000, &bytes, time..time + 1);
        }
        (0..=values.len() as u64).map(|index| history.value_at(0x1008, index * 10 + 5)).collect()
    }

    #[test]
    fn a_value_is_known_only_between_reads_that_agree() {
        let (one, two) = ([Some(1); 4], [Some(2); 4]);
        let expected = [&[None][..], &one, &[None], &two, &[None]].concat();
        assert_eq!(answers(&[1, 1, 1, 1, 1, 2, 2, 2, 2, 2]), expected);
    }

    #[test]
    fn a_brief_value_is_not_known() {
        assert_eq!(answers(&[1, 1, 2, 2, 2, 3, 3]), [None; 8]);
    }

    #[test]
    fn a_value_that_keeps_flickering_is_not_known() {
        let once = [[1; 10], [1, 1, 1, 1, 2, 1, 1, 1, 1, 1]].concat();
        assert_eq!(answers(&once)[5], Some(1));
        assert!(answers(&once.repeat(3)).iter().all(Option::is_none));
    }
}
