//! A profile in the terminal.
//!
//! [`browse`] takes over the terminal, and shows what a [`Feed`] gives it.

mod app;
mod canvas;
mod data;
mod feed;
mod frame;
mod look;
mod panes;
mod session;
mod settings;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;
mod tree;

pub use feed::{Feed, FeedKey, Status, Waker};
pub use session::{Ending, browse, is_available};
pub use settings::{CodeSettings, CodeView, FindSource, Settings};
