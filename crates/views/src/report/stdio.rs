//! The layout of `perf report --stdio`.

use std::io::{self, Write};

use tison_profile::{Symbol, Value, printable};

use super::cells::{Cells, Column, push_repeated};
use super::graph::Graphs;
use super::names::Names;
use super::table::{Table, TableLine};
use super::trees::{Trees, lines_with_trees};
use super::{Report, comments};

/// How far each level of a hierarchy is indented.
const INDENT: usize = 3;

impl Report<'_> {
    /// Writes the text of `perf report --stdio`, from the lines on filters and losses onwards.
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Report { profile, options, layout, tables } = self;
        if !options.quiet {
            comments::write_opening(out, profile, &options.filter, &layout.columns)?;
        }
        for table in tables {
            let text = Text::new(self, table);
            if !options.quiet {
                let sum = table.wholes.iter().copied().sum();
                comments::write_events(out, profile, options, table.events(), table.joined, sum)?;
                out.write_all(text.headings().as_bytes())?;
            }
            let trees = Trees::new(table, profile, options, layout);
            let graphs = trees.as_ref().map(|trees| Graphs::new(Names { profile, options }, trees));
            let mut buffer = String::new();
            for (line, tree) in lines_with_trees(table, trees.as_ref()) {
                buffer.clear();
                text.line(line, &mut buffer);
                out.write_all(buffer.as_bytes())?;
                if let (Some(graphs), Some(tree)) = (&graphs, tree) {
                    graphs.write(&tree, table.wholes[0].period, text.leading_symbol(line), out)?;
                }
            }
            out.write_all(b"\n\n")?;
        }
        Ok(())
    }

    /// Writes the first `count` entries of each table, without sums and call graphs.
    pub fn write_first(mut self, count: usize, out: &mut dyn Write) -> io::Result<()> {
        self.tables.iter_mut().for_each(|table| table.keep_first(count));
        comments::write_filters(out, &self.options.filter, &self.layout.columns)?;
        for table in &self.tables {
            let text = Text::new(&self, table);
            let names: Vec<_> =
                table.events().iter().map(|&id| &*self.profile.events[id].name).collect();
            let mut buffer =
                format!("# Event: {}\n{}", printable(&names.join(", ")), text.headings());
            table.lines.iter().for_each(|&line| text.line(line, &mut buffer));
            out.write_all(buffer.as_bytes())?;
        }
        Ok(())
    }
}

struct Text<'a> {
    report: &'a Report<'a>,
    table: &'a Table<'a>,
    cells: Cells<'a>,
    separator: Option<&'a str>,
}

impl<'a> Text<'a> {
    fn new(report: &'a Report, table: &'a Table) -> Self {
        let separator = report.options.separator.as_deref();
        Self { report, table, cells: Cells::new(report, table), separator }
    }

    fn gap(&self) -> &str {
        self.separator.unwrap_or("  ")
    }

    fn figures(&self) -> impl Iterator<Item = &Column> {
        self.cells.columns.iter().filter(|column| column.field.key().is_none())
    }

    fn keys_of(&self, level: usize) -> impl Iterator<Item = &Column> {
        let keys = &self.report.layout.levels[level];
        let belongs = |column: &&Column| column.field.key().is_some_and(|key| keys.contains(&key));
        self.cells.columns.iter().filter(belongs)
    }

    /// The room that the figures of a hierarchy need to step to the right.
    fn stair(&self) -> usize {
        let steps = self.table.levels.len() - 1;
        if self.separator.is_some() { 0 } else { steps * INDENT }
    }

    fn headings(&self) -> String {
        if self.report.options.hierarchy {
            return self.hierarchy_headings();
        }
        let heading = |column| {
            let mut text = String::new();
            self.cells.write_heading(column, &mut text);
            text
        };
        let columns = self.cells.columns.iter();
        let headings = columns.clone().map(heading).collect::<Vec<_>>().join(self.gap());
        if self.separator.is_some() {
            return format!("# {headings}\n");
        }
        let dots: Vec<_> = columns.map(|column| ".".repeat(column.width)).collect();
        format!("# {headings}\n# {}\n#\n", dots.join("  "))
    }

    fn hierarchy_headings(&self) -> String {
        let mut out = format!("# {}", " ".repeat(self.stair()));
        for column in self.figures() {
            self.cells.write_heading(column, &mut out);
            out.push_str(self.gap());
        }
        let mut titles = Vec::new();
        let mut widest = 0;
        for level in 0..self.table.levels.len() {
            let names: Vec<_> = self.keys_of(level).map(|column| column.heading.trim()).collect();
            let width: usize = self.keys_of(level).map(|column| column.width).sum();
            if !names.is_empty() {
                widest = widest.max(titles.len() * INDENT + width + names.len() - 1);
                titles.push(names.join("+"));
            }
        }
        let titles = titles.join(" / ");
        let dots: Vec<_> = self.figures().map(|column| ".".repeat(column.width)).collect();
        let dots = ".".repeat(self.stair()) + &dots.join(self.separator.unwrap_or(".."));
        let rule = ".".repeat(widest.max(titles.len()));
        format!("{out}{titles}\n# {dots}{}{rule}\n#\n", self.gap())
    }

    fn line(&self, line: TableLine, out: &mut String) {
        let entry = self.table.entry(line);
        let options = self.report.options;
        let row = |columns: Vec<&Column>, ends_line: bool, out: &mut String| {
            for (position, column) in columns.iter().enumerate() {
                if position > 0 || self.separator.is_none() {
                    out.push_str(self.gap());
                }
                let last = ends_line && position + 1 == columns.len();
                self.cells.write_cell(column, entry, last, out);
            }
        };
        if !options.hierarchy {
            row(self.cells.columns.iter().collect(), true, out);
            out.push('\n');
        } else {
            push_repeated(out, ' ', line.level * INDENT);
            row(self.figures().collect(), false, out);
            push_repeated(out, ' ', self.stair());
            for column in self.keys_of(line.level) {
                let mut cell = String::new();
                self.cells.write_cell(column, entry, true, &mut cell);
                out.push_str(self.gap());
                out.push_str(cell.trim_start());
            }
            out.push('\n');
            if line.hides_all_below {
                let figures: usize = self.figures().map(|column| column.width + 2).sum();
                let steps = if self.separator.is_some() { 0 } else { line.level + 1 };
                push_repeated(out, ' ', figures + 2 + self.stair() + steps * INDENT);
                out.push_str(&format!("no entry >= {:.2}%\n", options.percent_limit));
            }
        }
    }

    /// The line's symbol, if the table is sorted by symbol first. Its graph need not repeat it.
    fn leading_symbol(&self, line: TableLine) -> Option<Symbol> {
        match self.table.entry(line).values.first() {
            Some(&Value::Symbol(symbol, _)) if self.report.options.fields.is_none() => Some(symbol),
            _ => None,
        }
    }
}
