//! One function, with its callers above it and its callees below, the heaviest nearest to it.

use crossterm::event::KeyCode;
use tison_annotate::percent;
use tison_profile::{Symbol, Weight};

use super::list::Cursor;
use super::{Hint, Pane, Reply};
use crate::canvas::{Canvas, SHARE_WIDTH};
use crate::data::{Data, Target, key_of};
use crate::{Feed, look};

pub struct Neighbours {
    function: Target,
    /// The functions that led here, each with the line that was followed.
    history: Vec<(Target, Option<u64>)>,
    lines: Vec<Line>,
    /// The samples that have the function in their stack.
    total: Weight,
    cursor: Cursor,
    /// The key of the selected line; `None` for the function's own.
    selected: Option<u64>,
}

struct Line {
    role: Role,
    /// `None` for the end of a stack.
    symbol: Option<Symbol>,
    weight: Weight,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Caller,
    Itself,
    Callee,
}

impl Line {
    fn name(&self, data: &Data) -> String {
        let end = if self.role == Role::Caller { "[no caller]" } else { "[self]" };
        self.symbol.map_or(end.into(), |symbol| data.names().symbol(symbol).into())
    }

    fn key(&self, data: &Data) -> u64 {
        key_of((self.role, self.name(data), self.symbol.map(|it| data.module_name(it))))
    }
}

impl Neighbours {
    pub fn new(function: Target) -> Self {
        let (history, lines, total, cursor) = Default::default();
        Self { function, history, lines, total, cursor, selected: None }
    }

    fn gather(&mut self, data: &Data) {
        self.lines.clear();
        let functions = data.functions(&self.function);
        let (Some(event), Some(&function)) = (data.event, functions.first()) else { return };
        // As in the table, a total has the samples in whatever the function calls.
        let filter = data.filter_of_any_code();
        let found = tison_profile::Neighbours::of(&data.profile, event, &filter, &functions);
        let side = |role, symbols: Vec<(Symbol, Weight)>, end: Weight| {
            let lines = symbols.into_iter().map(|(symbol, weight)| (Some(symbol), weight));
            let lines = lines.chain((!end.is_empty()).then_some((None, end)));
            let mut lines: Vec<_> =
                lines.map(|(symbol, weight)| Line { role, symbol, weight }).collect();
            lines.sort_by_key(|line| std::cmp::Reverse(line.weight.period));
            lines
        };
        self.total = found.total;
        self.lines.extend(side(Role::Caller, found.callers, found.outermost).into_iter().rev());
        let itself = self.lines.len();
        let symbol = if self.function.is_inlined { Symbol::Inlined } else { Symbol::Called };
        let symbol = Some(symbol(function));
        self.lines.push(Line { role: Role::Itself, symbol, weight: found.total });
        self.lines.extend(side(Role::Callee, found.callees, found.innermost));
        let selected =
            self.selected.and_then(|key| self.lines.iter().position(|it| it.key(data) == key));
        self.cursor.selected = selected.unwrap_or(itself);
    }

    fn turn_to(&mut self, data: &Data, function: Target, selected: Option<u64>) {
        self.function = function;
        self.selected = selected;
        self.cursor = Cursor::default();
        self.gather(data);
    }
}

impl Pane for Neighbours {
    fn title(&self) -> Option<String> {
        Some(format!("around {}", self.function.function.as_deref().unwrap_or_default()))
    }

    fn hints(&self, _: &Data) -> Vec<Hint> {
        vec![
            ("↑", "callers"),
            ("↓", "callees"),
            ("Enter", "go there"),
            ("Esc", "return"),
            ("a", "annotate"),
        ]
    }

    fn update(&mut self, data: &Data, _: &mut dyn Feed) {
        self.gather(data);
    }

    fn draw(&mut self, data: &Data, canvas: &mut Canvas) {
        if self.lines.is_empty() || self.total.is_empty() {
            return canvas.say("No sample here has this function in its stack.");
        }
        let bar = (canvas.width / 8).min(20);
        let mut pen = canvas.take_first();
        pen.right("Of all", SHARE_WIDTH + 1, look::STRONG);
        pen.right("Of it", SHARE_WIDTH + 1, look::STRONG);
        pen.skip(bar + 12).put("Symbol", look::STRONG);
        for (row, index) in self.cursor.visible(self.lines.len(), canvas.height).enumerate() {
            let line = &self.lines[index];
            let mut pen = canvas.line(row);
            let part = percent(line.weight, self.total);
            pen.skip(1).share(percent(line.weight, data.whole_of_any_code));
            pen.right(&format!("{part:.2}%"), SHARE_WIDTH + 1, look::PLAIN);
            let (role, own, style) = match (line.role, line.symbol) {
                (Role::Caller, _) => ("caller ←", 0.0, look::PLAIN),
                (Role::Itself, _) => ("────────", 0.0, look::STRONG),
                (Role::Callee, Some(_)) => ("callee →", 0.0, look::PLAIN),
                (Role::Callee, None) => ("", part, look::PLAIN),
            };
            pen.skip(1).bar(own, part, bar).skip(2);
            pen.left(role, 9, look::ACCENT).put(&line.name(data), style);
            pen.skip(2).put(line.symbol.map_or("", |it| data.module_name(it)), look::FAINT);
            if index == self.cursor.selected {
                pen.select();
            }
        }
    }

    fn press(&mut self, data: &Data, key: KeyCode) -> Reply {
        match key {
            KeyCode::Enter | KeyCode::Right | KeyCode::Char('c') => match self.target(data) {
                Some(target) if target == self.function => {}
                Some(target) if target.function.is_some() => {
                    self.history.push((self.function.clone(), self.selected));
                    self.turn_to(data, target, None);
                }
                _ => return Reply::Say("That is not a function with a name".into()),
            },
            KeyCode::Esc | KeyCode::Left | KeyCode::Backspace => match self.history.pop() {
                Some((function, selected)) => self.turn_to(data, function, selected),
                None => return Reply::Unknown,
            },
            _ if self.cursor.press(key, self.lines.len()) => {
                self.selected = self.lines.get(self.cursor.selected).map(|line| line.key(data));
            }
            _ => return Reply::Unknown,
        }
        Reply::Done
    }

    fn target(&self, data: &Data) -> Option<Target> {
        let symbol = self.lines.get(self.cursor.selected).and_then(|line| line.symbol);
        symbol.map_or(Some(self.function.clone()), |symbol| data.target(symbol))
    }
}
