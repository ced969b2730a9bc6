//! Which module of one side is which of the other.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashSet;
use tison_profile::{Module, ModuleKind};

use crate::{Run, names};

/// The kernel keeps this many bytes of a thread's name.
const COMM_LENGTH: usize = 15;

/// What one side has of a module.
#[derive(Default)]
struct Seen {
    functions: HashSet<String>,
    is_application: bool,
    /// For a program, that of its stacks.
    weight: f64,
}

/// The names under which modules are compared.
pub(crate) struct Modules {
    /// From a name that only the side before has, to one that only the side after has.
    pub renamed: BTreeMap<String, String>,
    /// By common name, its build-id if all runs have the same.
    build_ids: BTreeMap<String, Vec<u8>>,
    /// The same for thread names, which programs take from their files.
    comms: BTreeMap<String, String>,
}

impl Modules {
    pub fn new(sides: [&[Run]; 2]) -> Self {
        let renamed = pair(sides.map(seen));
        let mut this = Self { renamed, build_ids: BTreeMap::new(), comms: BTreeMap::new() };
        for module in sides.iter().copied().flatten().flat_map(|run| &run.modules) {
            let name = this.name(module);
            if module.kind == ModuleKind::Application && name != module.name {
                this.comms.insert(comm(&module.name).to_owned(), comm(&name).to_owned());
            }
            let build_id = this.build_ids.entry(name).or_insert_with(|| module.build_id.clone());
            if *build_id != module.build_id {
                build_id.clear();
            }
        }
        this
    }

    /// The name that it has on both sides.
    pub fn name(&self, module: &Module) -> String {
        let name = stable_name(module);
        self.renamed.get(&name).cloned().unwrap_or(name)
    }

    /// The name that a thread has on both sides.
    pub fn comm<'a>(&'a self, comm: &'a str) -> &'a str {
        self.comms.get(comm).map_or(comm, String::as_str)
    }

    /// Whether the module of this common name has the same addresses in every run.
    pub fn is_one_build(&self, name: &str) -> bool {
        self.build_ids.get(name).is_some_and(|id| !id.is_empty())
    }
}

fn comm(name: &str) -> &str {
    &name[..name.floor_char_boundary(COMM_LENGTH)]
}

fn stable_name(module: &Module) -> String {
    match module.kind {
        // Its name holds a process id.
        ModuleKind::Jit => "[JIT]".to_owned(),
        _ => names::module(&module.name),
    }
}

fn seen(runs: &[Run]) -> BTreeMap<String, Seen> {
    let mut all = BTreeMap::<_, Seen>::new();
    for run in runs {
        let names: Vec<_> = run.modules.iter().map(stable_name).collect();
        for (site, index) in run.sites.iter().filter_map(|site| Some((site, site.module?))) {
            let kind = run.modules[index].kind;
            if matches!(kind, ModuleKind::Application | ModuleKind::Library) {
                let seen = all.entry(names[index].clone()).or_default();
                seen.is_application |= kind == ModuleKind::Application;
                if !site.is_made_up && site.function != crate::run::UNKNOWN {
                    seen.functions.insert(names::function(&site.function));
                }
            }
        }
        for stack in &run.stacks {
            let mut modules = stack.sites.iter().filter_map(|&it| run.sites[it as usize].module);
            let program = modules.find(|&index| run.modules[index].kind == ModuleKind::Application);
            if let Some(seen) = program.and_then(|index| all.get_mut(&names[index])) {
                seen.weight += stack.amount.weight;
            }
        }
    }
    all
}

/// Pairs the modules that only one side has, those with the most functions in common first.
fn pair([before, after]: [BTreeMap<String, Seen>; 2]) -> BTreeMap<String, String> {
    let gone: Vec<_> = before.iter().filter(|(name, _)| !after.contains_key(*name)).collect();
    let new: Vec<_> = after.iter().filter(|(name, _)| !before.contains_key(*name)).collect();
    let main_programs = [&before, &after].map(|side| {
        let programs = side.iter().filter(|(_, seen)| seen.is_application);
        programs.max_by(|a, b| a.1.weight.total_cmp(&b.1.weight)).map(|(name, _)| name)
    });
    let mut candidates = Vec::new();
    for (&(old_name, old), &(new_name, new)) in
        gone.iter().flat_map(|old| new.iter().map(move |new| (old, new)))
    {
        let shared = old.functions.intersection(&new.functions).count();
        let is_alike = shared > 0 && 2 * shared >= old.functions.len().min(new.functions.len());
        let stems = [old_name, new_name].map(|name| name.split_once(".so").map(|it| it.0));
        let is_new_version = stems[0].is_some() && stems[0] == stems[1];
        let is_the_program = main_programs == [Some(old_name), Some(new_name)];
        if old.is_application == new.is_application
            && (is_alike || is_new_version || is_the_program)
        {
            candidates.push((std::cmp::Reverse(shared), old_name, new_name));
        }
    }
    candidates.sort_unstable();
    let mut renamed = BTreeMap::new();
    let mut taken = BTreeSet::new();
    for (_, old, new) in candidates {
        if !renamed.contains_key(old) && taken.insert(new) {
            renamed.insert(old.clone(), new.clone());
        }
    }
    renamed
}
