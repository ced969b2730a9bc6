//! A hot function's source lines and instructions.

use serde_json::{Value, json};
use tison_annotate::{Line, Listing, SourceFile, SourceLine, Warning, Weights};
use tison_profile::{InlineFrame, NoCode, Piece, Profile, Symbol};

use crate::frames::Frames;

/// A longer function keeps only the instructions near its samples.
const MOST_INSTRUCTIONS: usize = 4000;
const NEAR: usize = 12;

pub(crate) fn describe(
    profile: &Profile,
    piece: Piece,
    listing: &Result<Listing, NoCode>,
    frames: &mut Frames,
) -> Value {
    let frame = frames.number(Symbol::Called(piece.function));
    let listing = match listing {
        Ok(listing) => listing,
        Err(reason) => {
            let warnings = [format!("Its code cannot be shown: {reason}.")];
            return json!({"frame": frame, "warnings": warnings, "periods": null, "files": [], "instructions": []});
        }
    };
    let writer = Writer { listing, files: listing.source_files(), events: profile.events.len() };
    json!({
        "frame": frame,
        "warnings": Value::from_iter(listing.warnings.iter().map(Warning::to_string)),
        "periods": writer.by_event(|column| listing.columns[column].local.period),
        "files": Value::from_iter(writer.files.iter().map(|file| writer.file(file))),
        "instructions": if listing.is_interpreted() { json!([]) } else { writer.instructions().into() },
    })
}

struct Writer<'a> {
    listing: &'a Listing,
    files: Vec<SourceFile>,
    events: usize,
}

impl Writer<'_> {
    fn by_event(&self, period_in: impl Fn(usize) -> u64) -> Vec<u64> {
        let mut periods = vec![0; self.events];
        for (index, column) in self.listing.columns.iter().enumerate() {
            periods[usize::from(column.event)] = period_in(index);
        }
        periods
    }

    fn periods(&self, weights: &Weights) -> Vec<u64> {
        if weights.is_empty() { Vec::new() } else { self.by_event(|it| weights.get(it).period) }
    }

    fn file(&self, file: &SourceFile) -> Value {
        let line = |line: &SourceLine| json!({"number": line.number, "text": line.text, "periods": self.periods(&line.total)});
        json!({"path": *file.path, "hasText": file.has_text, "lines": Value::from_iter(file.lines.iter().map(line))})
    }

    /// Instructions, with remarks among them: where a hot loop starts, and what is left out.
    fn instructions(&self) -> Vec<Value> {
        let all = &self.listing.instructions;
        let is_kept = |index: usize| {
            let near = &all[index.saturating_sub(NEAR)..all.len().min(index + NEAR + 1)];
            all.len() <= MOST_INSTRUCTIONS || near.iter().any(|it| !it.weights.is_empty())
        };
        let is_left_out = |line: &Line| matches!(*line, Line::Instruction(it) if !is_kept(it));
        let lines = self.listing.lines(false);
        let runs = lines.chunk_by(|first, next| is_left_out(first) && is_left_out(next));
        let describe = |run: &[Line]| match *run {
            [Line::Loop(it)] => json!({"remark": self.listing.describe_loop(it), "isLoop": true}),
            [Line::Instruction(index)] => self.instruction(index),
            _ => {
                json!({"remark": format!("{} instructions without samples", run.len()), "isLoop": false})
            }
        };
        runs.map(describe).collect()
    }

    fn instruction(&self, index: usize) -> Value {
        let listing = self.listing;
        let instruction = &self.listing.instructions[index];
        let line = |frame: &InlineFrame| {
            let file = self.files.iter().position(|it| Some(&it.path) == frame.file.as_ref())?;
            (frame.line > 0).then(|| format!("{file}-{}", frame.line))
        };
        json!({
            "address": format!("{:x}", instruction.decoded.step.address),
            "text": listing.text(index),
            "place": listing.place(index, false),
            "lines": Value::from_iter(listing.frames(index).iter().filter_map(line)),
            "loops": instruction.in_loop.map_or(0, |it| listing.loops[it].depth + 1),
            "periods": self.periods(&instruction.weights),
        })
    }
}
