//! The code and the sources of a profile's functions, for every view that shows them.
//!
//! A profile knows where its code is: [`Code::body`] gives that of one function, and
//! [`tison_replay::bodies`] that of many.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::ensure;
use tison_annotate::{Options, Syntax};
use tison_format::{Attr, Header};
use tison_profile::{Body, Code, EventId, NoCode, Piece, Profile, Source, SourceChange};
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
    pub fn options(&self, header: Option<&Header>, profile: &Profile) -> Options {
        let syntax = match self.disassembler_style {
            Style::Att => Syntax::Att,
            Style::Intel => Syntax::Intel,
        };
        let imprecise = header.map(|header| imprecise_events(header, profile));
        Options { syntax, imprecise: imprecise.unwrap_or_default() }
    }
}

/// Those that asked for the best precision, with `:P`, and got none.
fn imprecise_events(header: &Header, profile: &Profile) -> Vec<EventId> {
    let exact = [Attr::TYPE_SOFTWARE, Attr::TYPE_TRACEPOINT, Attr::TYPE_BREAKPOINT];
    let coarse = header
        .events()
        .iter()
        .filter(|it| it.attr.precise_ip == 0 && !exact.contains(&it.attr.kind));
    let names: Vec<_> = coarse.map(|event| &event.name).filter(|name| name.contains('P')).collect();
    profile
        .events
        .iter()
        .filter(|(_, event)| names.contains(&&event.name))
        .map(|(id, _)| id)
        .collect()
}

/// A source file by its module's path and build-id, and its own path.
type SourceKey = (String, Vec<u8>, String);

/// Gives bodies and sources, and reads each source once. Threads can share it.
#[derive(Default)]
pub struct Loader {
    places: SourceArgs,
    search: Search,
    sources: Mutex<HashMap<SourceKey, Option<Arc<Source>>>>,
}

impl Loader {
    pub fn new(places: &SourceArgs, names: &NameArgs) -> anyhow::Result<Self> {
        if let Some(folder) = &places.prefix {
            ensure!(folder.is_dir(), "--prefix {}: no such folder", folder.display());
        }
        Ok(Self { places: places.clone(), search: names.search()?, sources: Mutex::default() })
    }

    /// The code of one piece of a function.
    pub fn body(&self, code: &Code, piece: Piece) -> Result<Body, NoCode> {
        code.body(piece.module, piece.start, &code.functions[piece.function].name)
    }

    /// A file that the spans of `body` name: from the recording, the disk or debuginfod.
    pub fn source(&self, body: &Body, path: &str) -> Option<Arc<Source>> {
        let key = (body.module.clone(), body.provenance.build_id.clone(), path.into());
        let known = || self.sources.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(source) = known().get(&key) {
            return source.clone();
        }
        let source = self.text(body, path).map(|(text, change)| {
            let lines = text.lines().map(String::from).collect();
            Arc::new(Source { path: path.into(), lines, change })
        });
        known().entry(key).or_insert(source).clone()
    }

    fn text(&self, body: &Body, path: &str) -> Option<(String, Option<SourceChange>)> {
        let stored = body.provenance.sources.iter().find(|source| *source.path == *path);
        let newer = |is_newer: bool| is_newer.then_some(SourceChange::NewerThanBinary);
        let recorded = stored.and_then(|it| Some((it.text.clone()?, newer(it.was_newer))));
        let found = recorded.or_else(|| {
            let file = SourceFile::read(&self.places.place(path.as_ref()))?;
            let change = match stored {
                Some(stored) if stored.checksum == file.checksum() => newer(stored.was_newer),
                Some(_) => Some(SourceChange::SinceRecording),
                None => newer(file.is_newer_than(body.provenance.built)),
            };
            Some((file.text, change))
        });
        if let Some((_, None)) = found {
            return found;
        }
        let copy = self.search.fetch_source(body.module.as_ref(), &body.provenance.build_id, path);
        copy.and_then(|copy| Some((SourceFile::read(&copy)?.text, None))).or(found)
    }
}
