//! What can be measured on this machine, and what a program's files will show.

mod checks;
mod libraries;
pub mod machine;
pub mod program;
