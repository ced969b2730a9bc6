//! The C tokens of a `print fmt`.

const PAIRS: [&str; 9] = ["->", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    Number(u64),
    /// Adjacent literals are joined.
    Text(String),
    Name(&'a str),
    Sign(&'a str),
}

/// `None` when `source` is not C.
pub(super) fn tokenize(source: &str) -> Option<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    let mut rest = source.trim();
    while let Some(first) = rest.chars().next() {
        let word =
            rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len());
        let length = match first {
            '"' | '\'' => {
                let (text, length) = literal(rest, first)?;
                match tokens.last_mut() {
                    _ if first == '\'' => tokens.push(Token::Number(text.chars().next()?.into())),
                    Some(Token::Text(before)) => before.push_str(&text),
                    _ => tokens.push(Token::Text(text)),
                }
                length
            }
            _ if word > 0 => {
                let text = &rest[..word];
                tokens.push(if first.is_ascii_digit() {
                    Token::Number(number(text)?)
                } else {
                    Token::Name(text)
                });
                word
            }
            _ => {
                let is_pair = PAIRS.iter().any(|pair| rest.starts_with(pair));
                let length = if is_pair { 2 } else { first.len_utf8() };
                tokens.push(Token::Sign(&rest[..length]));
                length
            }
        };
        rest = rest[length..].trim_start();
    }
    Some(tokens)
}

fn number(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L']);
    match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => u64::from_str_radix(digits, if digits.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

/// The value of the literal that `source` starts with, and its length there.
fn literal(source: &str, quote: char) -> Option<(String, usize)> {
    let mut text = String::new();
    let mut characters = source.char_indices().skip(1);
    loop {
        text.push(match characters.next()? {
            (index, character) if character == quote => return Some((text, index + 1)),
            (_, '\\') => match characters.next()?.1 {
                'n' => '\n',
                't' => '\t',
                'r' => '\r',
                '0' => '\0',
                other => other,
            },
            (_, character) => character,
        });
    }
}
