//! Where one module's names come from: the recording itself, or files on this machine.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use tison_binary::{Detail, FileOffset, Missing, Resolved, Search, Symbolizer};
use tison_format::Header;
use tison_profile::{ModuleKind, Unnamed};

use super::Name;
use super::kernel::{KernelNames, SymbolTable};
use super::stored::{StoredModule, StoredNames};
use crate::image::{Image, ImageKind};
use crate::{Options, host};

/// What all modules share.
pub(super) struct Environment {
    pub symbols: bool,
    inlines: bool,
    lines: bool,
    pub search: Search,
    pub vmlinux: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub has_local_release: bool,
    stored: StoredNames,
    /// The running kernel's symbols.
    pub local_kernel: OnceLock<Option<Arc<SymbolTable>>>,
}

impl Environment {
    pub fn new(header: &Header, options: &Options) -> Self {
        Self {
            symbols: options.symbols,
            inlines: options.inlines,
            lines: options.lines,
            search: options.search.clone(),
            vmlinux: options.vmlinux.clone(),
            kallsyms: options.kallsyms.clone(),
            has_local_release: host::has_recorded_release(header),
            stored: header.trailer.as_ref().map(StoredNames::new).unwrap_or_default(),
            local_kernel: OnceLock::new(),
        }
    }

    pub fn detail(&self) -> Detail {
        match (self.lines, self.inlines) {
            (true, _) => Detail::Lines,
            (false, true) => Detail::Inlines,
            (false, false) => Detail::Symbols,
        }
    }
}

/// The files behind a module, opened when the first name is needed from them.
enum Local {
    Elf(Box<Symbolizer>, Unnamed),
    Kernel(KernelNames),
    OneSymbol(Arc<str>, u64),
    Nothing(Unnamed),
}

/// A module's files on this machine, and the names that they have given so far.
#[derive(Default)]
struct Files {
    local: Option<Local>,
    names: HashMap<u64, Name>,
}

/// The open files of modules, by path and build-id, between one recording and the next.
#[derive(Default)]
pub struct NameCache(HashMap<(PathBuf, Vec<u8>), Files>);

pub(super) struct Source {
    image: Arc<Image>,
    stored: Option<Arc<StoredModule>>,
    files: Files,
}

impl Source {
    pub fn new(image: Arc<Image>, environment: &Environment) -> Self {
        Self { stored: environment.stored.of(&image), image, files: Files::default() }
    }

    /// Swaps its files for the cache's. Only a build-id shows that they are the same module's.
    pub fn trade_files(&mut self, cache: &mut NameCache) {
        if let (ImageKind::File, Some(id)) = (&self.image.kind, self.image.build_id()) {
            let cached = cache.0.entry((self.image.path.clone(), id.to_vec())).or_default();
            std::mem::swap(&mut self.files, cached);
        }
    }

    pub fn image(&self) -> &Image {
        &self.image
    }

    pub fn module_kind(&self, environment: &Environment) -> ModuleKind {
        let is_application = || match &self.stored {
            Some(stored) => stored.is_application,
            None => (self.image.binary(&environment.search)).map_or_else(
                |_| !self.image.short_name().contains(".so"),
                |it| it.is_application(),
            ),
        };
        match self.image.kind {
            _ if self.image.is_kernel() => ModuleKind::Kernel,
            ImageKind::Jit { .. } => ModuleKind::Jit,
            ImageKind::Anonymous => ModuleKind::Unknown,
            ImageKind::File if is_application() => ModuleKind::Application,
            _ => ModuleKind::Library,
        }
    }

    /// The module's build-id while it is being recorded.
    pub fn build_id(&self, environment: &Environment) -> Option<Vec<u8>> {
        match (self.image.build_id(), &self.image.kind) {
            (Some(id), _) => Some(id.to_vec()),
            (None, ImageKind::Kernel { .. }) => host::kernel_build_id(),
            (None, _) => Some(self.image.binary(&environment.search).ok()?.build_id()?.to_vec()),
        }
    }

    pub fn name(&mut self, offset: u64, environment: &Environment) -> Name {
        let stored =
            self.stored.as_ref().and_then(|module| Some((module.get(offset)?, module.has_lines)));
        let mut name = match stored {
            None => self.local_name(offset, environment),
            Some((stored, has_lines)) if has_lines || !self.may_improve(&stored, environment) => {
                stored
            }
            Some((stored, _)) => {
                let local = self.local_name(offset, environment);
                if local.unnamed.is_none() { local } else { stored }
            }
        };
        if !environment.inlines && name.frames.len() > 1 {
            // The symbol keeps the line of the instruction, which is the innermost frame's.
            let symbol = name.frames.pop().map(|frame| frame.name);
            name.frames.truncate(1);
            name.frames[0].name = symbol.unwrap_or_default();
        }
        name
    }

    /// Whether a debug file that came after the recording could say more. Only a build-id can
    /// show that it is the right one.
    fn may_improve(&self, stored: &Name, environment: &Environment) -> bool {
        match self.image.kind {
            ImageKind::Kernel { .. } if environment.vmlinux.is_some() => true,
            ImageKind::File => self.image.build_id().is_some(),
            _ => self.image.is_kernel() && stored.unnamed.is_some(),
        }
    }

    fn local_name(&mut self, offset: u64, environment: &Environment) -> Name {
        match self.files.local.get_or_insert_with(|| Local::open(&self.image, environment)) {
            Local::Elf(symbolizer, why) => {
                let resolve =
                    || named_or(symbolizer.resolve(FileOffset(offset), environment.detail()), *why);
                self.files.names.entry(offset).or_insert_with(resolve).clone()
            }
            Local::Kernel(names) => names.name(offset, environment),
            Local::OneSymbol(name, start) => {
                Name::symbol(name.clone(), offset.wrapping_sub(*start))
            }
            Local::Nothing(why) => Name::missing(*why),
        }
    }
}

impl Local {
    fn open(image: &Image, environment: &Environment) -> Self {
        match image.kind {
            ImageKind::File | ImageKind::Vdso { .. } => {
                let binary = image.binary(&environment.search);
                let why = match binary {
                    Ok(_) => Unnamed::Stripped,
                    Err(Missing::NotFound) => Unnamed::FileMissing,
                    Err(Missing::Changed) => Unnamed::FileChanged,
                };
                let (binary, search) = (binary.ok().cloned(), &environment.search);
                Self::Elf(
                    Box::new(Symbolizer::new(binary, &image.path, image.build_id(), search)),
                    why,
                )
            }
            ImageKind::Kernel { .. } | ImageKind::KernelModule => {
                KernelNames::open(image, environment).map_or_else(Self::Nothing, Self::Kernel)
            }
            ImageKind::KernelSymbol { start } => {
                Self::OneSymbol(image.path.to_string_lossy().into(), start)
            }
            ImageKind::Jit { .. } => Self::Nothing(Unnamed::JitUndescribed),
            ImageKind::Anonymous => Self::Nothing(Unnamed::Unmapped),
        }
    }
}

pub(super) fn named_or(resolved: Option<Resolved>, why: Unnamed) -> Name {
    resolved.map_or(Name::missing(why), |Resolved { frames, symbol_offset, synthetic }| Name {
        frames,
        symbol_offset,
        unnamed: synthetic.then_some(why),
    })
}
