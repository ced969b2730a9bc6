//! Linker names to the names in the source.

mod cpp;
mod cpp_spelling;
mod d;
mod fortran;
mod haskell;
mod java;
mod ocaml;
mod rust;

use std::borrow::Cow;
use std::fmt::{self, Write};

/// Substitutions let a short name expand exponentially. Past this size it stays mangled.
const MAX_NAME_SIZE: usize = 64 << 10;

/// Each gives `None` for a name that is not certainly its own. Rust's older names are also C++'s.
const LANGUAGES: [fn(&str) -> Option<String>; 7] = [
    rust::demangle,
    cpp::demangle,
    fortran::demangle,
    d::demangle,
    ocaml::demangle,
    haskell::demangle,
    java::demangle,
];

/// What GCC, LLVM and BOLT append to a function that they copy, split or rename. A number follows.
const NUMBERED_CLONES: [&str; 12] = [
    "__part",
    "__uniq",
    "clone",
    "cold",
    "constprop",
    "isra",
    "llvm",
    "localalias",
    "lto_priv",
    "org",
    "part",
    "specialized",
];
const PLAIN_CLONES: [&str; 3] = ["cold", "localalias", "warm"];

/// The name in the source of the function that a symbol is, or is a clone or a part of. An outlined
/// OpenMP region is labelled. The result is borrowed if the symbol was not mangled.
pub fn demangle(name: &str) -> Cow<'_, str> {
    if name.len() > MAX_NAME_SIZE {
        return name.into();
    }
    if let Some((function, region)) = openmp_region(name) {
        let function = demangle_function(function);
        let space = if region.is_empty() { "" } else { " " };
        return format!("{function} [OpenMP region{space}{region}]").into();
    }
    demangle_function(name)
}

fn demangle_function(name: &str) -> Cow<'_, str> {
    let demangled = LANGUAGES.iter().find_map(|demangle| demangle(name));
    demangled.map_or_else(|| without_clone_suffixes(name).into(), Cow::Owned)
}

/// Splits GCC's `f._omp_fn.3` and Clang's `f.omp_outlined.3` into the function and the number.
fn openmp_region(name: &str) -> Option<(&str, &str)> {
    let (function, rest) = name.split_once("._omp_fn").or(name.split_once(".omp_outlined"))?;
    let number = rest.split('.').nth(1).filter(|number| number.parse::<u32>().is_ok());
    (!function.is_empty()).then_some((function, number.unwrap_or_default()))
}

/// Whether a symbol is a compiler's copy or part of a function.
pub(crate) fn is_clone(name: &str) -> bool {
    without_clone_suffixes(name) != name
}

/// In a name that is not mangled a dot may be the author's, so only known suffixes go.
fn without_clone_suffixes(name: &str) -> &str {
    let mut stem = name;
    while let Some(shorter) = without_clone_suffix(stem) {
        stem = shorter;
    }
    // GCC numbers nested functions, and names an initializer after its source file.
    let (first, rest) = stem.split_once('.').unwrap_or((stem, "0"));
    let is_qualified = !is_number(rest) && !first.starts_with("_GLOBAL__");
    if first.is_empty() || is_qualified { name } else { stem }
}

fn without_clone_suffix(name: &str) -> Option<&str> {
    let (head, last) = name.rsplit_once('.')?;
    if PLAIN_CLONES.contains(&last) {
        return Some(head);
    }
    let (head, word) = head.rsplit_once('.')?;
    (is_number(last) && NUMBERED_CLONES.contains(&word)).then_some(head)
}

/// For manglings that have no dots, so that all from the first one on is a compiler's suffix.
fn before_first_dot(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_NAME_SIZE { Err(fmt::Error) } else { Ok(()) }
    }
}
