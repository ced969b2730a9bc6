//! A profile as one HTML file.
//!
//! The file is a fixed script and style, from `web/`, and one compressed block of data: a JSON
//! object, followed by columns of numbers. No text of a profile is ever part of the markup.

mod builder;
mod code;
mod columns;
mod comparison;
mod document;
mod frames;
mod ranks;
mod samples;
mod text;
mod timeline;

use std::io::{self, Write};
use std::num::NonZeroU64;

use serde_json::{Value, json};
use tison_annotate::Listing;
use tison_compare::Comparison;
use tison_profile::{NoCode, Piece, Profile, Row, Unit};
use tison_views::limits::Limits;
use tison_views::quality;

pub use crate::builder::PageBuilder;
use crate::columns::Columns;
use crate::frames::Frames;
use crate::timeline::Timeline;

/// What goes into a page.
pub struct Page<'a> {
    /// The heading.
    pub title: String,
    /// Where and how it was recorded, each with its label.
    pub facts: Vec<(&'static str, String)>,
    /// What went wrong in reading it.
    pub warnings: Vec<String>,
    /// What the page leaves out. These stand above the samples.
    pub limits: Vec<String>,
    /// The profile.
    pub profile: &'a Profile,
    /// Those of its rows that are shown.
    pub rows: Vec<&'a Row>,
    /// The length in nanoseconds of the slices that it was read with.
    pub slice: Option<NonZeroU64>,
    /// The hot functions, hottest first.
    pub listings: Vec<(Piece, Result<Listing, NoCode>)>,
    /// One for each event, if the profile is the side after. They are then the first view.
    pub comparisons: &'a [Comparison],
}

impl Page<'_> {
    /// Writes the whole file.
    pub fn write_html(&self, out: &mut impl Write) -> io::Result<()> {
        let profile = self.profile;
        let mut frames = Frames::new(&profile.code);
        let mut columns = Columns::default();
        let timeline = self.slice.and_then(|slice| Timeline::new(profile, &self.rows, slice));
        let timeline = samples::pack(profile, &self.rows, timeline, &mut frames, &mut columns);
        let mut listings = Vec::new();
        for (piece, listing) in &self.listings {
            listings.push(code::describe(profile, *piece, listing, &mut frames));
        }
        let mut about = json!({
            "title": self.title,
            "facts": self.facts,
            "limits": self.limits,
            "events": self.events(),
            "threads": self.threads(),
            "timeline": timeline.as_ref().map(Timeline::describe),
            "listings": listings,
            "frames": frames.describe(),
            "quality": self.quality(),
        });
        about["comparisons"] = self.comparisons.iter().map(comparison::describe).collect();
        text::clean(&mut about);
        document::write(&columns.after(&about), out)
    }

    fn events(&self) -> Value {
        let events = self.profile.events.iter().map(|(id, event)| {
            json!({
                "name": event.name,
                "isClock": event.unit == Unit::Nanoseconds,
                "hasStacks": event.has_stacks,
                "hasSamples": self.rows.iter().any(|row| row.event == id),
                "ranks": ranks::describe(self.profile, id),
            })
        });
        events.collect()
    }

    fn threads(&self) -> Value {
        let threads = self.profile.threads.values().iter();
        threads.map(|it| json!({"name": it.comm, "tid": it.tid, "rank": it.rank})).collect()
    }

    fn quality(&self) -> Value {
        let limits = Limits::of_profile(self.profile, self.warnings.clone());
        json!({
            "figures": quality::figures(&self.profile.quality),
            "shortfalls": limits.figures,
            "warnings": limits.warnings,
        })
    }
}
