//! OCaml's `camlModule__name_12`, which is `camlModule.name_12` from version 5.1 on.

/// The number stays, as in perf: it is all that tells anonymous functions apart.
pub(super) fn demangle(name: &str) -> Option<String> {
    let path = name.strip_prefix("caml")?;
    if !path.starts_with(|first: char| first.is_ascii_uppercase()) {
        return None;
    }
    let path = path.replace("__", ".");
    // A C stub may have the prefix too, but is in no module.
    if !path.contains('.') {
        return None;
    }
    let mut parts = path.split('$');
    let mut bytes = Vec::from(parts.next()?);
    for part in parts {
        let (code, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(code, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}
