//! One field of a tracepoint: where it lies in a sample's raw bytes, and its C type.

use crate::ByteOrder;
use crate::cursor::until_nul;

pub(super) const MOST_FIELDS: usize = 1024;

#[derive(Clone, Debug)]
pub(super) struct Field {
    pub name: String,
    pub shape: Shape,
    pub is_signed: bool,
    /// Of one element, for an array.
    pub element_size: usize,
    offset: usize,
    size: usize,
    is_text: bool,
    is_address: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Scalar,
    /// With a size of 0, it runs to the end of the sample.
    Array,
    /// `__data_loc`: the field holds a length and an offset from the start.
    Dynamic,
    /// `__rel_loc`: the offset is from the end of the field.
    Relative,
}

/// A C integer type.
#[derive(Clone, Copy, Debug)]
pub(super) struct Integer {
    pub size: usize,
    pub is_signed: bool,
}

impl Integer {
    /// `None` for a name that is neither C's nor one of the kernel's sized types.
    pub fn named(text: &str, long_size: usize) -> Option<Self> {
        if text.contains('*') {
            return Some(Self { size: long_size, is_signed: false });
        }
        let words = || text.split([' ', '[']).map(|word| word.trim_start_matches('_'));
        let size = words().find_map(|word| match word {
            "char" | "bool" | "u8" | "s8" | "uint8_t" => Some(1),
            "short" | "u16" | "s16" | "uint16_t" => Some(2),
            "u32" | "s32" | "uint32_t" => Some(4),
            "u64" | "s64" | "uint64_t" => Some(8),
            "long" => Some(if text.contains("long long") { 8 } else { long_size }),
            _ => None,
        });
        let size = size.or(words().any(|word| matches!(word, "int" | "unsigned")).then_some(4))?;
        Some(Self { size, is_signed: !words().any(|word| word.starts_with('u')) })
    }

    /// `value` as this type, widened again.
    pub fn convert(self, value: u64) -> u64 {
        let unused = 64 - 8 * self.size.clamp(1, 8);
        if self.is_signed {
            ((value << unused) as i64 >> unused) as u64
        } else {
            value << unused >> unused
        }
    }
}

impl Field {
    /// Reads `field:char comm[16]; offset:8; size:16; signed:0;`.
    pub fn parse(line: &str, long_size: usize) -> Option<Self> {
        let (declaration, rest) =
            line.trim().strip_prefix("field")?.split_once(':')?.1.split_once(';')?;
        let number = |label| {
            let text = rest.split(';').find_map(|part| part.trim().strip_prefix(label))?;
            text.trim().parse::<u16>().ok().map(usize::from)
        };
        let (declarator, count) = match declaration.trim().strip_suffix(']') {
            Some(open) => open.split_once('[').map(|(head, count)| (head, Some(count)))?,
            None => (declaration.trim(), None),
        };
        let (kind, name) = declarator.split_at(declarator.rfind([' ', '*'])? + 1);
        let size = number("size:")?;
        let shape = match kind.split(' ').next() {
            Some("__data_loc") => Shape::Dynamic,
            Some("__rel_loc") => Shape::Relative,
            _ if count.is_some() || !matches!(size, 1 | 2 | 4 | 8) => Shape::Array,
            _ => Shape::Scalar,
        };
        let element_size = match count.and_then(|count| size.checked_div(count.parse().ok()?)) {
            _ if shape == Shape::Scalar => size,
            Some(each @ 1..) => each,
            _ => Integer::named(kind, long_size).map_or(1, |integer| integer.size),
        };
        Some(Self {
            name: name.into(),
            shape,
            is_signed: number("signed:") == Some(1),
            element_size,
            offset: number("offset:")?,
            size,
            is_text: ["char", "u8", "s8"].iter().any(|word| kind.contains(word)),
            is_address: kind.contains('*')
                || (kind.contains("long") && number("signed:") != Some(1)),
        })
    }

    /// `None` when the sample is too short.
    pub fn bytes<'a>(&self, raw: &'a [u8], order: ByteOrder) -> Option<&'a [u8]> {
        let end = self.offset + self.size;
        let own = raw.get(self.offset..if self.size == 0 { raw.len() } else { end })?;
        let base = match self.shape {
            Shape::Scalar | Shape::Array => return Some(own),
            Shape::Dynamic => 0,
            Shape::Relative => end,
        };
        let place = integer(own, order)? as usize;
        raw.get(base + (place & 0xffff)..)?.get(..place >> 16 & 0xffff)
    }

    /// `value`, which was read from this field, with its sign.
    pub fn widen(&self, value: u64) -> u64 {
        Integer { size: self.element_size, is_signed: self.is_signed }.convert(value)
    }

    /// Appends `name=value`.
    pub fn write_plain(&self, raw: &[u8], order: ByteOrder, out: &mut String) {
        let is_printable =
            |text: &[u8]| text.iter().all(|byte| !byte.is_ascii_control() && byte.is_ascii());
        let value = self.bytes(raw, order).map(|bytes| match integer(bytes, order) {
            Some(value) if self.shape == Shape::Scalar => match self {
                Self { is_address: true, .. } => format!("{value:#x}"),
                Self { is_signed: true, .. } => (self.widen(value) as i64).to_string(),
                _ => value.to_string(),
            },
            _ if self.is_text && is_printable(until_nul(bytes)) => {
                String::from_utf8_lossy(until_nul(bytes)).into()
            }
            _ => format!("ARRAY[{}]", hex_bytes(bytes, ", ")),
        });
        out.extend([&self.name, "=", value.as_deref().unwrap_or("<missing>")]);
    }
}

/// The unsigned value of up to 8 bytes.
pub(super) fn integer(bytes: &[u8], order: ByteOrder) -> Option<u64> {
    let append = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
    (bytes.len() <= 8).then(|| match order {
        ByteOrder::Little => bytes.iter().rev().fold(0, append),
        ByteOrder::Big => bytes.iter().fold(0, append),
    })
}

pub(super) fn hex_bytes(bytes: &[u8], separator: &str) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(separator)
}
