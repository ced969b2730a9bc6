//! One thing to count, as the user asked for it.

use tison_format::{Attr, AttrFlags};

use crate::Error;

const MODIFIERS: &str = "ukhIGHDeSWPp";

/// One thing to count.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// Its name, with modifiers.
    pub name: String,
    /// Its type, config and filters.
    pub attr: Attr,
    /// Set if the kernel does not count it. `attr` is then the dummy event's.
    pub tool: Option<Tool>,
    /// The PMU in sysfs that counts it, if it was named or had to be chosen.
    pub pmu: Option<String>,
    /// The only CPUs on which to open it: the PMU's mask, or the `cpu=` term.
    pub cpus: Option<Vec<u32>>,
    /// Whether it counts for a whole package, and so cannot follow a task.
    pub is_uncore: bool,
    /// Whether it counts on only one of several kinds of core. It is idle on the others, so it
    /// is scaled only to the time on its own kind.
    pub is_hybrid: bool,
    /// What a count is multiplied by, to give `unit`.
    pub scale: f64,
    /// Empty for a plain count.
    pub unit: String,
    /// For `PERF_EVENT_IOC_SET_FILTER`. See [`set_filter`].
    pub filter: Option<String>,
    /// `W`: if its group cannot be opened, open the members apart.
    pub is_weak: bool,
    /// `S`: the leader's samples carry the counts of the whole group.
    pub samples_group: bool,
    /// Sampling settings of its own.
    pub overrides: Overrides,
    /// What the user should know about how the name was understood.
    pub note: Option<String>,
    /// Set for a tracepoint. See [`Catalog::tracing_data`](crate::Catalog::tracing_data).
    pub tracepoint: Option<Tracepoint>,
    /// Whether `u`, `k` or `h` was given. If not, the kernel may be left out when it is forbidden.
    pub has_chosen_privilege: bool,
    /// Whether `P` was given, so that `precise_ip` may be lowered until the event opens.
    pub has_flexible_precision: bool,
}

/// Events that the kernel schedules together, the leader first. A lone event is a group of one.
pub type Group = Vec<Event>;

/// A time that the caller measures, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// `duration_time`.
    Duration,
    /// `user_time`.
    UserTime,
    /// `system_time`.
    SystemTime,
}

/// The terms that override the command's flags for one event.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Overrides {
    /// `period=`. Never set together with `frequency`.
    pub period: Option<u64>,
    /// `freq=`.
    pub frequency: Option<u64>,
    /// `call-graph=`.
    pub call_graph: Option<CallGraph>,
    /// `stack-size=`, rounded up to a multiple of 8.
    pub stack_size: Option<u32>,
    /// `max-stack=`.
    pub max_stack: Option<u16>,
    /// `time=`: whether samples have a time.
    pub time: Option<bool>,
    /// `inherit` or `no-inherit`.
    pub inherit: Option<bool>,
}

/// The value of `call-graph=`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    /// `no`.
    None,
    /// `fp`.
    FramePointers,
    /// `dwarf`.
    Dwarf,
}

/// A tracepoint's place in tracefs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tracepoint {
    /// Such as `sched`.
    pub system: String,
    /// Such as `sched_switch`.
    pub(crate) name: String,
}

impl Default for Event {
    fn default() -> Self {
        Self {
            name: String::new(),
            attr: Attr::default(),
            tool: None,
            pmu: None,
            cpus: None,
            is_uncore: false,
            is_hybrid: false,
            scale: 1.0,
            unit: String::new(),
            filter: None,
            is_weak: false,
            samples_group: false,
            overrides: Overrides::default(),
            note: None,
            tracepoint: None,
            has_chosen_privilege: false,
            has_flexible_precision: false,
        }
    }
}

impl Event {
    pub(crate) fn new(name: impl Into<String>, kind: u32, config: u64) -> Self {
        Self {
            name: name.into(),
            attr: Attr { kind, config, ..Attr::default() },
            ..Self::default()
        }
    }

    /// Narrows it to user space, and says so in its name.
    pub fn exclude_kernel(&mut self) {
        self.attr.flags |= AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
        self.show_modifiers("u");
    }

    pub(crate) fn show_modifiers(&mut self, letters: &str) {
        let tail = self.name.rsplit_once([':', '/']).map(|(_, tail)| tail);
        if !letters.is_empty() && !tail.is_some_and(are_modifiers) {
            self.name.push(':');
        }
        self.name += letters;
    }
}

pub(crate) fn are_modifiers(text: &str) -> bool {
    text.chars().all(|letter| MODIFIERS.contains(letter))
}

/// Gives a `--filter` to the events of the `-e` before it. Several filters must all hold, but
/// those of a trace add their ranges.
pub fn set_filter(groups: &mut [Group], filter: &str) -> Result<(), Error> {
    // Other PMUs with a number of their own, such as Intel PT, may take address filters.
    let takes_filter = |event: &&mut Event| {
        event.attr.kind == Attr::TYPE_TRACEPOINT
            || (event.attr.kind > Attr::TYPE_BREAKPOINT && !event.is_uncore && event.cpus.is_none())
    };
    let mut events = groups.iter_mut().flatten().filter(takes_filter).peekable();
    events.peek().ok_or(Error::Filter)?;
    for event in events {
        event.filter = Some(match &event.filter {
            None => filter.into(),
            Some(earlier) if event.is_processor_trace() => format!("{earlier},{filter}"),
            Some(earlier) => format!("({earlier}) && ({filter})"),
        });
    }
    Ok(())
}
