//! The direct callers and callees of a function.

use std::cmp::Reverse;

use crate::sites::{Numbering, SiteNumbers};
use crate::{EventId, Filter, FunctionId, Profile, Symbol, Weight};

/// What stands next to a function in the stacks. Inlined functions are frames like any other.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Neighbours {
    /// The samples that have the function in their stack.
    pub total: Weight,
    /// Those in which it is the innermost frame.
    pub innermost: Weight,
    /// Those in which it is the outermost frame.
    pub outermost: Weight,
    /// Its callers, heaviest first. A sample counts once for each distinct one.
    pub callers: Vec<(Symbol, Weight)>,
    /// Its callees, likewise.
    pub callees: Vec<(Symbol, Weight)>,
}

impl Neighbours {
    /// The neighbours of `functions`, taken as one, in the samples of `event` that pass `filter`.
    pub fn of(
        profile: &Profile,
        event: EventId,
        filter: &Filter,
        functions: &[FunctionId],
    ) -> Self {
        let mut symbols = Numbering::new();
        let numbers = SiteNumbers::new(&profile.code, |site| symbols.number(&site.symbol()));
        let symbols = symbols.items;
        let is_wanted = |symbol: &Symbol| symbol.function().is_some_and(|f| functions.contains(&f));
        let wanted: Vec<bool> = symbols.iter().map(is_wanted).collect();
        let wanted = |number: &u32| wanted[*number as usize];

        let mut found = Self::default();
        let mut callers = vec![(0, Weight::default()); symbols.len()];
        let mut callees = callers.clone();
        let mut stack = Vec::new();
        let rows = profile.rows_of(event).filter(|row| filter.accepts(profile, row));
        for (row, serial) in rows.zip(1usize..) {
            numbers.of_stack(profile.stacks.get(row.stack), &mut stack);
            if !stack.iter().any(wanted) {
                continue;
            }
            found.total += row.weight;
            if stack.first().is_some_and(wanted) {
                found.innermost += row.weight;
            }
            if stack.last().is_some_and(wanted) {
                found.outermost += row.weight;
            }
            let count = |(last_row, weight): &mut (usize, Weight)| {
                if std::mem::replace(last_row, serial) != serial {
                    *weight += row.weight;
                }
            };
            for [callee, caller] in stack.array_windows() {
                if wanted(callee) {
                    count(&mut callers[*caller as usize]);
                }
                if wanted(caller) {
                    count(&mut callees[*callee as usize]);
                }
            }
        }
        let list = |counts: Vec<(usize, Weight)>| {
            let seen = symbols.iter().zip(counts).filter(|(_, (last_row, _))| *last_row != 0);
            let mut list: Vec<_> = seen.map(|(&symbol, (_, weight))| (symbol, weight)).collect();
            let name = |symbol: Symbol| symbol.function().map(|f| &profile.code.functions[f].name);
            list.sort_by_key(|&(symbol, weight)| (Reverse(weight.period), name(symbol), symbol));
            list
        };
        Self { callers: list(callers), callees: list(callees), ..found }
    }
}
