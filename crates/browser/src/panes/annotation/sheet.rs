//! The listing of one function, as lines on the screen.

use std::cmp::Reverse;

use tison_annotate::{Heat, Line, Listing, SourceFile, SourceLine, Weights};
use tison_profile::{Body, Filter, FunctionId, Module, NoCode, Piece, Profile, Weight};

use crate::CodeView;
use crate::data::{Data, Target, key_of};

/// A function's code, by name.
#[derive(Clone, PartialEq, Eq)]
pub struct Place {
    pub module: Module,
    pub name: String,
    pub start: u64,
}

impl Place {
    pub fn of(profile: &Profile, piece: Piece) -> Self {
        let (module, function) =
            (&profile.code.modules[piece.module], &profile.code.functions[piece.function]);
        Self { module: module.clone(), name: function.name.clone(), start: piece.start }
    }

    /// Of the code that holds one of `functions`, that which has the most of their samples.
    pub fn holding(data: &Data, functions: &[FunctionId]) -> Option<Self> {
        let code = &data.profile.code;
        let mut periods = vec![0_u64; code.locations.len()];
        for row in data.profile.rows.iter().filter(|row| Some(row.event) == data.event) {
            let period = &mut periods[usize::from(row.leaf)];
            *period = period.saturating_add(row.weight.period);
        }
        let mut pieces = std::collections::BTreeMap::<Piece, u128>::new();
        for (id, location) in code.locations.iter() {
            let holds_one = location.frames.iter().any(|it| functions.contains(&it.function));
            if let Some(piece) = code.piece_of(id).filter(|_| holds_one) {
                *pieces.entry(piece).or_default() += u128::from(periods[usize::from(id)]);
            }
        }
        pieces.into_iter().max_by_key(|it| it.1).map(|it| Self::of(&data.profile, it.0))
    }

    pub fn target(&self) -> Target {
        Target {
            module: self.module.name.clone(),
            function: Some(self.name.clone()),
            is_inlined: false,
        }
    }

    pub fn body(&self, data: &Data) -> Result<Body, NoCode> {
        let piece = self.piece(&data.profile).ok_or(NoCode::NoFunction)?;
        data.profile.code.body(piece.module, self.start, &self.name)
    }

    fn piece(&self, profile: &Profile) -> Option<Piece> {
        let (module, _) = profile.code.modules.iter().find(|it| *it.1 == self.module)?;
        let mut pieces =
            profile.code.locations.iter().filter_map(|(id, _)| profile.code.piece_of(id));
        // Code that was reached by a call may be in no stack, and so have no function.
        let unsampled = Piece { module, function: FunctionId(u32::MAX), start: self.start };
        Some(pieces.find(|it| (it.module, it.start) == (module, self.start)).unwrap_or(unsampled))
    }
}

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
    pub listing: Listing,
    pub files: Vec<SourceFile>,
    pub rows: Vec<Row>,
    pub rest: Weights,
    /// The column that says what is hot.
    pub lead: usize,
}

impl Sheet {
    /// `None` if the profile no longer has the module.
    pub fn new(data: &Data, place: &Place, body: Body, view: CodeView) -> Option<Self> {
        let (profile, settings) = (&*data.profile, &data.settings.code);
        let filter = Filter { modules: Vec::new(), symbols: Vec::new(), ..data.filter.clone() };
        let heat =
            Heat::new(profile, profile.rows.iter().filter(|row| filter.accepts(profile, row)));
        let source = |body: &Body, path: &str| settings.sources.as_ref()?(body, path);
        let listing =
            Listing::new(profile, &heat, place.piece(profile)?, body, source, &settings.options);
        let chosen = listing
            .columns
            .iter()
            .position(|it| Some(it.event) == data.event && it.local.samples > 0);
        let lead = chosen.unwrap_or(listing.lead_column());
        let (files, rows, rest) = Default::default();
        let mut sheet = Self { listing, files, rows, rest, lead };
        sheet.lay_out(view);
        Some(sheet)
    }

    pub fn lay_out(&mut self, view: CodeView) {
        if view != CodeView::Source {
            let lines = self.listing.lines(view == CodeView::Mixed);
            (self.files, self.rows) = (Vec::new(), lines.into_iter().map(Row::Code).collect());
            return;
        }
        (self.files, self.rest) = (self.listing.source_files(), self.listing.without_line());
        self.rows.clear();
        for (file, SourceFile { lines, has_text, .. }) in self.files.iter().enumerate() {
            self.rows.push(Row::File(file));
            for (index, line) in lines.iter().enumerate() {
                let skips = *has_text && index > 0 && lines[index - 1].number + 1 != line.number;
                self.rows
                    .extend(skips.then_some(Row::Gap).into_iter().chain([Row::Text(file, index)]));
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
        let listing = &self.listing;
        match row {
            Row::Code(Line::Instruction(index)) => listing.text(index),
            Row::Code(Line::Loop(index)) => listing.describe_loop(index),
            Row::Code(Line::Scope(index)) => listing.scope(index, false).unwrap_or_default(),
            Row::Code(Line::Source(index)) => {
                let text = listing.source_text(index).map(|text| text.trim_start().into());
                text.or_else(|| listing.place(index, false)).unwrap_or("(no line)".into())
            }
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
