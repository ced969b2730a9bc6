//! Names inside SVG.

use std::fmt;

use tison_profile::printable;

/// Text that stays text in an element or an attribute.
pub(crate) struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = printable(self.0);
        let mut written = 0;
        // XML has no way to spell the last two.
        for (at, special) in text.match_indices(['<', '>', '&', '"', '\u{fffe}', '\u{ffff}']) {
            out.write_str(&text[written..at])?;
            out.write_str(match special {
                "<" => "&lt;",
                ">" => "&gt;",
                "&" => "&amp;",
                "\"" => "&quot;",
                _ => "\u{fffd}",
            })?;
            written = at + special.len();
        }
        out.write_str(&text[written..])
    }
}
