//! Two snapshots of one ring can hold the same bytes.

use memchr::memmem;

use crate::parse::PSB;

/// A buffer in a file is padded with zeros to a multiple of 8 bytes.
const MAX_PADDING: usize = 7;
/// Only made-up data has so many PSBs that are followed by the same packets, and then differ.
const MAX_NEAR_MISSES: usize = 64;
const NEAR_MISS: usize = 64;

/// How many bytes at the start of `later` repeat the end of `earlier`. The rest continues it.
///
/// `None` means that they share no PSB, so that trace may be missing between them.
pub fn overlap(earlier: &[u8], later: &[u8]) -> Option<usize> {
    let padding = leading_zeros(earlier.iter().rev(), MAX_PADDING);
    let earlier = &earlier[..earlier.len() - padding];
    let start = memmem::find(later, &PSB)?;
    let later = &later[start..];
    let shared = memmem::find_iter(earlier, &PSB)
        .map(|psb| &earlier[psb..])
        .filter(|tail| tail.len() <= later.len())
        .filter(|tail| later.starts_with(&tail[..tail.len().min(NEAR_MISS)]))
        .take(MAX_NEAR_MISSES)
        .find(|tail| later.starts_with(tail))?
        .len();
    // Zeros that looked like padding may be the end of a packet.
    Some(start + shared + leading_zeros(later[shared..].iter(), padding))
}

fn leading_zeros<'a>(bytes: impl Iterator<Item = &'a u8>, most: usize) -> usize {
    bytes.take(most).take_while(|&&byte| byte == 0).count()
}
