//! `%p` and the kernel's extensions of it.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::expression::Expression;
use super::field::{hex_bytes, integer};
use super::value::Scope;

/// What `%p` followed by `extension` prints. `length` is the stated size of a buffer or a bitmap.
pub(super) fn text(
    extension: &str,
    length: usize,
    argument: &Expression,
    scope: &Scope,
) -> Option<String> {
    let bytes = || scope.bytes(argument);
    match extension.as_bytes() {
        [form @ (b'M' | b'm'), options @ ..] => {
            let mut address = *bytes()?.first_chunk::<6>()?;
            if options == b"R" {
                address.reverse();
            }
            let separator = if options == b"F" { "-" } else { ":" };
            Some(hex_bytes(&address, if *form == b'M' { separator } else { "" }))
        }
        [form @ (b'I' | b'i'), b'4', ..] => ipv4(*form, bytes()?),
        [form @ (b'I' | b'i'), b'6', options @ ..] => ipv6(*form, options, bytes()?),
        [form @ (b'I' | b'i'), b'S', options @ ..] => socket(*form, options, bytes()?, scope),
        [b'U', options @ ..] => uuid(options, *bytes()?.first_chunk()?),
        [b'h', options @ ..] => {
            let separator = match options {
                b"C" => ":",
                b"D" => "-",
                b"N" => "",
                _ => " ",
            };
            Some(hex_bytes(bytes()?.get(..length)?, separator))
        }
        b"bl" => scope.bit_list(bytes()?),
        b"b" => scope.bitmask(bytes()?),
        options => {
            let address = scope.number(argument)?;
            let is_code = matches!(options, [b's' | b'f' | b'S' | b'F' | b'B', ..]);
            Some(match is_code.then(|| (scope.symbols)(address)).flatten() {
                Some((name, _)) if options[0].is_ascii_lowercase() => name,
                Some((name, offset)) => format!("{name}+{offset:#x}"),
                None if address == 0 => "(nil)".into(),
                None => format!("{address:#x}"),
            })
        }
    }
}

fn ipv4(form: u8, bytes: &[u8]) -> Option<String> {
    let octets = *bytes.first_chunk::<4>()?;
    Some(match form {
        b'I' => Ipv4Addr::from(octets).to_string(),
        _ => octets.map(|octet| format!("{octet:03}")).join("."),
    })
}

fn ipv6(form: u8, options: &[u8], bytes: &[u8]) -> Option<String> {
    let address = Ipv6Addr::from(*bytes.first_chunk::<16>()?);
    if form == b'I' && options.contains(&b'c') {
        return Some(address.to_string());
    }
    let groups = address.segments().map(|group| format!("{group:04x}"));
    Some(groups.join(if form == b'I' { ":" } else { "" }))
}

/// A `struct sockaddr`. One of another family, as in a field that was never set, prints nothing.
fn socket(form: u8, options: &[u8], bytes: &[u8], scope: &Scope) -> Option<String> {
    const AF_INET: u64 = 2;
    const AF_INET6: u64 = 10;
    let port = u16::from_be_bytes(*bytes.get(2..)?.first_chunk()?);
    let has_port = options.contains(&b'p');
    let address = match integer(&bytes[..2], scope.machine.order)? {
        AF_INET => ipv4(form, &bytes[4..])?,
        AF_INET6 if has_port => format!("[{}]", ipv6(form, options, bytes.get(8..)?)?),
        AF_INET6 => ipv6(form, options, bytes.get(8..)?)?,
        _ => return Some(String::new()),
    };
    Some(if has_port { format!("{address}:{port}") } else { address })
}

fn uuid(options: &[u8], mut bytes: [u8; 16]) -> Option<String> {
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16];
    if options.eq_ignore_ascii_case(b"l") {
        groups[..3].iter().for_each(|group| bytes[group.clone()].reverse());
    }
    let text = groups.map(|group| hex_bytes(&bytes[group], "")).join("-");
    Some(if matches!(options, b"B" | b"L") { text.to_uppercase() } else { text })
}
