//! What rows spent in each function.

use hashbrown::HashMap;

use crate::activity::Activities;
use crate::{Function, FunctionId, FunctionTotal, Module, ModuleId, Profile, Row, Table};

/// Sums rows by function.
pub struct Totaller<'a> {
    profile: &'a Profile,
    unnamed: Table<ModuleId, FunctionId>,
    activities: Activities,
}

impl<'a> Totaller<'a> {
    /// Adds a function to the profile for each module's addresses without names.
    pub fn new(profile: &'a mut Profile) -> Self {
        let code = &mut profile.code;
        let stand_in = |(module, about): (ModuleId, &Module)| {
            let name = if about.name.starts_with('[') {
                about.name.clone()
            } else {
                format!("[{}]", about.name)
            };
            code.functions.push(Function { name, module })
        };
        let unnamed = code.modules.iter().map(stand_in).collect();
        Self { unnamed, activities: Activities::new(code), profile }
    }

    /// The profile, with those functions.
    pub fn profile(&self) -> &'a Profile {
        self.profile
    }

    /// The totals of `rows`, in order of first appearance. Recursion counts a sample once.
    pub fn totals<'r>(&self, rows: impl Iterator<Item = &'r Row>) -> Vec<FunctionTotal> {
        let Profile { code, stacks, .. } = self.profile;
        let mut index = HashMap::<_, usize>::new();
        let mut totals = Vec::<FunctionTotal>::new();
        let mut last_row = Vec::new();
        for (number, row) in rows.enumerate() {
            let event = row.event;
            let stack = stacks.get(row.stack);
            let activity = self.activities.of(stack);
            let mut count = |function, is_own: bool| {
                let position = *index.entry((event, function, activity)).or_insert_with(|| {
                    let (own, total) = Default::default();
                    totals.push(FunctionTotal { event, function, activity, own, total });
                    last_row.push(usize::MAX);
                    totals.len() - 1
                });
                if is_own {
                    totals[position].own += row.weight;
                }
                if std::mem::replace(&mut last_row[position], number) != number {
                    totals[position].total += row.weight;
                }
            };
            let leaf = &code.locations[row.leaf];
            count(leaf.symbol().unwrap_or(self.unnamed[leaf.module]), true);
            let frames = stack.iter().flat_map(|&location| &code.locations[location].frames);
            frames.for_each(|frame| count(frame.function, false));
        }
        totals
    }
}
