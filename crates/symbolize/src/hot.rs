//! Choosing the functions whose code travels, and packing them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;
use tison_format::trailer::{PackedCode, Trailer};
use tison_profile::{Body, Code, LocationId, ModuleId, ModuleKind, Piece, Profile, StoredSource};

use crate::code::{SourceFile, bodies, pack};
use crate::pool::in_own_pool;
use crate::symbolizer::Symbolizer;

/// The machine code that a merged file holds: room for ranks that do different work.
const JOB_BUDGET: usize = 4 << 20;
/// How many bodies of a job are held before it is known whether they fit.
const JOB_BATCH: usize = 256;
/// Further source files of a module are not read.
const SOURCE_BUDGET: usize = 64 << 20;

/// What a recording carries of its program.
#[derive(Clone, Copy, Debug)]
pub struct EmbedOptions {
    /// The most bytes of machine code. The hottest function may pass it.
    pub budget: u64,
    /// Whether it has line tables, and checksums of the source files.
    pub lines: bool,
    /// Whether it has the text of those files.
    pub sources: bool,
    /// Whether it has JIT code, which can hold the program's data.
    pub jit_code: bool,
}

/// The functions that a recording's samples hit, with their files still open.
pub struct HotCode {
    symbolizer: Symbolizer,
    hits: Vec<(LocationId, u64)>,
}

impl Drop for HotCode {
    fn drop(&mut self) {
        self.symbolizer.return_files();
    }
}

/// Their code, ready for the trailer.
#[derive(Default)]
pub struct EmbeddedCode {
    /// How many functions it has.
    pub functions: usize,
    /// How many source files it has the text of.
    pub sources: usize,
    /// For each module of the trailer.
    packs: Vec<Option<PackedCode>>,
}

impl EmbeddedCode {
    /// Moves the code to the trailer that was named with it.
    pub fn add_to(&mut self, trailer: &mut Trailer) {
        let modules = trailer.modules.iter_mut().zip(self.packs.drain(..));
        modules.for_each(|(module, pack)| module.code = pack);
    }
}

impl HotCode {
    /// `hits` has the number of samples at each location of `symbolizer`.
    pub fn new(symbolizer: Symbolizer, hits: Vec<(LocationId, u64)>) -> Self {
        Self { symbolizer, hits }
    }

    /// Reads and packs the hottest functions that fit.
    pub fn pack(mut self, embed: EmbedOptions) -> EmbeddedCode {
        let mut chosen = HashMap::<_, Vec<_>>::default();
        let mut left = embed.budget;
        for piece in hottest(self.symbolizer.code(), self.hits.iter().copied()) {
            if self.symbolizer.code().modules[piece.module].kind == ModuleKind::Jit
                && !embed.jit_code
            {
                continue;
            }
            let size = self.symbolizer.size_of(piece);
            if let Some(size) = size.filter(|&size| size <= left || chosen.is_empty()) {
                left = left.saturating_sub(size);
                chosen.entry(piece.module).or_default().push(piece);
            }
        }
        let finish = |mut bodies: Vec<Body>| {
            let sources = note_sources(&mut bodies, embed.sources);
            (bodies.len(), sources, pack(&bodies))
        };
        let mut embedded = EmbeddedCode::default();
        let work = || self.symbolizer.map_bodies(&chosen, embed.lines, finish);
        let packed = in_own_pool(embed.lines, work).unwrap_or_default();
        for (functions, sources, pack) in packed {
            embedded.functions += functions;
            embedded.sources += sources;
            embedded.packs.push(pack);
        }
        embedded
    }
}

/// The pieces that were hit, the most first. The kernel's code never travels: in memory it is
/// patched with addresses that the kernel hides.
fn hottest(code: &Code, hits: impl Iterator<Item = (LocationId, u64)>) -> Vec<Piece> {
    let mut sums = BTreeMap::<Piece, u64>::new();
    for (location, count) in hits.filter(|&(_, count)| count > 0) {
        let piece = code.piece_of(location);
        if let Some(piece) = piece.filter(|it| code.modules[it.module].kind != ModuleKind::Kernel) {
            let sum = sums.entry(piece).or_default();
            *sum = sum.saturating_add(count);
        }
    }
    let mut pieces = Vec::from_iter(sums);
    pieces.sort_by_key(|&(_, count)| Reverse(count));
    pieces.into_iter().map(|(piece, _)| piece).collect()
}

/// Adds to each body its source files as they are now. Returns how many have their text.
fn note_sources(bodies: &mut [Body], keeps_text: bool) -> usize {
    let mut known = HashMap::default();
    let mut total = 0;
    for body in bodies {
        let frames = body.spans.iter().flat_map(|span| &span.frames);
        let mut paths: Vec<_> = frames.filter_map(|frame| frame.file.as_ref()).collect();
        paths.dedup_by(|first, second| Arc::ptr_eq(first, second));
        for path in BTreeSet::from_iter(paths) {
            let read = || {
                if total >= SOURCE_BUDGET {
                    return None;
                }
                let file = SourceFile::read(path.as_ref().as_ref())?;
                total += file.text.len();
                Some(Arc::new(StoredSource {
                    path: Arc::clone(path),
                    checksum: file.checksum(),
                    was_newer: file.is_newer_than(body.provenance.built),
                    text: keeps_text.then_some(file.text),
                }))
            };
            let source = known.entry(Arc::clone(path)).or_insert_with(read).clone();
            body.provenance.sources.extend(source);
        }
    }
    known.values().flatten().filter(|source| source.text.is_some()).count()
}

/// The code of a job's hottest functions, for its merged file.
pub fn pack_hottest(profile: &Profile) -> BTreeMap<ModuleId, PackedCode> {
    let hits = profile.rows.iter().map(|row| (row.leaf, row.weight.samples));
    let mut pieces = hottest(&profile.code, hits);
    // What its owner left out of the recordings stays out.
    pieces.retain(|piece| {
        profile.code.stores.of(piece.module).any(|store| store.stored_starts().is_some())
    });
    let mut chosen = BTreeMap::<_, Vec<_>>::new();
    let mut total = 0;
    for batch in pieces.chunks(JOB_BATCH) {
        for (piece, body) in batch.iter().zip(bodies(&profile.code, batch)) {
            if let Some(body) = body.ok().filter(|_| total < JOB_BUDGET) {
                total += body.bytes.len();
                chosen.entry(piece.module).or_default().push(body);
            }
        }
        if total >= JOB_BUDGET {
            break;
        }
    }
    chosen.into_par_iter().filter_map(|(module, bodies)| Some((module, pack(&bodies)?))).collect()
}
