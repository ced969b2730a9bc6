//! Samples as lines of text, in the layout of `perf script` 6.12.

/// `write!` to a `String`, which cannot fail.
macro_rules! put {
    ($out:expr, $($format:tt)*) => {{
        let _ = std::fmt::Write::write_fmt(&mut *$out, format_args!($($format)*));
    }};
}

mod fields;
mod place;
mod printer;

pub use fields::{FieldError, Fields};
pub use printer::{Printer, Settings, TimeStyle};
