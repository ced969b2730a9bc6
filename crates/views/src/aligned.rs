//! Tables whose columns are as wide as their cells.

use std::io::{self, Write};

use tison_profile::{csv_text, printable};

/// A heading, and a cell for each row. All are safe for a terminal.
pub(crate) struct Column {
    pub heading: String,
    pub is_figure: bool,
    pub cells: Vec<String>,
}

impl Column {
    /// Aligned to the right.
    pub fn of_figures<T>(heading: &str, rows: &[T], cell: impl Fn(&T) -> String) -> Self {
        Self { heading: heading.into(), is_figure: true, cells: rows.iter().map(cell).collect() }
    }

    /// Aligned to the left. The text may be untrusted.
    pub fn of_text<T>(heading: &str, rows: &[T], cell: impl Fn(&T) -> String) -> Self {
        let column = Self::of_figures(heading, rows, |row| printable(&cell(row)).into_owned());
        Self { is_figure: false, ..column }
    }
}

/// Writes the lines of `heading` as comments, and then the rows.
pub(crate) fn write(columns: &[Column], heading: Heading, out: &mut dyn Write) -> io::Result<()> {
    let width = |(index, column): (usize, &Column)| {
        // The last holds names, which can be very long.
        let cells = column.cells.iter().filter(|_| index + 1 < columns.len());
        cells.chain([&column.heading]).map(|it| it.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<_> = columns.iter().enumerate().map(width).collect();
    let mut line = |start: &str, cell: &dyn Fn(&Column, usize) -> String| {
        let padded = columns.iter().zip(&widths).map(|(column, &width)| {
            let text = cell(column, width);
            let gap = " ".repeat(width.saturating_sub(text.chars().count()));
            if column.is_figure { gap + &text } else { text + &gap }
        });
        writeln!(out, "{start}{}", padded.collect::<Vec<_>>().join("  ").trim_end())
    };
    if heading != Heading::None {
        line("# ", &|column, _| column.heading.clone())?;
        line("# ", &|_, width| ".".repeat(width))?;
    }
    if heading == Heading::Spaced {
        line("#", &|_, _| String::new())?;
    }
    (0..columns[0].cells.len()).try_for_each(|row| line("  ", &|it, _| it.cells[row].clone()))
}

/// What stands above the rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Heading {
    None,
    /// The headings, and a rule under them.
    Ruled,
    /// Those, and an empty comment.
    Spaced,
}

/// Writes perf's layout for `--field-separator` and `--quiet`, with or without either.
pub(crate) fn write_as_perf(
    columns: &[Column],
    separator: Option<&str>,
    is_quiet: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let Some(separator) = separator else {
        return write(columns, if is_quiet { Heading::None } else { Heading::Spaced }, out);
    };
    let line = |cell: &dyn Fn(&Column) -> &String| {
        // This is why the separator cannot be a dot.
        let cells = columns.iter().map(|column| {
            let text = cell(column).replace(separator, ".");
            if column.is_figure { text } else { csv_text(&text).into_owned() }
        });
        cells.collect::<Vec<_>>().join(separator)
    };
    if !is_quiet {
        writeln!(out, "# {}", line(&|column| &column.heading))?;
    }
    (0..columns[0].cells.len()).try_for_each(|row| writeln!(out, "{}", line(&|it| &it.cells[row])))
}
