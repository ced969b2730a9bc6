//! Samples that may belong to a function, though the way in which they were recorded hides it.
//!
//! A truncated stack can be under any caller. Code without names can be any function that only the
//! other side names. Such samples are *unplaced*, and an interval holds wherever they belong.

use foldhash::{HashMap, HashSet};
use tison_profile::UNSAMPLED;

use crate::Run;
use crate::catalog::{Catalog, Function, Step, symbol_position};
use crate::estimate::Design;

/// Names that differ for less than this share of the samples do not put whole stacks in doubt.
const LEAST_RENAMED_SHARE: f64 = 0.01;

/// A mean weight for each side.
pub(crate) type Weights = [f64; 2];

/// Code that one side may know by another name: a module's, with names or without.
type Pool<'c> = (&'c str, bool);

pub(crate) struct Doubts<'c> {
    catalog: &'c Catalog,
    /// Whether the runs found their stacks in different ways.
    methods_differ: bool,
    /// For each side, the modules in which it shows inlined functions.
    shows_inlining: [HashSet<&'c str>; 2],
    /// The modules in which a function is called, and only one side can show that it is inlined too.
    unevenly_inlined: HashSet<&'c str>,
    /// The weight of the samples taken in each pool.
    own: HashMap<Pool<'c>, Weights>,
    /// The weight of the samples that have it in their stack.
    total: HashMap<Pool<'c>, Weights>,
    /// The weight that no sample covers, if the runs differ in how much of it they can have.
    unsampled: Weights,
    all: Weights,
}

impl<'c> Doubts<'c> {
    pub fn new(runs: &[&Run], catalog: &'c Catalog, design: &Design) -> Self {
        let shows_inlining = [0, 1].map(|side| {
            let inlined = catalog.functions.iter().filter(|it| it.is_inlined_on[side]);
            inlined.map(|function| function.frame.module.as_str()).collect()
        });
        let mut this = Self {
            catalog,
            methods_differ: crate::likeness::stack_methods_differ(runs),
            shows_inlining,
            unevenly_inlined: HashSet::default(),
            own: HashMap::default(),
            total: HashMap::default(),
            unsampled: [0.0; 2],
            all: [0.0; 2],
        };
        for function in catalog.functions.iter().filter(|function| function.is_called) {
            if this.misses_inlining(function) != [false; 2] {
                this.unevenly_inlined.insert(&function.frame.module);
            }
        }
        let pools: Vec<_> = catalog.functions.iter().map(pool_of).collect();
        let pool = |step: &Step| pools[step.function as usize];
        let mut steps = Vec::new();
        let coverage_differs = crate::likeness::coverage_differs(runs);
        let mut met = Vec::new();
        for (position, run) in runs.iter().enumerate() {
            let side = design.side(position);
            for stack in &run.stacks {
                let weight = design.in_mean(position, stack.amount);
                this.all[side] += weight;
                catalog.read(position, run, stack, &mut steps);
                if let Some(pool) = pool(&steps[symbol_position(&steps)]) {
                    this.own.entry(pool).or_default()[side] += weight;
                }
                if coverage_differs && catalog.function(&steps[0]).frame.name == UNSAMPLED {
                    this.unsampled[side] += weight;
                }
                met.clear();
                for pool in steps.iter().filter_map(pool) {
                    if !met.contains(&pool) {
                        met.push(pool);
                        this.total.entry(pool).or_default()[side] += weight;
                    }
                }
            }
        }
        this
    }

    /// Whether callers can be missing from a stack.
    pub fn is_partial(&self, steps: &[Step]) -> bool {
        // In folded text the thread's name comes first.
        let mut outermost = steps.iter().take(2).map(|step| self.catalog.function(step));
        self.methods_differ || outermost.any(|function| function.is_cut() || function.is_inferred())
    }

    /// Whether the other side can have another path for the calls that lead to this frame.
    pub fn changes_path(&self, step: &Step) -> bool {
        let function = self.catalog.function(step);
        if self.methods_differ || function.is_cut() || function.is_inferred() || function.is_marker
        {
            return true;
        }
        if step.site.is_inlined && self.misses_inlining(function) != [false; 2] {
            return true;
        }
        let renamed = renamed(function, &self.total);
        (0..2).any(|side| renamed[side] > LEAST_RENAMED_SHARE * self.all[side])
    }

    /// What may be the function's own cost, under another name.
    pub fn own(&self, function: &Function) -> Weights {
        self.with_unsampled(function, renamed(function, &self.own))
    }

    /// What may belong to the sum of all samples: a side may not tell its unsampled time at all.
    pub fn whole(&self) -> Weights {
        [0, 1].map(|side| if self.unsampled[side] == 0.0 { self.unsampled[1 - side] } else { 0.0 })
    }

    /// What is unsampled at one rate is any function's at another.
    fn with_unsampled(&self, function: &Function, weights: Weights) -> Weights {
        let is_unsampled = function.frame.name == UNSAMPLED;
        [0, 1]
            .map(|side| weights[side] + self.unsampled[if is_unsampled { 1 - side } else { side }])
    }

    /// The same in a tree, where an inlined frame takes its samples from its caller.
    pub fn own_in_tree(&self, function: &Function) -> Weights {
        let is_uneven = self.unevenly_inlined.contains(function.frame.module.as_str());
        if is_uneven { self.all } else { self.own(function) }
    }

    /// What may be in the function's total, under another name or inlined unseen.
    pub fn total(&self, function: &Function) -> Weights {
        if function.is_inferred() {
            return self.all;
        }
        let renamed = self.with_unsampled(function, renamed(function, &self.total));
        let misses = self.misses_inlining(function);
        [0, 1].map(|side| if misses[side] { self.all[side] } else { renamed[side] })
    }

    /// What may be at a line of the function, if only one side has its lines.
    pub fn line(&self, function: &Function) -> Weights {
        let differ = function.sides == [true; 2] && function.has_lines[0] != function.has_lines[1];
        if differ { self.all } else { [0.0; 2] }
    }

    /// For each side, whether only the other can show that the function was inlined.
    fn misses_inlining(&self, function: &Function) -> [bool; 2] {
        let module = function.frame.module.as_str();
        [0, 1].map(|side| {
            function.is_inlined_on[1 - side] && !self.shows_inlining[side].contains(module)
        })
    }
}

/// `None` for a function that both sides know by its name.
fn pool_of(function: &Function) -> Option<Pool<'_>> {
    let is_matched = function.sides == [true; 2] && !function.is_catch_all();
    let is_code = !function.is_marker && function.frame.name != UNSAMPLED;
    if is_matched || function.is_inferred() || !is_code || function.is_cut() || !function.is_called
    {
        return None;
    }
    // Generated code has a module only when it has names.
    let module = function.frame.module.as_str();
    let is_in_no_file = module.starts_with('[') && function.mode != 'k';
    Some((if is_in_no_file { "" } else { module }, function.is_unnamed || function.is_catch_all()))
}

/// The weight in `pools` that can be the function's.
fn renamed(function: &Function, pools: &HashMap<Pool, Weights>) -> Weights {
    let Some((module, is_unnamed)) = pool_of(function) else { return [0.0; 2] };
    let weights = pools.get(&(module, !is_unnamed)).copied().unwrap_or_default();
    [0, 1].map(|side| {
        let is_known_here = function.sides[side] && !function.is_catch_all();
        if is_known_here { 0.0 } else { weights[side] }
    })
}
