//! The shape of an event list, before any name is looked up.
//!
//! ```text
//! list  = (event | [NAME] "{" event ("," event)* "}" [":" MODIFIERS]) ("," ...)*
//! event = HEAD ["/" [term ("," term)*] "/" [[":"] MODIFIERS]]
//! term  = KEY ["=" (VALUE | "'" TEXT "'")]
//! ```
//!
//! A head keeps its colons, since only a look-up tells `cycles:u` from `sched:sched_switch`.

use crate::Error;

#[derive(Debug, PartialEq)]
pub(crate) struct GroupText<'a> {
    pub members: Vec<EventText<'a>>,
    pub modifiers: &'a str,
    pub has_braces: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct EventText<'a> {
    pub whole: &'a str,
    pub head: &'a str,
    /// What stands between the slashes.
    pub terms: Option<&'a str>,
    /// Only those after the slashes.
    pub modifiers: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Term<'a> {
    pub key: &'a str,
    pub value: Option<&'a str>,
}

pub(crate) fn groups(list: &str) -> Result<Vec<GroupText<'_>>, Error> {
    let mut scanner = Scanner { list, rest: list };
    let mut groups = vec![scanner.group()?];
    while scanner.eat(',') {
        groups.push(scanner.group()?);
    }
    let rest = scanner.rest.trim();
    if rest.is_empty() {
        return Ok(groups);
    }
    Err(Error::invalid(list, format!("`{rest}` is out of place; put a comma between events")))
}

struct Scanner<'a> {
    list: &'a str,
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    fn eat(&mut self, wanted: char) -> bool {
        self.rest.trim_start().strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken.trim()
    }

    fn word(&mut self) -> &'a str {
        self.take(self.rest.find([',', '/', '{', '}']).unwrap_or(self.rest.len()))
    }

    fn modifiers(&mut self) -> &'a str {
        self.eat(':');
        self.word()
    }

    fn group(&mut self) -> Result<GroupText<'a>, Error> {
        let start = self.rest;
        self.word();
        if !self.eat('{') {
            self.rest = start;
            let members = vec![self.event()?];
            return Ok(GroupText { members, modifiers: "", has_braces: false });
        }
        let mut members = vec![self.event()?];
        while self.eat(',') {
            members.push(self.event()?);
        }
        if !self.eat('}') {
            let reason = "a group needs its closing }, and cannot hold another group";
            return Err(Error::invalid(self.list, reason));
        }
        Ok(GroupText { members, modifiers: self.modifiers(), has_braces: true })
    }

    fn event(&mut self) -> Result<EventText<'a>, Error> {
        let start = self.rest;
        let so_far = |rest: &str| start[..start.len() - rest.len()].trim();
        if self.word().is_empty() {
            if self.rest.starts_with('{') {
                return Err(Error::invalid(self.list, "a group cannot hold another group"));
            }
            return Err(Error::Missing(self.list.into()));
        }
        let is_length = matches!(self.rest.as_bytes(), [b'/', b'0'..=b'9', ..]);
        if is_length && breakpoint(so_far(self.rest)).is_some() {
            self.eat('/');
            self.word();
        }
        let head = so_far(self.rest);
        if head.contains(char::is_whitespace) {
            return Err(Error::invalid(head, "it holds a space; put a comma between events"));
        }
        if !self.eat('/') {
            return Ok(EventText { whole: head, head, terms: None, modifiers: "" });
        }
        let end = unquoted(self.rest, '/').next().ok_or_else(|| {
            Error::invalid(start, "its terms need a closing slash, as in cpu/event=0x3c/")
        })?;
        let terms = Some(self.take(end));
        self.eat('/');
        let modifiers = self.modifiers();
        Ok(EventText { whole: so_far(self.rest), head, terms, modifiers })
    }
}

/// What follows `mem:`.
pub(crate) fn breakpoint(head: &str) -> Option<&str> {
    head.split_once(':')
        .filter(|(first, _)| first.eq_ignore_ascii_case("mem"))
        .map(|(_, rest)| rest)
}

/// The positions of `wanted` outside single quotes.
fn unquoted(text: &str, wanted: char) -> impl Iterator<Item = usize> {
    let mut is_quoted = false;
    text.char_indices().filter_map(move |(position, letter)| {
        is_quoted ^= letter == '\'';
        (letter == wanted && !is_quoted).then_some(position)
    })
}

pub(crate) fn terms(text: &str) -> Vec<Term<'_>> {
    let mut start = 0;
    let pieces = unquoted(text, ',').chain([text.len()]).map(|end| {
        let piece = text[start..end].trim();
        start = end + 1;
        piece
    });
    let term = |piece| match str::split_once(piece, '=') {
        Some((key, value)) => {
            Term { key: key.trim(), value: Some(value.trim().trim_matches('\'')) }
        }
        None => Term { key: piece, value: None },
    };
    pieces.filter(|piece| !piece.is_empty()).map(term).collect()
}

/// Decimal, or hexadecimal after `0x`.
pub(crate) fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// The config in `r1a8` or `r0x1a8`.
pub(crate) fn raw_config(name: &str) -> Option<u64> {
    let digits = name.strip_prefix(['r', 'R'])?.to_lowercase();
    u64::from_str_radix(digits.strip_prefix("0x").unwrap_or(&digits), 16).ok()
}
