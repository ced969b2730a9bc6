//! Colours and glyphs, and what becomes of them on a terminal that has fewer.
//!
//! Text keeps the terminal's own colours, and the few others are middle tones, so that dark and
//! light backgrounds need no telling apart. No meaning rests on colour alone.

use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier, Style};
use unicode_width::UnicodeWidthStr;

const RED: u8 = 167;
const ORANGE: u8 = 172;
const BLUE: u8 = 32;
const GREEN: u8 = 35;
const GREY: u8 = 244;
const BLACK: u8 = 16;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().add_modifier(Modifier::BOLD);
pub const FAINT: Style = Style::new().fg(Color::Indexed(GREY));
pub const ACCENT: Style = Style::new().fg(Color::Indexed(BLUE));
pub const KEY: Style = ACCENT.add_modifier(Modifier::BOLD);
pub const GOOD: Style = Style::new().fg(Color::Indexed(GREEN));
pub const FOUND: Style = STRONG.add_modifier(Modifier::UNDERLINED);
pub const WARNING: Style = Style::new().fg(Color::Indexed(ORANGE));
pub const HOT: Style = Style::new().fg(Color::Indexed(RED)).add_modifier(Modifier::BOLD);
pub const SELECTED: Style = Style::new().fg(Color::Reset).add_modifier(Modifier::REVERSED);

/// The style of a share in percent. The steps are perf's.
pub fn heat(percent: f64) -> Style {
    match percent {
        5.0.. => HOT,
        0.5.. => WARNING,
        _ => FAINT,
    }
}

/// Black text on one of the 256 colours.
pub const fn block(background: u8) -> Style {
    Style::new().fg(Color::Indexed(BLACK)).bg(Color::Indexed(background))
}

/// What the terminal can show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Look {
    pub colours: Colours,
    pub has_unicode: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Colours {
    None,
    Eight,
    Many,
}

impl Look {
    /// From the environment's variables.
    pub fn of(variable: impl Fn(&str) -> Option<String>) -> Self {
        let set = |name: &str| variable(name).filter(|value| !value.is_empty());
        let term = set("TERM").unwrap_or_default();
        let colours = match term.as_str() {
            _ if set("NO_COLOR").is_some() || term.starts_with("vt") => Colours::None,
            "linux" | "ansi" | "screen" | "rxvt" if set("COLORTERM").is_none() => Colours::Eight,
            _ => Colours::Many,
        };
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(set).unwrap_or_default();
        Self { colours, has_unicode: locale.to_lowercase().replace('-', "").contains("utf8") }
    }

    /// Replaces what the terminal cannot show.
    pub fn adapt(self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            if !self.has_unicode && !cell.symbol().is_ascii() {
                cell.set_char(ascii(cell));
            }
            match self.colours {
                Colours::Many => {}
                Colours::Eight => (cell.fg, cell.bg) = (basic_text(cell.fg), basic_block(cell.bg)),
                Colours::None => (cell.fg, cell.bg) = (Color::Reset, Color::Reset),
            }
        }
    }
}

fn ascii(cell: &Cell) -> char {
    match cell.symbol() {
        "█" | "▉" | "▊" | "▋" | "▌" => '#',
        "▍" | "▎" | "░" | "·" => '.',
        "▏" | "│" => '|',
        "─" | "▾" => '-',
        "┌" | "└" | "┬" | "┴" | "┼" | "▸" => '+',
        "→" | "›" => '>',
        "←" => '<',
        "↑" => '^',
        "↓" => 'v',
        "…" => '~',
        other if other.width() == 0 => ' ',
        _ => '?',
    }
}

fn basic_text(colour: Color) -> Color {
    match colour {
        Color::Indexed(RED) => Color::Red,
        Color::Indexed(ORANGE) => Color::Yellow,
        Color::Indexed(BLUE) => Color::Cyan,
        Color::Indexed(GREEN) => Color::Green,
        Color::Indexed(BLACK) => Color::Black,
        _ => Color::Reset,
    }
}

/// Keeps the channels of the colour cube that are near the strongest.
fn basic_block(colour: Color) -> Color {
    match colour {
        Color::Indexed(index @ 16..232) => {
            let channels = [36, 6, 1].map(|place| (index - 16) / place % 6);
            let strongest = channels.into_iter().max().unwrap_or(0);
            let bits = channels.into_iter().zip([1, 2, 4]).filter(|it| it.0 + 2 > strongest);
            Color::Indexed(bits.map(|it| it.1).sum())
        }
        Color::Indexed(_) => Color::Gray,
        other => other,
    }
}
