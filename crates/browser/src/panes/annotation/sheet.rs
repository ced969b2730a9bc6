//! The listing of one function, as lines on the screen.

use std::cmp::Reverse;

use tison_annotate::{Heat, Line, Listing, SourceFile, SourceLine, Weights};
use tison_profile::{Body, Piece, Weight};

use crate::CodeView;
use crate::data::{Data, key_of};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Row {
    Code(Line),
    /// The heading of a source file.
    File(usize),
    /// A file, and an index among its lines.
    Text(usize, usize),
    Gap,
    /// The instructions without a line.
    Rest,
}

pub struct Sheet {
    pub piece: Piece,
    /// Its index among the places that hold the function that was asked for, and their number.
    pub among: Option<(usize, usize)>,
    pub listing: Listing,
    pub files: Vec<SourceFile>,
    pub rows: Vec<Row>,
    pub rest: Weights,
    /// The column that says what is hot.
    pub lead: usize,
}

impl Sheet {
    pub fn new(data: &Data, piece: Piece, body: Body, view: CodeView) -> Self {
        let profile = &*data.profile;
        let settings = &data.settings.code;
        let filter = data.filter_of_any_code();
        let heat =
            Heat::new(profile, profile.rows.iter().filter(|row| filter.accepts(profile, row)));
        let source = |body: &Body, path: &str| settings.sources.as_ref()?(body, path);
        let listing = Listing::new(profile, &heat, piece, body, source, &settings.options);
        let mut columns = listing.columns.iter();
        let chosen = columns.position(|it| Some(it.event) == data.event && it.local.samples > 0);
        let lead = chosen.unwrap_or(listing.lead_column());
        let (files, rows, rest) = Default::default();
        let mut sheet = Self { piece, among: None, listing, files, rows, rest, lead };
        sheet.lay_out(view);
        sheet
    }

    pub fn lay_out(&mut self, view: CodeView) {
        if view != CodeView::Source && !self.listing.is_interpreted() {
            let lines = self.listing.lines(view == CodeView::Mixed);
            self.files = Vec::new();
            self.rows = lines.into_iter().map(Row::Code).collect();
            return;
        }
        self.files = self.listing.source_files();
        self.rest = self.listing.without_line();
        self.rows.clear();
        for (file, SourceFile { lines, has_text, .. }) in self.files.iter().enumerate() {
            self.rows.push(Row::File(file));
            for (index, line) in lines.iter().enumerate() {
                if *has_text && index > 0 && lines[index - 1].number + 1 != line.number {
                    self.rows.push(Row::Gap);
                }
                self.rows.push(Row::Text(file, index));
            }
        }
        self.rows.extend((!self.rest.is_empty() || self.files.is_empty()).then_some(Row::Rest));
    }

    pub fn line(&self, file: usize, index: usize) -> &SourceLine {
        &self.files[file].lines[index]
    }

    /// The instruction that a row is, stands above or leads to.
    pub fn instruction(&self, row: usize) -> Option<usize> {
        match *self.rows.get(row)? {
            Row::Code(Line::Loop(index)) => Some(self.listing.loops[index].first),
            Row::Code(Line::Scope(it) | Line::Source(it) | Line::Instruction(it)) => Some(it),
            Row::Text(file, index) => self.line(file, index).instruction,
            Row::File(_) | Row::Gap | Row::Rest => None,
        }
    }

    /// An instruction's own row; in source, that of its line or of the call that it is inlined at.
    pub fn row_of(&self, instruction: usize) -> Option<usize> {
        let own = self.rows.iter().position(|&it| it == Row::Code(Line::Instruction(instruction)));
        own.or_else(|| {
            self.listing.frames(instruction).iter().find_map(|frame| {
                self.rows.iter().position(|&row| {
                    matches!(row, Row::Text(file, index) if self.line(file, index).number == frame.line
                        && Some(&self.files[file].path) == frame.file.as_ref())
                })
            })
        })
    }

    /// The same for a row in every snapshot.
    pub fn key(&self, row: usize) -> Option<u64> {
        Some(match *self.rows.get(row)? {
            Row::Code(line) => key_of((std::mem::discriminant(&line), self.instruction(row))),
            Row::File(file) => key_of(&self.files[file].path),
            Row::Text(file, index) => {
                key_of((&self.files[file].path, self.line(file, index).number))
            }
            Row::Gap => key_of((self.key(row - 1), "gap")),
            Row::Rest => 0,
        })
    }

    pub fn weights(&self, row: Row) -> Option<&Weights> {
        match row {
            Row::Code(Line::Instruction(index)) => Some(&self.listing.instructions[index].weights),
            Row::Text(file, index) => Some(&self.line(file, index).own),
            Row::Rest => Some(&self.rest),
            _ => None,
        }
    }

    /// The rows with samples, hottest first.
    pub fn hottest(&self) -> Vec<usize> {
        let weight = |&row: &usize| {
            self.weights(self.rows[row]).map_or(Weight::default(), |it| it.get(self.lead))
        };
        let mut rows: Vec<_> = (0..self.rows.len()).filter(|row| weight(row).samples > 0).collect();
        rows.sort_by_key(|row| Reverse(weight(row).period));
        rows
    }

    pub fn text(&self, row: Row) -> String {
        match row {
            Row::Code(line) => self.listing.line_text(line, false),
            Row::File(file) => {
                let SourceFile { path, has_text, .. } = &self.files[file];
                match has_text {
                    true => path.rsplit('/').next().unwrap_or(path).into(),
                    false => format!("Not found (see --prefix): {path}"),
                }
            }
            Row::Text(file, index) => self.line(file, index).text.clone().unwrap_or_default(),
            Row::Gap => "…".into(),
            Row::Rest if self.files.is_empty() => "(no lines; build with -g)".into(),
            Row::Rest => "(instructions without a line)".into(),
        }
    }
}
