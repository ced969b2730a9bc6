//! Address filters: from perf's syntax, with symbols, to the kernel's, with numbers.

use std::fs;
use std::iter::Peekable;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tison_binary::{Binary, ElfSymbolizer, Search};
use tison_proc::KernelSymbol;

const ACTIONS: [&str; 4] = ["filter", "start", "stop", "tracestop"];
const FORM: &str = "write filter, start, stop or tracestop, then START [/ SIZE] [@ FILE], as in \
                    'filter main @ ./app'";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Point<'a> {
    Number(u64),
    Symbol(&'a str, Choice),
}

/// Among symbols of one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Choice {
    Only,
    Global,
    /// From 1, in order of address.
    Nth(usize),
}

#[derive(Debug, PartialEq, Eq)]
struct Filter<'a> {
    action: &'static str,
    start: Point<'a>,
    /// A size, or the last symbol.
    end: Option<Point<'a>>,
    /// `None` for the kernel.
    file: Option<&'a str>,
}

/// The text for the kernel. The processor has room for `most` filters.
pub fn resolve(typed: &str, most: usize, is_cpu_wide: bool) -> Result<String> {
    let resolve = || {
        let filters = parse(typed).context(FORM)?;
        ensure!(filters.len() <= most, "this processor takes at most {most} address filters");
        ensure!(
            !is_cpu_wide || filters.iter().all(|filter| filter.file.is_none()),
            "the kernel filters by file only for a command, -p or -t, and not with -a or -C"
        );
        Ok(filters.iter().map(Filter::for_kernel).collect::<Result<Vec<_>>>()?.join(","))
    };
    resolve().with_context(|| format!("--filter {typed:?}"))
}

/// What is left of the text.
type Letters<'a> = Peekable<std::str::CharIndices<'a>>;

fn parse(text: &str) -> Option<Vec<Filter<'_>>> {
    let letters = &mut text.char_indices().peekable();
    let mut filters = Vec::new();
    while letters.peek().is_some() {
        let typed = word(text, letters, ",")?;
        let action = ACTIONS.into_iter().find(|action| action.eq_ignore_ascii_case(typed))?;
        let start = point(text, letters)?;
        let end = if sign(letters, '/') { Some(point(text, letters)?) } else { None };
        let file = if sign(letters, '@') { Some(word(text, letters, ",")?) } else { None };
        filters.push(Filter { action, start, end, file });
        while sign(letters, ',') {}
    }
    (!filters.is_empty()).then_some(filters)
}

/// Takes any spaces, and `wanted` if it comes next.
fn sign(letters: &mut Letters, wanted: char) -> bool {
    while letters.next_if(|(_, letter)| letter.is_whitespace()).is_some() {}
    letters.next_if(|&(_, letter)| letter == wanted).is_some()
}

/// Up to a space, or one of `ends`.
fn word<'a>(text: &'a str, letters: &mut Letters, ends: &str) -> Option<&'a str> {
    sign(letters, ' ');
    let &(start, _) = letters.peek()?;
    while letters.next_if(|&(_, it)| !it.is_whitespace() && !ends.contains(it)).is_some() {}
    let end = letters.peek().map_or(text.len(), |&(end, _)| end);
    (end > start).then(|| &text[start..end])
}

fn point<'a>(text: &'a str, letters: &mut Letters) -> Option<Point<'a>> {
    let name = word(text, letters, ",/@#")?;
    if name.starts_with(|letter: char| letter.is_ascii_digit()) {
        let (digits, radix) = name.strip_prefix("0x").map_or((name, 10), |digits| (digits, 16));
        return u64::from_str_radix(digits, radix).ok().map(Point::Number);
    }
    let choice = match sign(letters, '#').then(|| word(text, letters, ",/@")) {
        None => Choice::Only,
        Some(Some("0" | "g" | "G")) => Choice::Global,
        Some(number) => Choice::Nth(number?.parse().ok()?),
    };
    Some(Point::Symbol(name, choice))
}

impl Filter<'_> {
    fn for_kernel(&self) -> Result<String> {
        let space = self.file.map_or_else(Space::kernel, |file| Space::file(file.as_ref()))?;
        let first = match self.start {
            Point::Number(address) => address..address,
            Point::Symbol(name, choice) => space.find(name, choice)?,
        };
        let is_range = matches!(self.action, "filter" | "tracestop");
        let size = match self.end {
            Some(Point::Number(size)) => size,
            Some(Point::Symbol(name, choice)) => {
                let end = space.find(name, choice)?.end;
                ensure!(end > first.start, "{name} lies before the start of the range");
                end - first.start
            }
            None if is_range => first.end - first.start,
            None => 0,
        };
        ensure!(size > 0 || !is_range, "the range has no size; add one, as in START / 0x100");
        let size = if size > 0 { format!("/{size:#x}") } else { String::new() };
        let file = match &space {
            Space::File { path, .. } => format!("@{path}"),
            Space::Kernel(_) => String::new(),
        };
        Ok(format!("{} {:#x}{size}{file}", self.action.trim_start_matches("trace"), first.start))
    }
}

/// Where symbols are looked up.
enum Space {
    /// The text of /proc/kallsyms.
    Kernel(String),
    /// Its addresses are offsets in it.
    File { path: String, size: u64, symbols: Box<ElfSymbolizer> },
}

impl Space {
    fn kernel() -> Result<Self> {
        Ok(Self::Kernel(fs::read_to_string("/proc/kallsyms").unwrap_or_default()))
    }

    /// A decoder compares the path with those of mappings, so it is made whole.
    fn file(typed: &Path) -> Result<Self> {
        let path = typed.canonicalize().with_context(|| format!("cannot open {typed:?}"))?;
        let (binary, metadata) =
            Binary::open(&path, &path).with_context(|| format!("{typed:?} is not an ELF file"))?;
        let symbols = ElfSymbolizer::new(Some(Arc::new(binary)), &path, None, &Search::default());
        let path = path.to_str().filter(|path| !path.contains([' ', ',', '\n']));
        let path =
            path.context("the kernel takes no path with a space or a comma; move the file")?;
        Ok(Self::File { path: path.into(), size: metadata.len(), symbols: Box::new(symbols) })
    }

    fn find(&self, name: &str, choice: Choice) -> Result<Range<u64>> {
        let found = match self {
            Self::File { size, .. } if name == "*" => return Ok(0..*size),
            Self::File { symbols, .. } => symbols.functions_named(name),
            Self::Kernel(kallsyms) => kernel_functions(kallsyms, name),
        };
        let chosen = match choice {
            Choice::Only if found.len() > 1 => {
                let count = found.len();
                bail!(
                    "{count} functions are called {name}; choose by address from '{name} #1' to \
                       '{name} #{count}', or '{name} #g' for the global one"
                )
            }
            Choice::Only => found.first(),
            Choice::Global => found.iter().find(|(_, is_global)| *is_global),
            Choice::Nth(number) => found.get(number.wrapping_sub(1)),
        };
        chosen.map(|(range, _)| range.clone()).with_context(|| match self {
            Self::File { path, .. } => format!("{path} has no such function as {name}"),
            Self::Kernel(_) => format!(
                "the kernel shows no address for {name}; for a program's function, add @ FILE"
            ),
        })
    }
}

/// Each ends where the next symbol starts. Addresses that are hidden read as 0.
fn kernel_functions(kallsyms: &str, name: &str) -> Vec<(Range<u64>, bool)> {
    let symbols = kallsyms.lines().filter_map(KernelSymbol::parse);
    let mut symbols: Vec<_> = symbols.filter(|symbol| symbol.address != 0).collect();
    symbols.sort_unstable_by_key(|symbol| (symbol.address, symbol.kind));
    let named = symbols.iter().filter(|symbol| symbol.name == name && symbol.is_text());
    let with_end = |&KernelSymbol { address: start, kind, .. }| {
        let next = symbols.get(symbols.partition_point(|symbol| symbol.address <= start));
        (start..next.map_or(start, |next| next.address), kind == "T")
    };
    named.map(with_end).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_function_ends_at_the_next_address() {
        let kallsyms =
            "30 T read\n10 t read\n10 t alias\n18 d read\n48 t other\t[module]\n0 T read";
        assert_eq!(kernel_functions(kallsyms, "read"), [(0x10..0x18, false), (0x30..0x48, true)]);
    }
}
