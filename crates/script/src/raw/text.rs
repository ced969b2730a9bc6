//! Small conversions that several layouts share.

use std::fmt;

use tison_format::{Cursor, Malformed};
use tison_profile::printable;

/// C's `%#x`, which leaves the prefix off zero.
pub(crate) struct Hex(pub u64);

impl fmt::Display for Hex {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.0 == 0 { out.write_str("0") } else { write!(out, "{:#x}", self.0) }
    }
}

/// A name from a recording.
pub(crate) fn name(bytes: impl AsRef<[u8]>) -> String {
    printable(&String::from_utf8_lossy(bytes.as_ref())).into_owned()
}

/// The numbers of the bits that are set, lowest first.
pub(crate) fn set_bits(bits: u64) -> impl Iterator<Item = usize> {
    (0..64).filter(move |bit| bits >> bit & 1 != 0)
}

/// The next string of a feature section.
pub(crate) fn string(section: &mut Cursor) -> Result<String, Malformed> {
    section.string().map(name)
}

/// A number of bytes in the largest unit that it fills, rounded down: `4K`, `24G`.
pub(crate) fn size(bytes: u64) -> String {
    let step = bytes.max(1).ilog(1024).min(3) as usize;
    format!("{}{}", bytes >> (10 * step), ["B", "K", "M", "G"][step])
}
