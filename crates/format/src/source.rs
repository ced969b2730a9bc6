//! Bytes from a file or a stream, a window at a time, so that memory does not follow their size.

use std::fs::File;
use std::hint::black_box;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::MmapOptions;

use crate::{ByteOrder, Error, RawRecord};

const MAPPED_WINDOW: u64 = 4 << 20;
const STREAM_WINDOW: usize = 256 << 10;
const CACHE_LINE: usize = 64;
/// Of a record of this size, only the start is read here.
const LARGE_RECORD: usize = 1024;
const LINES_AHEAD: usize = 64;

/// Something to take ranges of: a file, or bytes in memory.
#[derive(Clone)]
pub(crate) enum Store {
    File(Arc<File>, u64),
    Memory(Bytes),
}

impl Store {
    pub fn from_file(file: File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        Ok(Self::File(Arc::new(file), length))
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::File(_, length) => *length,
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }

    /// `None` when the range runs past the end.
    pub fn get(&self, offset: u64, length: u64) -> io::Result<Option<Bytes>> {
        if offset.checked_add(length).is_none_or(|end| end > self.len()) {
            return Ok(None);
        }
        Ok(Some(match self {
            Self::Memory(bytes) => bytes.slice(offset as usize..(offset + length) as usize),
            Self::File(file, _) => {
                // SAFETY: the mapping is only read, as plain bytes with checked bounds. Recorders
                // append to a recording and rename it; they never shorten it in place.
                #[expect(unsafe_code, reason = "file mapping")]
                let map =
                    unsafe { MmapOptions::new().offset(offset).len(length as usize).map(&**file) };
                Bytes::from_owner(map?)
            }
        }))
    }
}

enum Input {
    /// A store, and the end of the records in it.
    Store(Store, u64),
    Stream(Box<dyn Read + Send>),
}

/// Consecutive records. A window is released when the last record in it is dropped.
pub(crate) struct Source {
    input: Input,
    window: Bytes,
    /// Of the window's first byte.
    offset: u64,
    /// Up to here, the likely starts of records are in the cache.
    fetched: u64,
}

impl Source {
    pub fn from_store(store: Store, range: Range<u64>) -> Self {
        let end = range.end.min(store.len());
        Self::new(Input::Store(store, end), range.start)
    }

    pub fn from_stream(stream: Box<dyn Read + Send>, offset: u64) -> Self {
        Self::new(Input::Stream(stream), offset)
    }

    fn new(input: Input, offset: u64) -> Self {
        Self { input, window: Bytes::new(), offset, fetched: 0 }
    }

    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// After the last record, whether a part of another is left.
    pub fn has_remainder(&self) -> bool {
        !self.window.is_empty()
    }

    #[inline(always)]
    pub fn next(&mut self, order: ByteOrder) -> Result<Option<RawRecord>, Error> {
        loop {
            let offset = self.offset;
            let record = RawRecord::split_from(&mut self.window, order, offset);
            if let Some(record) = record.map_err(|error| error.at(offset))? {
                self.offset += record.bytes.len() as u64;
                if self.offset >= self.fetched {
                    self.fetch_ahead(record.bytes.len());
                }
                return Ok(Some(record));
            }
            let needed =
                RawRecord::length(&self.window, order).map_err(|error| error.at(offset))?;
            self.refill(needed)?;
            if (self.window.len() as u64) < needed {
                return Ok(None);
            }
        }
    }

    /// Each header tells where the next is, so their cache misses would come one after another.
    /// Even steps let them overlap, and samples with stack copies all have one size.
    #[inline(never)]
    fn fetch_ahead(&mut self, size: usize) {
        let step = if size >= LARGE_RECORD { size } else { CACHE_LINE };
        let ahead = &self.window[..self.window.len().min(step.saturating_mul(LINES_AHEAD))];
        black_box(ahead.iter().step_by(step).fold(0, |sum, byte| sum ^ byte));
        self.fetched = self.offset + ahead.len() as u64;
    }

    #[cold]
    fn refill(&mut self, needed: u64) -> io::Result<()> {
        match &mut self.input {
            Input::Store(store, end) => {
                let length = needed.max(MAPPED_WINDOW).min(end.saturating_sub(self.offset));
                self.window = store.get(self.offset, length)?.unwrap_or_default();
            }
            Input::Stream(stream) => {
                let mut buffer = self.window.to_vec();
                stream.take(needed - buffer.len() as u64).read_to_end(&mut buffer)?;
                // One more read takes what has arrived, without waiting for a full window.
                let filled = buffer.len();
                buffer.resize(filled + STREAM_WINDOW, 0);
                let more = match stream.read(&mut buffer[filled..]) {
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
                    outcome => outcome?,
                };
                buffer.truncate(filled + more);
                self.window = buffer.into_boxed_slice().into();
            }
        }
        Ok(())
    }
}
