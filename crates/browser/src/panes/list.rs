//! Moving through a list.

use std::ops::Range;

use crossterm::event::KeyCode;

/// The lines by which a key moves, with `page` lines on screen.
pub fn movement(key: KeyCode, page: usize) -> Option<isize> {
    let page = page.max(1).cast_signed();
    Some(match key {
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::PageDown | KeyCode::Char(' ') => page,
        KeyCode::PageUp => -page,
        KeyCode::End | KeyCode::Char('G') => isize::MAX,
        KeyCode::Home | KeyCode::Char('g') => isize::MIN,
        _ => return None,
    })
}

/// A selected line, and the part of the list that is on screen.
#[derive(Clone, Default)]
pub struct Cursor {
    pub selected: usize,
    /// `None` to put the selected line in the middle.
    top: Option<usize>,
    page: usize,
}

impl Cursor {
    /// Whether the key is one that moves.
    pub fn press(&mut self, key: KeyCode, count: usize) -> bool {
        let Some(lines) = movement(key, self.page) else { return false };
        self.selected = self.selected.saturating_add_signed(lines).min(count.saturating_sub(1));
        true
    }

    /// Selects a line, and scrolls it to the middle unless it is well on screen.
    pub fn jump(&mut self, line: usize) {
        self.selected = line;
        self.top.take_if(|top| !(*top + 2..(*top + self.page).saturating_sub(2)).contains(&line));
    }

    pub fn visible(&mut self, count: usize, page: usize) -> Range<usize> {
        self.selected = self.selected.min(count.saturating_sub(1));
        self.page = page;
        let top = self.top.unwrap_or(self.selected.saturating_sub(page / 2));
        let top = top.max((self.selected + 1).saturating_sub(page)).min(self.selected);
        let top = *self.top.insert(top.min(count.saturating_sub(page)));
        top..count.min(top + page)
    }
}
