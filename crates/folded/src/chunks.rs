//! Cuts a stream of text into pieces that can be parsed apart.

use std::io::Read;

use memchr::{memchr, memchr_iter};

use crate::error::{Error, LIMIT_MIB};

/// Small enough to stay in a core's cache between reading and parsing.
pub(crate) const CHUNK_BYTES: usize = 256 << 10;

/// Gives the length of the longest start of a text that holds only whole samples.
pub(crate) type Boundary = fn(&[u8]) -> usize;

/// A stream of text, and the part that was read but not yet handed out.
pub(crate) struct Chunks<R> {
    reader: R,
    boundary: Boundary,
    rest: Vec<u8>,
    next_line: u64,
    ended: bool,
}

/// A piece of the text. Its buffer serves again for the next piece.
#[derive(Default)]
pub(crate) struct Chunk {
    buffer: Vec<u8>,
    length: usize,
    first_line: u64,
}

impl Chunk {
    /// Each line with its number.
    pub fn lines(&self) -> impl Iterator<Item = (u64, &[u8])> {
        (self.first_line..).zip(lines(&self.buffer[..self.length]))
    }
}

/// The lines of a text, without the white space at their ends.
pub(crate) fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = memchr(b'\n', text).map_or(text.len(), |end| end + 1);
        let line;
        (line, text) = text.split_at(length);
        (length > 0).then(|| line.trim_ascii_end())
    })
}

impl<R: Read> Chunks<R> {
    /// `head` is what was already taken from `reader`.
    pub fn new(head: Vec<u8>, reader: R, boundary: Boundary) -> Self {
        Self { reader, boundary, rest: head, next_line: 1, ended: false }
    }

    /// Fills `chunk` with the next piece. Returns false after the last, or after an error.
    pub fn next(&mut self, chunk: &mut Chunk) -> Result<bool, Error> {
        if self.ended {
            return Ok(false);
        }
        self.fill(chunk).inspect_err(|_| self.ended = true)?;
        chunk.first_line = self.next_line;
        self.next_line += memchr_iter(b'\n', &chunk.buffer[..chunk.length]).count() as u64;
        Ok(true)
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<(), Error> {
        let Chunk { buffer, length, .. } = chunk;
        let mut filled = self.rest.len();
        let mut wanted = filled + CHUNK_BYTES;
        buffer.resize(buffer.len().max(wanted), 0);
        buffer[..filled].copy_from_slice(&self.rest);
        loop {
            while filled < wanted && !self.ended {
                let read = self.reader.read(&mut buffer[filled..wanted])?;
                filled += read;
                self.ended = read == 0;
            }
            *length = if self.ended { filled } else { (self.boundary)(&buffer[..filled]) };
            if *length > 0 || self.ended {
                self.rest.clear();
                self.rest.extend_from_slice(&buffer[*length..filled]);
                return Ok(());
            }
            if filled >= LIMIT_MIB << 20 {
                return Err(Error::TooLong { line: self.next_line });
            }
            wanted = (wanted * 2).min(LIMIT_MIB << 20);
            buffer.resize(buffer.len().max(wanted), 0);
        }
    }
}
