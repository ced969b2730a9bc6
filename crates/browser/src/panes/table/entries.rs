//! The entries of one snapshot, in order.

use std::cell::OnceCell;

use tison_profile::{Aspect, Entry, Grouping, Query, SortKey, Value, Visit, Visits, Weight};
use tison_views::report::{Error, Field, Plan};

use crate::canvas::percent;
use crate::data::{Data, Target, key_of};

pub struct Entries {
    pub plan: Plan,
    /// Those that reach the percent limit.
    all: Vec<Entry>,
    /// Indices of those that the search leaves.
    shown: Vec<usize>,
    visits: Visits,
    /// For each, the lower-case text that a search looks in.
    texts: OnceCell<Vec<String>>,
    /// What is 100%.
    pub whole: Weight,
}

impl Entries {
    pub fn new(data: &Data, sort: Option<Field>) -> Result<Self, Error> {
        let options = &data.settings.options;
        let plan = Plan::new(&data.profile, options)?;
        let (events, filter) = (Vec::from_iter(data.event), data.filter.clone());
        let grouping = Grouping::new(&data.profile, Query { events, filter, ..plan.query.clone() });
        let chosen = grouping.totals.first().filter(|_| options.relative);
        let whole = chosen.map_or(data.all, |total| total.chosen);
        let (mut all, visits) = grouping.detach();
        all.retain(|it| percent(it.costs[0].total.period, whole.period) >= options.percent_limit);
        let mut entries =
            Self { plan, all, shown: Vec::new(), visits, texts: OnceCell::new(), whole };
        entries.sort(data, sort);
        Ok(entries)
    }

    /// Follow it with a search.
    pub fn sort(&mut self, data: &Data, field: Option<Field>) {
        if let Some(field) = field.filter(|it| self.plan.columns().contains(it)) {
            self.plan.sort_by(field);
        }
        self.all.sort_by(|first, second| self.plan.compare(&data.profile, first, second));
        self.texts.take();
    }

    /// Keeps those whose function has `text` in its name, or without functions, any column.
    pub fn search(&mut self, data: &Data, text: &str) {
        let is_symbol = |key: &SortKey| key.aspect() == Some(Aspect::Symbol);
        let has_symbols = self.plan.query.keys.iter().any(is_symbol);
        let text_of = |entry| {
            let cells = self.cells(entry).filter(|(key, _)| is_symbol(key) || !has_symbols);
            cells.map(|(key, value)| data.names().value(key, value).to_lowercase() + "\n").collect()
        };
        let texts = || self.texts.get_or_init(|| self.all.iter().map(text_of).collect());
        let matching =
            (0..self.all.len()).filter(|&it| text.is_empty() || texts()[it].contains(text));
        self.shown = matching.take(data.settings.most_entries.unwrap_or(usize::MAX)).collect();
    }

    pub fn count(&self) -> usize {
        self.shown.len()
    }

    pub fn get(&self, index: usize) -> &Entry {
        &self.all[self.shown[index]]
    }

    fn cells<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = (SortKey, Value)> + 'a {
        self.plan.query.keys.iter().copied().zip(entry.values.iter().copied())
    }

    pub fn value(&self, index: usize, key: SortKey) -> Option<Value> {
        self.cells(self.get(index)).find(|cell| cell.0 == key).map(|cell| cell.1)
    }

    /// Whether all have one value for `key`.
    pub fn agree_in(&self, key: SortKey) -> bool {
        let Some(slot) = self.plan.query.keys.iter().position(|&it| it == key) else {
            return false;
        };
        self.all.array_windows().all(|[first, second]| first.values[slot] == second.values[slot])
    }

    /// The same for an entry in every snapshot.
    pub fn key(&self, data: &Data, index: usize) -> u64 {
        let add = |sum, (key, value)| {
            let module = match value {
                Value::Symbol(symbol, _) | Value::Address(symbol, ..) => data.module_name(symbol),
                _ => "",
            };
            key_of((sum, module, data.names().value(key, value)))
        };
        self.cells(self.get(index)).fold(0, add)
    }

    pub fn visits(&self, data: &Data, index: usize) -> Vec<Visit> {
        self.visits.of(&data.profile, self.get(index))
    }

    pub fn target(&self, data: &Data, index: usize) -> Option<Target> {
        let values = || self.get(index).values.iter();
        let symbol = values().find_map(|value| match *value {
            Value::Symbol(symbol, _) | Value::Address(symbol, ..) => data.target(symbol),
            _ => None,
        });
        let module = values().find_map(|value| match *value {
            Value::Module(module) => Some(data.profile.code.modules[module].name.clone()),
            _ => None,
        });
        symbol.or(module.map(|module| Target { module, function: None, is_inlined: false }))
    }
}
