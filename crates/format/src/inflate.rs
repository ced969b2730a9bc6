//! The records inside `COMPRESSED` and `COMPRESSED2` records.

use bytes::{Buf, Bytes};
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use crate::cursor::Cursor;
use crate::{ByteOrder, Error, Malformed, RawRecord, kind};

/// Output is made in steps of this size, however much a record expands.
const STEP: usize = 512 << 10;

/// The containers of one file are pieces of one stream, and a record may straddle them.
pub(crate) struct Inflater {
    decoder: Decoder<'static>,
    input: Bytes,
    output: Bytes,
    has_more: bool,
    /// Of the current container.
    offset: u64,
}

impl Inflater {
    pub fn new() -> Result<Self, Error> {
        let (input, output) = Default::default();
        Ok(Self { decoder: Decoder::new()?, input, output, has_more: false, offset: 0 })
    }

    pub fn feed(&mut self, container: &RawRecord, order: ByteOrder) -> Result<(), Error> {
        self.offset = container.offset;
        let mut data = container.body();
        if container.kind == kind::COMPRESSED2 {
            let mut cursor = Cursor::new(data, order);
            let stated = cursor.u64().and_then(|size| cursor.take(size));
            data = stated.map_err(|error| error.at(self.offset))?;
        }
        self.input = container.bytes.slice_ref(data);
        self.has_more = true;
        Ok(())
    }

    /// `None` when it needs the next container.
    pub fn next(&mut self, order: ByteOrder) -> Result<Option<RawRecord>, Error> {
        loop {
            let record = RawRecord::split_from(&mut self.output, order, self.offset);
            let record = record.map_err(|error| error.at(self.offset))?;
            if record.is_some() || !self.has_more {
                return Ok(record);
            }
            self.inflate().map_err(|error| error.at(self.offset))?;
        }
    }

    fn inflate(&mut self) -> Result<(), Malformed> {
        if self.output.len() > STEP {
            return Err(Malformed("a compressed record is too large"));
        }
        let mut buffer = Vec::with_capacity(self.output.len() + STEP);
        buffer.extend_from_slice(&self.output);
        let mut input = InBuffer::around(&self.input);
        let mut output = OutBuffer::around_pos(&mut buffer, self.output.len());
        let outcome = self.decoder.run(&mut input, &mut output);
        outcome.map_err(|_| Malformed("compressed data cannot be decoded"))?;
        let consumed = input.pos();
        self.input.advance(consumed);
        self.has_more = !self.input.is_empty() || buffer.len() == buffer.capacity();
        self.output = buffer.into_boxed_slice().into();
        Ok(())
    }
}
