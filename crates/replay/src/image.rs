//! The things that get mapped: files, the vDSO, generated code and the kernel's parts.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use tison_binary::{Binary, Missing, Search};
use tison_format::{BuildId, CpuMode, FileIdentity, Header, Mmap};

use crate::host;

pub(crate) const KERNEL: &str = "[kernel.kallsyms]";
const VDSO: &str = "[vdso]";

/// One thing that can be mapped, however many processes map it.
pub(crate) struct Image {
    /// Counts up from 0 within a replay.
    pub key: u32,
    pub path: PathBuf,
    pub kind: ImageKind,
    /// What its mmap record says of the file.
    pub mapped_as: FileIdentity,
    /// From that record, or else from the header's table.
    build_id: Option<Vec<u8>>,
    binary: OnceLock<Result<Arc<Binary>, Missing>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ImageKind {
    File,
    Vdso {
        /// Whether this machine's vDSO may stand in for it when no build-id can tell.
        is_local: bool,
    },
    /// The anonymous executable memory of one process.
    Jit {
        pid: i32,
    },
    /// Memory with neither a file nor code.
    Anonymous,
    Kernel {
        /// A symbol and its runtime address, which give the KASLR slide.
        anchor: Option<(String, u64)>,
    },
    KernelModule,
    /// Kernel code that is one function, named by its path: a BPF program, say.
    KernelSymbol {
        start: u64,
    },
}

impl Image {
    pub fn build_id(&self) -> Option<&[u8]> {
        self.build_id.as_deref()
    }

    pub fn is_kernel(&self) -> bool {
        use ImageKind::{Kernel, KernelModule, KernelSymbol};
        matches!(self.kind, Kernel { .. } | KernelModule | KernelSymbol { .. })
    }

    /// As `script` prints it.
    pub fn long_name(&self) -> String {
        let is_bare_module = self.kind == ImageKind::KernelModule && self.build_id.is_none();
        if is_bare_module { self.short_name() } else { self.path.to_string_lossy().into() }
    }

    /// As `report` prints it.
    pub fn short_name(&self) -> String {
        let base = self.path.file_name().unwrap_or(self.path.as_os_str()).to_string_lossy();
        match self.kind {
            ImageKind::Jit { pid } => format!("[JIT] tid {pid}"),
            ImageKind::Kernel { .. } if base.contains("vmlinux") => "[kernel.vmlinux]".into(),
            ImageKind::KernelModule => module_name(&base).unwrap_or_else(|| base.into()),
            _ => base.into(),
        }
    }

    /// The file that was mapped, opened on first use.
    pub fn binary(&self, search: &Search) -> Result<&Arc<Binary>, Missing> {
        self.binary.get_or_init(|| self.open(search).map(Arc::new)).as_ref().map_err(|&why| why)
    }

    fn open(&self, search: &Search) -> Result<Binary, Missing> {
        match self.kind {
            ImageKind::File => search.find_binary(&self.path, self.build_id()),
            ImageKind::Vdso { is_local } => {
                let is_right = |vdso: &Binary| match (self.build_id(), vdso.build_id()) {
                    (Some(recorded), Some(local)) => host::is_same_build_id(recorded, local),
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

/// Every image of a replay, each made once.
pub(crate) struct Images {
    known: HashMap<(Vec<u8>, ImageKind, FileIdentity), Arc<Image>>,
    /// From the header, for mappings that carry no build-id of their own.
    build_ids: HashMap<Vec<u8>, Vec<u8>>,
    /// What the header's table calls the kernel: its name in perf's output.
    kernel_path: Option<Vec<u8>>,
    has_local_release: bool,
}

impl Images {
    pub fn new(header: &Header) -> Self {
        let mut images = Self {
            known: HashMap::default(),
            build_ids: HashMap::default(),
            kernel_path: None,
            has_local_release: host::has_recorded_release(header),
        };
        header.features.build_ids().iter().for_each(|entry| images.add_build_id(entry));
        images
    }

    pub fn add_build_id(&mut self, entry: &BuildId) {
        let path = String::from_utf8_lossy(entry.path);
        let is_module = module_name(&path).is_some() || (path.starts_with('[') && path != KERNEL);
        if entry.mode == CpuMode::Kernel && !is_module && !path.starts_with("bpf_") {
            self.kernel_path.get_or_insert_with(|| entry.path.to_vec());
        }
        self.build_ids.insert(entry.path.to_vec(), entry.id.to_vec());
    }

    pub fn user(&mut self, mmap: &Mmap) -> Arc<Image> {
        let is_anonymous =
            ["//anon", "/dev/zero", "/anon_hugepage", "[stack", "/SYSV", "[heap]", "[anon:"]
                .iter()
                .any(|prefix| mmap.path.starts_with(prefix.as_bytes()));
        if is_anonymous && mmap.is_executable() {
            let path = format!("/tmp/perf-{}.map", mmap.pid);
            return self.get(
                path.as_bytes(),
                ImageKind::Jit { pid: mmap.pid },
                &FileIdentity::None,
            );
        }
        let kind = if mmap.path == VDSO.as_bytes() {
            // A process whose vDSO lies below 4 GB is a 32-bit one, with a vDSO of its own.
            ImageKind::Vdso { is_local: self.has_local_release && mmap.start > u32::MAX.into() }
        } else if is_anonymous {
            ImageKind::Anonymous
        } else {
            ImageKind::File
        };
        self.get(mmap.path, kind, &mmap.identity)
    }

    /// `None` for what is neither the kernel nor a module.
    pub fn kernel(&mut self, mmap: &Mmap) -> Option<Arc<Image>> {
        // Some versions of perf leave out the closing bracket.
        if let Some(rest) = mmap.path.strip_prefix(KERNEL.trim_end_matches(']').as_bytes()) {
            let symbol = String::from_utf8_lossy(rest.get(1..).unwrap_or_default()).into_owned();
            let anchor = (mmap.file_offset != 0).then_some((symbol, mmap.file_offset));
            let path = self.kernel_path.clone().unwrap_or_else(|| KERNEL.into());
            return Some(self.get(&path, ImageKind::Kernel { anchor }, &mmap.identity));
        }
        let is_module = matches!(mmap.path.first(), Some(b'/' | b'['));
        is_module.then(|| self.get(mmap.path, ImageKind::KernelModule, &mmap.identity))
    }

    pub fn kernel_symbol(&mut self, name: &[u8], start: u64) -> Arc<Image> {
        self.get(name, ImageKind::KernelSymbol { start }, &FileIdentity::None)
    }

    fn get(&mut self, path: &[u8], kind: ImageKind, identity: &FileIdentity) -> Arc<Image> {
        let key = self.known.len() as u32;
        let entry = self.known.entry((path.to_vec(), kind.clone(), identity.clone()));
        Arc::clone(entry.or_insert_with(|| {
            let build_id = match identity {
                FileIdentity::BuildId(id) => Some(id.clone()),
                _ => self.build_ids.get(path).cloned(),
            };
            let path = Path::new(OsStr::from_bytes(path)).into();
            Arc::new(Image {
                key,
                path,
                kind,
                mapped_as: identity.clone(),
                build_id,
                binary: OnceLock::new(),
            })
        }))
    }
}
