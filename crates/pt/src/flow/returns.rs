//! The processor's stack of return addresses, against which it compresses returns.

const DEPTH: usize = 64;

/// When it is full, a call pushes out the oldest.
#[derive(Debug)]
pub(super) struct Returns {
    addresses: [u64; DEPTH],
    top: usize,
    depth: usize,
}

impl Default for Returns {
    fn default() -> Self {
        Self { addresses: [0; DEPTH], top: 0, depth: 0 }
    }
}

impl Returns {
    #[inline]
    pub(super) fn push(&mut self, address: u64) {
        self.top = self.top.wrapping_add(1);
        self.addresses[self.top % DEPTH] = address;
        self.depth = DEPTH.min(self.depth + 1);
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<u64> {
        self.depth = self.depth.checked_sub(1)?;
        let address = self.addresses[self.top % DEPTH];
        self.top = self.top.wrapping_sub(1);
        Some(address)
    }

    pub(super) fn clear(&mut self) {
        self.depth = 0;
    }
}
