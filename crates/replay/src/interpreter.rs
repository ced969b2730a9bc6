//! An interpreter or a virtual machine in a running process.

use std::fs;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use tison_binary::unwind::Cursor;
use tison_binary::{Arch, Binary, FileOffset, Search};
use tison_runtimes::{NativeFrame, Python, Role, V8Layout};
use tison_symbolize::{Image, ImageKind, lock};

use crate::machine::AddressSpace;
use crate::space::Mapping;

/// What its reader needs. The numbers are addresses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    Python {
        minor: u8,
        runtime: u64,
    },
    /// A version of Python or of node that cannot be read.
    Unknown,
    JavaScript(V8Layout),
    Java {
        tables: [u64; 2],
    },
}

pub(crate) struct Interpreter {
    pub language: Language,
    image: Arc<Image>,
    binary: Arc<Binary>,
    /// An address in its code.
    anchor: u64,
    /// By offset.
    builtins: Mutex<HashMap<u64, bool>>,
}

impl Interpreter {
    /// The one whose code is in `mapping` of the process `pid`.
    pub fn find(mapping: &Mapping<Arc<Image>>, pid: i32, search: &Search) -> Option<Self> {
        let image = Some(&mapping.image).filter(|image| image.kind == ImageKind::File)?;
        let binary = image.binary(search).ok()?;
        let address_of = |offset: u64| {
            let address = mapping.start.checked_add(offset.checked_sub(mapping.offset)?)?;
            mapping.contains(address).then_some(address)
        };
        let (anchor, language) = if let Some(build) = binary.python() {
            let eval = address_of(build.eval[0].start)?;
            let runtime = eval.wrapping_add(build.runtime_distance);
            let minor = build.minor.filter(|minor| Python::VERSIONS.contains(minor));
            (eval, minor.map_or(Language::Unknown, |minor| Language::Python { minor, runtime }))
        } else if image.file_path().ends_with("libjvm.so") && binary.arch() == Some(Arch::X86_64) {
            let (offset, distances) =
                binary.distances("JNI_CreateJavaVM", ["gHotSpotVMStructs", "gHotSpotVMTypes"])?;
            let anchor = address_of(offset.0)?;
            (anchor, Language::Java { tables: distances.map(|it| anchor.wrapping_add(it)) })
        } else if image.short_name().contains("node")
            && binary.arch() == Some(Arch::X86_64)
            && !describes_own_code(pid)
        {
            let constants = Some(binary.constants("v8dbg_")).filter(|it| !it.is_empty())?;
            (
                mapping.start,
                V8Layout::new(&constants).map_or(Language::Unknown, Language::JavaScript),
            )
        } else {
            return None;
        };
        Some(Self {
            language,
            image: Arc::clone(image),
            binary: Arc::clone(binary),
            anchor,
            builtins: Mutex::default(),
        })
    }

    pub fn name(&self) -> String {
        self.image.short_name()
    }

    pub fn is_in(&self, space: &AddressSpace) -> bool {
        space.find(self.anchor).is_some_and(|mapping| Arc::ptr_eq(&mapping.image, &self.image))
    }

    /// Only V8's builtins lack unwind tables.
    fn is_builtin(&self, offset: u64) -> bool {
        let lacks_table = || self.binary.function_around(FileOffset(offset)).is_none();
        *lock(&self.builtins).entry(offset).or_insert_with(lacks_table)
    }

    /// `None` for a JVM, whose frames need no held reads.
    pub fn frame_at(&self, cursor: &Cursor, space: &AddressSpace) -> Option<NativeFrame> {
        let address = cursor.instruction();
        let own = space.find(address).filter(|mapping| Arc::ptr_eq(&mapping.image, &self.image));
        let offset = own.map(|mapping| mapping.offset_of(address));
        let role = match (self.binary.python(), offset) {
            (Some(python), Some(offset))
                if python.eval.iter().any(|part| part.contains(&offset)) =>
            {
                Role::Eval
            }
            (Some(_), Some(_)) => Role::Interpreter,
            _ if matches!(self.language, Language::Java { .. }) => return None,
            (None, Some(offset)) if self.is_builtin(offset) => Role::Eval,
            (None, None) if is_generated(space, address) => Role::Eval,
            _ => Role::Other,
        };
        Some(NativeFrame { sp: cursor.sp(), role })
    }
}

pub(crate) fn is_generated(space: &AddressSpace, address: u64) -> bool {
    space.find(address).is_some_and(|mapping| matches!(mapping.image.kind, ImageKind::Jit { .. }))
}

/// Whether node was asked for a perf map or a jitdump file, which then names its code.
fn describes_own_code(pid: i32) -> bool {
    let read = |file| fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let variables = read("environ");
    let options =
        variables.split(|&byte| byte == 0).find_map(|it| it.strip_prefix(b"NODE_OPTIONS="));
    let is_flag = |word: &[u8]| word == b"--perf-prof" || word.starts_with(b"--perf-basic-prof");
    [&read("cmdline")[..], options.unwrap_or_default()]
        .iter()
        .any(|text| text.split(|&byte| byte == 0 || byte == b' ').any(is_flag))
}
