//! Parses `perf script` text: for each sample a header, then a line for each frame, leaf first.

mod frame;
mod header;
mod sample;

use memchr::memrchr;

use self::frame::{is_source_line, starts_with_address};
use self::header::Header;
use self::sample::{Folder, Line};
use crate::builder::Builder;
use crate::chunks::Chunk;
use crate::error::MOST_FRAMES;
use crate::{Error, plain};

/// Whether a line shows that its text is script output, and not folded stacks.
pub(crate) fn is_evident(line: &[u8]) -> bool {
    let has_count = plain::split_count(line).is_some();
    if line.starts_with(b"\t") && starts_with_address(line) {
        return !has_count;
    }
    header_of(line).is_some_and(|header| {
        if has_count {
            header.has_time && !line.contains(&b';')
        } else {
            header.has_time || header.tid.is_some()
        }
    })
}

/// The end of the last blank line, or the start of the last header, whichever is later.
pub(crate) fn boundary(text: &[u8]) -> usize {
    let mut end = plain::boundary(text);
    while end > 0 {
        let start = memrchr(b'\n', &text[..end - 1]).map_or(0, |newline| newline + 1);
        let line = text[start..end].trim_ascii_end();
        if line.is_empty() {
            return end;
        }
        if header_of(line).is_some() {
            return start;
        }
        end = start;
    }
    0
}

fn header_of(line: &[u8]) -> Option<Header<'_>> {
    match line.first()? {
        b'\t' => None,
        // A comment, unless a thread's name starts that way.
        b'#' => Header::parse(line).filter(|header| header.has_time && header.tid.is_some()),
        _ => Header::parse(line),
    }
}

/// One worker's state.
#[derive(Default)]
pub(crate) struct Parser {
    folder: Folder,
}

/// The sample whose lines are being gathered.
#[derive(Default)]
struct Open<'a> {
    header: Option<(u64, Header<'a>)>,
    /// A line that is a header if frames follow it.
    candidate: Option<Line<'a>>,
    frames: Vec<Line<'a>>,
}

impl Parser {
    pub fn parse(&mut self, chunk: &Chunk, builder: &mut Builder) -> Result<(), Error> {
        let mut open = Open::default();
        for (number, text) in chunk.lines() {
            let line = Line { number, text, inlined: false };
            let in_sample = open.header.is_some() || !open.frames.is_empty();
            if text.starts_with(b"\t") {
                open.frames.push(line);
            } else if text.is_empty() {
                self.close(&mut open, builder);
            } else if let Some(header) = header_of(text) {
                self.close(&mut open, builder);
                open.header = Some((number, header));
            } else if text.starts_with(b"#") || text.starts_with(b"PERF_RECORD_") {
            } else if in_sample && is_source_line(text) {
                if let Some(frame) = open.frames.last_mut() {
                    frame.inlined = text.ends_with(b" (inlined)");
                }
            } else if (in_sample || open.candidate.is_some() && text.starts_with(b" "))
                && starts_with_address(text)
            {
                open.frames.push(line);
            } else if in_sample && text.starts_with(b" ") {
                // Registers, branches and other fields that perf prints after the stack.
            } else if in_sample {
                builder.skip(number, text);
            } else {
                self.close(&mut open, builder);
                open.candidate = Some(line);
            }
            if open.frames.len() > MOST_FRAMES {
                return Err(Error::TooDeep { line: open.frames[0].number });
            }
        }
        self.close(&mut open, builder);
        Ok(())
    }

    fn close(&mut self, open: &mut Open, builder: &mut Builder) {
        let has_frames = || open.frames.iter().any(|line| starts_with_address(line.text));
        match (open.header.take(), open.candidate.take()) {
            (Some((_, header)), _) if header.is_side_band() => {}
            (Some((number, header)), _) => self.folder.add(number, &header, &open.frames, builder),
            (None, candidate) if has_frames() => {
                let header = candidate.map(|line| Header::bare(line.text)).unwrap_or_default();
                self.folder.add(open.frames[0].number, &header, &open.frames, builder);
            }
            (None, candidate) => {
                for line in candidate.iter().chain(&open.frames) {
                    builder.skip(line.number, line.text);
                }
            }
        }
        open.frames.clear();
    }
}
