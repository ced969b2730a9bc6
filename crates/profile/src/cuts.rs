//! Why stacks do not reach their root.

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
    /// Go's runtime has left the goroutine's stack.
    GoSystemStack,
    /// 32-bit code, or an architecture that is not unwound.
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

/// Truncated stacks, counted by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cuts([u64; Cut::ALL.len()]);

impl Cuts {
    /// Counts more stacks with one cause.
    pub fn add(&mut self, cut: Cut, count: u64) {
        self.0[cut as usize] = self.0[cut as usize].saturating_add(count);
    }

    /// Adds the counts of other samples.
    pub fn merge(&mut self, other: &Self) {
        for cut in Cut::ALL {
            self.add(cut, other.0[cut as usize]);
        }
    }

    /// The number of stacks whose cause is known.
    pub fn total(&self) -> u64 {
        self.0.into_iter().fold(0, u64::saturating_add)
    }

    /// The causes that occurred with their counts, the commonest first.
    pub fn ranked(&self) -> Vec<(Cut, u64)> {
        let mut causes: Vec<_> = Cut::ALL.into_iter().zip(self.0).collect();
        causes.retain(|&(_, count)| count > 0);
        causes.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        causes
    }

    /// The counts in the order of the causes' numbers.
    pub fn to_codes(&self) -> Vec<u64> {
        self.0.to_vec()
    }

    /// The reverse of [`Self::to_codes`]. Causes from a later version are left out.
    pub fn from_codes(counts: &[u64]) -> Self {
        Self(std::array::from_fn(|index| counts.get(index).copied().unwrap_or(0)))
    }
}
