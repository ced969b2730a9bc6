//! Everything that has a name on this machine.

use tison_format::Attr;

use crate::metrics::METRICS;
use crate::{Catalog, Error, generic};

/// Lines of `NAME...: TEXT`.
const DESCRIPTIONS: &str = include_str!("../tables/descriptions.txt");

/// A category of names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Generic hardware events, such as `cycles`.
    Hardware,
    /// Events that the kernel counts by itself.
    Software,
    /// Times that tison measures.
    Tool,
    /// Generic cache events.
    Cache,
    /// Events from sysfs and the vendor tables.
    Pmu,
    /// Tracepoints.
    Tracepoint,
    /// Metrics, for `-M`.
    Metric,
}

/// One name.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// Without its PMU.
    pub name: String,
    /// Another name for it.
    pub alias: Option<String>,
    /// Text for [`Catalog::parse`], or [`Catalog::metrics`], that gives this and nothing else.
    pub selector: String,
    /// The PMU that defines it.
    pub pmu: Option<String>,
    /// Its terms on that PMU.
    pub terms: Option<String>,
    /// What it counts. Only the most used events have this.
    pub description: Option<String>,
    /// Whether its vendor advises against it.
    pub is_deprecated: bool,
}

fn describe(name: &str) -> Option<String> {
    let mut lines = DESCRIPTIONS
        .lines()
        .filter(|line| line.contains(name))
        .filter_map(|line| line.split_once(": "));
    lines
        .find(|(names, _)| names.split(' ').any(|other| other == name))
        .map(|(_, text)| text.into())
}

fn plain(name: &str) -> Entry {
    let alias =
        generic::ALIASES.iter().find(|(_, usual)| *usual == name).map(|&(alias, _)| alias.into());
    Entry {
        name: name.into(),
        alias,
        selector: name.into(),
        description: describe(name),
        ..Entry::default()
    }
}

impl Catalog {
    /// The names of one kind, whether or not they can be opened.
    pub fn entries(&self, kind: Kind) -> Result<Vec<Entry>, Error> {
        self.loaded()?;
        let generic = |kind| {
            let events = Attr::generic_events().filter(|(_, attr)| attr.kind == kind);
            events.map(|(name, _)| plain(&name)).collect()
        };
        Ok(match kind {
            Kind::Hardware => generic(Attr::TYPE_HARDWARE),
            Kind::Software => generic(Attr::TYPE_SOFTWARE),
            Kind::Cache => generic(Attr::TYPE_HW_CACHE),
            Kind::Tool => generic::TOOLS.iter().map(|(name, _)| plain(name)).collect(),
            Kind::Pmu => self.pmu_entries(),
            Kind::Tracepoint => {
                let all = self.tracefs().matching("*", "*")?;
                all.iter().map(|point| plain(&format!("{}:{}", point.system, point.name))).collect()
            }
            Kind::Metric => {
                let entry = |name, text: &str| Entry {
                    description: Some(text.into()),
                    alias: None,
                    ..plain(name)
                };
                METRICS.iter().map(|metric| entry(metric.name, metric.description)).collect()
            }
        })
    }

    fn pmu_entries(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for pmu in self.cores_then_others() {
            entries.extend(self.definitions(pmu).into_iter().map(|definition| {
                Entry {
                    selector: format!("{}/{}/", pmu.name, definition.name),
                    description: definition
                        .description
                        .or_else(|| describe(&definition.name).filter(|_| pmu.is_core)),
                    name: definition.name,
                    alias: None,
                    pmu: Some(pmu.name.clone()),
                    terms: Some(definition.terms),
                    is_deprecated: definition.is_deprecated,
                }
            }));
        }
        entries
    }
}
