//! The things that get mapped: files, the vDSO, generated code and the kernel's parts.

mod file;
mod jit;
mod jvm;
mod map_growth;
mod process;
mod registry;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use tison_binary::{Binary, Missing, Search};
use tison_format::FileIdentity;
use tison_profile::{Module, ModuleKind};

use self::file::{Mapper, Version};
pub use self::jit::Jit;
pub use self::registry::Images;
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
    /// The first process to map it.
    mapper: Option<Mapper>,
    recorded: Arc<Recorded>,
    /// Of the file, when the recorder opened it.
    version: OnceLock<Option<Version>>,
    /// Two programs without build-ids ran from this inode, and no record tells them apart.
    was_rewritten: AtomicBool,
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
    pub(crate) fn short_name(&self) -> String {
        let base = self.path.file_name().unwrap_or(self.path.as_os_str()).to_string_lossy();
        match self.kind {
            ImageKind::Jit { pid, .. } => format!("[JIT] tid {pid}"),
            ImageKind::Kernel { .. } if base.contains("vmlinux") => "[kernel.vmlinux]".into(),
            ImageKind::KernelModule { .. } => module_name(&base).unwrap_or_else(|| base.into()),
            _ => base.into(),
        }
    }

    /// Where its file is, or was.
    pub fn file_path(&self) -> &Path {
        without_deleted(&self.path)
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

    /// Opens the file of a process that is being recorded, and has just mapped it.
    fn witness(&self, mapper: Mapper, mapped_at: Option<SystemTime>, search: &Search) {
        if self.binary.get().is_none() {
            // While the process runs, no other file can have taken over the inode.
            let written_by = mapped_at.filter(|_| !mapper.is_running());
            match file::find(self, Some(mapper), written_by, search) {
                Ok((binary, version)) => {
                    let _ = (self.binary.set(Ok(Arc::new(binary))), self.version.set(version));
                }
                Err(why) if self.build_id.is_none() => drop(self.binary.set(Err(why))),
                // Another process may still lead to it.
                Err(_) => {}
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
