//! Both of Rust's manglings, without hashes.

use std::fmt::Write;

use super::{Bounded, before_first_dot};

pub(super) fn demangle(name: &str) -> Option<String> {
    let mangled = if name.starts_with("_R") { before_first_dot(name) } else { legacy(name)? };
    let mut output = Bounded::default();
    write!(output, "{:#}", rustc_demangle::try_demangle(mangled).ok()?).ok()?;
    Some(output.0)
}

/// The legacy scheme is C++'s, told apart by the hash at its end. It uses dots itself.
fn legacy(name: &str) -> Option<&str> {
    let (_, last) = name.strip_prefix("_ZN")?.rsplit_once("17h")?;
    let (hash, rest) = last.split_at_checked(16)?;
    let suffix = rest.strip_prefix('E')?;
    let is_hash = hash.bytes().all(|byte| byte.is_ascii_hexdigit());
    name.strip_suffix(suffix).filter(|_| is_hash)
}
