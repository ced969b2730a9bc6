//! Tells what kind of text a stream holds, and folds it on several threads.

use std::io::Read;
use std::sync::{Mutex, PoisonError};

use encoding_rs_io::DecodeReaderBytesBuilder;
use rayon::prelude::*;

use crate::builder::Builder;
use crate::chunks::{CHUNK_BYTES, Chunk, Chunks, lines};
use crate::error::LIMIT_MIB;
use crate::{Error, Folded, Options, plain, script};

/// Reading is serial and keeps no more parsers than this busy. Each has tables of its own.
const MAX_WORKERS: usize = 6;

/// Folds `perf script` text, or reads folded text. Memory follows the number of distinct stacks.
pub fn from_text(reader: impl Read + Send, options: &Options) -> Result<Folded, Error> {
    let mut reader =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
    let mut head = Vec::new();
    reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut head)?;
    if !head.contains(&b'\n') && head.trim_ascii_end().contains(&b'\r') {
        return Err(Error::CarriageReturns);
    }
    let is_all = head.len() < CHUNK_BYTES;
    if !is_all && !head.contains(&b'\n') {
        // It takes a whole line to tell one count from two.
        reader
            .by_ref()
            .take(((LIMIT_MIB << 20) - 2 * CHUNK_BYTES) as u64)
            .read_to_end(&mut head)?;
    }
    let whole_lines = if is_all { &head } else { &head[..plain::boundary(&head)] };
    let workers =
        if is_all || options.in_order { 1 } else { rayon::current_num_threads().min(MAX_WORKERS) };

    if lines(whole_lines).take(2000).any(script::is_evident) {
        let chunks = Chunks::new(head, reader, script::boundary);
        return fold(chunks, workers, options, script::Parser::parse);
    }
    if !options.filter.is_everything() || options.event.is_some() {
        return Err(Error::CannotFilter);
    }
    let measure = plain::measure(lines(whole_lines));
    let chunks = Chunks::new(head, reader, plain::boundary);
    fold(chunks, workers, options, |(), chunk, builder| plain::parse(measure, chunk, builder))
}

/// Each worker takes the next chunk when it is free, and their sums are merged at the end.
fn fold<State: Default>(
    chunks: Chunks<impl Read + Send>,
    workers: usize,
    options: &Options,
    parse: impl Fn(&mut State, &Chunk, &mut Builder) -> Result<(), Error> + Sync,
) -> Result<Folded, Error> {
    let chunks = Mutex::new(chunks);
    let next =
        |chunk: &mut Chunk| chunks.lock().unwrap_or_else(PoisonError::into_inner).next(chunk);
    let work = |_| -> Result<Builder, Error> {
        let mut state = State::default();
        let mut builder = Builder::new(options);
        let mut chunk = Chunk::default();
        while next(&mut chunk)? {
            parse(&mut state, &chunk, &mut builder)?;
        }
        Ok(builder)
    };
    let merged = (0..workers).into_par_iter().map(work).try_reduce_with(|a, b| Ok(a.merge(b)));
    merged.unwrap_or_else(|| Ok(Builder::new(options)))?.finish()
}
