//! Counts that may have a fraction.

use std::fmt;
use std::ops::AddAssign;

const DECIMALS: usize = 9;
const ONE: u128 = 10u128.pow(DECIMALS as u32);

/// A count with nine decimals. Unlike a float's, its sums are exact in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Count(u128);

impl Count {
    /// Nothing.
    pub const ZERO: Self = Self(0);

    /// The nearest float.
    pub fn to_f64(self) -> f64 {
        self.0 as f64 / ONE as f64
    }

    /// Reads `12`, `12.5`, `.5`, or `1e+06` as awk prints large sums. It must be below 2^64.
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        if let Some(whole) = integer(text) {
            return Some(whole.into());
        }
        let text = str::from_utf8(text).ok()?;
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let exponent: i16 = exponent.parse().ok()?;
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = [whole, fraction].concat();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        // The digits down to the last decimal that is kept, with zeros where the text has none.
        let length = (whole.len() + DECIMALS).saturating_add_signed(exponent.into());
        let mut units = 0u128;
        for digit in digits.bytes().chain(std::iter::repeat(b'0')).take(length) {
            units = units.checked_mul(10)?.checked_add(u128::from(digit - b'0'))?;
        }
        (units / ONE <= u128::from(u64::MAX)).then_some(Self(units))
    }
}

/// The value of a run of decimal digits.
pub(crate) fn integer(text: &[u8]) -> Option<u64> {
    if text.is_empty() {
        return None;
    }
    text.iter().try_fold(0u64, |sum, &byte| {
        sum.checked_mul(10)?.checked_add(char::from(byte).to_digit(10)?.into())
    })
}

impl From<u64> for Count {
    fn from(whole: u64) -> Self {
        Self(u128::from(whole) * ONE)
    }
}

impl AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        self.0 = self.0.saturating_add(other.0);
    }
}

impl fmt::Display for Count {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let whole = self.0 / ONE;
        match self.0 - whole * ONE {
            0 => write!(out, "{whole}"),
            fraction => {
                write!(out, "{whole}.{}", format!("{fraction:0DECIMALS$}").trim_end_matches('0'))
            }
        }
    }
}
