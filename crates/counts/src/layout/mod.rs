//! The layouts of `perf stat` 6.12.

mod machine;
mod text;

use std::io::{self, Write};

use crate::summary::Cell;
use crate::{Column, Figure, Scope, Summary};

/// On a terminal, the heading of intervals stays in sight.
const INTERVALS_UNDER_A_HEADING: usize = 25;

/// How counts are written. None depends on the locale.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Aligned columns, for people.
    Text {
        /// Whether commas separate thousands.
        groups_digits: bool,
    },
    /// Fields with this separator between them.
    Csv(String),
    /// One object a line.
    Json,
}

/// One event in one scope.
struct CountLine<'a> {
    /// The end of its interval, in seconds since the start.
    time: Option<f64>,
    scope: &'a Scope,
    column: &'a Column,
    cell: &'a Cell,
    runs: u32,
    figures: Vec<Figure>,
}

impl CountLine<'_> {
    fn value(&self, decimals: usize) -> String {
        match self.cell.spread.mean() {
            Some(mean) => format!("{mean:.decimals$}"),
            None if self.cell.total.is_supported() => "<not counted>".into(),
            None => "<not supported>".into(),
        }
    }

    fn decimals(&self) -> usize {
        if self.column.is_fractional { 2 } else { 0 }
    }

    /// How many CPUs were summed, in the scopes that say so.
    fn cpus(&self) -> Option<u32> {
        is_sum_of_cpus(self.scope).then_some(self.cell.total.counters / self.runs)
    }
}

fn is_sum_of_cpus(scope: &Scope) -> bool {
    !matches!(scope, Scope::All | Scope::Cpu(_) | Scope::Thread(..) | Scope::Rank(_))
}

/// The kind of a scope, and its name.
fn label(scope: &Scope) -> Option<(&'static str, String)> {
    Some(match scope {
        Scope::All => return None,
        Scope::Cpu(cpu) => ("cpu", format!("CPU{cpu}")),
        Scope::Core(socket, die, core) => ("core", format!("S{socket}-D{die}-C{core}")),
        Scope::Die(socket, die) => ("die", format!("S{socket}-D{die}")),
        Scope::Socket(socket) => ("socket", format!("S{socket}")),
        Scope::Node(node) => ("node", format!("N{node}")),
        Scope::Rank(rank) => ("rank", format!("rank{rank}")),
        Scope::Thread(id, name) => ("thread", format!("{name}-{id}")),
    })
}

/// CPUs and threads are listed under each event, and events under each larger part.
fn lines(summary: &Summary, time: Option<f64>) -> Vec<CountLine<'_>> {
    let mut lines = Vec::new();
    for (scope, row) in &summary.rows {
        for (index, cell) in row.iter().enumerate() {
            let Some(cell) = cell else { continue };
            let column = &summary.columns[index];
            let figures = summary.figures(row, index);
            let event = if is_sum_of_cpus(scope) { 0 } else { index };
            let is_thread = matches!(scope, Scope::Thread(..));
            let weight = cell.spread.mean().filter(|_| is_thread).unwrap_or(0.0);
            let line = CountLine { time, scope, column, cell, runs: summary.runs, figures };
            lines.push((event, weight, line));
        }
    }
    lines.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    lines.into_iter().map(|(.., line)| line).collect()
}

/// Writes summaries. Each goes out in one write, so that other output cannot come between its lines.
pub struct Printer<W> {
    writer: W,
    format: Format,
    intervals: usize,
}

impl<W: Write> Printer<W> {
    /// A printer that has written nothing yet.
    pub fn new(writer: W, format: Format) -> Self {
        Self { writer, format, intervals: 0 }
    }

    /// Writes the counts of an interval that ended `time` seconds after the start.
    pub fn interval(&mut self, summary: &Summary, time: f64) -> io::Result<()> {
        let mut out = String::new();
        if self.is_text() && self.intervals.is_multiple_of(INTERVALS_UNDER_A_HEADING) {
            out = text::interval_heading(summary.rows.keys().next().unwrap_or(&Scope::All));
        }
        self.intervals += 1;
        self.put_lines(summary, Some(time), &mut out);
        self.send(&out)
    }

    /// Writes the counts of whole runs. Text alone has `subject` above them, and `notes` below.
    pub fn totals(&mut self, summary: &Summary, subject: &str, notes: &[String]) -> io::Result<()> {
        let mut out = if self.is_text() { text::heading(subject, summary.runs) } else { "".into() };
        self.put_lines(summary, None, &mut out);
        if let Format::Text { groups_digits } = self.format {
            out += &text::footer(summary, groups_digits);
            out += &text::notes(notes);
        }
        self.send(&out)
    }

    /// Writes notes after intervals, in text alone.
    pub fn notes(&mut self, notes: &[String]) -> io::Result<()> {
        if self.is_text() { self.send(&text::notes(notes)) } else { Ok(()) }
    }

    fn is_text(&self) -> bool {
        matches!(self.format, Format::Text { .. })
    }

    fn put_lines(&self, summary: &Summary, time: Option<f64>, out: &mut String) {
        let units = summary.columns.iter().map(|column| column.unit.chars().count());
        let unit_width = units.fold("msec".len(), usize::max);
        for line in lines(summary, time) {
            *out += &match &self.format {
                Format::Text { groups_digits } => text::line(&line, unit_width, *groups_digits),
                Format::Csv(separator) => machine::csv(&line, separator),
                Format::Json => machine::json(&line),
            };
        }
    }

    fn send(&mut self, text: &str) -> io::Result<()> {
        self.writer.write_all(text.as_bytes())?;
        self.writer.flush()
    }
}
