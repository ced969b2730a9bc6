//! Finding out what can be opened, by opening it.

pub mod print;
mod query;

use tison_capture::{
    Counter, Error, Place, has_stand_in, level_that_hides_kernel, negotiate, never_fires,
};
use tison_events::{Catalog, Entry, Event, Group, Kind};
use tison_format::{Attr, AttrFlags};

pub use self::query::Query;

/// A name, and what came of trying it.
pub struct Row {
    /// Its category.
    pub kind: Kind,
    /// What the catalog says of it.
    pub entry: Entry,
    /// Whether it opened.
    pub access: Access,
    /// An event's numbers, or a metric's events.
    pub details: Vec<String>,
}

/// The best first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// All of it can be counted.
    Whole,
    /// The kernel's part is forbidden.
    UserOnly,
    /// It cannot be opened.
    Refused {
        /// The reason in a few words.
        label: &'static str,
        /// The reason in full.
        cause: String,
    },
}

/// Tries a catalog's events.
pub struct Prober<'a> {
    catalog: &'a Catalog,
    /// Closing a tracepoint takes tens of milliseconds, so the first stands for all.
    tracepoints: Option<Access>,
}

impl<'a> Prober<'a> {
    /// Nothing is opened yet.
    pub fn new(catalog: &'a Catalog) -> Self {
        Self { catalog, tracepoints: None }
    }

    /// Tries one.
    pub fn row(&mut self, kind: Kind, entry: Entry) -> Row {
        let tried = match kind {
            Kind::Metric => self.metric(&entry.selector),
            Kind::Tracepoint => self.tracepoint(&entry.selector),
            _ => self.event(&entry.selector),
        };
        let (access, details) = tried.unwrap_or_else(|error| {
            let label = match &error {
                tison_events::Error::NoMetric { .. } if !self.catalog.has_core_pmu() => NO_PMU,
                tison_events::Error::NoMetric { .. } => "not on this CPU",
                tison_events::Error::Tracefs { .. } => NO_PERMISSION,
                _ => "bad or missing terms",
            };
            (Access::Refused { label, cause: error.to_string() }, Vec::new())
        });
        Row { kind, entry, access, details }
    }

    /// On a hybrid CPU, one kind of core is enough.
    fn event(&self, name: &str) -> Result<(Access, Vec<String>), tison_events::Error> {
        let groups = self.catalog.parse(name)?;
        let access = groups.iter().map(open).min().unwrap_or(Access::Whole);
        let events =
            groups.iter().filter_map(|group| group.last()).filter(|event| event.tool.is_none());
        Ok((access, events.map(|event| numbers(&event.attr)).collect()))
    }

    fn tracepoint(&mut self, name: &str) -> Result<(Access, Vec<String>), tison_events::Error> {
        // ftrace's own events have their own rules.
        if name.starts_with("ftrace:") {
            return self.event(name);
        }
        let group = self.catalog.parse(name)?.concat();
        let access = self.tracepoints.get_or_insert_with(|| open(&group)).clone();
        Ok((access, group.iter().map(|event| numbers(&event.attr)).collect()))
    }

    fn metric(&self, name: &str) -> Result<(Access, Vec<String>), tison_events::Error> {
        let groups: Vec<Group> =
            self.catalog.metrics(name)?.into_iter().flat_map(|metric| metric.groups).collect();
        let spell = |group: &Group| {
            let names: Vec<_> = group.iter().map(|event| event.name.as_str()).collect();
            format!("{{{}}}", names.join(","))
        };
        Ok((
            groups.iter().map(open).max().unwrap_or(Access::Whole),
            groups.iter().map(spell).collect(),
        ))
    }
}

const NO_PMU: &str = "no PMU";
const NO_PERMISSION: &str = "no permission";

fn numbers(attr: &Attr) -> String {
    let mut text = format!("type={},config={:#x}", attr.kind, attr.config);
    for (name, value) in
        [("config1", attr.config1), ("config2", attr.config2), ("config3", attr.config3)]
    {
        if value != 0 {
            text += &format!(",{name}={value:#x}");
        }
    }
    text
}

fn open(group: &Group) -> Access {
    let mut access = Access::Whole;
    let mut counters: Vec<Counter> = Vec::new();
    for mut event in group.iter().filter(|event| event.tool.is_none()).cloned() {
        event.attr.flags.set(AttrFlags::DISABLED, counters.is_empty() || event.is_weak);
        let place = match (&event.cpus, event.is_uncore) {
            (Some(cpus), true) => Place { thread: None, cpu: cpus.first().copied(), ..Place::HERE },
            _ => Place::HERE,
        };
        let leader = counters.first().filter(|_| !event.is_weak);
        match negotiate(&mut event, place, leader) {
            Ok(counter) => counters.push(counter),
            Err(error) => return refusal(&event, error),
        }
        if never_fires(&event.attr) && !has_stand_in(&event.attr) {
            let error = Error::KernelOnly {
                event: "such an event".into(),
                level: level_that_hides_kernel(),
            };
            return Access::Refused { label: "kernel only", cause: error.to_string() };
        }
        if is_narrowed(&event) {
            access = Access::UserOnly;
        }
    }
    access
}

fn is_narrowed(event: &Event) -> bool {
    event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL)
}

fn refusal(event: &Event, error: Error) -> Access {
    let is_of_core =
        event.attr.kind <= Attr::TYPE_RAW || (event.cpus.is_some() && !event.is_uncore);
    let label = match error {
        Error::NoPmu { .. } => NO_PMU,
        Error::Paranoid { .. } | Error::Blocked { .. } | Error::NotYours(_) => NO_PERMISSION,
        // Such a PMU cannot leave the kernel out, which was the only way left.
        Error::Unsupported { .. } if is_narrowed(event) && !is_of_core => {
            let cause = "this user may not count in the kernel; see `tison doctor`";
            return Access::Refused { label: NO_PERMISSION, cause: cause.into() };
        }
        _ => "not supported",
    };
    Access::Refused { label, cause: error.to_string() }
}
