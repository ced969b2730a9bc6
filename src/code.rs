//! The code and the sources of a profile's functions, for every view that shows them.
//!
//! A profile knows where its code is: [`Code::body`] gives that of one function, and
//! [`tison_replay::bodies`] that of many.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::ensure;
use tison_annotate::{Options, Syntax};
use tison_profile::{Body, Code, NoCode, Piece, Source, SourceChange, StoredSource};
use tison_replay::{Search, SourceFile};

use crate::input::NameArgs;

/// Where source files are, if not where they were compiled.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct SourceArgs {
    /// Put DIR in front of the absolute paths of source files
    #[arg(long, value_name = "DIR")]
    pub prefix: Option<PathBuf>,

    /// With --prefix, first take N folders off the start of those paths
    #[arg(long, value_name = "N", requires = "prefix")]
    pub prefix_strip: Option<usize>,
}

impl SourceArgs {
    /// As in objdump, a relative path stays as it is, and the file's name is never stripped.
    fn place(&self, path: &Path) -> PathBuf {
        let (Some(prefix), Ok(rest)) = (&self.prefix, path.strip_prefix("/")) else {
            return path.into();
        };
        let folders = rest.iter().count().saturating_sub(1);
        let kept = rest.iter().skip(self.prefix_strip.unwrap_or(0).min(folders));
        prefix.join(PathBuf::from_iter(kept))
    }
}

/// How instructions are written.
#[derive(clap::Args, Default)]
pub struct SyntaxArgs {
    /// The syntax of x86-64
    #[arg(short = 'M', long, value_name = "STYLE", default_value = "att", ignore_case = true)]
    disassembler_style: Style,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Style {
    #[default]
    Att,
    Intel,
}

impl SyntaxArgs {
    pub fn options(&self) -> Options {
        let syntax = match self.disassembler_style {
            Style::Att => Syntax::Att,
            Style::Intel => Syntax::Intel,
        };
        Options { syntax }
    }
}

/// Those of languages that compile to machine code, and of what generates their source.
const SOURCE_SUFFIXES: &str = "c h cc cp cpp cxx c++ hh hpp hxx h++ tcc tpp ipp inl inc def i ii m mm \
    cu cuh hip cl ispc s asm f for ftn fpp f77 f90 f95 f03 f08 f18 fypp rs go zig d nim swift ml hs \
    adb ads pas pp cr v jl pyx pxd pxi y yy l ll rl re upc chpl java kt scala cs js mjs ts lua";
/// Further source files are not read.
const SOURCE_BUDGET: usize = 256 << 20;

/// A source file by its module's path and build-id, its own path, and its recorded checksum.
type SourceKey = (String, Vec<u8>, String, Option<u32>);

/// Gives bodies and sources, and reads each source once. Threads can share it.
#[derive(Default)]
pub struct Loader {
    places: SourceArgs,
    search: Search,
    sources: Mutex<HashMap<SourceKey, Option<Arc<Source>>>>,
    bytes_read: AtomicUsize,
}

impl Loader {
    pub fn new(places: &SourceArgs, names: &NameArgs) -> anyhow::Result<Self> {
        if let Some(folder) = &places.prefix {
            ensure!(folder.is_dir(), "--prefix {}: there is no such folder", folder.display());
        }
        Ok(Self { places: places.clone(), search: names.search()?, ..Self::default() })
    }

    /// The code of one piece of a function.
    pub fn body(&self, code: &Code, piece: Piece) -> Result<Body, NoCode> {
        code.body(piece.module, piece.start, &code.functions[piece.function].name)
    }

    /// A file that the spans of `body` name: from the recording, the disk or debuginfod.
    pub fn source(&self, body: &Body, path: &str) -> Option<Arc<Source>> {
        let stored = body.provenance.sources.iter().find(|source| *source.path == *path);
        let checksum = stored.map(|source| source.checksum);
        let key = (body.module.clone(), body.provenance.build_id.clone(), path.into(), checksum);
        let known = || self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(source) = known().get(&key) {
            return source.clone();
        }
        let source = self.text(body, path, stored.map(Arc::as_ref)).map(|(text, change)| {
            let lines = text.lines().map(String::from).collect();
            Arc::new(Source { path: path.into(), lines, change })
        });
        known().entry(key).or_insert(source).clone()
    }

    fn read(&self, path: &Path) -> Option<SourceFile> {
        let has_room = self.bytes_read.load(Ordering::Relaxed) < SOURCE_BUDGET;
        let file = has_room.then(|| SourceFile::read(path))??;
        self.bytes_read.fetch_add(file.text.len(), Ordering::Relaxed);
        Some(file)
    }

    fn text(
        &self,
        body: &Body,
        path: &str,
        stored: Option<&StoredSource>,
    ) -> Option<(String, Option<SourceChange>)> {
        let newer = |is_newer: bool| is_newer.then_some(SourceChange::NewerThanBinary);
        let recorded = stored.and_then(|it| Some((it.text.clone()?, newer(it.was_newer))));
        let found = recorded.or_else(|| {
            let file = self.read(&self.places.place(path.as_ref()))?;
            let change = match stored {
                Some(stored) if stored.checksum == file.checksum() => newer(stored.was_newer),
                _ if body.provenance.is_stored && !is_named_like_source(path.as_ref()) => {
                    return None;
                }
                Some(_) => Some(SourceChange::SinceRecording),
                None => newer(file.is_newer_than(body.provenance.built)),
            };
            Some((file.text, change))
        });
        if let Some((_, None)) = found {
            return found;
        }
        let copy = self.search.fetch_source(body.module.as_ref(), &body.provenance.build_id, path);
        copy.and_then(|copy| Some((self.read(&copy)?.text, None))).or(found)
    }
}

/// A recording from a stranger could name a private key, and have it quoted in a listing.
fn is_named_like_source(path: &Path) -> bool {
    let is_known =
        |suffix| SOURCE_SUFFIXES.split(' ').any(|it| OsStr::eq_ignore_ascii_case(suffix, it));
    // The headers of C++ have no suffix.
    let is_header = || {
        let mut below = path.iter().skip_while(|&part| part != "include").peekable();
        below.peek().is_some() && below.all(|part| part != "..")
    };
    path.extension().map_or_else(is_header, is_known)
}
