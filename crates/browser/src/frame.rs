//! The lines above and below every pane.

use tison_profile::Weight;
use tison_views::limits::Limits;
use tison_views::quality::trace_gaps;

use crate::canvas::{Canvas, Pen, grouped, width, wrap};
use crate::data::Data;
use crate::panes::Hint;
use crate::{FeedKey, Status, look};

/// A lower window keeps its lines for the pane.
const LEAST_HEIGHT: usize = 4;
const LEAST_HEIGHT_FOR_NOTES: usize = 10;

/// What the last line says.
pub enum Foot<'a> {
    Keys { own: Vec<Hint>, feed: &'a [FeedKey], is_outermost: bool },
    Search(&'a str),
    Message(&'a str),
}

/// Draws them, and leaves the rest of the canvas to the pane.
pub fn draw(
    canvas: &mut Canvas,
    data: &Data,
    status: &Status,
    trail: &[String],
    whole: Weight,
    foot: Foot,
    shows_notes: bool,
) {
    if canvas.height < LEAST_HEIGHT {
        return;
    }
    draw_heading(&mut canvas.take_first(), data, &status.title, trail, whole);
    draw_foot(canvas, foot);
    if status.alert.is_some() || !status.facts.is_empty() {
        let mut pen = canvas.take_first();
        if let Some(alert) = &status.alert {
            pen.skip(1).put(alert, look::HOT).put(" ·", look::FAINT);
        }
        pen.skip(1).put(&status.facts.join(" · "), look::PLAIN);
    }
    let mut notes = Limits::of_profile(&data.profile, status.notes.clone()).warnings;
    notes.extend(trace_gaps(&data.profile.quality));
    if let Some(note) =
        notes.first().filter(|_| shows_notes && canvas.height >= LEAST_HEIGHT_FOR_NOTES)
    {
        let more =
            if notes.len() > 1 { format!(" {} more", notes.len() - 1) } else { " more".into() };
        let mut pen = canvas.take_first();
        let room = pen.room().saturating_sub(more.len() + 7);
        pen.put(" ! ", look::HOT).left(note, room, look::WARNING);
        pen.skip(2).put("i", look::KEY).put(&more, look::FAINT);
    }
}

fn draw_heading(pen: &mut Pen, data: &Data, title: &str, trail: &[String], whole: Weight) {
    let about = about_event(data, whole);
    let parts: Vec<&str> = [title].into_iter().chain(trail.iter().map(String::as_str)).collect();
    let needed = |parts: &[&str]| parts.iter().map(|part| width(part) + 3).sum::<usize>();
    // Where the user is matters more than the event, and the end of the trail more than its start.
    let has_room = needed(&parts[1..]) + width(title).min(16) + width(&about) + 4 <= pen.room();
    let reserved = if has_room { width(&about) + 2 } else { 0 };
    let room = pen.room() - reserved;
    let first = (1..parts.len()).find(|&first| needed(&parts[first..]) + 4 <= room);
    let shown = &parts[first.unwrap_or(parts.len().max(2) - 1)..];
    let title_width = width(title).min(room.saturating_sub(needed(shown) + 1).max(1));
    pen.skip(1).left(title, title_width, look::STRONG);
    for part in shown {
        pen.put(" › ", look::FAINT).put(part, look::KEY);
    }
    if has_room {
        pen.right(&about, pen.room().saturating_sub(1), look::PLAIN);
    }
}

fn about_event(data: &Data, whole: Weight) -> String {
    let Some(event) = data.event else { return String::new() };
    let position = data.events.iter().position(|&it| it == event).unwrap_or(0) + 1;
    let mut text = data.profile.events[event].name.clone();
    if data.events.len() > 1 {
        text += &format!(" ({position}/{})", data.events.len());
    }
    if data.is_decayed {
        return text + " · decaying weights";
    }
    let noun = if data.has_branches() { "branches" } else { "samples" };
    let part = if whole == data.all { String::new() } else { grouped(whole.samples) + " of " };
    format!("{text} · {part}{} {noun}", grouped(data.all.samples))
}

fn draw_foot(canvas: &mut Canvas, foot: Foot) {
    match foot {
        Foot::Search(text) => {
            let mut pen = canvas.take_last();
            pen.put(" /", look::KEY).put(text, look::PLAIN).put(" ", look::SELECTED);
            pen.right("Enter keeps it, Esc clears it", pen.room().saturating_sub(1), look::FAINT);
        }
        Foot::Message(text) => {
            let lines = wrap(text, canvas.width.saturating_sub(2));
            for line in lines.iter().take(canvas.height.div_ceil(3)).rev() {
                canvas.take_last().skip(1).put(line, look::WARNING);
            }
        }
        Foot::Keys { own, feed, is_outermost } => {
            let feed = feed.iter().filter(|key| !key.label.is_empty() && is_outermost);
            let feed = feed
                .filter_map(|key| Some((key.keys.split_inclusive(|_| true).next()?, key.label)));
            let last = [("?", "help"), ("q", if is_outermost { "quit" } else { "back" })];
            let (first, rest) = own.split_at(own.len().min(2));
            let hints = first.iter().copied().chain(feed).chain(rest.iter().copied());
            draw_keys(&mut canvas.take_last(), hints, &last);
        }
    }
}

/// As many of `hints` as leave room for `last`.
fn draw_keys(pen: &mut Pen, hints: impl Iterator<Item = Hint>, last: &[Hint]) {
    let needed = |(key, label): &Hint| width(key) + width(label) + 3;
    let mut room = pen.room().checked_sub(last.iter().map(needed).sum());
    let fitting = hints.take_while(|hint| {
        room = room.and_then(|room| room.checked_sub(needed(hint)));
        room.is_some()
    });
    for (key, label) in fitting.chain(last.iter().copied()) {
        pen.skip(1).put(key, look::KEY).skip(1).put(label, look::PLAIN).skip(1);
    }
}
