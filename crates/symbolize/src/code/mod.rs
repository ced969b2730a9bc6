//! The machine code of functions, and their source files.

mod outline;
mod pack;
mod source_file;

use rayon::prelude::*;
use tison_profile::{Body, Code, NoCode, Piece};

pub(crate) use self::outline::{Guide, outline};
pub use self::pack::{pack, packed_store};
pub use self::source_file::SourceFile;

/// The code of many pieces, in their order, found in parallel.
pub fn bodies(code: &Code, pieces: &[Piece]) -> Vec<Result<Body, NoCode>> {
    let body = |it: &Piece| code.body(it.module, it.start, &code.functions[it.function].name);
    pieces.par_iter().map(body).collect()
}
