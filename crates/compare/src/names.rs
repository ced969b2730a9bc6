//! Names without the parts that change from build to build.

use tison_profile::ThreadState;

/// What compilers add to a function that they copy, split or rename. A number follows.
const NUMBERED: [&str; 8] =
    ["isra", "constprop", "part", "cold", "lto_priv", "llvm", "__uniq", "specialized"];
const PLAIN: [&str; 2] = ["cold", "localalias"];
const HASH_DIGITS: usize = 16;

/// The name of the function in the source.
pub fn function(mut name: &str) -> String {
    // Thread ids differ from run to run.
    if let Some((state, detail)) = ThreadState::of_frame(name)
        && detail.starts_with(ThreadState::HELD_BY)
    {
        return state.frame("");
    }
    while let Some(shorter) = without_suffix(name).filter(|shorter| !shorter.is_empty()) {
        name = shorter;
    }
    without_crate_hashes(name)
}

/// Whether a symbol is a piece that the rest of its function calls or jumps to.
pub(crate) fn is_piece(name: &str) -> bool {
    name.contains(".part.") || name.contains(".cold")
}

/// Cargo names tests, benchmarks and libraries `NAME-HASH`.
pub(crate) fn module(name: &str) -> String {
    let (stem, rest) = name.split_at(name.find(".so").unwrap_or(name.len()));
    match stem.rsplit_once('-') {
        Some((stem, hash)) if is_hash(hash) => format!("{stem}{rest}"),
        _ => name.to_owned(),
    }
}

fn is_hash(text: &str) -> bool {
    text.len() == HASH_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn without_suffix(name: &str) -> Option<&str> {
    // Demanglers put the suffix in brackets.
    for (open, close) in [(" [clone .", ']'), (" (.", ')')] {
        if let Some((head, suffix)) = name.strip_suffix(close).and_then(|it| it.rsplit_once(open)) {
            let word = suffix.split('.').next().unwrap_or_default();
            return (NUMBERED.contains(&word) || PLAIN.contains(&word)).then_some(head);
        }
    }
    if let Some((head, _)) = name.rsplit_once("::h").filter(|(_, hash)| is_hash(hash)) {
        return Some(head);
    }
    let (head, last) = name.rsplit_once('.')?;
    if PLAIN.contains(&last) {
        return Some(head);
    }
    let (head, word) = head.rsplit_once('.')?;
    let is_number = !last.is_empty() && last.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_number && NUMBERED.contains(&word)).then_some(head)
}

/// Rust's newer mangling can be spelled `core[9f3a1c2b4d5e6f70]::fmt::write`.
fn without_crate_hashes(name: &str) -> String {
    let mut parts = name.split('[');
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let is_crate_hash = |text: &str| text.len() >= 8 && u64::from_str_radix(text, 16).is_ok();
        match part.split_once("]::").filter(|(hash, _)| is_crate_hash(hash)) {
            Some((_, rest)) => plain.extend(["::", rest]),
            None => plain.extend(["[", part]),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_build_adds_is_removed() {
        for (built, source) in [
            ("solve.isra.0", "solve"),
            ("solve.constprop.3.isra.12.cold", "solve"),
            ("solve.part.0.lto_priv.1", "solve"),
            ("solve.cold.17", "solve"),
            ("ns::f(int) [clone .isra.0] [clone .cold]", "ns::f(int)"),
            ("ns::f(int) (.llvm.8812)", "ns::f(int)"),
            ("app::run::h0123456789abcdef.llvm.1234567890", "app::run"),
            (
                "<[u8] as core[9f3a1c2b4d5e6f70]::fmt::Debug>::fmt",
                "<[u8] as core::fmt::Debug>::fmt",
            ),
        ] {
            assert_eq!(function(built), source);
        }
        assert_eq!(module("libstd-0123456789abcdef.so"), "libstd.so");
        assert_eq!(module("my-app-0123456789abcdef"), "my-app");
    }

    #[test]
    fn what_tells_functions_apart_is_kept() {
        let names = ["main._omp_fn.1", "f() [clone ._omp_fn.0]", "main.part", "main.func1.2"];
        for name in names.into_iter().chain(["a::hash", ".cold", "[unknown]", "T[abc]::f"]) {
            assert_eq!(function(name), name);
        }
        assert_eq!(module("app-old"), "app-old");
    }
}
