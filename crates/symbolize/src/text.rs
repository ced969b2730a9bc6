//! Text files from anywhere.

use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

/// All of `input`, decoded as its byte-order mark says, or else as UTF-8.
pub(crate) fn read_text(input: impl Read) -> io::Result<String> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    let mut bytes = Vec::new();
    decoder.utf8_passthru(true).strip_bom(true).build(input).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
