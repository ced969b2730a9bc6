//! Names as text that cannot steer a terminal or break a line.

use std::borrow::Cow;

/// `name` with each control character spelled out, as in `\x1b`.
pub fn printable(name: &str) -> Cow<'_, str> {
    if !name.contains(char::is_control) {
        return Cow::Borrowed(name);
    }
    let mut text = String::with_capacity(name.len() + 8);
    for character in name.chars() {
        if character.is_control() {
            text.push_str(&format!("\\x{:02x}", u32::from(character)));
        } else {
            text.push(character);
        }
    }
    Cow::Owned(text)
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(super::printable("a\x1b[2J\n\u{9b}é"), r"a\x1b[2J\x0a\x9bé");
    }
}
