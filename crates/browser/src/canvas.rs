//! Writing on the screen. Whatever does not fit is cut, and all text is made harmless here.

use ratatui::buffer::Buffer;
use ratatui::style::Style;
use tison_profile::printable;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::look::{self, Look};

/// The columns of a share: `100.00%`.
pub const SHARE_WIDTH: usize = 7;

/// Some whole lines of the screen.
pub struct Canvas<'a> {
    buffer: &'a mut Buffer,
    top: usize,
    pub height: usize,
    pub width: usize,
    pub look: Look,
}

impl<'a> Canvas<'a> {
    pub fn new(buffer: &'a mut Buffer, look: Look) -> Self {
        let width = buffer.area.width.into();
        let height = buffer.area.height.into();
        Self { buffer, top: 0, height, width, look }
    }

    /// A pen at the start of a line. Past the last line it writes nothing.
    pub fn line(&mut self, row: usize) -> Pen<'_> {
        let end = if row < self.height { self.width } else { 0 };
        Pen { buffer: self.buffer, row: (self.top + row) as u16, column: 0, end }
    }

    /// Gives up the first line to the pen.
    pub fn take_first(&mut self) -> Pen<'_> {
        let row = self.top as u16;
        let end = if self.height > 0 { self.width } else { 0 };
        self.top += 1;
        self.height = self.height.saturating_sub(1);
        Pen { buffer: self.buffer, row, column: 0, end }
    }

    /// Gives up the last line to the pen.
    pub fn take_last(&mut self) -> Pen<'_> {
        let end = if self.height > 0 { self.width } else { 0 };
        self.height = self.height.saturating_sub(1);
        Pen { buffer: self.buffer, row: (self.top + self.height) as u16, column: 0, end }
    }

    /// Writes a message in place of a pane's contents.
    pub fn say(&mut self, text: &str) {
        for (row, line) in wrap(text, self.width.saturating_sub(2)).iter().enumerate() {
            self.line(row + usize::from(self.height > 3)).skip(1).put(line, look::PLAIN);
        }
    }
}

/// Writes one line from left to right.
pub struct Pen<'a> {
    buffer: &'a mut Buffer,
    row: u16,
    pub column: usize,
    end: usize,
}

impl Pen<'_> {
    /// The columns that are left.
    pub fn room(&self) -> usize {
        self.end.saturating_sub(self.column)
    }

    pub fn skip(&mut self, columns: usize) -> &mut Self {
        self.column += columns;
        self
    }

    pub fn put(&mut self, text: &str, style: Style) -> &mut Self {
        self.put_within(text, self.room(), style)
    }

    fn put_within(&mut self, text: &str, most: usize, style: Style) -> &mut Self {
        let text = printable(text);
        let most = most.min(self.room());
        if most > 0 {
            let is_cut = text.width() > most;
            let start = self.column as u16;
            let limit = most - usize::from(is_cut);
            self.column = self.buffer.set_stringn(start, self.row, &text, limit, style).0.into();
            if is_cut {
                self.buffer.set_string(self.column as u16, self.row, "…", style);
                self.column += 1;
            }
        }
        self
    }

    /// Fills exactly `width` columns.
    pub fn left(&mut self, text: &str, width: usize, style: Style) -> &mut Self {
        let end = self.column + width;
        self.put_within(text, width, style);
        self.put(&" ".repeat((end - self.column).min(self.room())), style);
        self.column = end;
        self
    }

    /// A figure. One that does not fit is left out, since a part of it would be another number.
    pub fn right(&mut self, text: &str, columns: usize, style: Style) -> &mut Self {
        let needed = width(text);
        let end = self.column + columns.max(needed);
        if end <= self.end {
            self.skip(columns.saturating_sub(needed)).put(text, style);
        }
        self.column = end;
        self
    }

    /// A percentage, in the colour of its heat.
    pub fn share(&mut self, percent: f64) -> &mut Self {
        self.right(&format!("{percent:.2}%"), SHARE_WIDTH, look::heat(percent))
    }

    /// A bar for two percentages: solid up to `own`, and shaded from there to `total`.
    pub fn bar(&mut self, own: f64, total: f64, width: usize) -> &mut Self {
        let eighths = |percent: f64| (percent.min(100.0) * width as f64 * 0.08).round() as usize;
        let cells = |percent: f64| (eighths(percent) + 4) / 8;
        let end = self.column + width;
        let shaded = cells(total).saturating_sub(cells(own));
        // A part of a cell would leave a gap before the shading.
        let solid = if shaded > 0 { 8 * cells(own) } else { eighths(own) };
        let mut text = "█".repeat(solid / 8);
        text.extend((solid % 8).checked_sub(1).and_then(|tip| "▏▎▍▌▋▊▉".chars().nth(tip)));
        if end <= self.end {
            self.put(&text, look::heat(own)).put(&"░".repeat(shaded), look::FAINT);
        }
        self.column = end;
        self
    }

    /// Marks the whole line as the selected one. A bar is left as it is, or it would read backwards.
    pub fn select(&mut self) {
        for column in 0..self.end {
            let cell = &mut self.buffer[(column as u16, self.row)];
            if !cell.symbol().starts_with(|it| ('█'..='░').contains(&it)) {
                cell.set_style(look::SELECTED);
            }
        }
    }
}

/// The columns that `text` takes on the screen.
pub fn width(text: &str) -> usize {
    printable(text).width()
}

/// Breaks a sentence between words. Further lines keep its indentation.
pub fn wrap(text: &str, columns: usize) -> Vec<String> {
    let text = printable(text);
    let indent = " ".repeat((text.len() - text.trim_start_matches(' ').len()).min(columns / 2));
    let mut lines = Vec::new();
    let mut line = indent.clone();
    let mut used = indent.len();
    for word in text.trim_start_matches(' ').split_inclusive(' ') {
        for (index, character) in word.char_indices() {
            let own = character.width().unwrap_or(0);
            let needed = if index == 0 { word.trim_end().width() } else { own };
            if used + needed > columns && used > indent.len() && character != ' ' {
                lines.push(std::mem::replace(&mut line, indent.clone()));
                used = indent.len();
            }
            line.push(character);
            used += own;
        }
    }
    lines.push(line);
    lines.iter().map(|line| line.trim_end().into()).collect()
}

/// `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub fn samples(count: u64) -> String {
    format!("{} sample{}", grouped(count), if count == 1 { "" } else { "s" })
}
