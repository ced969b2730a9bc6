//! A line of a stack: `address symbol+0xoffset (module)`.

use memchr::memmem;

use super::header::first_word;

/// The fields of a line of a stack.
pub(super) struct FrameLine<'a> {
    pub address: &'a [u8],
    pub symbol: &'a [u8],
    /// Empty when it is not given.
    pub module: &'a [u8],
}

/// perf pads an address to 16 columns after a space.
const ADDRESS_COLUMNS: usize = 17;

impl<'a> FrameLine<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let (address, rest) = first_word(line);
        if !is_address(address) {
            return None;
        }
        let (symbol, module) = split_module(rest)?;
        let symbol = match symbol.trim_ascii() {
            // An empty symbol, as opposed to none, is folded to a space by the FlameGraph scripts.
            b"" if symbol == b" " => symbol,
            b"" => crate::names::UNKNOWN.as_bytes(),
            name => without_offset(name),
        };
        Some(Self { address, symbol, module })
    }
}

/// Sets `key` to a line without its address and offset, so that all lines of a symbol share it.
/// Returns false unless the line has perf's own columns. No line equals a key.
pub(super) fn write_key(line: &[u8], key: &mut Vec<u8>) -> bool {
    let Some(([b'\t', address @ .., last], rest)) = line.split_first_chunk::<ADDRESS_COLUMNS>()
    else {
        return false;
    };
    let is_padded = address.iter().fold(true, |valid, &byte| {
        valid & ((byte == b' ') | byte.is_ascii_digit() | (b'a'..=b'f').contains(&byte))
    });
    let has_gap = address
        .iter()
        .zip(&line[2..ADDRESS_COLUMNS])
        .fold(false, |gap, (&a, &b)| gap | (a != b' ') & (b == b' '));
    if !is_padded || has_gap || !last.is_ascii_hexdigit() || !rest.starts_with(b" ") {
        return false;
    }
    key.clear();
    key.push(b'\n');
    let offset = memchr::memrchr_iter(b'+', rest).find(|&at| rest[at..].starts_with(b"+0x"));
    let (name, tail) = rest.split_at(offset.map_or(rest.len(), |at| at + 3));
    let module = &tail[tail.iter().take_while(|byte| byte.is_ascii_hexdigit()).count()..];
    key.extend_from_slice(name);
    key.extend_from_slice(if module.starts_with(b" (") { module } else { tail });
    true
}

/// Whether a line starts like a frame.
pub(super) fn starts_with_address(line: &[u8]) -> bool {
    is_address(first_word(line).0)
}

/// The part of a header's tail that is the frame of a sample without a stack.
pub(super) fn frame_in_header(tail: &[u8]) -> Option<&[u8]> {
    let has_module = tail.ends_with(b")");
    let mut found = (has_module && starts_with_address(tail)).then_some(tail);
    // A data address or a tracepoint's arguments can come first.
    let mut rest = tail;
    while !rest.is_empty() {
        let (word, after) = first_word(rest);
        let is_padded = rest.len() - after.len() >= ADDRESS_COLUMNS;
        let may_be_frame = has_module || found.is_some() || rest.len() == tail.len();
        if is_padded && may_be_frame && is_address(word) {
            found = Some(rest);
        }
        rest = after;
    }
    found
}

/// Whether a line is `  file.c:12` or `  libc.so.6[1f00]`, as `-F+srcline` prints under a frame.
pub(super) fn is_source_line(line: &[u8]) -> bool {
    let line = line.strip_suffix(b" (inlined)").unwrap_or(line);
    let digits = line.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    matches!(line, [b' ', b' ', first, ..] if *first != b' ')
        && (line.ends_with(b"]") || line[..line.len() - digits].ends_with(b":"))
}

fn is_address(word: &[u8]) -> bool {
    let digits = word.strip_prefix(b"0x").unwrap_or(word);
    (1..=16).contains(&digits.len()) && digits.iter().all(u8::is_ascii_hexdigit)
}

/// Both the symbol and the module may hold spaces and parentheses. `None` if the line is cut.
fn split_module(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let last_path = || memmem::rfind(text, b" (/").max(memmem::rfind(text, b" (["));
    let Some(inner) = text.strip_suffix(b")") else {
        let is_cut = last_path().is_some_and(|start| !text[start..].contains(&b')'));
        return (!is_cut).then_some((text, b""));
    };
    let mut depth = 1;
    let opening = memchr::memrchr2_iter(b'(', b')', inner).find(|&at| {
        depth += if inner[at] == b')' { 1 } else { -1 };
        depth == 0
    });
    let space = opening.filter(|&at| inner[..at].ends_with(b" ")).map(|at| at - 1);
    Some(match space.or_else(last_path) {
        Some(space) => (&inner[..space], &inner[space + 2..]),
        None => (text, b""),
    })
}

fn without_offset(symbol: &[u8]) -> &[u8] {
    let digits = symbol.iter().rev().take_while(|byte| byte.is_ascii_hexdigit()).count();
    let name = symbol[..symbol.len() - digits].strip_suffix(b"+0x");
    name.filter(|name| !name.is_empty()).unwrap_or(symbol)
}
