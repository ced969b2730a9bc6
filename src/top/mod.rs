//! `top`: sampling into a live profile, and showing it.

mod command;
mod monitor;
mod roster;
mod sampling;
mod stdio;

pub use monitor::Monitor;
pub use stdio::print;
