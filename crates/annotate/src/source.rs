//! A function's source lines, with their weights.

use std::collections::BTreeMap;
use std::sync::Arc;

use tison_profile::{InlineFrame, Source};

use crate::{Listing, Weights};

/// Lines shown before and after each run of lines with code.
const CONTEXT: u32 = 2;
/// The most lines without code that are shown between two lines of one function.
const LONGEST_GAP: u32 = 200;

/// The lines of one file that a function's code comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// As in the debug information.
    pub path: Arc<str>,
    /// Whether its text was found.
    pub has_text: bool,
    /// In order, with gaps. Without text, only the lines that have code.
    pub lines: Vec<SourceLine>,
}

/// A line in a [`SourceFile`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceLine {
    /// From 1.
    pub number: u32,
    /// With tabs as spaces.
    pub text: Option<String>,
    /// The function that it is in, if it has code.
    pub(crate) function: Option<Arc<str>>,
    /// Its first instruction, or its hottest if it has samples.
    pub instruction: Option<usize>,
    /// The samples in its own instructions.
    pub own: Weights,
    /// Those, and the samples in code that was inlined into it, or in the interpreted code that it called.
    pub total: Weights,
}

type Lines = BTreeMap<u32, SourceLine>;

impl Listing {
    fn source(&self, path: &str) -> Option<&Source> {
        let mut quoted = self.sources.iter().filter(|source| !source.lines.is_empty());
        quoted.find(|source| source.path == path).map(Arc::as_ref)
    }

    /// The text of an instruction's own line, with tabs as spaces.
    pub(crate) fn source_text(&self, instruction: usize) -> Option<String> {
        let frame = self.frames(instruction).first()?;
        self.source(frame.file.as_ref()?)?.line(frame.line).map(without_tabs)
    }

    /// An instruction's own line, as in `main.c:12`.
    pub fn place(&self, instruction: usize, full_path: bool) -> Option<String> {
        place(self.frames(instruction).first()?, full_path)
    }

    /// Whose code an instruction is, as in `square(): math.h, inlined into work at main.c:12`.
    pub(crate) fn scope(&self, instruction: usize, full_paths: bool) -> Option<String> {
        let (frame, callers) = self.frames(instruction).split_first()?;
        let mut text = format!("{}():", frame.function);
        text.extend(frame.file.iter().map(|file| format!(" {}", shorten(file, full_paths))));
        // The direct caller and the function's own line say the most; chains can be 20 long.
        let at =
            |caller| place(caller, full_paths).map(|it| format!(" at {it}")).unwrap_or_default();
        if let [caller, outer @ ..] = callers {
            text += &format!(", inlined into {}{}", caller.function, at(caller));
            if let Some(line) = outer.last().and_then(|it| place(it, full_paths)) {
                text += &format!(", from {line}");
            }
        }
        Some(text)
    }

    /// The view of source alone: the function's own file, then others with samples, hottest first.
    pub fn source_files(&self) -> Vec<SourceFile> {
        let own_file = self.body.spans.iter().find_map(|span| span.frames.last()?.file.as_ref());
        let lead = self.lead_column();
        let mut files: Vec<_> = self.lines_with_code().into_iter().collect();
        files.retain(|(path, lines)| {
            Some(*path) == own_file || lines.values().any(|it| !it.total.is_empty())
        });
        files.sort_by_cached_key(|(path, lines)| {
            let hottest = lines.values().map(|line| line.total.get(lead).period).max();
            (Some(*path) != own_file, std::cmp::Reverse(hottest))
        });
        let file = |(path, mut lines): (&Arc<str>, Lines)| {
            let source = self.source(path);
            if let Some(source) = source {
                add_text(&mut lines, source);
            }
            let lines = lines.into_values().collect();
            SourceFile { path: Arc::clone(path), has_text: source.is_some(), lines }
        };
        files.into_iter().map(file).collect()
    }

    /// The samples in instructions that have no source line.
    pub fn without_line(&self) -> Weights {
        let mut sum = Weights::default();
        let sampled = self.instructions.iter().enumerate().filter(|(_, it)| !it.weights.is_empty());
        let unplaced =
            sampled.filter(|&(index, _)| self.frames(index).first().and_then(line_of).is_none());
        unplaced.for_each(|(_, instruction)| sum.add(&instruction.weights));
        sum
    }

    fn lines_with_code(&self) -> BTreeMap<&Arc<str>, Lines> {
        let mut files: BTreeMap<_, Lines> = BTreeMap::new();
        let lead = self.lead_column();
        let heat = |index: usize| self.instructions[index].weights.get(lead).period;
        for (index, instruction) in self.instructions.iter().enumerate() {
            let frames = self.frames(index);
            for (depth, frame) in frames.iter().enumerate() {
                let Some(key @ (file, number)) = line_of(frame) else { continue };
                let line = files.entry(file).or_default().entry(number).or_default();
                line.number = number;
                line.function.get_or_insert_with(|| Arc::clone(&frame.function));
                if line.instruction.is_none_or(|other| heat(other) < heat(index)) {
                    line.instruction = Some(index);
                }
                if depth == 0 {
                    line.own.add(&instruction.weights);
                    line.total.add(&instruction.in_callees);
                }
                // A line that is inlined into itself counts a sample once.
                if !instruction.weights.is_empty()
                    && frames[..depth].iter().all(|it| line_of(it) != Some(key))
                {
                    line.total.add(&instruction.weights);
                }
            }
        }
        files
    }
}

fn line_of(frame: &InlineFrame) -> Option<(&Arc<str>, u32)> {
    frame.file.as_ref().filter(|_| frame.line > 0).map(|file| (file, frame.line))
}

fn place(frame: &InlineFrame, full_path: bool) -> Option<String> {
    line_of(frame).map(|(file, line)| format!("{}:{line}", shorten(file, full_path)))
}

pub(crate) fn shorten(path: &str, keeps_all: bool) -> &str {
    path.rsplit_once('/').filter(|_| !keeps_all).map_or(path, |(_, name)| name)
}

fn add_text(lines: &mut Lines, source: &Source) {
    let mut wanted = Vec::new();
    let mut previous: Option<&SourceLine> = None;
    for line in lines.values() {
        let joined = previous
            .filter(|it| it.function == line.function && line.number - it.number <= LONGEST_GAP);
        let first = joined.map_or(line.number.saturating_sub(CONTEXT), |it| it.number);
        wanted.extend(first..=line.number.saturating_add(CONTEXT));
        previous = Some(line);
    }
    for number in wanted {
        if let Some(text) = source.line(number) {
            let line = lines.entry(number).or_default();
            line.number = number;
            line.text.get_or_insert_with(|| without_tabs(text));
        }
    }
}

fn without_tabs(text: &str) -> String {
    let mut pieces = text.trim_end().split('\t');
    let first = pieces.next().unwrap_or_default().to_owned();
    let mut column = first.chars().count();
    pieces.fold(first, |text, piece| {
        let gap = 8 - column % 8;
        column += gap + piece.chars().count();
        text + &" ".repeat(gap) + piece
    })
}
