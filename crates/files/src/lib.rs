//! Writing a file without harming another: checks of a path, and replacing what it holds.

pub mod job;
mod paths;
pub mod pattern;
mod replace;
mod spared;

pub use paths::{
    cannot_write, check_writable, folder_of, identity, is_same_file, refuse_planted, suffixed,
    with_remedy,
};
pub use replace::replace;
pub use spared::{ELF_MAGIC, first_bytes, spare_command, spare_programs, would_overwrite};
