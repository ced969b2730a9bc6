//! The table of `perf diff`, with amounts, intervals and verdicts.

use std::io::{self, Write};

use tison_compare::Comparison;
use tison_profile::printable;

use super::columns::{Column, Part, Rows, counters};
use super::{Options, move_note, words};

/// Writes one event's tables. With a separator there is one, which starts with perf's columns.
pub fn write_text(
    comparison: &Comparison,
    options: &Options,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut page = Page { options, out };
    page.comments(words::event(comparison).map(|event| format!("Event '{event}'")))?;
    page.comments([
        format!("Before: {}", words::side(&comparison.before)),
        format!("After:  {}", words::side(&comparison.after)),
        format!("Total:  {}", words::sentence(comparison, &comparison.total)),
    ])?;
    page.comments(words::method(comparison))?;
    match &options.separator {
        Some(separator) => page.separated(comparison, separator),
        None => page.tables(comparison),
    }
}

struct Page<'a, W> {
    options: &'a Options,
    out: &'a mut W,
}

impl<W: Write> Page<'_, W> {
    /// A paragraph.
    fn comments(&mut self, lines: impl IntoIterator<Item = String>) -> io::Result<()> {
        let lines: Vec<_> = lines.into_iter().filter(|_| !self.options.quiet).collect();
        lines.iter().try_for_each(|line| writeln!(self.out, "# {}", printable(line)))?;
        if lines.is_empty() { Ok(()) } else { writeln!(self.out, "#") }
    }

    fn tables(&mut self, comparison: &Comparison) -> io::Result<()> {
        let options = self.options;
        let (counted, missing) = counters(comparison);
        if !counted.is_empty() && !options.quiet {
            self.comments(missing)?;
            self.table(Rows(comparison, &counted).of_counters())?;
            writeln!(self.out)?;
        }
        let entries = options.own_entries(comparison, 0.0);
        self.comments(entries.iter().filter_map(|entry| move_note(comparison, entry)))?;
        let rows = Rows(comparison, &entries);
        self.table(
            [rows.of_perf(options), rows.of_change(Part::Own), rows.of_keys()]
                .into_iter()
                .flatten(),
        )?;

        let callers = options.callers(comparison);
        if !callers.is_empty() && !options.quiet {
            writeln!(self.out)?;
            self.comments(["With all that they call:".into()])?;
            let rows = Rows(comparison, &callers);
            let columns =
                [rows.of_shares(Part::Total), rows.of_change(Part::Total), rows.of_keys()];
            self.table(columns.into_iter().flatten())?;
        }
        Ok(())
    }

    fn table(&mut self, columns: impl IntoIterator<Item = Column>) -> io::Result<()> {
        let columns: Vec<_> = columns.into_iter().collect();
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
            writeln!(self.out, "{start}{}", padded.collect::<Vec<_>>().join("  ").trim_end())
        };
        if !self.options.quiet {
            line("# ", &|column, _| column.heading.clone())?;
            line("# ", &|_, width| ".".repeat(width))?;
            line("#", &|_, _| String::new())?;
        }
        (0..columns[0].cells.len()).try_for_each(|row| line("  ", &|it, _| it.cells[row].clone()))
    }

    fn separated(&mut self, comparison: &Comparison, separator: &str) -> io::Result<()> {
        let entries = self.options.entries(comparison, 0.0);
        let rows = Rows(comparison, &entries);
        let mut columns = rows.of_perf(self.options);
        columns.extend(rows.of_keys());
        columns.extend(rows.of_plain_change(Part::Own));
        if comparison.has_stacks {
            columns.extend(rows.of_plain_change(Part::Total));
        }
        let line = |cell: &dyn Fn(&Column) -> &String| {
            // As in perf, which is why the separator cannot be a dot.
            let cells = columns.iter().map(|column| cell(column).replace(separator, "."));
            cells.collect::<Vec<_>>().join(separator)
        };
        if !self.options.quiet {
            writeln!(self.out, "# {}", line(&|column| &column.heading))?;
        }
        (0..entries.len()).try_for_each(|row| writeln!(self.out, "{}", line(&|it| &it.cells[row])))
    }
}
