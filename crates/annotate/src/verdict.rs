//! Whether a loop's arithmetic is scalar or vector.

use std::fmt;

use tison_disasm::{Arithmetic, Operation, Width};

/// The arithmetic of some instructions. It displays as `vector, 256-bit, 4 x f64`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Verdict {
    /// The widest arithmetic on vectors, floating-point if there is any.
    pub(crate) vector: Option<Arithmetic>,
    /// The widest arithmetic on scalars, floating-point if there is any.
    pub(crate) scalar: Option<Arithmetic>,
    /// The widest load or store of a vector.
    transfer: Option<Width>,
    /// How many instructions compute on vectors.
    vector_count: usize,
    /// How many compute on a single floating-point number.
    scalar_float_count: usize,
}

impl Verdict {
    pub(crate) fn add(&mut self, arithmetic: Arithmetic) {
        if arithmetic.operation == Operation::Transfer {
            self.transfer = self.transfer.max(Some(arithmetic.width));
        } else if arithmetic.width == Width::Scalar {
            self.scalar = self.scalar.max(Some(arithmetic));
            self.scalar_float_count += usize::from(arithmetic.operation == Operation::Float);
        } else {
            self.vector = self.vector.max(Some(arithmetic));
            self.vector_count += 1;
        }
    }

    /// `vector`, `scalar`, `mixed` or `none`. Every loop counts in scalar integers, so only
    /// scalar floating point makes a vector loop mixed.
    pub fn word(&self) -> &'static str {
        match (self.vector, self.scalar) {
            (Some(_), _) if self.scalar_float_count > 0 => "mixed",
            (Some(_), _) => "vector",
            (None, Some(_)) => "scalar",
            (None, None) => "none",
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let vectors = self.vector_count;
        let floats = self.scalar_float_count;
        match (self.vector.map(describe), self.scalar.map(describe)) {
            (Some(vector), Some(scalar)) if floats > 0 => {
                return write!(
                    out,
                    "mixed, {vectors} vector ({vector}) and {floats} scalar ({scalar})"
                );
            }
            (Some(vector), _) => return write!(out, "vector, {vector}"),
            (None, Some(scalar)) => write!(out, "scalar, {scalar}")?,
            (None, None) => write!(out, "no arithmetic")?,
        }
        match self.transfer.filter(|_| floats == 0) {
            Some(Width::Bits(bits)) => write!(out, "; moves {bits}-bit vectors"),
            Some(_) => write!(out, "; moves scalable vectors"),
            None => Ok(()),
        }
    }
}

fn describe(arithmetic: Arithmetic) -> String {
    let number = match arithmetic.float_bits {
        0 => "integer".into(),
        bits => format!("f{bits}"),
    };
    match (arithmetic.width, arithmetic.float_bits) {
        (Width::Scalar, _) => number,
        (Width::Scalable, _) => format!("scalable, {number}"),
        (Width::Bits(bits), 0) => format!("{bits}-bit, {number}"),
        (Width::Bits(bits), each) => format!("{bits}-bit, {} x {number}", bits / each),
    }
}
