//! `mem:ADDRESS[/LENGTH][:ACCESS][:MODIFIERS]`.

use tison_format::Attr;

use crate::Event;
use crate::syntax::number;

const READ: u32 = 1;
const WRITE: u32 = 2;
const EXECUTE: u32 = 4;

/// The event in what follows `mem:`, and its modifiers. An error is the reason.
pub(crate) fn parse(text: &str) -> Result<(Event, &str), &'static str> {
    let (place, rest) = text.split_once(':').unwrap_or((text, ""));
    let (access, modifiers) = match rest.split_once(':').unwrap_or((rest, "")) {
        (access, modifiers) if access.chars().all(|letter| "rwx".contains(letter)) => {
            (access, modifiers)
        }
        _ => ("", rest),
    };
    let bit = |letter, bit| if access.contains(letter) { bit } else { 0 };
    let kind = match bit('r', READ) | bit('w', WRITE) | bit('x', EXECUTE) {
        0 => READ | WRITE,
        kind if kind > EXECUTE => return Err("a breakpoint cannot watch both x and r or w"),
        kind => kind,
    };
    // x86 takes the size of a long for every instruction.
    let usual = if kind == EXECUTE && cfg!(target_arch = "x86_64") { "8" } else { "4" };
    let (address, length) = place.split_once('/').unwrap_or((place, usual));
    let address = number(address).ok_or("a breakpoint needs an address, as in mem:0x404028/8:w")?;
    let length = number(length).filter(|length| (1..=8).contains(length));
    let length = length.ok_or("a breakpoint's length is from 1 to 8 bytes")?;

    let name = format!("mem:{place}{}{access}", if access.is_empty() { "" } else { ":" });
    let mut event = Event::new(name, Attr::TYPE_BREAKPOINT, 0);
    event.attr.bp_type = kind;
    event.attr.config1 = address;
    event.attr.config2 = length;
    Ok((event, modifiers))
}
