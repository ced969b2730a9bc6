//! `top`: sampling into a live profile, and showing it.

mod command;
mod monitor;
mod screen;
mod stdio;
mod vitals;

pub use monitor::Monitor;
pub use screen::show;
pub use stdio::print;
