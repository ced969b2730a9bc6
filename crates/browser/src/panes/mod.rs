//! The views. Each keeps what the user chose by name, and works the rest out again for new data.

mod annotation;
mod flame;
mod help;
mod list;
mod neighbours;
mod ranks;
mod table;
mod text;
mod threads;

use crossterm::event::KeyCode;
use tison_profile::Weight;

pub use self::annotation::Annotation;
pub use self::flame::Flame;
pub use self::neighbours::Neighbours;
pub use self::ranks::Ranks;
pub use self::table::Table;
pub use self::text::Text;
pub use self::threads::Threads;
use crate::Feed;
use crate::canvas::Canvas;
use crate::data::{Data, Target, Zoom};

/// A key, and a word for what it does.
pub type Hint = (&'static str, &'static str);

pub trait Pane {
    /// Its part of the trail in the heading.
    fn title(&self) -> Option<String>;

    /// The most useful first.
    fn hints(&self, data: &Data) -> Vec<Hint>;

    /// Comes before any other call with data that the pane has not seen.
    fn update(&mut self, data: &Data, feed: &mut dyn Feed);

    fn draw(&mut self, data: &Data, canvas: &mut Canvas);

    fn press(&mut self, data: &Data, key: KeyCode) -> Reply;

    /// What is 100%.
    fn whole(&self, data: &Data) -> Weight {
        data.whole
    }

    /// The code that is selected.
    fn target(&self, _data: &Data) -> Option<Target> {
        None
    }

    fn can_search(&self) -> bool {
        false
    }

    /// `text` is empty when the search ends.
    fn search(&mut self, _data: &Data, _text: String) {}
}

/// What comes of a key.
pub enum Reply {
    Done,
    /// The pane has no use for it.
    Unknown,
    Say(String),
    Zoom(Zoom),
    /// Zoom, and return to the table.
    Pick(Zoom),
}

fn nothing_to_show(data: &Data) -> &'static str {
    match data.all.samples {
        0 => "No samples yet.",
        _ if data.zooms.is_empty() => "No sample passes the filters. Names must match whole.",
        _ => "No sample is in this zoom. Esc zooms out.",
    }
}
