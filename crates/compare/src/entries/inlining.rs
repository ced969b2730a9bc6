//! Costs that only moved, because a function is inlined on one side and called on the other.
//!
//! Beside the symbol that it fell in, each sample has a lasting owner: the innermost function
//! that both sides have, and that is a symbol in some run. Inlining changes only the symbol.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Line;
use crate::catalog::{Catalog, Step, symbol_position};
use crate::family::Family;
use crate::{Moved, Verdict};

/// The position of a stack's lasting owner.
pub(crate) fn lasting_position(catalog: &Catalog, steps: &[Step]) -> usize {
    let symbol = symbol_position(steps);
    let module = &catalog.function(&steps[symbol]).frame.module;
    // Nothing is inlined across modules.
    let inside = (0..steps.len()).rev().map(|at| (at, catalog.function(&steps[at])));
    let mut inside = inside.take_while(|(_, function)| function.frame.module == *module);
    inside.find(|(_, it)| it.is_called && it.sides == [true; 2]).map_or(symbol, |(at, _)| at)
}

/// By a symbol's entry, a lasting owner's, and whether that was inlined in the symbol: how much
/// more the side after has of such samples.
#[derive(Default)]
pub(crate) struct Flows(BTreeMap<(usize, usize, bool), f64>);

/// The largest flow that an entry takes part in.
#[derive(Clone, Copy)]
struct Link {
    partner: usize,
    size: f64,
    is_certain: bool,
}

impl Flows {
    pub fn add(&mut self, symbol: usize, heir: usize, is_certain: bool, growth: f64) {
        *self.0.entry((symbol, heir, is_certain)).or_default() += growth;
    }

    /// The entries whose change is mostly a move.
    pub fn moves(
        &self,
        lines: &[Line],
        catalog: &Catalog,
        family: &Family,
    ) -> HashMap<usize, Moved> {
        let function = |index: usize| &catalog.functions[lines[index].function as usize];
        let mut links = HashMap::<usize, Link>::default();
        for (&(symbol, heir, is_certain), growth) in &self.0 {
            for (index, partner) in [(symbol, heir), (heir, symbol)] {
                let link = Link { partner, size: growth.abs(), is_certain };
                let known = links.entry(index).or_insert(link);
                if link.size > known.size {
                    *known = link;
                }
            }
        }
        let moved = |(&index, link): (&usize, &Link)| {
            // What one side lacks has moved only if its caller's change makes up for it.
            let is_one_sided = !link.is_certain && function(index).sides != [true; 2];
            let line = &lines[if is_one_sided { link.partner } else { index }];
            let own = family.judge(&line.own);
            let net = family.judge(&line.lasting);
            let whole = own.difference();
            let left = net.difference();
            // A function that was surely inlined is no faster for it, however much its work grew.
            let has_changed = own.verdict() != Verdict::CannotTell;
            let is_reversed = link.is_certain && has_changed && left * whole < 0.0;
            let is_explained = 2.0 * left.abs() < whole.abs() || is_reversed;
            let is_evident =
                has_changed || link.is_certain && 2.0 * link.size >= own.before.max(own.after);
            let partner = function(link.partner).frame.name.clone();
            (is_explained && is_evident)
                .then_some((index, Moved { partner, is_certain: link.is_certain, net }))
        };
        links.iter().filter_map(moved).collect()
    }
}
