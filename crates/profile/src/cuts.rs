//! Why stacks do not reach their root.

use std::collections::BTreeMap;

/// A cause of truncation. Its number stands for it in files, so only append.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// The stack has more frames than a recording can hold.
    TooDeep,
    /// The next caller is outside the largest copy of the stack.
    BeyondCopy,
    /// The next caller is beyond a small copy, and within the largest.
    SmallCopy,
    /// The copy is shorter than was asked for, as when it meets a page that was never touched.
    CopyStopped,
    /// The code has no unwind tables, and its instructions do not show its frame.
    NoTables,
    /// The code's unwind tables lead to no caller.
    BadTables,
    /// The code's file cannot be read, or nothing is mapped there.
    NoFile,
    /// JIT code, in which nothing shows that the frame pointer is the function's own.
    JitCode,
    /// The same in a JVM that was started without `-XX:+PreserveFramePointer`.
    JavaWithoutFramePointers,
    /// Go's runtime has left the goroutine's stack, and the way back could not be read.
    GoSystemStack,
    /// An architecture that is not unwound.
    OtherArchitecture,
}

impl Cut {
    const ALL: [Self; 11] = [
        Self::TooDeep,
        Self::BeyondCopy,
        Self::SmallCopy,
        Self::CopyStopped,
        Self::NoTables,
        Self::BadTables,
        Self::NoFile,
        Self::JitCode,
        Self::JavaWithoutFramePointers,
        Self::GoSystemStack,
        Self::OtherArchitecture,
    ];
}

type Counts = [u64; Cut::ALL.len()];

/// Truncated stacks, counted by cause and by the module of their outermost frame. That has an empty
/// name where it is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cuts(BTreeMap<String, Counts>);

impl Cuts {
    /// Counts more stacks.
    pub fn add(&mut self, cut: Cut, module: &str, count: u64) {
        if count > 0 && !self.0.contains_key(module) {
            self.0.insert(module.into(), Counts::default());
        }
        if let Some(counts) = self.0.get_mut(module) {
            counts[cut as usize] = counts[cut as usize].saturating_add(count);
        }
    }

    /// Adds counts in the order of the causes' numbers. Causes from a later version are left out.
    pub fn add_codes(&mut self, module: &str, counts: &[u64]) {
        for (cut, &count) in Cut::ALL.into_iter().zip(counts) {
            self.add(cut, module, count);
        }
    }

    /// Each module with its counts, in the order of the causes' numbers.
    pub fn to_codes(&self) -> impl Iterator<Item = (&str, &[u64])> {
        self.0.iter().map(|(module, counts)| (module.as_str(), counts.as_slice()))
    }

    /// Adds the counts of other samples.
    pub fn merge(&mut self, other: &Self) {
        other.to_codes().for_each(|(module, counts)| self.add_codes(module, counts));
    }

    /// The number of stacks whose cause is known.
    pub fn total(&self) -> u64 {
        self.0.values().flatten().copied().fold(0, u64::saturating_add)
    }

    /// The causes that occurred with their counts, the commonest first.
    pub fn ranked(&self) -> Vec<(Cut, u64)> {
        let counts = |cut| self.0.values().map(move |counts| counts[cut as usize]);
        ranked(Cut::ALL.map(|cut| (cut, counts(cut).fold(0, u64::saturating_add))))
    }

    /// The known modules in which `cut` occurred with their counts, the commonest first.
    pub fn modules(&self, cut: Cut) -> Vec<(&str, u64)> {
        let known = self.to_codes().filter(|(module, _)| !module.is_empty());
        ranked(known.map(|(module, counts)| (module, counts[cut as usize])))
    }
}

fn ranked<T>(counted: impl IntoIterator<Item = (T, u64)>) -> Vec<(T, u64)> {
    let mut counted: Vec<_> = counted.into_iter().filter(|&(_, count)| count > 0).collect();
    counted.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    counted
}
