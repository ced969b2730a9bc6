//! The built-in vendor tables, which `scripts/event_tables.py` writes.
//!
//! A table is searched as text, so one that is not used is never even paged in. After a comment,
//! each line is `NAME TERMS [PMU] [deprecated]`.

use crate::cpu;
use crate::pmu::Definition;

/// Lines of `TABLE PATTERN`. The first that matches wins.
const CPUS: &str = include_str!("../tables/cpus.txt");

pub(crate) struct Table {
    pub name: &'static str,
    pub title: &'static str,
    text: &'static str,
}

macro_rules! tables {
    ($($name:literal $title:literal)*) => {
        &[$(Table {
            name: $name,
            title: $title,
            text: include_str!(concat!("../tables/", $name, ".txt")),
        }),*]
    };
}

pub(crate) static TABLES: &[Table] = tables! {
    "amdzen2" "Zen 2"
    "amdzen3" "Zen 3"
    "amdzen4" "Zen 4"
    "amdzen5" "Zen 5"
    "skylake" "Skylake"
    "skylakex" "Skylake-SP"
    "cascadelakex" "Cascade Lake"
    "icelake" "Ice Lake"
    "icelakex" "Ice Lake-SP"
    "sapphirerapids" "Sapphire Rapids"
    "emeraldrapids" "Emerald Rapids"
    "graniterapids" "Granite Rapids"
    "alderlake" "Alder and Raptor Lake"
    "alderlaken" "Alder Lake-N"
    "neoverse-n1" "Neoverse N1"
    "neoverse-v1" "Neoverse V1"
    "neoverse-v2" "Neoverse V2"
};

impl Table {
    pub fn of(cpu_id: &str) -> Option<&'static Self> {
        let mut lines = CPUS.lines().skip(1).filter_map(|line| line.split_once(' '));
        let (name, _) = lines.find(|(_, pattern)| cpu::matches(pattern, cpu_id))?;
        TABLES.iter().find(|table| table.name == name)
    }

    fn lines_of(&self, name: &str) -> impl Iterator<Item = &'static str> {
        let text = self.text;
        let start = format!("\n{} ", name.to_lowercase());
        let found = text.find(&start).map_or("", |position| &text[position + 1..]);
        found.lines().take_while(move |line| line.starts_with(&start[1..]))
    }

    pub fn has(&self, name: &str) -> bool {
        self.lines_of(name).next().is_some()
    }

    pub fn find(&self, pmu: &str, name: &str) -> Option<Definition> {
        self.lines_of(name).find_map(|line| definition(line, pmu))
    }

    pub fn all(&self, pmu: &str) -> impl Iterator<Item = Definition> {
        self.text.lines().skip(1).filter_map(move |line| definition(line, pmu))
    }
}

/// A hybrid CPU whose small cores are turned off calls its only PMU `cpu`.
pub(crate) fn is_for_core(owner: &str, pmu: &str) -> bool {
    owner == pmu || (owner, pmu) == ("cpu_core", "cpu")
}

fn definition(line: &str, pmu: &str) -> Option<Definition> {
    let mut words = line.split(' ');
    let name = words.next()?;
    let terms = words.next()?;
    let owner = words.find(|word| word.starts_with("cpu_"));
    owner.is_none_or(|owner| is_for_core(owner, pmu)).then(|| Definition {
        name: name.into(),
        terms: terms.into(),
        is_deprecated: line.ends_with(" deprecated"),
        ..Definition::default()
    })
}
