//! The names of generated code, from the perf maps and jitdump files that runtimes write.
//!
//! Both kinds of file may be read while they grow, so what cannot be understood is passed over.

mod jitdump;
mod perf_map;
mod unwind_table;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use self::unwind_table::UnwindTable;

/// A piece of generated code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// Its first address.
    pub start: u64,
    /// Its length in bytes.
    pub size: u64,
    /// The earliest time at which it may have been there, on the monotonic clock. 0 if nothing tells.
    pub time: u64,
    /// The time by which it had surely replaced earlier code. `u64::MAX` if nothing tells.
    settled: u64,
    /// As the runtime wrote it.
    pub name: Arc<str>,
    /// Sorted by offset.
    lines: Arc<[Line]>,
    /// ELF's number for the instruction set, and the machine code.
    code: Option<(u32, Arc<[u8]>)>,
    /// Only a jitdump file can have one.
    pub unwind_table: Option<UnwindTable>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Line {
    offset: u64,
    file: Arc<str>,
    number: u32,
}

impl Function {
    /// Its instruction set, as ELF's `e_machine`, and its machine code. A perf map has neither.
    pub fn code(&self) -> Option<(u32, &[u8])> {
        self.code.as_ref().map(|(machine, bytes)| (*machine, &**bytes))
    }

    /// The source file and line of the instruction at `address`.
    pub fn line(&self, address: u64) -> Option<(&Arc<str>, u32)> {
        let offset = address.checked_sub(self.start)?;
        let line = self.lines[..self.lines.partition_point(|line| line.offset <= offset)].last()?;
        Some((&line.file, line.number))
    }
}

/// A time that stands for the whole life of the process.
pub const ANY_TIME: u64 = u64::MAX;

/// Why an address has no function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    /// The file describes none there.
    Undescribed,
    /// It describes several, and nothing tells which was there at the time.
    Ambiguous,
}

/// A size that a perf map was seen to have, with the times around the writes that led to it.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    /// The last time at which it was known to have its size before.
    pub after: u64,
    /// The time by which it had this size.
    pub before: u64,
    /// In bytes.
    pub size: u64,
}

/// All the code that one file describes. Functions overlap where memory was used again.
#[derive(Debug, Default)]
pub struct Functions {
    /// In the order of the file.
    list: Vec<Function>,
    /// Indices into `list`, sorted by start, for each power of two of the size. A search then
    /// knows how far back to look, and one huge function does not slow it for all the others.
    by_size: BTreeMap<u32, Vec<usize>>,
}

impl Functions {
    /// Reads lines of `START SIZE NAME`, with the numbers in hexadecimal. A map has no times, so
    /// they come from its `growth`, if that was watched.
    pub fn from_perf_map(text: &str, growth: &[Growth]) -> Self {
        Self::new(perf_map::parse(text, growth))
    }

    /// `None` unless `bytes` start as a jitdump file does. Its times are kept only if they and the
    /// samples' are both on the monotonic clock.
    pub fn from_jitdump(bytes: &[u8], are_samples_monotonic: bool) -> Option<Self> {
        jitdump::parse(bytes, are_samples_monotonic).map(Self::new)
    }

    fn new(list: Vec<Function>) -> Self {
        let mut by_size = BTreeMap::<u32, Vec<usize>>::new();
        for (index, function) in list.iter().enumerate() {
            if let Some(power) = function.size.checked_ilog2() {
                by_size.entry(power).or_default().push(index);
            }
        }
        by_size.values_mut().for_each(|indices| indices.sort_by_key(|&index| list[index].start));
        Self { list, by_size }
    }

    /// The function that was at `address` at `time`.
    pub fn at(&self, address: u64, time: u64) -> Result<&Function, Miss> {
        let mut candidates: Vec<usize> = self.covering(address).collect();
        candidates.retain(|&index| self.list[index].time <= time);
        candidates.sort_unstable_by_key(|&index| (self.list[index].time, index));
        let is_settled = |&index: &usize| time != ANY_TIME && self.list[index].settled <= time;
        let first_possible = candidates.iter().rposition(is_settled).unwrap_or(0);

        let mut possible = candidates[first_possible..].iter().map(|&index| &self.list[index]);
        let newest = possible.next_back().ok_or(Miss::Undescribed)?;
        if possible.all(|other| other.name == newest.name) {
            Ok(newest)
        } else {
            Err(Miss::Ambiguous)
        }
    }

    /// The times at which the answer of [`Self::at`] may change, in ascending order.
    pub fn changes(&self, address: u64) -> Vec<u64> {
        let bounds = |index: usize| [self.list[index].time, self.list[index].settled];
        let mut times: Vec<_> = self.covering(address).flat_map(bounds).collect();
        times.retain(|&time| time != u64::MAX);
        times.sort_unstable();
        times.dedup();
        times
    }

    fn covering(&self, address: u64) -> impl Iterator<Item = usize> {
        let near = self.by_size.iter().flat_map(move |(&power, indices)| {
            let end = indices.partition_point(|&index| self.list[index].start <= address);
            let may_reach = move |&&index: &&usize| (address - self.list[index].start) >> power < 2;
            indices[..end].iter().rev().take_while(may_reach).copied()
        });
        near.filter(move |&index| address - self.list[index].start < self.list[index].size)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
            #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

            #[test]
            fn without_times_an_address_is_named_only_if_one_line_covers_it(
                lines in prop::collection::vec((0..300usize, 0..200usize), 0..60)
            ) {
                let mut text = String::new();
    let mut table = vec![Err(Miss::Undescribed); 500];
                for (name, &(start, size)) in lines.iter().enumerate() {
                    text += &format!("{start:x} {size:x} {name}\n");
                    for entry in &mut table[start..start + size] {
                        let is_first = *entry == Err(Miss::Undescribed);
                        *entry = if is_first { Ok(name.to_string()) } else { Err(Miss::Ambiguous) };
                    }
                }
                let functions = Functions::from_perf_map(&text, &[]);
                for (address, expected) in (0..).zip(table) {
                    prop_assert_eq!(functions.at(address, 0).map(|it| it.name.to_string()), expected);
                }
            }
        }
}
