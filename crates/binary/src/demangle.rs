//! Linker names to the names in the source.

use std::borrow::Cow;
use std::fmt::{self, Write};

use cpp_demangle::{DemangleOptions, ParseOptions};

/// Substitutions let a short name expand exponentially. Past this size it stays mangled.
const MAX_NAME_SIZE: usize = 64 << 10;
/// Real template code nests deeper than the demangler's default allows.
const MAX_NESTING: u32 = 256;

/// Demangles a C++, Rust or Fortran name, without parameters or hashes, and labels outlined
/// OpenMP regions. Any other name comes back as it is.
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
    rust(name).or_else(|| cpp(name)).or_else(|| fortran(name)).map_or(name.into(), Cow::Owned)
}

/// Splits GCC's `f._omp_fn.3` and Clang's `f.omp_outlined.3` into the function and the number.
fn openmp_region(name: &str) -> Option<(&str, &str)> {
    let (function, rest) = name.split_once("._omp_fn").or(name.split_once(".omp_outlined"))?;
    let number = rest.split('.').nth(1).filter(|number| number.parse::<u32>().is_ok());
    (!function.is_empty()).then_some((function, number.unwrap_or_default()))
}

/// Drops what compilers append to the copies and parts of a function, such as `.cold`.
fn without_clone_suffix(name: &str) -> &str {
    name.split('.').next().unwrap_or(name)
}

fn rust(name: &str) -> Option<String> {
    let mangled = if name.starts_with("_R") {
        without_clone_suffix(name)
    } else {
        // The legacy scheme is C++'s, told apart by the hash at its end. It uses dots itself.
        let hash = name.strip_prefix("_ZN").and(name.rfind("17h"))?;
        name.get(..hash + 20).filter(|mangled| mangled.ends_with('E'))?
    };
    let mut output = Bounded::default();
    write!(output, "{:#}", rustc_demangle::try_demangle(mangled).ok()?).ok()?;
    Some(output.0)
}

fn cpp(name: &str) -> Option<String> {
    let mangled = name.starts_with("_Z").then(|| without_clone_suffix(name))?;
    let parsing = ParseOptions::default().recursion_limit(MAX_NESTING);
    let symbol = cpp_demangle::Symbol::new_with_options(mangled, &parsing).ok()?;
    let printing = DemangleOptions::new().no_params().no_return_type().recursion_limit(MAX_NESTING);
    let mut output = Bounded::default();
    symbol.structured_demangle(&mut output, &printing).ok()?;
    Some(as_gnu_spells(output.0))
}

/// Respells a C++ name as GNU's demangler, and so perf, prints it.
fn as_gnu_spells(mut name: String) -> String {
    const SUFFIXES: [(&str, &str); 5] = [
        ("(unsigned int)", "u"),
        ("(long)", "l"),
        ("(unsigned long)", "ul"),
        ("(long long)", "ll"),
        ("(unsigned long long)", "ull"),
    ];
    for qualifier in [" &&", " &", " volatile", " const"] {
        // A conversion operator's type may end the same way.
        if let Some(bare) = name
            .strip_suffix(qualifier)
            .filter(|bare| bare.ends_with("operator()") || !bare.contains("operator "))
        {
            name.truncate(bare.len());
        }
    }
    if !name.contains('<') {
        return name;
    }
    for (cast, suffix) in SUFFIXES {
        let mut from = 0;
        while let Some(found) = name[from..].find(cast) {
            let start = from + found;
            from = start + cast.len();
            let digits = name[from..]
                .bytes()
                .take_while(|&byte| byte.is_ascii_digit() || byte == b'-')
                .count();
            if digits > 0 {
                name.insert_str(from + digits, suffix);
                name.replace_range(start..from, "");
                from = start;
            }
        }
    }
    for stream in ["istream", "ostream", "iostream"] {
        let long = name.strip_prefix("std::basic_").and_then(|rest| rest.strip_prefix(stream));
        let member = long.and_then(|rest| rest.strip_prefix("<char, std::char_traits<char> >::"));
        if let Some(member) = member.filter(|member| !member.contains("basic_")) {
            return format!("std::{stream}::{member}");
        }
    }
    // An empty parameter pack leaves its comma behind.
    name.replace(", >", ">")
}

/// Module procedures of gfortran (`__m_MOD_p`) and Flang (`_QMmPp`). Both fold names to lower case.
fn fortran(name: &str) -> Option<String> {
    let (module, procedure) = match name.strip_prefix("__") {
        Some(rest) => rest.split_once("_MOD_")?,
        None => name.strip_prefix("_QM")?.split_once('P')?,
    };
    let procedure = without_clone_suffix(procedure);
    let is_folded = !module.is_empty() && !module.bytes().any(|byte| byte.is_ascii_uppercase());
    (is_folded && !procedure.is_empty()).then(|| format!("{module}::{procedure}"))
}

#[derive(Default)]
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_NAME_SIZE { Err(fmt::Error) } else { Ok(()) }
    }
}
