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
mod tree;

pub use feed::{Feed, FeedKey, Status, Waker};
pub use session::{Ending, browse, is_available};

/// How the browser starts.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The table's keys, columns, filters, limits and call trees, as for a text report.
    /// Check them first with [`Options::keys`](tison_views::report::Options::keys).
    pub options: tison_views::report::Options,
    /// The most entries that the table shows.
    pub most_entries: Option<usize>,
}
