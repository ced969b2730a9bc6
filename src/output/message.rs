//! Errors, warnings and notes, on standard error. CONTRIBUTING.md describes their voice.

use std::fmt::Display;
use std::io::{self, Write};

use tison_format::Attr;
use tison_profile::{Quality, printable};
use tison_views::limits::Limits;

/// Writes `text` as it is. A terminal that has hung up must not end the run.
pub fn tell(text: &str) {
    let _ = io::stderr().write_all(text.as_bytes());
}

/// Writes `tison: TEXT`. Control characters other than line ends are spelled out.
pub fn message(text: impl Display) {
    let lines: Vec<String> = text.to_string().lines().map(|line| printable(line).into()).collect();
    tell(&format!("tison: {}\n", lines.join("\n")));
}

pub fn warn(text: impl Display) {
    message(format_args!("warning: {text}"));
}

pub fn tell_error(error: &anyhow::Error) {
    message(format_args!("error: {error:#}"));
}

/// What limits a profile, for output that may never show it.
pub fn tell_limits(quality: &Quality) {
    let limits = Limits::new(quality, Vec::new());
    limits.figures.iter().for_each(message);
    limits.warnings.iter().for_each(warn);
}

/// What `-vv` shows of an event.
pub fn tell_attr(attr: &Attr, verbosity: u8) {
    if verbosity > 1 {
        let mut text = String::new();
        tison_script::raw::write_attr_block(attr, &mut text);
        tell(&text);
    }
}

/// As in "1 rank" and "2 ranks".
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// A file's size as perf gives it.
pub fn megabytes(bytes: u64) -> String {
    format!("{:.3} MB", bytes as f64 / f64::from(1 << 20))
}
