//! C++ names, as GNU's demangler and so perf print them: no parameters, and no return type.

use std::cell::Cell;
use std::sync::mpsc;
use std::thread::Builder;
use std::time::Duration;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use super::{Bounded, before_first_dot, cpp_spelling};

/// On some malformed names the parser takes time that doubles with each level of templates, and
/// nothing can stop it. Within these limits that is still a fraction of a second.
const SAFE_SIZE: usize = 1024;
const SAFE_NESTING: u32 = 36;
/// Any other name is read on a thread of its own. A level of templates is about four of nesting.
const MAX_NESTING: u32 = 2048;
const STACK_SIZE: usize = 32 << 20;
const DEADLINE: Duration = Duration::from_secs(2);

pub(super) fn demangle(name: &str) -> Option<String> {
    if !name.starts_with("_Z") {
        return None;
    }
    let mangled = before_first_dot(name).as_bytes();
    let text = if mangled.len() <= SAFE_SIZE { print(mangled, SAFE_NESTING) } else { None };
    text.or_else(|| print_with_deadline(mangled.to_vec())).map(cpp_spelling::as_gnu_spells)
}

/// A thread that misses the deadline is left running.
fn print_with_deadline(mangled: Vec<u8>) -> Option<String> {
    let (sender, receiver) = mpsc::channel();
    let work = move || {
        let retry = || print(&with_plain_signature(&mangled)?, MAX_NESTING);
        _ = sender.send(print(&mangled, MAX_NESTING).or_else(retry));
    };
    Builder::new().stack_size(STACK_SIZE).spawn(work).ok()?;
    receiver.recv_timeout(DEADLINE).ok()?
}

fn print(mangled: &[u8], nesting: u32) -> Option<String> {
    let stand_in = in_ascii(mangled);
    let input = Cell::new(stand_in.as_slice());
    let parsing = ParseOptions::default().recursion_limit(nesting);
    let symbol = Symbol::new_with_options(Swappable(&input), &parsing).ok()?;
    input.set(mangled);

    // Substitutions nest a name deeper than it is written.
    let mut options = DemangleOptions::new().no_return_type().recursion_limit(4 * nesting);
    // GNU keeps the parameters of the function that a thunk leads to.
    if !matches!(mangled, [_, _, b'T' | b'G', ..]) {
        options = options.no_params();
    }
    let mut output = Bounded::default();
    symbol.structured_demangle(&mut output, &options).ok()?;
    Some(output.0)
}

/// Replaces a signature that the parser cannot read, as it often cannot GCC's `enable_if<...>`.
/// It would not be printed anyway.
fn with_plain_signature(mangled: &[u8]) -> Option<Vec<u8>> {
    let stand_in = in_ascii(mangled);
    let parsing = ParseOptions::default().recursion_limit(MAX_NESTING);
    let (_, unread) = Symbol::with_tail_and_options(&stand_in, &parsing).ok()?;
    // Only a compound type can be beyond the parser. `I` would start the name's own arguments.
    let is_type = matches!(unread, [b'0'..=b'9' | b'A'..=b'H' | b'J'..=b'Z', ..]);
    is_type.then(|| [&mangled[..mangled.len() - unread.len()], b"v"].concat())
}

/// The parser takes only ASCII identifiers. It notes their positions and no more, so it can parse
/// this, and print from the real name.
fn in_ascii(mangled: &[u8]) -> Vec<u8> {
    mangled.iter().map(|&byte| if byte.is_ascii() { byte } else { b'$' }).collect()
}

struct Swappable<'a>(&'a Cell<&'a [u8]>);

impl AsRef<[u8]> for Swappable<'_> {
    fn as_ref(&self) -> &[u8] {
        self.0.get()
    }
}
