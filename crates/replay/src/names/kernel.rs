//! Names in the kernel and its modules, from kallsyms or a vmlinux file.

use std::fs::{self, File};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use tison_binary::{Binary, Symbolizer};
use tison_profile::Unnamed;

use super::Name;
use super::source::{Environment, named_or};
use crate::host;
use crate::image::{Image, ImageKind, KERNEL};

/// kallsyms gives no sizes. No function is this long, so an address further on is in none.
const LONGEST_FUNCTION: u64 = 1 << 20;

/// The functions in a kallsyms file, sorted by address.
pub(super) struct SymbolTable {
    text: String,
    symbols: Vec<Symbol>,
}

struct Symbol {
    address: u64,
    /// Its name, then for a module's symbol a tab and `[module]`.
    label: Range<usize>,
}

impl SymbolTable {
    fn read(path: &Path) -> Option<Arc<Self>> {
        Some(Arc::new(Self::parse(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())))
    }

    fn parse(text: String) -> Self {
        let symbol = |line: &str| {
            let (address, rest) = line.trim_start_matches('\u{feff}').trim().split_once(' ')?;
            let (kind, label) = rest.split_once(' ')?;
            let address = u64::from_str_radix(address, 16).ok().filter(|&address| address != 0)?;
            let start = label.as_ptr().addr() - text.as_ptr().addr();
            let is_code = matches!(kind, "t" | "T" | "w" | "W") && !label.starts_with('$');
            is_code.then_some(Symbol { address, label: start..start + label.len() })
        };
        let mut symbols: Vec<Symbol> = text.lines().filter_map(symbol).collect();
        symbols.sort_by_key(|symbol| symbol.address);
        Self { text, symbols }
    }

    fn label(&self, symbol: &Symbol) -> (&str, Option<&str>) {
        let mut parts = self.text[symbol.label.clone()].split_ascii_whitespace();
        (parts.next().unwrap_or_default(), parts.next())
    }

    fn address_of(&self, name: &str) -> Option<u64> {
        self.symbols
            .iter()
            .find(|symbol| self.label(symbol) == (name, None))
            .map(|symbol| symbol.address)
    }

    /// The name of an address, if it is in `module`. Of several aliases perf takes the last.
    fn name(&self, address: u64, module: Option<&str>) -> Option<Name> {
        let after = self.symbols.partition_point(|symbol| symbol.address <= address);
        let symbol = &self.symbols[after.checked_sub(1)?];
        let (name, owner) = self.label(symbol);
        let offset = address - symbol.address;
        let is_inside = offset < LONGEST_FUNCTION && !matches!(name, "_etext" | "_einittext");
        (is_inside && owner == module).then(|| Name::symbol(name.into(), offset))
    }
}

pub(super) enum KernelNames {
    Table { table: Arc<SymbolTable>, slide: u64, module: Option<String> },
    Vmlinux { symbolizer: Box<Symbolizer>, slide: u64 },
}

impl KernelNames {
    pub fn open(image: &Image, environment: &Environment) -> Result<Self, Unnamed> {
        let ImageKind::Kernel { anchor } = &image.kind else {
            let table = table(image, environment)?;
            return Ok(Self::Table { table, slide: 0, module: Some(image.short_name()) });
        };
        let slide = |address_of: &dyn Fn(&str) -> Option<u64>| match anchor {
            Some((symbol, runtime)) => {
                address_of(symbol).map(|linked| runtime.wrapping_sub(linked))
            }
            None => Some(0),
        };
        if let Some(symbolizer) = vmlinux(image, environment)
            && let Some(slide) = slide(&|name| symbolizer.symbol_address(name))
        {
            return Ok(Self::Vmlinux { symbolizer: Box::new(symbolizer), slide });
        }
        let table = table(image, environment)?;
        let slide = slide(&|name| table.address_of(name)).ok_or(Unnamed::KernelChanged)?;
        Ok(Self::Table { table, slide, module: None })
    }

    pub fn name(&mut self, address: u64, environment: &Environment) -> Name {
        match self {
            Self::Table { table, slide, module } => table
                .name(address.wrapping_sub(*slide), module.as_deref())
                .unwrap_or(Name::missing(Unnamed::Stripped)),
            Self::Vmlinux { symbolizer, slide } => {
                let linked = address.wrapping_sub(*slide);
                named_or(
                    symbolizer.resolve_address(linked, environment.detail()),
                    Unnamed::Stripped,
                )
            }
        }
    }
}

fn vmlinux(image: &Image, environment: &Environment) -> Option<Symbolizer> {
    let path = environment.vmlinux.as_ref()?;
    let binary = Binary::from_file(&File::open(path).ok()?, path).ok()?;
    let ids = image.build_id().zip(binary.build_id());
    ids.is_none_or(|(recorded, found)| host::is_same_build_id(recorded, found)).then(|| {
        Symbolizer::new(Some(Arc::new(binary)), path, image.build_id(), &environment.search)
    })
}

/// The kallsyms of the recorded kernel: the user's copy, perf's copy, or the running kernel's.
fn table(image: &Image, environment: &Environment) -> Result<Arc<SymbolTable>, Unnamed> {
    if let Some(path) = &environment.kallsyms {
        return SymbolTable::read(path).ok_or(Unnamed::FileMissing);
    }
    if environment.search.symfs.is_some() {
        return Err(Unnamed::FileMissing);
    }
    let build_id = image.build_id().filter(|_| matches!(image.kind, ImageKind::Kernel { .. }));
    let is_running = match build_id.zip(host::kernel_build_id()) {
        Some((recorded, running)) => host::is_same_build_id(recorded, &running),
        None => environment.has_local_release,
    };
    let running =
        || environment.local_kernel.get_or_init(|| SymbolTable::read("/proc/kallsyms".as_ref()));
    let cached = || {
        let folder = environment.search.build_id_cache.as_ref()?.join(KERNEL);
        SymbolTable::read(&folder.join(hex::encode(build_id?)).join("kallsyms"))
    };
    let is_readable = |table: &Arc<SymbolTable>| !table.symbols.is_empty();
    let table = is_running.then(running).cloned().flatten().filter(is_readable).or_else(cached);
    table.ok_or(if is_running { Unnamed::KernelRestricted } else { Unnamed::KernelChanged })
}

#[cfg(test)]
mod tests {
    use super::SymbolTable;

    #[test]
    fn an_address_is_named_only_inside_its_own_module() {
        let text = "\u{feff}1000 T first\r\n1010 d data\r\n\r\n1020 t second\r\n1030 T _etext\r\n9000 t probe\t[disk]\r\n";
        let table = SymbolTable::parse(text.into());
        let name = |address, module| {
            table
                .name(address, module)
                .map(|name| (name.frames[0].name.to_string(), name.symbol_offset))
        };
        assert_eq!(name(0x1004, None), Some(("first".into(), 4)));
        assert_eq!(name(0x9008, Some("[disk]")), Some(("probe".into(), 8)));
        assert_eq!([name(0xfff, None), name(0x1031, None), name(0x9008, None)], [None, None, None]);
    }
}
