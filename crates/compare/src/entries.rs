//! Each entry's cost in each run.

mod inlining;

use foldhash::{HashMap, HashSet};
use tison_profile::{Aspect, SortKey};

use self::inlining::{Flows, lasting_position};
use crate::catalog::{Catalog, Step, symbol_position};
use crate::doubts::{Doubts, Weights};
use crate::estimate::{Amount, Design, Summary};
use crate::family::Family;
use crate::run::Context;
use crate::{Entry, Options, Presence, Run};

/// The amounts of an entry, one for each run.
struct Account {
    values: Vec<String>,
    /// The first that was met in it.
    function: u32,
    is_chosen: bool,
    own: Vec<Amount>,
    total: Vec<Amount>,
    /// Its own cost, counted in a way that inlining does not change.
    lasting: Vec<Amount>,
    /// The part of `total` whose stacks can lack callers.
    partial: Weights,
    /// The last stack that counted towards `total`.
    last_stack: usize,
}

/// An entry before its changes are judged.
pub(crate) struct Line {
    pub values: Vec<String>,
    pub function: u32,
    pub own: Summary,
    pub total: Summary,
    pub lasting: Summary,
    is_listed: bool,
}

/// The sums of all runs.
pub(crate) struct Ledger {
    pub all: Summary,
    pub chosen: Summary,
    /// The own cost of each function, whatever the keys, summed over each side.
    pub by_function: Vec<[Amount; 2]>,
    lines: Vec<Line>,
    flows: Flows,
    /// Whether entries are told apart by function.
    has_functions: bool,
}

struct Books<'a> {
    catalog: &'a Catalog,
    design: &'a Design,
    keys: &'a [SortKey],
    has_functions: bool,
    has_sources: bool,
    accounts: Vec<Account>,
    by_values: HashMap<(Vec<String>, Option<u32>), usize>,
    /// Within one run: by context, the function's site and the line's site.
    by_sites: HashMap<(usize, u32, u32), usize>,
    flows: Flows,
    /// How many have been entered.
    stacks: usize,
    doubts: &'a Doubts<'a>,
    /// The weight of the stacks that can lack callers.
    partial: Weights,
    by_function: Vec<[Amount; 2]>,
}

impl Ledger {
    pub fn new(
        runs: &[&Run],
        catalog: &Catalog,
        doubts: &Doubts,
        design: &Design,
        options: &Options,
    ) -> Self {
        let keys = &options.keys[..];
        let has = |aspect| keys.contains(&SortKey::Code(aspect));
        let mut books = Books {
            catalog,
            design,
            keys,
            has_functions: has(Aspect::Symbol),
            has_sources: has(Aspect::File) || has(Aspect::Line),
            accounts: Vec::new(),
            by_values: HashMap::default(),
            by_sites: HashMap::default(),
            flows: Flows::default(),
            stacks: 0,
            doubts,
            partial: [0.0; 2],
            by_function: vec![Default::default(); catalog.functions.len()],
        };
        let [mut all, mut chosen] = [(); 2].map(|()| vec![Amount::default(); runs.len()]);
        let mut steps = Vec::new();
        for (position, run) in runs.iter().enumerate() {
            books.by_sites.clear();
            for stack in &run.stacks {
                let context = &run.contexts[stack.context];
                all[position] += stack.amount;
                if catalog.accepts(context) {
                    catalog.read(position, run, stack, &mut steps);
                    if catalog.accepts_leaf(&steps) {
                        chosen[position] += stack.amount;
                    }
                    books.enter(position, (stack.context, context), &steps, stack.amount);
                }
            }
        }
        let accounts = std::mem::take(&mut books.accounts);
        let lines: Vec<_> = accounts.into_iter().map(|account| books.line(account)).collect();
        let mut chosen = Summary::new(&chosen, design);
        chosen.unplaced = doubts.whole();
        if !options.filter.symbols.is_empty() {
            for line in lines.iter().filter(|line| line.is_listed) {
                chosen.unplaced = [0, 1].map(|it| chosen.unplaced[it].max(line.own.unplaced[it]));
            }
        }
        Self {
            all: Summary::new(&all, design),
            chosen,
            by_function: books.by_function,
            lines,
            flows: books.flows,
            has_functions: books.has_functions,
        }
    }

    /// All that gets an interval. The total of a function that calls nothing is its own cost again.
    pub fn summaries(&self) -> impl Iterator<Item = &Summary> {
        let listed = self.lines.iter().filter(|line| line.is_listed);
        listed.flat_map(|line| Summary::distinct(&line.own, &line.total))
    }

    /// The entries, and the functions whose stacks changed only by inlining.
    pub fn entries(&self, catalog: &Catalog, family: &Family) -> (Vec<Entry>, HashSet<u32>) {
        let mut moves = self.flows.moves(&self.lines, catalog, family);
        let mut entries = Vec::new();
        let mut functions = Vec::new();
        for (index, line) in self.lines.iter().enumerate().filter(|(_, line)| line.is_listed) {
            let function = &catalog.functions[line.function as usize];
            let entry = Entry {
                values: line.values.clone(),
                mode: function.mode,
                is_inlined: self.has_functions && !function.is_called,
                own: family.judge(&line.own),
                total: family.judge(&line.total),
                presence: match line.total.mean.map(|mean| mean > 0.0) {
                    [false, true] => Presence::New,
                    [true, false] => Presence::Vanished,
                    _ => Presence::Both,
                },
                moved: moves.remove(&index),
            };
            entries.push(entry);
            functions.push(line.function);
        }
        let moved = with_moved_stacks(&entries, &functions, catalog);
        let size = |entry: &Entry| [entry.own, entry.total].map(|it| -it.difference().abs());
        entries.sort_by(|a, b| {
            let by_size = size(a).partial_cmp(&size(b)).unwrap_or(std::cmp::Ordering::Equal);
            by_size.then_with(|| a.values.cmp(&b.values))
        });
        (entries, moved)
    }
}

/// Where debug information shows inlining, whole stacks are the same with and without it.
fn with_moved_stacks(entries: &[Entry], functions: &[u32], catalog: &Catalog) -> HashSet<u32> {
    let moves = || {
        let moved = entries.iter().zip(functions).filter(|(entry, _)| entry.has_only_moved());
        moved.filter_map(|(entry, &function)| Some((entry, entry.moved.as_ref()?, function)))
    };
    let skipping = moves().filter(|(entry, ..)| entry.has_total_moved());
    let partners: HashSet<_> = skipping.map(|(_, moved, _)| &moved.partner).collect();
    let shifted = moves().filter(|&(entry, moved, function)| {
        let name = &catalog.functions[function as usize].frame.name;
        !moved.is_certain || entry.has_total_moved() || partners.contains(name)
    });
    shifted.map(|(.., function)| function).collect()
}

impl Account {
    /// Recursion counts once.
    fn count(&mut self, run: usize, amount: Amount, partial: Weights, stack: usize) {
        if std::mem::replace(&mut self.last_stack, stack) != stack {
            self.total[run] += amount;
            self.partial = [0, 1].map(|side| self.partial[side] + partial[side]);
        }
    }
}

impl Books<'_> {
    fn line(&self, account: Account) -> Line {
        let mut own = Summary::new(&account.own, self.design);
        let mut total = Summary::new(&account.total, self.design);
        let mut lasting = Summary::new(&account.lasting, self.design);
        let function = &self.catalog.functions[account.function as usize];
        let none = [0.0; 2];
        let has_code = self.has_functions || self.has_sources;
        let own_elsewhere = if has_code { self.doubts.own(function) } else { none };
        let total_elsewhere = if has_code { self.doubts.total(function) } else { none };
        let at_other_lines = if self.has_sources { self.doubts.line(function) } else { none };
        // A sample's thread is known whatever its stack lacks.
        let has_callers = self.keys.iter().any(|key| key.aspect().is_some());
        for side in 0..2 {
            let partial =
                if has_callers { self.partial[side] - account.partial[side] } else { 0.0 };
            own.unplaced[side] = own_elsewhere[side] + at_other_lines[side];
            total.unplaced[side] = total_elsewhere[side] + at_other_lines[side] + partial;
        }
        lasting.unplaced = own.unplaced;
        Line {
            is_listed: account.is_chosen && account.last_stack > 0,
            values: account.values,
            function: account.function,
            own,
            total,
            lasting,
        }
    }

    /// Enters a stack of the run at `position` in the accounts of its frames.
    fn enter(
        &mut self,
        position: usize,
        context: (usize, &Context),
        steps: &[Step],
        amount: Amount,
    ) {
        let Self { catalog, has_functions, .. } = *self;
        self.stacks += 1;
        let side = self.design.side(position);
        let mut partial = [0.0; 2];
        if self.doubts.is_partial(steps) {
            partial[side] = self.design.in_mean(position, amount);
            self.partial[side] += partial[side];
        }
        let symbol = symbol_position(steps);
        let innermost = steps[steps.len() - 1];
        let owner = self.account(context, steps[symbol], innermost);
        if has_functions || catalog.accepts_leaf(steps) {
            self.accounts[owner].own[position] += amount;
            self.accounts[owner].count(position, amount, partial, self.stacks);
        }
        for &step in steps.iter().filter(|step| has_functions || catalog.function(step).is_chosen) {
            let account = self.account(context, step, step);
            self.accounts[account].count(position, amount, partial, self.stacks);
        }
        let tracks_moves = has_functions && !self.has_sources;
        let lasting = lasting_position(catalog, steps);
        self.by_function[steps[lasting].function as usize][side] += amount;
        let lasting = if tracks_moves { lasting } else { symbol };
        let heir = self.account(context, steps[lasting], innermost);
        self.accounts[heir].lasting[position] += amount;
        if heir != owner {
            let weight = self.design.in_mean(position, amount);
            self.flows.add(owner, heir, lasting > symbol, if side == 0 { -weight } else { weight });
        }
    }

    /// The account of the function of `step`, at the source line of `line`.
    fn account(&mut self, context: (usize, &Context), step: Step, line: Step) -> usize {
        let sites = (context.0, step.index, line.index);
        if let Some(&known) = self.by_sites.get(&sites) {
            return known;
        }
        let function = self.catalog.function(&step);
        let value = |(key, known): (&SortKey, &String)| match (key, line.site.file.as_str()) {
            (SortKey::Comm, _) => self.catalog.comm(context.1).unwrap_or_default().to_owned(),
            (SortKey::Code(Aspect::Module), _) => function.frame.module.clone(),
            (SortKey::Code(Aspect::File), file) => file.to_owned(),
            (SortKey::Code(Aspect::Line), file) if !file.is_empty() => {
                format!("{file}:{}", line.site.line)
            }
            (SortKey::Code(_), _) => function.frame.name.clone(),
            _ => known.clone(),
        };
        let values = self.keys.iter().zip(&context.1.values).map(value).collect();
        // As in perf, functions of one name in two modules are two entries.
        let symbol = self.has_functions.then_some(step.function);
        let index = *self.by_values.entry((values, symbol)).or_insert_with_key(|(values, _)| {
            let zeros = || vec![Amount::default(); self.design.runs.iter().sum()];
            self.accounts.push(Account {
                values: values.clone(),
                function: step.function,
                is_chosen: false,
                own: zeros(),
                total: zeros(),
                lasting: zeros(),
                partial: [0.0; 2],
                last_stack: 0,
            });
            self.accounts.len() - 1
        });
        self.accounts[index].is_chosen |=
            function.is_chosen && !function.is_marker && !function.is_cut();
        self.by_sites.insert(sites, index);
        index
    }
}
