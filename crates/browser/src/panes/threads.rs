//! The threads, to pick one to zoom into.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crossterm::event::KeyCode;
use tison_annotate::percent;
use tison_profile::{Profile, Row, Thread, Weight};

use super::list::Cursor;
use super::{Hint, Pane, Reply, nothing_to_show};
use crate::canvas::{Canvas, SHARE_WIDTH};
use crate::data::{Data, Zoom, thread_key};
use crate::{Feed, look};

#[derive(Default)]
pub struct Threads {
    threads: Vec<(Thread, Weight)>,
    cursor: Cursor,
}

/// What each thread weighs in `rows`, heaviest first.
pub fn by_thread<'a>(
    profile: &Profile,
    rows: impl Iterator<Item = &'a Row>,
) -> Vec<(Thread, Weight)> {
    let mut weights = vec![Weight::default(); profile.threads.len()];
    rows.for_each(|row| weights[usize::from(row.thread)] += row.weight);
    let mut threads = BTreeMap::new();
    for (thread, weight) in profile.threads.values().iter().zip(weights) {
        if !weight.is_empty() {
            let new = || (thread.clone(), Weight::default());
            threads.entry(thread_key(thread)).or_insert_with(new).1 += weight;
        }
    }
    let mut threads: Vec<_> = threads.into_values().collect();
    threads.sort_by_key(|(_, weight)| Reverse(weight.period));
    threads
}

impl Pane for Threads {
    fn title(&self) -> Option<String> {
        Some("threads".into())
    }

    fn hints(&self, _: &Data) -> Vec<Hint> {
        vec![("Enter", "zoom into it")]
    }

    fn update(&mut self, data: &Data, _: &mut dyn Feed) {
        let profile = &data.profile;
        let is_in_rank = |row: &Row| {
            let mut ranks = data.zooms.iter().filter(|zoom| matches!(zoom, Zoom::Rank(_)));
            ranks.all(|zoom| zoom.accepts(&profile.threads[row.thread]))
        };
        let rows = data.all_rows().iter().filter(|row| Some(row.event) == data.event);
        let rows = rows.filter(|row| is_in_rank(row) && data.filter.accepts(profile, row));
        let last = std::mem::replace(&mut self.threads, by_thread(profile, rows));
        let selected = last.get(self.cursor.selected).map(|it| thread_key(&it.0));
        let found = self.threads.iter().position(|it| Some(thread_key(&it.0)) == selected);
        self.cursor.selected = found.unwrap_or(0);
    }

    fn draw(&mut self, data: &Data, canvas: &mut Canvas) {
        if self.threads.is_empty() {
            return canvas.say(nothing_to_show(data));
        }
        let bar = (canvas.width / 5).min(30);
        let mut pen = canvas.take_first();
        pen.right("Share", SHARE_WIDTH + 1, look::STRONG).skip(bar + 1);
        pen.right("Samples", 11, look::STRONG).right("Process", 9, look::STRONG);
        pen.right("Thread", 9, look::STRONG).skip(2).put("Command", look::STRONG);
        let number = |id: i32| if id < 0 { "-".into() } else { id.to_string() };
        for (row, index) in self.cursor.visible(self.threads.len(), canvas.height).enumerate() {
            let (thread, weight) = &self.threads[index];
            let mut pen = canvas.line(row);
            let share = percent(*weight, data.all);
            pen.skip(1).share(share).skip(1).bar(share, share, bar);
            pen.right(&data.count(*weight), 11, look::PLAIN);
            pen.right(&number(thread.pid), 9, look::FAINT);
            pen.right(&number(thread.tid), 9, look::PLAIN);
            pen.skip(2).put(&thread.last_comm, look::PLAIN);
            if let Some(rank) = thread.rank {
                pen.put(&format!("  rank {rank}"), look::FAINT);
            }
            if let Some(line) = &thread.command_line {
                pen.skip(2).put(line, look::FAINT);
            }
            if index == self.cursor.selected {
                pen.select();
            }
        }
    }

    fn press(&mut self, _: &Data, key: KeyCode) -> Reply {
        match (key, self.threads.get(self.cursor.selected)) {
            (KeyCode::Enter | KeyCode::Right | KeyCode::Char('t'), Some((thread, _))) => {
                Reply::Pick(Zoom::Thread(thread.clone()))
            }
            _ if self.cursor.press(key, self.threads.len()) => Reply::Done,
            _ => Reply::Unknown,
        }
    }
}
