//! A function's source and instructions, with their shares.

mod draw;
mod place;
mod sheet;

use crossterm::event::KeyCode;
use tison_profile::Piece;

use self::place::{Place, holding, pieces_of};
use self::sheet::Sheet;
use super::list::Cursor;
use super::{Hint, Pane, Reply};
use crate::canvas::Canvas;
use crate::data::{Data, Target};
use crate::{CodeView, Feed};

pub struct Annotation {
    at: Stop,
    /// Where each jump or call that was followed started.
    history: Vec<Stop>,
    view: CodeView,
    sheet: Option<Sheet>,
    search: String,
}

/// A place in the code.
#[derive(Clone)]
struct Stop {
    place: Place,
    /// The function that was asked for, which may be inlined here.
    wanted: Target,
    cursor: Cursor,
    /// The selected row's key and its instruction. Without them, the hottest is selected.
    held: Option<(u64, Option<usize>)>,
}

impl Stop {
    fn new(place: Place, wanted: Option<&Target>) -> Self {
        let wanted = wanted.cloned().unwrap_or_else(|| place.target());
        Self { place, wanted, cursor: Cursor::default(), held: None }
    }
}

impl Annotation {
    /// An inlined function is shown within the one where it is hottest.
    pub fn of_target(data: &Data, target: &Target) -> Result<Self, String> {
        if data.has_branches() {
            return Err("Annotation shows samples, not branches; give --no-branch-stack".into());
        }
        let piece = pieces_of(data, target).first().copied();
        let piece = piece.ok_or("The selection is not a function with a name")?;
        Ok(Self::new(data, Stop::new(Place::of(&data.profile.code, piece)?, Some(target))))
    }

    pub fn of_piece(data: &Data, piece: Piece) -> Result<Self, String> {
        Ok(Self::new(data, Stop::new(Place::of(&data.profile.code, piece)?, None)))
    }

    fn new(data: &Data, at: Stop) -> Self {
        let view = data.settings.code.view;
        Self { at, history: Vec::new(), view, sheet: None, search: String::new() }
    }

    fn weigh(&mut self, data: &Data) {
        let Stop { place, wanted, .. } = &self.at;
        self.sheet = place.piece(&data.profile.code).map(|piece| {
            let pieces = pieces_of(data, wanted);
            let among = pieces.iter().position(|&it| it == piece).map(|it| (it, pieces.len()));
            Sheet { among, ..Sheet::new(data, piece, place.body.clone(), self.view) }
        });
        self.reselect();
    }

    /// To the next place that holds the function and has code.
    fn go_to_other(&mut self, data: &Data) -> Result<(), String> {
        let mut pieces = pieces_of(data, &self.at.wanted);
        if let Some((index, _)) = self.sheet.as_ref().and_then(|sheet| sheet.among) {
            pieces.rotate_left(index);
            pieces.remove(0);
        }
        let mut found = Err("This function has no other code with samples".into());
        for piece in pieces {
            found = found.or_else(|_| Place::of(&data.profile.code, piece));
        }
        self.at = Stop::new(found?, Some(&self.at.wanted));
        self.weigh(data);
        Ok(())
    }

    fn reselect(&mut self) {
        let Some(sheet) = &self.sheet else { return };
        let with_key = |key| (0..sheet.rows.len()).find(|&row| sheet.key(row) == Some(key));
        match self.at.held.and_then(|(key, _)| with_key(key)) {
            Some(row) => self.at.cursor.selected = row,
            None => {
                let near = self.at.held.and_then(|(_, instruction)| sheet.row_of(instruction?));
                self.select(near.or_else(|| sheet.hottest().first().copied()).unwrap_or(0));
            }
        }
    }

    fn select(&mut self, row: usize) {
        self.at.cursor.jump(row);
        self.hold();
    }

    fn hold(&mut self) {
        let row = self.at.cursor.selected;
        self.at.held = self.sheet.as_ref().and_then(|it| Some((it.key(row)?, it.instruction(row))));
    }

    fn show(&mut self, view: CodeView) {
        self.view = view;
        self.sheet.iter_mut().for_each(|sheet| sheet.lay_out(view));
        self.at.cursor = Cursor::default();
        self.reselect();
    }

    /// To the row that many places after the selected one in order of heat, or else the hottest.
    fn go_to_hot(&mut self, step: Option<isize>) -> Option<()> {
        let rows = self.sheet.as_ref()?.hottest();
        let rank = rows.iter().position(|&row| row == self.at.cursor.selected).zip(step);
        let rank = rank
            .map_or(0, |(rank, step)| (rank + rows.len()).wrapping_add_signed(step) % rows.len());
        self.select(*rows.get(rank)?);
        Some(())
    }

    /// `skip` is 0 if the selected row may be the one found.
    fn go_to_found(&mut self, skip: usize, is_forward: bool) -> Option<()> {
        let sheet = self.sheet.as_ref().filter(|_| !self.search.is_empty())?;
        let count = sheet.rows.len();
        let from = self.at.cursor.selected;
        let mut rows = (skip..count + skip)
            .map(|it| if is_forward { from + it } else { from + count - it } % count);
        let row = rows.find(|&it| sheet.text(sheet.rows[it]).to_lowercase().contains(&self.search));
        self.select(row?);
        Some(())
    }

    fn follow(&mut self, data: &Data) -> Result<(), String> {
        let nothing = "That is not a jump or a call with a known target";
        let sheet = self.sheet.as_ref().ok_or(nothing)?;
        let instruction = sheet.instruction(self.at.cursor.selected).ok_or(nothing)?;
        if self.view == CodeView::Source {
            self.show(CodeView::Mixed);
        } else if let Some(row) =
            sheet.listing.arrows.jump_at(instruction).and_then(|it| sheet.row_of(it.to))
        {
            self.history.push(self.at.clone());
            self.select(row);
        } else {
            let target = sheet.listing.target(instruction).ok_or(nothing)?;
            let name = target.name.trim_end_matches("@plt").trim_end_matches("@got");
            let code = &data.profile.code;
            let functions = code.functions.iter().filter(|it| it.1.name == name).map(|it| it.0);
            let sampled = || {
                let pieces = holding(data, &Vec::from_iter(functions), false);
                Some(Place::of(code, *pieces.first()?))
            };
            let own = || Some(Place::new(code, sheet.piece.module, target.start?, &target.name));
            // A stub says less than the function behind it.
            let place =
                if *name == *target.name { own().or_else(sampled) } else { sampled().or_else(own) };
            let place = place.ok_or(format!("{name} is in no stack, so its code is not known"))?;
            let stop = Stop::new(place?, None);
            self.history.push(std::mem::replace(&mut self.at, stop));
            self.weigh(data);
        }
        Ok(())
    }
}

impl Pane for Annotation {
    fn title(&self) -> Option<String> {
        Some(self.at.place.body.name.clone())
    }

    fn hints(&self, _: &Data) -> Vec<Hint> {
        let (view, enter) = match self.view {
            CodeView::Mixed => ("source only", "follow"),
            CodeView::Source => ("no source", "its code"),
            CodeView::Instructions => ("with source", "follow"),
        };
        let search = if self.search.is_empty() { ("/", "find") } else { ("n", "next") };
        let hints = [("H", "hottest"), ("Tab", "next"), ("Enter", enter), ("s", view), search];
        hints.into_iter().chain([("Esc", "return"), ("c", "callers")]).collect()
    }

    fn update(&mut self, data: &Data, _: &mut dyn Feed) {
        self.weigh(data);
    }

    fn draw(&mut self, data: &Data, canvas: &mut Canvas) {
        match &self.sheet {
            Some(sheet) => draw::draw(data, sheet, &mut self.at.cursor, &self.search, canvas),
            None => canvas.say("No sample here is known to be in this code."),
        }
    }

    fn press(&mut self, data: &Data, key: KeyCode) -> Reply {
        let cold = "No line has samples";
        let unfound = "The search finds nothing";
        let count = self.sheet.as_ref().map_or(0, |sheet| sheet.rows.len());
        let failure = match key {
            KeyCode::Char('H') => self.go_to_hot(None).is_none().then(|| cold.into()),
            KeyCode::Tab => self.go_to_hot(Some(1)).is_none().then(|| cold.into()),
            KeyCode::BackTab => self.go_to_hot(Some(-1)).is_none().then(|| cold.into()),
            KeyCode::Char(letter @ ('n' | 'N')) => {
                self.go_to_found(1, letter == 'n').is_none().then(|| unfound.into())
            }
            KeyCode::Enter | KeyCode::Right => self.follow(data).err(),
            KeyCode::Char('o') => self.go_to_other(data).err(),
            KeyCode::Char('s') => {
                self.show(match self.view {
                    CodeView::Mixed => CodeView::Source,
                    CodeView::Source => CodeView::Instructions,
                    CodeView::Instructions => CodeView::Mixed,
                });
                None
            }
            KeyCode::Esc | KeyCode::Left | KeyCode::Backspace => {
                let Some(stop) = self.history.pop() else { return Reply::Unknown };
                self.at = stop;
                self.weigh(data);
                None
            }
            _ if self.at.cursor.press(key, count) => {
                self.hold();
                None
            }
            _ => return Reply::Unknown,
        };
        failure.map_or(Reply::Done, Reply::Say)
    }

    fn target(&self, _: &Data) -> Option<Target> {
        Some(self.at.place.target())
    }

    fn can_search(&self) -> bool {
        true
    }

    fn search(&mut self, _: &Data, text: String) {
        self.search = text.to_lowercase();
        self.go_to_found(0, true);
    }
}
