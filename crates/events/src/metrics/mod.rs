//! Figures derived from several events, with one name on every CPU.

mod flops;
mod memory;
mod pipeline;

use crate::pmu::{Pmu, read_text};
use crate::suggest::nearest;
use crate::syntax;
use crate::{Catalog, Error, Event, Group, generic, modifiers, terms};

/// A metric, as one kind of core measures it.
#[derive(Clone, Debug)]
pub struct Metric {
    /// The events to count. Each group fits the counters, even beside the NMI watchdog.
    pub groups: Vec<Group>,
    /// What the figures leave out.
    pub note: Option<String>,
    formula: Formula,
}

/// One result of a metric.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Figure {
    /// What it is, in a few words.
    pub name: &'static str,
    /// Such as `GFLOP/s` or `%`.
    pub unit: &'static str,
    /// `None` when an input was not measured, or a divisor was zero.
    pub value: Option<f64>,
}

/// From the counts and the seconds. What was not measured is NaN, which spreads to every figure
/// that depends on it.
type Formula = fn(&[f64], f64) -> Vec<Figure>;

pub(crate) struct Known {
    pub name: &'static str,
    pub description: &'static str,
    /// The first that suits the core, and whose events it has, is used.
    recipes: &'static [Recipe],
    /// Why none may.
    lack: &'static str,
}

/// One way to measure a metric.
struct Recipe {
    /// The tables of the CPUs that it is right for. Empty for any CPU with these events.
    tables: &'static [&'static str],
    needs_smt: bool,
    /// Each is names between spaces. `LABEL/TERMS` is an event that no table names.
    groups: &'static [&'static str],
    formula: Formula,
    note: Option<&'static str>,
}

const fn recipe(tables: &'static [&str], groups: &'static [&str], formula: Formula) -> Recipe {
    Recipe { tables, needs_smt: false, groups, formula, note: None }
}

const ANY: &[&str] = &[];

pub(crate) static METRICS: [Known; 6] = [
    flops::FLOPS,
    pipeline::IPC,
    pipeline::BRANCHES,
    memory::CACHE,
    memory::TLB,
    pipeline::TOPDOWN,
];

fn figure(name: &'static str, unit: &'static str, value: f64) -> Figure {
    Figure { name, unit, value: value.is_finite().then_some(value) }
}

/// Counts from different groups are estimates, so a share may stray past its bounds.
fn share(name: &'static str, fraction: f64) -> Figure {
    let percent = figure(name, "%", 100.0 * fraction);
    Figure { value: percent.value.map(|value| value.clamp(0.0, 100.0)), ..percent }
}

fn per_thousand(name: &'static str, count: f64, instructions: f64) -> Figure {
    figure(name, "per 1000 insn", 1000.0 * count / instructions)
}

impl Metric {
    /// `counts` has one scaled count for each event of `groups`, in order.
    pub fn evaluate(&self, counts: &[Option<f64>], seconds: f64) -> Vec<Figure> {
        let count = |index| counts.get(index).copied().flatten().unwrap_or(f64::NAN);
        let counts: Vec<f64> = (0..self.groups.iter().flatten().count()).map(count).collect();
        (self.formula)(&counts, seconds)
    }
}

impl Catalog {
    /// Parses a list such as `flops,ipc:u`. On a hybrid CPU a name gives a metric for each kind of
    /// core that can measure it.
    pub fn metrics(&self, list: &str) -> Result<Vec<Metric>, Error> {
        self.loaded()?;
        let mut metrics = Vec::new();
        for text in list.split(',').map(str::trim) {
            let (typed, letters) = text.split_once(':').unwrap_or((text, ""));
            let mut found = self.on_each_core(known(typed)?)?;
            for event in found.iter_mut().flat_map(|metric| &mut metric.groups).flatten() {
                modifiers::apply(letters, event).ok_or_else(|| Error::Modifiers(text.into()))?;
                event.show_modifiers(letters);
            }
            metrics.extend(found);
        }
        Ok(metrics)
    }

    fn on_each_core(&self, known: &Known) -> Result<Vec<Metric>, Error> {
        let mut found = Vec::new();
        let mut blind = Vec::new();
        for core in self.cores() {
            match known.recipes.iter().find_map(|recipe| self.follow(recipe, core)) {
                Some(metric) => found.push(metric),
                None => blind.push(&*core.name),
            }
        }
        let Some(first) = found.first_mut() else {
            let table = self.table(self.cores()[0]);
            let cpu = table.map_or_else(|| self.cpu_id(), |table| table.title.into());
            let reason = if self.has_core_pmu() {
                known.lack
            } else {
                "this machine exposes no hardware counters (PMU), as is usual in a virtual machine"
            };
            return Err(Error::NoMetric { name: known.name.into(), cpu, reason });
        };
        if !blind.is_empty() {
            first.note = Some(format!(
                "{} leaves out the work done on {}, which cannot count it; keep the program off those cores with taskset.",
                known.name,
                blind.join(" and ")
            ));
        }
        Ok(found)
    }

    fn follow(&self, recipe: &Recipe, core: &Pmu) -> Option<Metric> {
        let suits = recipe.tables.is_empty() || recipe.tables.contains(&self.table(core)?.name);
        let has_smt = || {
            read_text(self.settings.sysfs.join("devices/system/cpu/smt/active")).as_deref()
                == Some("1")
        };
        if !suits || (recipe.needs_smt && !has_smt()) {
            return None;
        }
        let group =
            |names: &&str| names.split_whitespace().map(|name| self.input(name, core)).collect();
        Some(Metric {
            groups: recipe.groups.iter().map(group).collect::<Option<_>>()?,
            note: recipe.note.map(String::from),
            formula: recipe.formula,
        })
    }

    fn input(&self, text: &str, core: &Pmu) -> Option<Event> {
        let mut event = match (text.split_once('/'), generic::find(text)) {
            (Some((label, own)), _) => {
                let mut event = Event { name: label.into(), ..self.blank_event(core).ok()? };
                for term in syntax::terms(own) {
                    terms::apply(&mut event, Some(core), term).ok()?;
                }
                event
            }
            (None, Some(generic)) => self.generic_on(core, &generic).ok()?,
            (None, None) => self.on_pmu(core, text, &[]).ok()??,
        };
        if event.is_hybrid {
            event.name = format!("{}/{}/", core.name, event.name);
        }
        // A hypervisor may offer fewer counters than the CPU has.
        event.is_weak = !text.starts_with("topdown-") && text != "slots";
        Some(event)
    }
}

fn known(typed: &str) -> Result<&'static Known, Error> {
    // perf's names for the same metrics.
    let name = match &*typed.to_lowercase() {
        "gflops" => "flops".into(),
        "topdownl1" | "pipelinel1" => "topdown".into(),
        "insn_per_cycle" => "ipc".into(),
        name => name.to_owned(),
    };
    METRICS.iter().find(|known| known.name == name).ok_or_else(|| Error::UnknownMetric {
        name: typed.into(),
        nearest: nearest(typed, METRICS.iter().map(|known| known.name.into())),
    })
}
