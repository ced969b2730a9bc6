//! JSON that is safe to show on a terminal.

use std::io::{self, Write};

use tison_profile::printable_json;

/// Applies [`printable_json`] to what is written. A write must not end within a character.
pub struct JsonWriter<W>(pub W);

impl<W: Write> Write for JsonWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let is_plain = bytes.iter().all(|&byte| byte < 0x7f);
        if is_plain {
            self.0.write_all(bytes)?;
        } else {
            self.0.write_all(printable_json(&String::from_utf8_lossy(bytes)).as_bytes())?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
