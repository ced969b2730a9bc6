//! The things that get mapped: files, the vDSO, generated code and the kernel's parts.

mod embedded;
mod file;
mod jit;
mod jvm;
mod map_growth;
mod memory;
mod process;
mod registry;
mod runtime;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use tison_binary::{Binary, Missing, Search};
use tison_format::{FileIdentity, Mmap, Runtime, RuntimeFunction};
use tison_profile::{Module, ModuleKind};

use self::file::{Mapper, Version};
pub use self::jit::Jit;
pub use self::registry::Images;
use self::runtime::RuntimeNames;
pub use self::runtime::script_identity;
use crate::host::{self, Recorded};

/// perf's name for the kernel's image.
pub const KERNEL: &str = "[kernel.kallsyms]";

/// One thing that can be mapped, however many processes map it.
#[derive(Default)]
pub struct Image {
    /// Counts up from 0 within a replay.
    pub key: u32,
    /// As its mmap record has it.
    pub path: PathBuf,
    /// What it is.
    pub kind: ImageKind,
    /// What its mmap record says of the file.
    pub mapped_as: FileIdentity,
    /// From that record, or else from the trailer or the header's table.
    build_id: Option<Vec<u8>>,
    binary: OnceLock<Result<Arc<Binary>, Missing>>,
    /// For generated code and for a jitdump file, the files of the process.
    pub jit: Option<Arc<Jit>>,
    /// For a runtime's functions.
    pub functions: RuntimeNames,
    /// The first process to map it.
    mapper: Option<Mapper>,
    recorded: Arc<Recorded>,
    /// Of the file, when the recorder opened it.
    version: OnceLock<Option<Version>>,
    /// Two programs without build-ids ran from this inode, and no record tells them apart.
    was_rewritten: AtomicBool,
}

/// What an mmap record should say, where the kernel does not know what the code is.
pub struct Correction {
    path: Vec<u8>,
    identity: FileIdentity,
    file_offset: u64,
}

impl Correction {
    /// `mmap` as it should be.
    pub fn apply<'a>(&'a self, mmap: &Mmap<'a>) -> Mmap<'a> {
        let Self { ref path, ref identity, file_offset } = *self;
        Mmap { path, identity: identity.clone(), file_offset, ..mmap.clone() }
    }
}

/// The kinds of things that get mapped.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum ImageKind {
    /// A program or a library.
    File,
    /// The kernel's code in user space.
    Vdso {
        /// Whether this machine's vDSO may stand in for it when no build-id can tell.
        is_local: bool,
    },
    /// The anonymous executable memory of one process.
    Jit {
        /// The process.
        pid: i32,
        /// The time of its fork record, or 0. Pids recur.
        birth: u64,
    },
    /// The functions of a runtime that are in the source file of its path, or else in none.
    Runtime(Runtime),
    /// Memory with neither a file nor code.
    #[default]
    Anonymous,
    /// The kernel itself.
    Kernel {
        /// A symbol and its runtime address, which give the KASLR slide.
        anchor: Option<(String, u64)>,
    },
    /// A loadable module.
    KernelModule {
        /// Its first address.
        start: u64,
    },
    /// Kernel code that is one function, named by its path: a BPF program, say.
    KernelSymbol {
        /// Its first address.
        start: u64,
    },
}

impl Image {
    /// That of a profile's module, if it has a build-id. The kernel needs an `anchor`.
    pub(crate) fn of_module(module: &Module, anchor: Option<(String, u64)>) -> Option<Self> {
        let kind = match module.kind {
            _ if module.build_id.is_empty() => return None,
            ModuleKind::Library if module.path == "[vdso]" => ImageKind::Vdso { is_local: false },
            ModuleKind::Application | ModuleKind::Library => ImageKind::File,
            ModuleKind::Kernel if module.name.starts_with("[kernel.") => {
                ImageKind::Kernel { anchor }
            }
            ModuleKind::Kernel => ImageKind::KernelModule { start: 0 },
            _ => return None,
        };
        Some(Self {
            path: module.path.clone().into(),
            kind,
            mapped_as: FileIdentity::BuildId(module.build_id.clone()),
            build_id: Some(module.build_id.clone()),
            ..Self::default()
        })
    }

    /// The recorded one.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.build_id.as_deref()
    }

    /// Whether it is any part of the kernel.
    pub fn is_kernel(&self) -> bool {
        use ImageKind::{Kernel, KernelModule, KernelSymbol};
        matches!(self.kind, Kernel { .. } | KernelModule { .. } | KernelSymbol { .. })
    }

    /// As `script` prints it.
    pub fn long_name(&self) -> String {
        let is_bare_module =
            matches!(self.kind, ImageKind::KernelModule { .. }) && self.build_id.is_none();
        if is_bare_module { self.short_name() } else { self.path.to_string_lossy().into() }
    }

    /// As `report` prints it.
    pub fn short_name(&self) -> String {
        let base = self.path.file_name().unwrap_or(self.path.as_os_str()).to_string_lossy();
        match self.kind {
            ImageKind::Jit { pid, .. } => format!("[JIT] tid {pid}"),
            ImageKind::Kernel { .. } if base.contains("vmlinux") => "[kernel.vmlinux]".into(),
            ImageKind::KernelModule { .. } => module_name(&base).unwrap_or_else(|| base.into()),
            ImageKind::Runtime(_) if base == "__init__.py" => {
                let package = self.path.parent().and_then(Path::file_name).unwrap_or_default();
                Path::new(package).join(&*base).to_string_lossy().into()
            }
            _ => base.into(),
        }
    }

    /// Whether it holds interpreted functions, or is named like an interpreter or a virtual machine.
    pub fn is_of_interpreter(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default().as_bytes();
        matches!(self.kind, ImageKind::Runtime(runtime) if runtime != Runtime::State)
            || name == b"libjvm.so"
            || tison_profile::is_named_like_interpreter(name)
    }

    /// For a runtime's image, the function at `offset`.
    pub fn function_at(&self, offset: u64) -> Option<RuntimeFunction<'static>> {
        let ImageKind::Runtime(runtime) = self.kind else { return None };
        let path = self.path.to_string_lossy();
        let file = if path == runtime.label() { "".into() } else { path.into_owned().into() };
        let name = self.functions.name_at(offset)?.to_string().into();
        Some(RuntimeFunction { runtime, name, file })
    }

    /// Where its file is, or was.
    pub fn file_path(&self) -> &Path {
        without_deleted(embedded::split(&self.path).0)
    }

    /// Whether another program has run from its file, with nothing to tell their samples apart.
    pub(crate) fn was_rewritten(&self) -> bool {
        self.was_rewritten.load(Ordering::Relaxed)
    }

    /// The file that was mapped, opened on first use.
    pub fn binary(&self, search: &Search) -> Result<&Arc<Binary>, Missing> {
        if self.was_rewritten() {
            return Err(Missing::Changed);
        }
        self.binary.get_or_init(|| self.open(search).map(Arc::new)).as_ref().map_err(|&why| why)
    }

    /// While recording: the binary inside its file whose code `mmap` has mapped, if that is so.
    pub fn find_embedded(&self, mmap: &Mmap, search: &Search) -> Option<Correction> {
        let offsets = mmap.file_offset..mmap.file_offset.saturating_add(mmap.length);
        let is_candidate =
            self.kind == ImageKind::File && mmap.is_executable() && mmap.file_offset > 0;
        if !is_candidate || self.binary(search).is_ok_and(|binary| binary.has_code_in(offsets)) {
            return None;
        }
        embedded::find(self, mmap)
    }

    /// While recording: its own mapping, if the anonymous memory of `mmap` holds a copy of its code
    /// from `offset` on. This reads the process's memory.
    pub fn find_copied(&self, mmap: &Mmap, offset: u64, search: &Search) -> Option<Correction> {
        memory::find_original(mmap, self, offset, search)
    }

    fn copy_from(&self, mapper: Mapper, search: &Search) -> Option<Arc<Binary>> {
        let binary = match self.kind {
            ImageKind::Vdso { .. } => memory::copy_vdso(mapper),
            _ => memory::copy_binary(mapper, self.file_path()),
        };
        let is_right = |binary: &Binary| self.build_id().is_none_or(|id| binary.has_build_id(id));
        Some(Arc::new(binary.filter(is_right)?.with_search(search)))
    }

    /// Opens the file of a process that is being recorded, and has just mapped it.
    fn witness(
        &self,
        mapper: Mapper,
        mapped_at: Option<SystemTime>,
        may_read_memory: bool,
        search: &Search,
    ) {
        if self.binary.get().is_none() {
            // While the process runs, no other file can have taken over the inode.
            let written_by = mapped_at.filter(|_| !mapper.is_running());
            match file::find(self, Some(mapper), written_by, search) {
                Ok((binary, version)) => {
                    let _ = (self.binary.set(Ok(Arc::new(binary))), self.version.set(version));
                }
                Err(why) => match may_read_memory.then(|| self.copy_from(mapper, search)).flatten()
                {
                    Some(copy) => drop(self.binary.set(Ok(copy))),
                    None if self.build_id.is_none() => drop(self.binary.set(Err(why))),
                    // Another process may still lead to it.
                    None => {}
                },
            }
        } else if let (None, Some(Some(opened))) = (&self.build_id, self.version.get())
            && file::current_version(self, mapper).is_some_and(|now| now != *opened)
        {
            self.was_rewritten.store(true, Ordering::Relaxed);
        }
    }

    fn open(&self, search: &Search) -> Result<Binary, Missing> {
        match self.kind {
            ImageKind::File => {
                let mapper = self.mapper.filter(|_| self.recorded.is_this_host);
                file::find(self, mapper, self.recorded.ended(search), search)
                    .map(|(binary, _)| binary)
            }
            ImageKind::Vdso { is_local } => {
                let is_right = |vdso: &Binary| match (self.build_id(), vdso.build_id()) {
                    (Some(recorded), Some(_)) => vdso.has_build_id(recorded),
                    _ => is_local,
                };
                let local = host::vdso().filter(|vdso| search.symfs.is_none() && is_right(vdso));
                local.map_or_else(|| search.find_binary(&self.path, self.build_id()), Ok)
            }
            _ => Err(Missing::NotFound),
        }
    }
}

/// `[snd_hda]` for `snd-hda.ko.xz`.
fn module_name(file_name: &str) -> Option<String> {
    let (stem, _compression) = file_name.rsplit_once(".ko")?;
    Some(format!("[{}]", stem.replace('-', "_")))
}

/// The kernel marks the path of a file that has been deleted or replaced.
fn without_deleted(path: &Path) -> &Path {
    let bytes = path.as_os_str().as_bytes();
    Path::new(OsStr::from_bytes(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes)))
}

/// What tells an image from others with its path, in the trailer. It uses only the image's own
/// record, since the header's table of build-ids does not exist yet while it is being recorded.
pub(crate) fn identity(kind: &ImageKind, mapped_as: &FileIdentity) -> Vec<u8> {
    match (kind, mapped_as) {
        (ImageKind::KernelSymbol { start: number } | ImageKind::Jit { birth: number, .. }, _) => {
            number.to_le_bytes().into()
        }
        (_, FileIdentity::None) => Vec::new(),
        (_, FileIdentity::BuildId(id)) => id.clone(),
        (_, &FileIdentity::Inode { major, minor, inode, generation }) => {
            [major.into(), minor.into(), inode, generation].map(u64::to_le_bytes).concat()
        }
    }
}
