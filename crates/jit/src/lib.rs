//! The names of generated code, from the perf maps and jitdump files that runtimes write.
//!
//! Both kinds of file may be read while they grow, so what cannot be understood is passed over.

mod jitdump;
mod perf_map;

use std::collections::BTreeMap;
use std::sync::Arc;

/// A piece of generated code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// Its first address.
    pub start: u64,
    /// Its length in bytes.
    pub size: u64,
    /// When it got there, on the monotonic clock. 0 if the file does not tell.
    pub time: u64,
    /// As the runtime wrote it.
    pub name: Arc<str>,
    /// Sorted by offset.
    lines: Arc<[Line]>,
    /// ELF's number for the instruction set, and the machine code.
    code: Option<(u32, Arc<[u8]>)>,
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

/// All the code that one file describes. Functions may overlap: the later one then wins.
#[derive(Debug, Default)]
pub struct Functions {
    /// In the order of the file.
    list: Vec<Function>,
    /// Indices into `list`, sorted by start, for each power of two of the size. A search then
    /// knows how far back to look, and one huge function does not slow it for all the others.
    by_size: BTreeMap<u32, Vec<usize>>,
}

impl Functions {
    /// Reads lines of `START SIZE NAME`, with the numbers in hexadecimal.
    pub fn from_perf_map(text: &str) -> Self {
        Self::new(perf_map::parse(text))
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
    pub fn at(&self, address: u64, time: u64) -> Option<&Function> {
        let known = self.covering(address).filter(|&index| self.list[index].time <= time);
        known.max_by_key(|&index| (self.list[index].time, index)).map(|index| &self.list[index])
    }

    /// The times at which `address` got new code, in ascending order.
    pub fn changes(&self, address: u64) -> Vec<u64> {
        let mut times: Vec<_> = self.covering(address).map(|index| self.list[index].time).collect();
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
        fn each_address_has_the_name_of_the_last_line_that_covers_it(
            lines in prop::collection::vec((0..300usize, 0..200usize), 0..60)
        ) {
            let (mut text, mut table) = (String::new(), vec![None; 500]);
            for (name, &(start, size)) in lines.iter().enumerate() {
                text += &format!("{start:x} {size:x} {name}\n");
                table[start..start + size].fill(Some(name.to_string()));
            }
            let functions = Functions::from_perf_map(&text);
            for (address, expected) in (0..).zip(table) {
                prop_assert_eq!(functions.at(address, 0).map(|it| it.name.to_string()), expected);
            }
        }
    }
}
