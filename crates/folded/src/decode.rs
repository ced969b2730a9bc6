//! Names in text, which may be any bytes.

use std::borrow::Cow;

use tison_profile::printable;

/// Bytes as printable text.
pub(crate) fn text_of(bytes: &[u8]) -> Cow<'_, str> {
    // Nearly every name is plain ASCII, which a loop with no early exit checks fastest.
    if bytes.iter().fold(true, |plain, byte| plain & (b' '..=b'~').contains(byte))
        && let Ok(text) = str::from_utf8(bytes)
    {
        return Cow::Borrowed(text);
    }
    match String::from_utf8_lossy(bytes) {
        Cow::Borrowed(text) => printable(text),
        Cow::Owned(text) => Cow::Owned(printable(&text).into_owned()),
    }
}
