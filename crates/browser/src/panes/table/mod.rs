//! The table of entries, with call trees that open in place.

mod columns;
mod entries;
mod outline;

use std::collections::VecDeque;

use crossterm::event::KeyCode;
use foldhash::HashMap;
use tison_profile::{SortKey, Value, Weight};
use tison_views::report::Field;

use self::columns::Columns;
use self::entries::{Entries, Spare};
use self::outline::{Branches, EntryFold, Folds, Outline, Spot};
use super::list::movement;
use super::threads::by_thread;
use super::{Hint, Pane, Reply, nothing_to_show};
use crate::Feed;
use crate::canvas::Canvas;
use crate::data::{Data, Target, Zoom};
use crate::tree::{ROOT, Way};

#[derive(Default)]
pub struct Table {
    sort: Option<Field>,
    search: String,
    folds: Folds,
    /// The selected line. Until the user picks one it is empty, and the first is selected.
    name: Vec<u64>,
    entries: Option<Entries>,
    /// Why there are none.
    mistake: Option<String>,
    spare: Spare,
    trees: HashMap<usize, Option<Branches>>,
    selected: Spot,
    /// Where on screen the selected line is, and how many lines there are.
    row: usize,
    page: usize,
    /// The columns on screen.
    fields: Vec<Field>,
}

impl Table {
    /// `None` when there is no line.
    fn outline<'a>(&'a mut self, data: &'a Data) -> Option<Outline<'a>> {
        let entries = self.entries.as_ref().filter(|entries| entries.count() > 0)?;
        Some(Outline { data, entries, folds: &mut self.folds, trees: &mut self.trees })
    }

    /// Finds the selected line again, after the entries or their order changed.
    fn reselect(&mut self, data: &Data) {
        self.trees.clear();
        self.entries.iter_mut().for_each(|entries| entries.search(data, &self.search));
        let name = self.name.clone();
        self.selected = self.outline(data).and_then(|mut it| it.find(&name)).unwrap_or_default();
    }

    fn select(&mut self, data: &Data, spot: Spot) {
        self.selected = spot;
        self.name = self.outline(data).map(|mut it| it.name(spot)).unwrap_or_default();
    }

    fn go(&mut self, data: &Data, lines: isize) -> Option<()> {
        let from = self.selected;
        let page = self.page;
        let mut outline = self.outline(data)?;
        let to = match lines {
            isize::MIN => Spot::of(0),
            isize::MAX => outline.last_under(Spot::of(outline.entries.count() - 1)),
            1.. => (0..lines).fold(from, |spot, _| outline.below(spot).unwrap_or(spot)),
            _ => (lines..0).fold(from, |spot, _| outline.above(spot).unwrap_or(spot)),
        };
        self.row = self.row.saturating_add_signed(lines).min(page);
        self.select(data, to);
        if lines == isize::MIN {
            self.name.clear();
        }
        Some(())
    }

    fn sort(&mut self, data: &Data, column: usize) -> Option<()> {
        self.sort = Some(*self.fields.get(column)?);
        self.entries.as_mut()?.sort(data, self.sort);
        self.name.clear();
        self.reselect(data);
        Some(())
    }

    fn fold(&mut self, data: &Data, key: KeyCode) -> Option<Reply> {
        let mut spot = self.selected;
        let mut outline = self.outline(data)?;
        let is_open = outline.is_open(spot);
        let entry = Spot::of(spot.entry);
        let opened = EntryFold { is_open: true, ..outline.fold(spot.entry) };
        match key {
            KeyCode::Left if !is_open && spot.node == ROOT => return None,
            _ if !outline.has_trees() => {
                let reason = if data.has_stacks() { "-g none was given" } else { "sample with -g" };
                return Some(Reply::Say(format!("There are no call trees: {reason}")));
            }
            KeyCode::Left if !is_open => spot = outline.parent(spot),
            KeyCode::Left | KeyCode::Char('-') => outline.set_open(spot, false),
            KeyCode::Right => outline.set_open(spot, true),
            KeyCode::Char(letter @ ('<' | '>')) => {
                let way = Some(if letter == '<' { Way::Callers } else { Way::Callees });
                outline.set_fold(spot.entry, EntryFold { way, ..opened });
                spot = entry;
            }
            KeyCode::Char('e') => {
                outline.set_fold(spot.entry, EntryFold { is_deep: true, ..opened });
                spot = entry;
            }
            KeyCode::Char(letter @ ('E' | 'C')) => {
                *outline.folds = Folds::default();
                outline.folds.is_all_open = letter == 'E';
                outline.trees.clear();
                spot = entry;
            }
            _ => outline.set_open(spot, !is_open),
        }
        let is_bare = outline.is_open(spot) && outline.children(spot).is_empty();
        self.select(data, spot);
        if key == KeyCode::Char('E') {
            // The line above would be the last of another entry's tree, which would have to be built.
            self.row = 0;
        }
        Some(match is_bare {
            true => Reply::Say("No branch to show this way; < shows callers and > callees".into()),
            false => Reply::Done,
        })
    }

    /// The thread that has the most of the selected entry.
    fn thread(&mut self, data: &Data) -> Option<Zoom> {
        let entry = self.selected.entry;
        let visits = self.outline(data)?.entries.visits(data, entry);
        let rows = visits.iter().map(|visit| &data.profile.rows[visit.row]);
        by_thread(&data.profile, rows).into_iter().next().map(|(thread, _)| Zoom::Thread(thread))
    }

    fn rank(&mut self, data: &Data) -> Option<Zoom> {
        let entry = self.selected.entry;
        match self.outline(data)?.entries.value(entry, SortKey::Rank)? {
            Value::Number(rank) => Some(Zoom::Rank(rank)),
            _ => None,
        }
    }
}

/// At most `page` lines, with `row` of them above the selected one if that leaves no gap.
fn lines_around(outline: &mut Outline, selected: Spot, row: usize, page: usize) -> VecDeque<Spot> {
    let mut lines = VecDeque::from([selected]);
    for (is_upwards, count) in [(true, page.min(row + 1)), (false, page), (true, page)] {
        while lines.len() < count {
            let first = lines[0];
            let last = lines[lines.len() - 1];
            match if is_upwards { outline.above(first) } else { outline.below(last) } {
                Some(spot) if is_upwards => lines.push_front(spot),
                Some(spot) => lines.push_back(spot),
                None => break,
            }
        }
    }
    lines
}

impl Pane for Table {
    fn title(&self) -> Option<String> {
        None
    }

    /// With totals, a sample counts if any of its frames is chosen, and not only its leaf.
    fn whole(&self, data: &Data) -> Weight {
        self.entries.as_ref().map_or(data.whole, |entries| entries.whole)
    }

    fn hints(&self, data: &Data) -> Vec<Hint> {
        let stacks = data.has_stacks();
        let is_job = data.profile.job.ranks.len() > 1;
        let hints = [
            (stacks, ("Enter", "tree")),
            (true, ("a", "annotate")),
            (!data.zooms.is_empty(), ("Esc", "unzoom")),
            (is_job, ("r", "ranks")),
            (data.events.len() > 1, ("Tab", "event")),
            (stacks, ("f", "flame")),
            (stacks, ("c", "callers")),
            (true, ("/", "find")),
            (true, ("s", "sort")),
            (true, ("t", "thread")),
            (true, ("d", "module")),
            (stacks, ("< >", "tree way")),
            (true, ("i", "summary")),
        ];
        hints.into_iter().filter_map(|(applies, hint)| applies.then_some(hint)).collect()
    }

    fn update(&mut self, data: &Data, _: &mut dyn Feed) {
        let last = self.entries.take();
        let entries = data.event.map(|_| self.spare.exchange(last, data, self.sort)).transpose();
        self.mistake = entries.as_ref().err().map(ToString::to_string);
        self.entries = entries.ok().flatten();
        self.reselect(data);
    }

    fn draw(&mut self, data: &Data, canvas: &mut Canvas) {
        let has_headings = canvas.height > 1;
        self.page = canvas.height - usize::from(has_headings);
        let selected = self.selected;
        let row = self.row;
        let page = self.page;
        let Some(mut outline) = self.outline(data) else {
            return canvas.say(match &self.mistake {
                Some(mistake) => mistake,
                None if !self.search.is_empty() => "No name has that text. Esc ends the search.",
                None if data.settings.options.percent_limit > 0.0
                    && data.rows().next().is_some() =>
                {
                    "No entry reaches the percent limit."
                }
                None => nothing_to_show(data),
            });
        };
        let lines = lines_around(&mut outline, selected, row, page);
        let on_screen = lines[0].entry..lines[lines.len() - 1].entry + 1;
        let columns = Columns::new(data, outline.entries, on_screen, canvas.width);
        if has_headings {
            columns.draw_headings(outline.entries, &mut canvas.take_first());
        }
        for (row, &spot) in lines.iter().enumerate() {
            let mut pen = canvas.line(row);
            match spot.node {
                ROOT => columns.draw_entry(&mut outline, spot.entry, &mut pen),
                _ => columns.draw_branch(&mut outline, spot, &mut pen),
            }
            if spot == selected {
                pen.select();
            }
        }
        self.row = lines.iter().position(|&spot| spot == selected).unwrap_or(0);
        self.fields = columns.fields();
    }

    fn press(&mut self, data: &Data, key: KeyCode) -> Reply {
        if let Some(lines) = movement(key, self.page) {
            self.go(data, lines);
            return Reply::Done;
        }
        let is_zoomed = |is_kind: fn(&Zoom) -> bool| data.zooms.iter().any(is_kind);
        let reply = match key {
            KeyCode::Enter | KeyCode::Left | KeyCode::Right => self.fold(data, key),
            KeyCode::Char('+' | '-' | '<' | '>' | 'e' | 'E' | 'C') => self.fold(data, key),
            KeyCode::Char('s') => {
                let sorted = self.entries.as_ref().and_then(|it| it.plan.sorted_by());
                let next = self.fields.iter().position(|&it| Some(it) == sorted).map(|it| it + 1);
                let next = next.filter(|&next| next < self.fields.len()).unwrap_or(0);
                self.sort(data, next).map(|()| Reply::Done)
            }
            KeyCode::Char(digit @ '1'..='9') => {
                self.sort(data, digit as usize - '1' as usize).map(|()| Reply::Done)
            }
            KeyCode::Char('t') if !is_zoomed(|it| matches!(it, Zoom::Thread(_))) => {
                self.thread(data).map(Reply::Zoom)
            }
            KeyCode::Char('r') if !is_zoomed(|it| matches!(it, Zoom::Rank(_))) => {
                self.rank(data).map(Reply::Zoom)
            }
            _ => None,
        };
        reply.unwrap_or(Reply::Unknown)
    }

    fn target(&self, data: &Data) -> Option<Target> {
        let entries = self.entries.as_ref().filter(|entries| entries.count() > 0)?;
        let Spot { entry, node } = self.selected;
        let branches = self.trees.get(&entry).and_then(Option::as_ref);
        match branches.and_then(|it| it.tree.nodes[node].frame) {
            Some(frame) => data.target(data.frame(frame).symbol),
            None => entries.target(data, entry),
        }
    }

    fn can_search(&self) -> bool {
        true
    }

    /// What was found stays selected when the search ends.
    fn search(&mut self, data: &Data, text: String) {
        if !text.is_empty() {
            self.name.clear();
        } else if !self.search.is_empty() {
            self.select(data, self.selected);
            self.row = self.page / 2;
        }
        self.search = text.to_lowercase();
        self.reselect(data);
    }
}
