//! Folded stacks as an SVG that stands alone.

mod amounts;
mod difference;
mod heading;
mod imbalance;
mod layout;
mod painter;
mod palette;
mod svg;
mod totals;

use std::io::{self, Write};
use std::str::FromStr;

use tison_folded::{Cost, Count, Folded, Frame};

pub use self::difference::DiffGraph;
pub use self::imbalance::Imbalance;
use self::layout::Layout;
pub use self::palette::{Background, Palette};
use self::palette::{Meaning, Rgb};
use self::svg::Sheet;
use crate::limits::Limits;

/// About what a frame takes in the file, beside its name.
const FRAME_BYTES: usize = 180;

/// How a graph looks.
#[derive(Clone, Debug)]
pub struct Options {
    /// By default, the kind of graph.
    pub title: Option<String>,
    /// A line under the title.
    pub subtitle: Option<String>,
    /// What the samples cannot show.
    pub limits: Limits,
    /// In pixels. Without it, the graph is as wide as the window.
    pub width: Option<u32>,
    /// The height of a frame, in pixels.
    pub frame_height: u32,
    /// In pixels.
    pub font_size: f64,
    /// Narrower frames are not drawn. Without it, that is 0.1 pixels, and the file's size is bounded.
    pub min_width: Option<MinWidth>,
    /// What the counts of folded text, or the samples, are called.
    pub count_name: String,
    /// What a frame is called, as in `Function:`.
    pub name_type: Option<String>,
    /// What colours mean. A comparison has its own.
    pub palette: Palette,
    /// How unevenly ranks share each function, for the palette that shows it.
    pub imbalance: Imbalance,
    /// The colour behind the graph.
    pub background: Background,
    /// Merges stacks from their leaves instead of their roots.
    pub reverse: bool,
    /// Puts the root at the top.
    pub inverted: bool,
    /// Keeps the order of the stacks, which were folded in the order of time.
    pub chart: bool,
    /// Swaps the colours of a comparison.
    pub negate: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            title: None,
            subtitle: None,
            limits: Limits::default(),
            imbalance: Imbalance::default(),
            width: None,
            frame_height: 18,
            font_size: 12.0,
            min_width: None,
            count_name: "samples".to_owned(),
            name_type: None,
            palette: Palette::default(),
            background: Background::default(),
            reverse: false,
            inverted: false,
            chart: false,
            negate: false,
        }
    }
}

impl Options {
    /// The width that a viewer with no window of its own uses.
    fn nominal_width(&self) -> u32 {
        self.width.unwrap_or(1200)
    }

    /// The part of the whole that the narrowest frame has.
    fn min_share(&self) -> f64 {
        match self.min_width.unwrap_or(MinWidth::Pixels(0.1)) {
            MinWidth::Pixels(pixels) => pixels / f64::from(self.nominal_width()),
            MinWidth::Percent(percent) => percent / 100.0,
        }
    }
}

/// The width of the narrowest frame that is drawn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MinWidth {
    /// At the graph's width, or at 1,200 pixels if it has none.
    Pixels(f64),
    /// Of the whole.
    Percent(f64),
}

impl FromStr for MinWidth {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let number = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
        match number.filter(|number| number.is_finite() && *number >= 0.0) {
            Some(number) if text.ends_with('%') => Ok(Self::Percent(number)),
            Some(number) => Ok(Self::Pixels(number)),
            None => Err(Error::Expected("pixels, such as 0.5, or a share, such as 0.1%".into())),
        }
    }
}

/// Why a graph cannot be drawn.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is nothing to take shares of.
    #[error("every stack has a count of 0, so there is nothing to draw")]
    NoWeight,
    /// The text of an option is not one of its values.
    #[error("expected {0}")]
    Expected(String),
}

/// A graph that is laid out, and can be written.
#[derive(Debug)]
pub struct FlameGraph<'a> {
    folded: &'a Folded,
    options: &'a Options,
    total: Cost,
    layout: Layout,
}

impl<'a> FlameGraph<'a> {
    /// Lays out the stacks.
    pub fn new(folded: &'a Folded, options: &'a Options) -> Result<Self, Error> {
        let total = folded.total();
        if total.weight == Count::ZERO {
            return Err(Error::NoWeight);
        }
        let least = options.min_share() * total.weight.to_f64();
        let size = |frame: u32| FRAME_BYTES + folded.frames[frame as usize].name.len();
        let layout = Layout::new(&folded.stacks, options, least, size);
        Ok(Self { folded, options, total, layout })
    }

    /// Writes the SVG.
    pub fn write_svg(&self, out: &mut impl Write) -> io::Result<()> {
        let entry = |(colour, label): (Rgb, &str)| ("■", colour.to_string(), label.to_owned());
        let sheet = Sheet {
            options: self.options,
            blocks: &self.layout.blocks,
            is_pruned: self.layout.is_pruned,
            totals: if self.layout.is_pruned { self.totals() } else { Vec::new() },
            warnings: self.warnings(),
            title: self.title(),
            captions: self.captions(),
            legend: self.legend().into_iter().map(entry).collect(),
            extras: "",
        };
        sheet.write(out, painter::painter(self))
    }

    fn totals(&self) -> Vec<(&str, Count)> {
        let stacks = self.folded.stacks.iter().map(|stack| (&stack.frames[..], stack.cost.weight));
        totals::by_name(self.folded.frames.iter().map(Frame::label), stacks)
    }

    fn meaning(&self, frame: &Frame) -> Meaning {
        self.options.palette.meaning(frame, &self.options.imbalance)
    }
}
