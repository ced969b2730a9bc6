//! The code of functions from this machine, found as their names are.

use std::fmt;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use rayon::prelude::*;
use tison_binary::{ElfSymbolizer, FileOffset, Region, SourceFrame};
use tison_format::Header;
use tison_profile::{
    Body, Code, CodeStore, LARGEST_BODY, ModuleId, ModuleKind, NoCode, Piece, Target, Unnamed,
};

use super::source::{Environment, Local, Source};
use super::{Known, Symbolizer};
use crate::code::{Guide, outline};
use crate::image::Image;
use crate::lock::lock;
use crate::options::Options;

/// A module's files, opened when its code is first asked for.
pub(super) struct LocalStore {
    environment: Arc<Environment>,
    source: Mutex<Source>,
}

impl LocalStore {
    pub fn of(image: &Arc<Image>, environment: &Arc<Environment>) -> Arc<dyn CodeStore> {
        let source = Mutex::new(Source::new(Arc::clone(image), environment));
        Arc::new(Self { environment: Arc::clone(environment), source })
    }
}

impl fmt::Debug for LocalStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalStore").finish_non_exhaustive()
    }
}

impl CodeStore for LocalStore {
    fn body(&self, start: u64, name: &str) -> Result<Body, NoCode> {
        let mut source = lock(&self.source);
        source.local(false, &self.environment).body(start, name, true, &self.environment)
    }

    fn stored_starts(&self) -> Option<&[u64]> {
        None
    }
}

/// For a profile that was not read from a recording: lets it find the code that it lacks on this
/// machine. Only a build-id can show that a file is the right one.
pub fn find_code_by_build_id(code: &mut Code, options: &Options) {
    let environment = Arc::new(Environment::for_code(&Header::default(), options));
    let pieces = code.locations.iter().filter_map(|(id, _)| code.piece_of(id));
    let in_kernel = pieces.filter(|piece| code.modules[piece.module].kind == ModuleKind::Kernel);
    let anchors: HashMap<_, _> = in_kernel.map(|piece| (piece.module, piece)).collect();
    for (id, module) in code.modules.iter() {
        let anchor =
            anchors.get(&id).map(|it| (code.functions[it.function].name.clone(), it.start));
        if let Some(image) = Image::of_module(module, anchor) {
            code.stores.add(id, LocalStore::of(&Arc::new(image), &environment));
        }
    }
}

impl Symbolizer {
    /// The length of a piece of a program, if it has code.
    pub(crate) fn size_of(&mut self, piece: Piece) -> Option<u64> {
        let index = self.modules.binary_search_by_key(&piece.module, |known| known.id).ok()?;
        match self.modules[index].source.local(false, &self.environment) {
            Local::Elf(symbolizer, _) if symbolizer.has_binary() => {
                let address = symbolizer.address_of(FileOffset(piece.start))?;
                Some(symbolizer.function(address)?.size)
            }
            Local::Jit(names) => {
                names.size_of(piece.start, &self.code.functions[piece.function].name)
            }
            _ => None,
        }
    }

    /// For each module of the trailer, what `finish` makes of the bodies of its chosen pieces.
    pub(crate) fn map_bodies<T: Send>(
        &mut self,
        chosen: &HashMap<ModuleId, Vec<Piece>>,
        lines: bool,
        finish: impl Fn(Vec<Body>) -> T + Sync,
    ) -> Vec<T> {
        let Self { code, environment, modules, .. } = self;
        let of_module = |Known { id, source, .. }: &mut Known| {
            let body = |piece: &Piece| {
                let name = &code.functions[piece.function].name;
                source.local(false, environment).body(piece.start, name, lines, environment).ok()
            };
            finish(chosen.get(id).into_iter().flatten().filter_map(body).collect())
        };
        modules.par_iter_mut().with_max_len(1).map(of_module).collect()
    }
}

impl Local {
    fn body(
        &mut self,
        start: u64,
        name: &str,
        lines: bool,
        environment: &Environment,
    ) -> Result<Body, NoCode> {
        match self {
            Self::Elf(symbolizer, why) => {
                let address = symbolizer.address_of(FileOffset(start));
                let body = address.map(|address| elf_body(symbolizer, address, start, lines, None));
                body.unwrap_or(Err(NoCode::NoFunction)).map_err(|error| match why {
                    _ if symbolizer.has_binary() => error,
                    Unnamed::FileMissing => NoCode::FileMissing,
                    _ => NoCode::FileChanged,
                })
            }
            Self::Kernel(names) => names.body(start, name, environment),
            Self::Jit(names) => names.body(start, name),
            Self::Nothing(Unnamed::Unmapped) => Err(NoCode::NoFunction),
            Self::OneSymbol(..) | Self::Nothing(_) | Self::NoVmlinux => {
                Err(NoCode::KernelUnreadable)
            }
        }
    }
}

/// The function that starts at `address`, which is the location `start`. In the kernel, `slide`
/// leads from any address to its location.
pub(super) fn elf_body(
    symbolizer: &mut ElfSymbolizer,
    address: u64,
    start: u64,
    lines: bool,
    slide: Option<u64>,
) -> Result<Body, NoCode> {
    let losses = symbolizer.count_losses();
    let function = symbolizer.function(address).filter(|function| function.start == address);
    let function = function.ok_or(NoCode::NoFunction)?;
    let arch = symbolizer.arch().ok_or(NoCode::UnknownArchitecture)?;
    if function.size > LARGEST_BODY {
        return Err(NoCode::TooLarge);
    }
    let bytes = symbolizer.code(&function).ok_or(NoCode::NoFunction)?.to_vec();
    let built = symbolizer.built();
    let mut guide = ElfGuide { symbolizer, function, lines, slide };
    let mut body = outline(arch, address, start, bytes, &mut guide);
    if symbolizer.count_losses() != losses {
        return Err(NoCode::FileChanged);
    }
    body.provenance.built = built;
    Ok(body)
}

struct ElfGuide<'a> {
    symbolizer: &'a mut ElfSymbolizer,
    function: Region,
    lines: bool,
    slide: Option<u64>,
}

impl Guide for ElfGuide<'_> {
    fn frames(&mut self, address: u64, frames: &mut Vec<SourceFrame>) {
        if self.lines {
            self.symbolizer.frames(&self.function, address, frames);
        }
    }

    fn target(&mut self, address: u64) -> Option<Target> {
        let function = self.symbolizer.function(address).filter(|it| it.start <= address);
        let start = function.as_ref().and_then(|function| match self.slide {
            Some(slide) => Some(function.start.wrapping_add(slide)),
            None => Some(self.symbolizer.offset_of(function.start)?.0),
        });
        let region = function.or_else(|| self.symbolizer.variable(address))?;
        Some(Target { address, name: region.name, offset: address - region.start, start })
    }
}
