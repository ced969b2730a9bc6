//! Pages of text: the help, and the summary of what the profile cannot show.

use crossterm::event::KeyCode;
use tison_views::limits::gap_notes;
use tison_views::report::caveats;

use super::help::HELP;
use super::list::movement;
use super::{Hint, Pane, Reply};
use crate::canvas::{Canvas, grouped, wrap};
use crate::data::Data;
use crate::{Feed, look};

const KEY_WIDTH: usize = 11;

pub struct Text {
    title: &'static str,
    write: fn(&Data, &dyn Feed) -> Vec<Section>,
    sections: Vec<Section>,
    top: usize,
    page: usize,
}

/// A heading, and lines that may each have a key before them.
type Section = (&'static str, Vec<(String, String)>);

impl Text {
    pub fn help() -> Self {
        Self { title: "help", write: help, sections: Vec::new(), top: 0, page: 1 }
    }

    pub fn summary() -> Self {
        Self { title: "summary", write: summary, ..Self::help() }
    }
}

fn help(_: &Data, feed: &dyn Feed) -> Vec<Section> {
    let spell = |key: char| if key == ' ' { "Space".into() } else { key.to_string() };
    let spell_all = |keys: &str| keys.chars().map(spell).collect::<Vec<_>>().join(" ");
    let live = feed.keys().into_iter().map(|key| (spell_all(key.keys), key.help.into()));
    let own = HELP.iter().map(|&(heading, keys)| {
        (heading, keys.iter().map(|&(key, text)| (key.into(), text.into())).collect())
    });
    [("Live", live.collect())].into_iter().chain(own).collect()
}

fn summary(data: &Data, feed: &dyn Feed) -> Vec<Section> {
    let profile = &data.profile;
    let events = data.events.iter().map(|&id| {
        let rows = data.all_rows().iter().filter(|row| row.event == id);
        let total: tison_profile::Weight = rows.map(|row| row.weight).sum();
        let samples = data.count(total);
        let period = grouped(total.period);
        let name = &profile.events[id].name;
        format!("{name}: {samples} samples, with periods that add up to {period}")
    });
    let caveats = caveats(profile, &data.filter);
    let quality = caveats.lines().map(|line| line.trim_start_matches("# ").into());
    let sections: [(_, Vec<String>); 4] = [
        ("Notes", feed.status().notes),
        ("Events", events.collect()),
        ("Quality", quality.collect()),
        ("Ranks", gap_notes(&profile.job)),
    ];
    let keyless = |lines: Vec<String>| lines.into_iter().map(|it| (String::new(), it)).collect();
    sections.into_iter().map(|(heading, lines)| (heading, keyless(lines))).collect()
}

impl Pane for Text {
    fn title(&self) -> Option<String> {
        Some(self.title.into())
    }

    fn hints(&self, _: &Data) -> Vec<Hint> {
        vec![("↑↓", "scroll")]
    }

    fn update(&mut self, data: &Data, feed: &mut dyn Feed) {
        self.sections = (self.write)(data, feed);
        self.sections.retain(|(_, lines)| !lines.is_empty());
    }

    fn draw(&mut self, _: &Data, canvas: &mut Canvas) {
        let mut lines = Vec::new();
        for (heading, section) in &self.sections {
            lines.push((1, "", String::new(), look::PLAIN));
            lines.push((1, "", (*heading).into(), look::STRONG));
            for (key, text) in section {
                let indent = if key.is_empty() { 3 } else { 3 + KEY_WIDTH };
                let parts = wrap(text, canvas.width.saturating_sub(indent + 1)).into_iter();
                let keys = [key.as_str()].into_iter().chain(std::iter::repeat(""));
                lines.extend(keys.zip(parts).map(|(key, part)| (indent, key, part, look::PLAIN)));
            }
        }
        self.page = canvas.height;
        self.top = self.top.min(lines.len().saturating_sub(self.page));
        if self.top + self.page < lines.len() && self.page > 2 {
            canvas.take_last().put(" ↓ more", look::FAINT);
            self.page -= 1;
        }
        for (row, (indent, key, text, style)) in lines.iter().skip(self.top).enumerate() {
            canvas.line(row).skip(3).put(key, look::KEY);
            canvas.line(row).skip(*indent).put(text, *style);
        }
    }

    fn press(&mut self, _: &Data, key: KeyCode) -> Reply {
        let Some(lines) = movement(key, self.page) else { return Reply::Unknown };
        self.top = self.top.saturating_add_signed(lines);
        Reply::Done
    }
}
