//! Names as text that cannot steer a terminal, break a line, or run in a spreadsheet.

use std::borrow::Cow;

/// Whether it is a control character, or breaks a line, or reorders its neighbours.
fn steers(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
}

fn spell_out(
    text: &str,
    is_chosen: impl Fn(char) -> bool,
    spell: fn(u32) -> String,
) -> Cow<'_, str> {
    if !text.contains(&is_chosen) {
        return Cow::Borrowed(text);
    }
    let mut spelled = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if is_chosen(character) {
            spelled.push_str(&spell(character.into()));
        } else {
            spelled.push(character);
        }
    }
    Cow::Owned(spelled)
}

/// `name` with each control character spelled out, as in `\x1b` and `\u{202e}`.
pub fn printable(name: &str) -> Cow<'_, str> {
    spell_out(name, steers, |code| match code {
        ..=0xff => format!("\\x{code:02x}"),
        _ => format!("\\u{{{code:x}}}"),
    })
}

/// The same JSON, with escapes for the control characters that JSON allows in a string as they are.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    spell_out(
        json,
        |character| character > ' ' && steers(character),
        |code| format!("\\u{code:04x}"),
    )
}

/// A name as a field of CSV. An apostrophe in front keeps a spreadsheet from taking it for a formula.
pub fn csv_text(name: &str) -> Cow<'_, str> {
    // A spreadsheet strips the quotes from `"=1+1"`.
    if name.trim_start().starts_with(['=', '+', '-', '@', '"']) {
        Cow::Owned(format!("'{name}"))
    } else {
        Cow::Borrowed(name)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(super::printable("a\x1b[2J\n\u{9b}é\u{202e}"), r"a\x1b[2J\x0a\x9bé\u{202e}");
    }
}
