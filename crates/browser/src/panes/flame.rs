//! The flame graph. It hangs from the top, so that the root is on screen however deep it goes.

use std::ops::Range;

use crossterm::event::KeyCode;
use ratatui::style::{Modifier, Style};
use tison_annotate::percent;
use tison_profile::{FunctionId, ModuleKind, StateGroup, Symbol, ThreadState, Weight, printable};

use super::list::movement;
use super::{Hint, Pane, Reply, nothing_to_show};
use crate::Feed;
use crate::canvas::{Canvas, Pen, samples};
use crate::data::{Data, Target};
use crate::look::{self, Colours};
use crate::tree::{Path, ROOT, Tree, Way};

const FOUND: u8 = 177;

pub struct Flame {
    tree: Tree,
    /// The nodes that were zoomed into, in order. The last fills the width.
    zooms: Vec<Held>,
    selected: Held,
    search: String,
    /// By frame, whether the search finds it.
    is_found: Vec<bool>,
    found: Weight,
    /// The depth of the first line on screen.
    top: usize,
    page: usize,
    width: usize,
}

/// A node, and the keys of the frames that lead to it.
#[derive(Clone, Default)]
struct Held {
    node: usize,
    name: Vec<u64>,
}

/// A node, and the columns that it covers.
type Block = (usize, Range<usize>);

impl Default for Flame {
    fn default() -> Self {
        let (zooms, selected, search, is_found, found) = Default::default();
        let tree = Tree::new(Way::Callees, Vec::new(), &[]);
        Self { tree, zooms, selected, search, is_found, found, top: 0, page: 1, width: 80 }
    }
}

impl Flame {
    fn grow(&mut self, data: &Data, way: Way) {
        let paths = data.rows().map(|row| Path::new(data.flat().range(row.stack), row.weight));
        self.tree = Tree::new(way, paths.collect(), &data.flat().steps);
        for held in self.zooms.iter_mut().chain([&mut self.selected]) {
            held.node = ROOT;
            for &key in &held.name {
                let mut children = self.tree.children(held.node, &data.flat().steps);
                let has_key = |&it: &usize| {
                    self.tree.nodes[it].frame.map(|it| data.frame_key(it)) == Some(key)
                };
                let Some(child) = children.find(has_key) else { break };
                held.node = child;
            }
        }
        self.find(data);
    }

    fn find(&mut self, data: &Data) {
        (self.is_found, self.found) = Default::default();
        if !self.search.is_empty() {
            let flat = data.flat();
            // A function's own name finds it alone, and so gives its share.
            let functions = &data.profile.code.functions;
            let has_name = |id: FunctionId| printable(&functions[id].name) == self.search;
            self.is_found =
                flat.frames.iter().map(|it| it.symbol.function().is_some_and(has_name)).collect();
            if !self.is_found.contains(&true) {
                let text = self.search.to_lowercase();
                let names = flat.frames.iter().map(|&frame| data.names().frame(frame));
                self.is_found = names.map(|name| name.to_lowercase().contains(&text)).collect();
            }
            let has_one = |steps: &[u32]| steps.iter().any(|&it| self.is_found[it as usize]);
            let rows = data.rows().filter(|row| has_one(&flat.steps[flat.range(row.stack)]));
            self.found = rows.map(|row| row.weight).sum();
        }
    }

    fn is_found(&self, node: usize) -> bool {
        self.tree.nodes[node].frame.is_some_and(|it| self.is_found.get(it as usize) == Some(&true))
    }

    fn select(&mut self, data: &Data, node: usize) {
        let frames = self.tree.lineage(node).into_iter().filter_map(|it| self.tree.nodes[it].frame);
        self.selected = Held { node, name: frames.map(|frame| data.frame_key(frame)).collect() };
    }

    fn zoomed(&self) -> usize {
        self.zooms.last().map_or(ROOT, |held| held.node)
    }

    /// The blocks of each depth up to `deepest`. Those under a column wide have none.
    fn levels(&mut self, data: &Data, deepest: usize) -> Vec<Vec<Block>> {
        let zoomed = self.zoomed();
        let spine = [ROOT].into_iter().chain(self.tree.lineage(zoomed));
        let mut levels: Vec<_> = spine.map(|node| vec![(node, 0..self.width)]).collect();
        let scale = self.scale();
        // Starts are kept exact, so that rounding does not add up from one depth to the next.
        let mut parents = vec![(zoomed, 0.0)];
        while levels.len() <= deepest && !parents.is_empty() {
            let mut blocks = Vec::new();
            for (parent, mut start) in std::mem::take(&mut parents) {
                for child in self.tree.children(parent, &data.flat().steps) {
                    let end = start + self.tree.nodes[child].total.period as f64 * scale;
                    if end - start < 0.5 {
                        break;
                    }
                    if start.round() < end.round() {
                        blocks.push((child, start.round() as usize..end.round() as usize));
                        parents.push((child, start));
                    }
                    start = end;
                }
            }
            levels.push(blocks);
        }
        levels
    }

    /// Columns for each unit of period.
    fn scale(&self) -> f64 {
        self.width as f64 / self.tree.nodes[self.zoomed()].total.period.max(1) as f64
    }

    /// It stops above frames that are too narrow to draw.
    fn go_down(&mut self, data: &Data, lines: isize) {
        let mut node = self.selected.node;
        let scale = self.scale();
        let spine = self.tree.lineage(self.zoomed());
        for _ in 0..lines.unsigned_abs() {
            let parent = self.tree.nodes[node].parent;
            let depth = self.tree.nodes[node].depth;
            let next = match spine.get(depth) {
                _ if lines < 0 => (node != ROOT).then_some(parent),
                Some(&next) => Some(next),
                None => {
                    let heaviest = self.tree.children(node, &data.flat().steps).next();
                    heaviest.filter(|&it| self.tree.nodes[it].total.period as f64 * scale >= 1.0)
                }
            };
            let Some(next) = next else { break };
            node = next;
        }
        self.select(data, node);
    }

    fn go_across(&mut self, data: &Data, blocks: isize) {
        let depth = self.tree.nodes[self.selected.node].depth;
        let level = self.levels(data, depth).into_iter().nth(depth).unwrap_or_default();
        let index = level.iter().position(|block| block.0 == self.selected.node);
        if let Some((node, _)) = level.get(index.map_or(0, |it| it.saturating_add_signed(blocks))) {
            self.select(data, *node);
        }
    }

    fn go_to_found(&mut self, data: &Data, is_forward: bool) -> Reply {
        let mut nodes: Vec<_> =
            self.levels(data, usize::MAX).concat().into_iter().map(|it| it.0).collect();
        if !is_forward {
            nodes.reverse();
        }
        let next = nodes.iter().position(|&it| it == self.selected.node).map_or(0, |it| it + 1);
        nodes.rotate_left(next);
        let Some(node) = nodes.into_iter().find(|&node| self.is_found(node)) else {
            return Reply::Say("The search finds nothing that is wide enough to draw".into());
        };
        self.select(data, node);
        Reply::Done
    }

    fn name(&self, data: &Data, node: usize) -> String {
        self.tree.nodes[node].frame.map_or("all".into(), |it| data.names().frame(data.frame(it)))
    }

    /// The hues are those of the SVG graph.
    fn style(&self, data: &Data, node: usize, has_colours: bool) -> Style {
        if !has_colours {
            let mark = if self.is_found(node) { Modifier::BOLD } else { Modifier::empty() };
            return look::PLAIN.add_modifier(Modifier::UNDERLINED | mark);
        }
        let Some(frame) = self.tree.nodes[node].frame else { return look::block(252) };
        let symbol = data.frame(frame).symbol;
        let code = &data.profile.code;
        let shades = match (code.modules[symbol.module(code)].kind, symbol) {
            _ if self.is_found(node) => [FOUND; 2],
            _ if self.tree.nodes[node].depth < self.tree.nodes[self.zoomed()].depth => [252; 2],
            (ModuleKind::Unknown | ModuleKind::Marker, _) | (_, Symbol::Unnamed(..)) => [249, 251],
            (ModuleKind::State, Symbol::Called(function) | Symbol::Inlined(function)) => {
                match ThreadState::of_frame(&code.functions[function].name).map(|it| it.0.group()) {
                    Some(StateGroup::Kernel) => [111, 117],
                    Some(StateGroup::Ready) => [203, 210],
                    Some(StateGroup::InputOutput) => [80, 116],
                    Some(StateGroup::Lock) => [141, 147],
                    Some(StateGroup::Sleep) => [103, 146],
                    Some(StateGroup::Unknown) | None => [249, 251],
                }
            }
            (ModuleKind::Kernel, _) => [111, 117],
            (ModuleKind::Jit, _) => [114, 115],
            (ModuleKind::Interpreted, _) => [149, 150],
            (_, Symbol::Inlined(_)) => [223, 224],
            (ModuleKind::Library, _) => [221, 222],
            (ModuleKind::Application, _) => [209, 215],
        };
        look::block(shades[(data.frame_key(frame) % 2) as usize])
    }

    fn draw_details(&self, data: &Data, pen: &mut Pen) {
        let node = &self.tree.nodes[self.selected.node];
        pen.skip(1).share(data.share(node.total));
        let count = (!data.is_decayed).then(|| samples(node.total.samples));
        let mut facts = Vec::from_iter(count);
        if self.tree.way == Way::Callees {
            facts.push(format!("self {:.2}%", data.share(node.own)));
        }
        if self.zoomed() != ROOT && node.depth > self.tree.nodes[self.zoomed()].depth {
            let part = percent(node.total, self.tree.nodes[self.zoomed()].total);
            facts.push(format!("{part:.1}% of zoom"));
        }
        if !self.search.is_empty() {
            facts = vec![format!("search finds {:.2}%", data.share(self.found))];
        }
        let facts = facts.join(" · ");
        let room = pen.room().saturating_sub(facts.chars().count() + 4).max(pen.room() / 2);
        let name = self.name(data, self.selected.node);
        pen.skip(2).left(&name, crate::canvas::width(&name).min(room), look::STRONG);
        pen.skip(2).put(&facts, look::PLAIN);
        pen.skip(2)
            .put(node.frame.map_or("", |it| data.module_name(data.frame(it).symbol)), look::FAINT);
    }
}

impl Pane for Flame {
    fn title(&self) -> Option<String> {
        let is_from_root = self.tree.way == Way::Callees;
        Some(if is_from_root { "flame graph" } else { "flame graph from leaves" }.into())
    }

    fn hints(&self, _: &Data) -> Vec<Hint> {
        let search = if self.search.is_empty() { ("/", "find") } else { ("n", "next") };
        let turn =
            if self.tree.way == Way::Callees { ("<", "from leaves") } else { (">", "from root") };
        vec![
            ("←↓↑→", "move"),
            ("Enter", "zoom"),
            ("Esc", "unzoom"),
            ("a", "annotate"),
            search,
            ("c", "callers"),
            turn,
        ]
    }

    fn update(&mut self, data: &Data, _: &mut dyn Feed) {
        self.grow(data, self.tree.way);
    }

    fn draw(&mut self, data: &Data, canvas: &mut Canvas) {
        if self.tree.nodes[ROOT].total.is_empty() {
            return canvas.say(nothing_to_show(data));
        }
        self.draw_details(data, &mut canvas.take_last());
        self.page = canvas.height;
        self.width = canvas.width;
        let depth = self.tree.nodes[self.selected.node].depth;
        let margin = self.page / 4;
        let lowest = (depth + margin + 1).saturating_sub(self.page);
        self.top = self.top.max(lowest).min(depth.saturating_sub(margin));
        let has_colours = canvas.look.colours != Colours::None;
        let levels = self.levels(data, (self.top + self.page).saturating_sub(1));
        for (row, level) in levels.into_iter().skip(self.top).enumerate() {
            for (node, columns) in level {
                let style = match node == self.selected.node {
                    true => look::SELECTED.add_modifier(Modifier::BOLD),
                    false => self.style(data, node, has_colours),
                };
                let name = if columns.len() > 3 { self.name(data, node) } else { String::new() };
                let mut pen = canvas.line(row);
                pen.skip(columns.start).put("▏", style);
                pen.left(&name, columns.len().saturating_sub(1), style);
            }
        }
    }

    fn press(&mut self, data: &Data, key: KeyCode) -> Reply {
        let is_at_start = self.selected.node == ROOT || self.selected.node == self.zoomed();
        match (key, movement(key, self.page)) {
            (_, Some(lines)) => self.go_down(data, lines),
            (KeyCode::Left, _) if !is_at_start => self.go_across(data, -1),
            (KeyCode::Right, _) => self.go_across(data, 1),
            (KeyCode::Enter | KeyCode::Char('+'), _) if self.selected.node != self.zoomed() => {
                self.zooms.push(self.selected.clone());
                self.top = self.top.max(self.selected.name.len());
            }
            (KeyCode::Enter | KeyCode::Char('+'), _) => {}
            (KeyCode::Esc | KeyCode::Left | KeyCode::Backspace, _) => match self.zooms.pop() {
                Some(held) => (self.selected, self.top) = (held, 0),
                None => return Reply::Unknown,
            },
            (KeyCode::Char(letter @ ('<' | '>')), _) => {
                (self.zooms, self.selected) = Default::default();
                self.grow(data, if letter == '<' { Way::Callers } else { Way::Callees });
            }
            (KeyCode::Char(letter @ ('n' | 'N')), _) => {
                return self.go_to_found(data, letter == 'n');
            }
            _ => return Reply::Unknown,
        }
        Reply::Done
    }

    fn target(&self, data: &Data) -> Option<Target> {
        data.target(data.frame(self.tree.nodes[self.selected.node].frame?).symbol)
    }

    fn can_search(&self) -> bool {
        true
    }

    fn search(&mut self, data: &Data, text: String) {
        self.search = text;
        self.find(data);
    }
}
