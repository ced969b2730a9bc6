//! GHC's `package_Module_name_info`, in which each part is z-encoded.

/// The endings of symbols that are code.
const KINDS: [&str; 5] = ["_con_info", "_con_entry", "_info", "_entry", "_slow"];

pub(super) fn demangle(name: &str) -> Option<String> {
    // A function can itself be called `con`.
    KINDS.iter().find_map(|kind| qualified(name.strip_suffix(kind)?))
}

fn qualified(path: &str) -> Option<String> {
    let (rest, function) = path.rsplit_once('_')?;
    // The program's own modules have no package.
    let (package, module) = rest.split_once('_').unwrap_or(("", rest));
    let package = decode(package)?;
    let module = decode(module)?;
    let function = decode(function)?;
    let is_module = module.split('.').all(|part| part.starts_with(char::is_uppercase));
    // `MPI_File_get_info` has the same shape. It takes an escape that no C name has by chance: a
    // version, a dot between modules, or the mark of a worker or an instance.
    let has_version = package.split('-').skip(1).any(|part| part.starts_with(char::is_numeric));
    let is_generated = ["$w", "$f", "$s"].iter().any(|mark| function.starts_with(mark));
    let is_certain = has_version || module.contains('.') || is_generated;
    (is_module && is_certain && !function.is_empty()).then(|| format!("{module}.{function}"))
}

fn decode(mut rest: &str) -> Option<String> {
    if !rest.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return None;
    }
    let mut text = String::new();
    while let Some(at) = rest.find(['z', 'Z']) {
        text += &rest[..at];
        rest = &rest[at..];
        let size = match rest.as_bytes() {
            [b'z', b'0'..=b'9', ..] => {
                let end = rest.find('U')?;
                text.push(char::from_u32(u32::from_str_radix(&rest[1..end], 16).ok()?)?);
                end + 1
            }
            [b'Z', b'0'..=b'9', ..] => {
                let end = rest.find(['T', 'H'])?;
                let arity: u8 = rest[1..end].parse().ok()?;
                let commas = ",".repeat(arity.saturating_sub(1).into());
                let unboxed = if rest[end..].starts_with('H') { "#" } else { "" };
                text += &format!("({unboxed}{commas}{unboxed})");
                end + 1
            }
            _ => {
                text.push(escaped(rest.get(..2)?)?);
                2
            }
        };
        rest = &rest[size..];
    }
    Some(text + rest)
}

fn escaped(code: &str) -> Option<char> {
    let (letters, meanings) = match code.as_bytes()[0] {
        b'z' => ("abcdeghilmnpqrstuvz", r"&|^$=>#.<-!+'\/*_%z"),
        _ => ("CLMNRZ", ":([])Z"),
    };
    meanings.chars().nth(letters.find(&code[1..])?)
}
