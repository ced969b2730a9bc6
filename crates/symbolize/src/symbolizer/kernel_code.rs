//! The kernel's code: from its vmlinux, or from the memory of the running kernel.

use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;
use tison_binary::{Region, code_in_core};
use tison_format::Header;
use tison_profile::{Body, NoCode, Target};

use super::bodies::elf_body;
use super::kallsyms::SymbolTable;
use super::kernel::KernelNames;
use super::source::Environment;
use crate::code::{Guide, outline};
use crate::image::Image;
use crate::options::Options;

const KCORE: &str = "/proc/kcore";

impl KernelNames {
    pub fn body(
        &mut self,
        start: u64,
        name: &str,
        environment: &Environment,
    ) -> Result<Body, NoCode> {
        let body = match self {
            Self::Vmlinux { symbolizer, slide } => {
                let address = start.wrapping_sub(*slide);
                let has_name = symbolizer.function(address).is_some_and(|it| *it.name == *name)
                    || symbolizer.symbol_address(name) == Some(address);
                if !has_name {
                    return Err(NoCode::KernelUnreadable);
                }
                elf_body(symbolizer, address, start, true, Some(*slide)).ok()
            }
            Self::Table { table, slide, module } if is_running(table, environment) => {
                let mut memory = Memory { table, slide: *slide, module: module.as_deref() };
                memory.body(KCORE.as_ref(), start, name)
            }
            Self::Table { .. } => None,
        };
        body.ok_or(NoCode::KernelUnreadable)
    }
}

fn is_running(table: &Arc<SymbolTable>, environment: &Environment) -> bool {
    let running = environment.running_kallsyms.get().and_then(Option::as_ref);
    running.is_some_and(|running| Arc::ptr_eq(running, table))
}

/// Any bytes of the kernel and its modules, for following a trace through them.
pub struct KernelText {
    environment: Environment,
    /// By the key of the image.
    sources: HashMap<u32, Option<KernelNames>>,
}

impl KernelText {
    /// Files are opened on first use.
    pub fn new(header: &Header, options: &Options) -> Self {
        Self { environment: Environment::for_code(header, options), sources: HashMap::default() }
    }

    /// `size` bytes at `offset`, from a vmlinux or from /proc/kcore.
    pub fn read(&mut self, image: &Image, offset: u64, size: usize) -> Option<Vec<u8>> {
        let environment = &self.environment;
        let open = || KernelNames::open(image, false, environment).ok();
        match self.sources.entry(image.key).or_insert_with(open).as_mut()? {
            KernelNames::Vmlinux { symbolizer, slide } => {
                let start = offset.wrapping_sub(*slide);
                let code =
                    symbolizer.code(&Region { name: "".into(), start, size: size as u64 })?;
                environment.warn(
                    "the kernel's code was read from its vmlinux, which lacks the patches that a \
                     kernel applies to itself; the flow is wrong or lost at each of those"
                        .into(),
                );
                Some(code.to_vec())
            }
            KernelNames::Table { table, slide, .. } => {
                let core = is_running(table, environment).then_some(KCORE.as_ref())?;
                Some(code_in_core(core, offset.wrapping_sub(*slide), size)?.1)
            }
        }
    }

    /// What the user should know about the files that were read.
    pub fn warnings(&self) -> Vec<String> {
        self.environment.warnings()
    }
}

/// The running kernel, or one of its modules.
struct Memory<'a> {
    table: &'a SymbolTable,
    slide: u64,
    module: Option<&'a str>,
}

impl Memory<'_> {
    fn body(&mut self, core: &Path, start: u64, name: &str) -> Option<Body> {
        let address = start.wrapping_sub(self.slide);
        let size = self.table.size_of(address, name, self.module)?;
        let (arch, bytes) = code_in_core(core, address, size as usize)?;
        Some(outline(arch, address, start, bytes, self))
    }
}

impl Guide for Memory<'_> {
    fn target(&mut self, address: u64) -> Option<Target> {
        let own = self.table.name(address, self.module);
        let start = own.as_ref().map(|it| (address - it.symbol_offset).wrapping_add(self.slide));
        let mut found = own.or_else(|| self.table.name(address, None))?;
        Some(Target { address, name: found.frames.pop()?.name, offset: found.symbol_offset, start })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KERNEL: u64 = 0xffff_ffff_8100_0000;

    /// A core file whose one segment has `code` at [`KERNEL`].
    fn core(code: &[u8]) -> tempfile::NamedTempFile {
        let size = code.len() as u64;
        let header =
            [0x01_0102_464c_457f, 0, 1 << 32 | 62 << 16 | 4, 0, 64, 0, 56 << 48 | 64 << 32, 1];
        let segment = [7 << 32 | 1, 120, KERNEL, 0, size, size, 0];
        let words = header.into_iter().chain(segment).flat_map(u64::to_le_bytes);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, words.chain(code.iter().copied()).collect::<Vec<_>>()).unwrap();
        file
    }

    #[test]
    fn a_module_s_function_is_read_from_memory_and_calls_into_the_kernel() {
        let symbols = "ffffffff81000000 T schedule\nffffffff81000002 t probe\t[disk]\n\
                       ffffffff81000008 t remove\t[disk]\nffffffff81000040 t last\t[disk]\n";
        let table = SymbolTable::parse(symbols.into());
        let code = [0x90, 0xc3, 0xe8, 0xf9, 0xff, 0xff, 0xff, 0xc3, 0xcc];
        let slide = (KERNEL + 2).wrapping_neg();
        let core = core(&code);
        let mut memory = Memory { table: &table, slide, module: Some("[disk]") };
        let body = memory.body(core.path(), 0, "probe").unwrap();
        assert_eq!((body.address, &body.bytes[..]), (KERNEL + 2, &code[2..8]));
        let schedule = Target { address: KERNEL, name: "schedule".into(), offset: 0, start: None };
        assert_eq!(body.targets, [schedule]);
        assert_eq!(memory.body(core.path(), 0, "remove"), None);
        // It runs past the segment's end.
        assert_eq!(memory.body(core.path(), 6, "remove"), None);
    }
}
