//! Small conversions that several layouts share.

use std::fmt;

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
