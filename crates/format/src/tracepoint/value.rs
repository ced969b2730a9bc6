//! The values of expressions for one sample. `None` means that one cannot be had.

use std::borrow::Cow;

use super::expression::{Expression, Helper, apply};
use super::field::{Field, Shape, hex_bytes, integer};
use super::printf::LONGEST_TEXT;
use super::{KernelSymbols, Machine};
use crate::cursor::until_nul;

pub(super) struct Scope<'a> {
    pub fields: &'a [Field],
    pub raw: &'a [u8],
    pub machine: &'a Machine,
    pub symbols: KernelSymbols<'a>,
}

impl<'a> Scope<'a> {
    /// A field is not extended by its sign here, so that masks and hexadecimal show its own bits.
    pub fn number(&self, expression: &Expression) -> Option<u64> {
        match expression {
            Expression::Number(value) => Some(*value),
            Expression::Unresolved => Some(0),
            Expression::Field(_) => integer(self.bytes(expression)?, self.machine.order),
            Expression::Element(field, _) => integer(
                self.bytes(expression)?.get(..self.fields[*field].element_size)?,
                self.machine.order,
            ),
            Expression::Cast(integer, operand) => Some(integer.convert(self.signed(operand)?)),
            Expression::Binary(operator, operands) => self.binary(operator, operands),
            Expression::Choice(parts) => self.number(self.choose(parts)?),
            Expression::Call(Helper::Length, field) => Some(self.bytes(&field[0])?.len() as u64),
            Expression::Text(_) | Expression::Names { .. } | Expression::Call(..) => None,
        }
    }

    /// The number, extended by its sign if it comes straight from a signed field.
    pub fn signed(&self, expression: &Expression) -> Option<u64> {
        let value = self.number(expression)?;
        Some(self.signed_field(expression).map_or(value, |field| field.widen(value)))
    }

    fn signed_field(&self, expression: &Expression) -> Option<&Field> {
        let (Expression::Field(field) | Expression::Element(field, _)) = expression else {
            return None;
        };
        Some(&self.fields[*field]).filter(|field| field.is_signed)
    }

    fn binary(&self, operator: &str, [left, right]: &[Expression; 2]) -> Option<u64> {
        let is_signed = self.signed_field(left).or(self.signed_field(right)).is_some();
        if is_signed && matches!(operator, "<" | "<=" | ">" | ">=" | "==" | "!=") {
            // Flipping the top bit puts signed numbers in the order of unsigned ones.
            return apply(operator, self.signed(left)? ^ 1 << 63, self.signed(right)? ^ 1 << 63);
        }
        apply(operator, self.number(left)?, self.number(right)?)
    }

    fn choose<'e>(
        &self,
        [condition, then, otherwise]: &'e [Expression; 3],
    ) -> Option<&'e Expression> {
        Some(if self.number(condition)? == 0 { otherwise } else { then })
    }

    /// What the expression points at.
    pub fn bytes(&self, expression: &Expression) -> Option<&'a [u8]> {
        match expression {
            Expression::Field(field) => self.fields[*field].bytes(self.raw, self.machine.order),
            Expression::Element(field, index) => {
                let field = &self.fields[*field];
                let start = field.element_size.checked_mul(self.number(index)? as usize)?;
                field.bytes(self.raw, self.machine.order)?.get(start..)
            }
            Expression::Choice(parts) => self.bytes(self.choose(parts)?),
            _ => None,
        }
    }

    /// What `%s` prints.
    pub fn text(&self, expression: &'a Expression) -> Option<Cow<'a, str>> {
        Some(match expression {
            Expression::Text(text) => text.into(),
            Expression::Choice(parts) => self.text(self.choose(parts)?)?,
            Expression::Field(field) if self.fields[*field].shape != Shape::Scalar => {
                String::from_utf8_lossy(until_nul(self.bytes(expression)?))
            }
            Expression::Names { value, separator: Some(separator), table } => {
                flags(self.number(value)?, separator, table)?.into()
            }
            Expression::Names { value, separator: None, table } => {
                let bits = self.number(value)?;
                let signed = self.signed(value)?;
                let entry = table.iter().find(|(key, _)| *key == bits || *key == signed);
                entry.map_or_else(|| format!("{bits:#x}").into(), |(_, name)| name.into())
            }
            Expression::Call(helper, arguments) => self.call(*helper, arguments)?.into(),
            Expression::Number(0) => "".into(),
            _ => {
                let address = self.number(expression)?;
                let constant = self.machine.strings.get(&address);
                constant.map_or_else(|| format!("{address:x}").into(), Cow::from)
            }
        })
    }

    fn call(&self, helper: Helper, arguments: &[Expression]) -> Option<String> {
        let bytes = self.bytes(arguments.first()?)?;
        let size = |index: usize| usize::try_from(self.number(arguments.get(index)?)?).ok();
        match helper {
            Helper::Length => None,
            Helper::Hex { separator } => Some(hex_bytes(bytes.get(..size(1)?)?, separator)),
            Helper::Array => self.array(bytes.get(..size(1)?.checked_mul(size(2)?)?)?, size(2)?),
            Helper::DynamicArray => self.array(bytes, size(1)?),
            Helper::Bitmask => self.bitmask(bytes),
            Helper::CpuList => self.bit_list(bytes),
        }
    }

    fn elements(&self, bytes: &[u8], size: usize) -> Option<Vec<u64>> {
        let chunks = (size > 0).then(|| bytes.chunks_exact(size))?;
        chunks.map(|chunk| integer(chunk, self.machine.order)).collect()
    }

    fn array(&self, bytes: &[u8], size: usize) -> Option<String> {
        let elements = self.elements(bytes, size)?;
        Some(elements.iter().map(u64::to_string).collect::<Vec<_>>().join(" "))
    }

    /// A bitmap of longs as groups of 32 bits, lowest first.
    fn bit_groups(&self, bytes: &[u8]) -> Option<Vec<u32>> {
        let longs = self.elements(bytes, self.machine.long_size)?.into_iter();
        let halves = |long: u64| [long as u32, (long >> 32) as u32].into_iter();
        Some(longs.flat_map(|long| halves(long).take(self.machine.long_size / 4)).collect())
    }

    /// `00000000,0000000f`.
    pub fn bitmask(&self, bytes: &[u8]) -> Option<String> {
        let groups = self.bit_groups(bytes)?.into_iter().rev().map(|group| format!("{group:08x}"));
        Some(groups.collect::<Vec<_>>().join(","))
    }

    /// `0-3,8`.
    pub fn bit_list(&self, bytes: &[u8]) -> Option<String> {
        let groups = self.bit_groups(bytes)?;
        Some(crate::range_list(
            (0..groups.len() * 32).filter(|bit| groups[bit / 32] >> (bit % 32) & 1 != 0),
        ))
    }
}

/// The names of the masks that are wholly set, then any bits that are left.
fn flags(mut value: u64, separator: &str, table: &[(u64, String)]) -> Option<String> {
    let mut names: Vec<Cow<str>> = Vec::new();
    for (mask, name) in table {
        if *mask != 0 && value & mask == *mask {
            value &= !mask;
            names.push(name.into());
        }
    }
    if value != 0 {
        names.push(format!("{value:#x}").into());
    }
    (separator.len() < LONGEST_TEXT).then(|| names.join(separator))
}
