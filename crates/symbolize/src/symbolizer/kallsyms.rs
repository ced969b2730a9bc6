//! /proc/kallsyms, or a copy of it.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use tison_proc::KernelSymbol;

use super::Name;
use crate::text::read_text;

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
    /// `None` unless it has addresses, which the kernel hides from most users.
    pub fn read(path: &Path) -> Option<Arc<Self>> {
        let table = Self::parse(File::open(path).and_then(read_text).ok()?);
        (!table.symbols.is_empty()).then(|| Arc::new(table))
    }

    pub fn parse(text: String) -> Self {
        let symbol = |line: &str| {
            let symbol = KernelSymbol::parse(line)?;
            let is_code = symbol.is_text() && !symbol.name.starts_with('$');
            // arm64 counts the marks at the ends of its code as data.
            let is_mark = matches!((symbol.name, symbol.module), ("_text" | "_etext", None));
            if symbol.address == 0 || !(is_code || is_mark) {
                return None;
            }
            let place = |part: &str| part.as_ptr().addr() - text.as_ptr().addr();
            let label = place(symbol.name)..place(line) + line.len();
            Some(Symbol { address: symbol.address, label })
        };
        let mut symbols: Vec<Symbol> = text.split(['\n', '\r']).filter_map(symbol).collect();
        symbols.sort_by_key(|symbol| symbol.address);
        Self { text, symbols }
    }

    fn label(&self, symbol: &Symbol) -> (&str, Option<&str>) {
        let mut parts = self.text[symbol.label.clone()].split_ascii_whitespace();
        (parts.next().unwrap_or_default(), parts.next())
    }

    pub fn address_of(&self, name: &str) -> Option<u64> {
        let found = self.symbols.iter().find(|symbol| self.label(symbol) == (name, None));
        found.map(|symbol| symbol.address)
    }

    /// The address of the first function of `[module]`.
    pub fn start_of(&self, module: &str) -> Option<u64> {
        let found = self.symbols.iter().find(|symbol| self.label(symbol).1 == Some(module));
        found.map(|symbol| symbol.address)
    }

    /// The distance to the next function, if `name` of `module` starts at `address`.
    pub fn size_of(&self, address: u64, name: &str, module: Option<&str>) -> Option<u64> {
        let after = self.symbols.partition_point(|symbol| symbol.address <= address);
        let mut aliases = self.symbols[..after].iter().rev().take_while(|it| it.address == address);
        aliases.find(|alias| self.label(alias) == (name, module))?;
        let next = self.symbols.get(after).filter(|next| self.label(next).1 == module);
        // Nothing tells where a module's last function ends, but the rest of its page is mapped.
        let end = next.map_or((address | 0xfff).checked_add(1), |next| Some(next.address))?;
        Some((end - address).min(LONGEST_FUNCTION))
    }

    /// The name of an address, if it is in `module`. Of several aliases perf takes the last.
    pub fn name(&self, address: u64, module: Option<&str>) -> Option<Name> {
        let after = self.symbols.partition_point(|symbol| symbol.address <= address);
        let symbol = &self.symbols[after.checked_sub(1)?];
        let (name, owner) = self.label(symbol);
        let offset = address - symbol.address;
        let is_inside = offset < LONGEST_FUNCTION && !matches!(name, "_etext" | "_einittext");
        (is_inside && owner == module).then(|| Name::symbol(name.into(), offset))
    }
}

#[cfg(test)]
mod tests {
    use super::SymbolTable;

    #[test]
    fn an_address_is_named_only_inside_its_own_module() {
        let text = "1000 T first\r\n1010 d data\r\n\r\n1020 t second\r\n1030 T _etext\r\n9000 t probe\t[disk]\r\n";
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
