//! A `print fmt`: a format string for the kernel's printf, and its arguments.

use std::borrow::Cow;
use std::iter::repeat_n;

use super::expression::{Expression, Parser};
use super::field::{Field, Integer};
use super::pointer;
use super::token::{Token, tokenize};
use super::value::Scope;

/// No field, width or line grows much past this.
pub(super) const LONGEST_TEXT: usize = 1 << 16;
const LONGEST_SOURCE: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(super) struct Template {
    /// Each conversion, after the text that comes before it.
    conversions: Vec<(String, Conversion)>,
    end: String,
}

#[derive(Clone, Debug)]
struct Conversion {
    flags: String,
    width: Option<Expression>,
    precision: Option<Expression>,
    /// Of the integer, in bytes.
    size: usize,
    letter: char,
    /// What follows `%p`.
    extension: String,
    argument: Expression,
}

impl Template {
    pub fn parse(source: &str, fields: &[Field], long_size: usize) -> Option<Self> {
        let tokens = tokenize(Some(source).filter(|source| source.len() < LONGEST_SOURCE)?)?;
        let [Token::Text(format), tokens @ ..] = tokens.as_slice() else { return None };
        let mut arguments = Parser { tokens, fields, long_size }.arguments()?.into_iter();
        let mut template = Self { conversions: Vec::new(), end: String::new() };
        let mut rest = format.trim_end_matches('\n');
        while let Some((text, specification)) = rest.split_once('%') {
            template.end.push_str(text);
            rest = specification;
            if let Some(after) = rest.strip_prefix('%') {
                template.end.push('%');
                rest = after;
                continue;
            }
            let conversion = Conversion::parse(&mut rest, &mut arguments, long_size)?;
            template.conversions.push((std::mem::take(&mut template.end), conversion));
        }
        template.end.push_str(rest);
        Some(template)
    }

    /// `None` leaves a part of the text in `out`.
    pub fn write(&self, scope: &Scope, out: &mut String) -> Option<()> {
        let limit = out.len() + LONGEST_TEXT;
        for (text, conversion) in &self.conversions {
            if out.len() > limit {
                return None;
            }
            out.push_str(text);
            conversion.write(scope, out)?;
        }
        out.push_str(&self.end);
        Some(())
    }
}

fn take_while<'a>(text: &mut &'a str, belongs: impl Fn(char) -> bool) -> &'a str {
    let (head, rest) = text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()));
    *text = rest;
    head
}

impl Conversion {
    /// Takes what follows a `%` off `rest`.
    fn parse(
        rest: &mut &str,
        arguments: &mut impl Iterator<Item = Expression>,
        long_size: usize,
    ) -> Option<Self> {
        let flags = take_while(rest, |c| "-+ #0".contains(c)).to_owned();
        let mut amount =
            |rest: &mut &str| match take_while(rest, |c| c.is_ascii_digit() || c == '*') {
                "*" => arguments.next(),
                digits => digits.parse().ok().map(Expression::Number),
            };
        let width = amount(rest);
        let has_precision = !take_while(rest, |c| c == '.').is_empty();
        let precision = has_precision.then(|| amount(rest).unwrap_or(Expression::Number(0)));
        let size = match take_while(rest, |c| "hlLzZtj".contains(c)) {
            "hh" => 1,
            "h" => 2,
            "" => 4,
            "l" | "z" | "Z" | "t" => long_size,
            _ => 8,
        };
        let letter = rest.chars().next().filter(|&letter| "diuxXocsp".contains(letter))?;
        *rest = &rest[1..];
        let extension = take_while(rest, |c| letter == 'p' && c.is_ascii_alphanumeric()).to_owned();
        Some(Self { flags, width, precision, size, letter, extension, argument: arguments.next()? })
    }

    fn write(&self, scope: &Scope, out: &mut String) -> Option<()> {
        let amount = |amount: &Option<Expression>| match amount {
            Some(amount) => scope.number(amount).map(|value| Some(value as i32)),
            None => Some(None),
        };
        let stated_width = amount(&self.width)?;
        let bounded = |amount: i32| (amount.unsigned_abs() as usize).min(LONGEST_TEXT);
        let mut width = stated_width.map_or(0, bounded);
        let precision = amount(&self.precision)?.filter(|&amount| amount >= 0).map(bounded);
        let is_left = self.flags.contains('-') || stated_width.is_some_and(i32::is_negative);
        let text: Cow<str> = match self.letter {
            's' => match (scope.text(&self.argument)?, precision) {
                (text, Some(most)) => text[..text.floor_char_boundary(most)].to_owned().into(),
                (text, None) => text,
            },
            'c' => char::from(scope.number(&self.argument)? as u8).to_string().into(),
            'p' => {
                // For buffers and bitmaps, the width is their length.
                let is_buffer = self.extension.starts_with(['h', 'b']);
                let length = if is_buffer { std::mem::take(&mut width) } else { 0 };
                pointer::text(&self.extension, length, &self.argument, scope)?.into()
            }
            _ => self.integer(scope, if is_left { 0 } else { width }, precision)?.into(),
        };
        let padding = width.saturating_sub(text.len());
        out.extend(repeat_n(' ', if is_left { 0 } else { padding }));
        out.push_str(&text);
        out.extend(repeat_n(' ', if is_left { padding } else { 0 }));
        Some(())
    }

    fn integer(&self, scope: &Scope, width: usize, precision: Option<usize>) -> Option<String> {
        let has = |flag| self.flags.contains(flag);
        let is_signed = matches!(self.letter, 'd' | 'i');
        let value =
            if is_signed { scope.signed(&self.argument) } else { scope.number(&self.argument) };
        let value = Integer { size: self.size, is_signed }.convert(value?);
        let marked = |prefix| if has('#') && value != 0 { prefix } else { "" };
        let (prefix, digits) = match self.letter {
            'x' => (marked("0x"), format!("{value:x}")),
            'X' => (marked("0X"), format!("{value:X}")),
            'o' => (marked("0"), format!("{value:o}")),
            'u' => ("", value.to_string()),
            _ if (value as i64) < 0 => ("-", value.wrapping_neg().to_string()),
            _ if has('+') => ("+", value.to_string()),
            _ => (if has(' ') { " " } else { "" }, value.to_string()),
        };
        let filled = if has('0') { width.saturating_sub(prefix.len()) } else { 0 };
        let zeros = precision.unwrap_or(filled).saturating_sub(digits.len());
        Some([prefix, &"0".repeat(zeros), &digits].concat())
    }
}
