//! A function's instructions and source lines, with their shares.
//!
//! [`Heat`] sums some rows of a profile by instruction. With a function's
//! [`Body`](tison_profile::Body) that makes a [`Listing`], which is plain data for any view.
//! Names and source text in it may hold any character.

mod arrows;
mod cycles;
mod heat;
mod json;
mod listing;
pub mod missing;
mod source;
mod text;
mod verdict;
mod warning;

pub use arrows::{Arrows, Jump};
pub use heat::{Column, Heat, Share, Weights, percent};
pub use json::json;
pub use listing::{Instruction, Line, Listing, Loop, Options};
pub use source::{SourceFile, SourceLine};
pub use text::{Cell, TextOptions, text};
pub use tison_disasm::Syntax;
pub use verdict::Verdict;
pub use warning::Warning;
