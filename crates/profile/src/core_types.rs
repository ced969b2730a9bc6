//! Hybrid CPUs, on which one event is sampled as several: one for each type of core.

use hashbrown::HashMap;

use crate::{Event, EventId, FunctionTotal, Profile, Row, Table, Weight};

/// How the kernel starts the names of the PMUs of cores that can be mixed in one machine.
const CORE_PMUS: [&str; 7] =
    ["cpu_core", "cpu_atom", "cpu_lowpower", "armv7_", "armv8_", "armv9_", "apple_"];

/// Whether the PMU of this name belongs to one type of core.
pub fn is_core_type(pmu: &str) -> bool {
    CORE_PMUS.iter().any(|start| pmu.starts_with(start))
}

/// The type of core that an event's name starts with, as `cpu_atom/cycles/u` does.
pub fn core_type_of(event: &str) -> Option<&str> {
    event.split('/').next().filter(|pmu| is_core_type(pmu))
}

/// The name that stands for an event on every type of core: `cycles:u` for `cpu_atom/cycles/u`.
/// `None` if the name has no type of core.
pub fn without_core_type(event: &str) -> Option<String> {
    let rest = event[core_type_of(event)?.len()..].strip_prefix('/')?;
    let (inside, outer_modifiers) = rest.rsplit_once('/')?;
    // perf writes its default event as `cpu_core/cycles:P/`.
    let (inside, inner_modifiers) = inside.rsplit_once(':').unwrap_or((inside, ""));
    let modifiers = [inner_modifiers, outer_modifiers.trim_start_matches(':')].concat();
    let (name, terms) = inside.split_once(',').unwrap_or((inside, ""));
    Some(if name.contains('=') {
        format!("cpu/{inside}/{modifiers}")
    } else if !terms.is_empty() {
        format!("{name}/{terms}/{modifiers}")
    } else if !modifiers.is_empty() {
        format!("{name}:{modifiers}")
    } else {
        name.to_owned()
    })
}

fn common_name(event: &Event) -> String {
    without_core_type(&event.name).unwrap_or_else(|| event.name.clone())
}

impl Profile {
    /// Whether some event is that of one type of core.
    pub fn has_core_types(&self) -> bool {
        self.events.values().iter().any(|event| event.core_type.is_some())
    }

    /// Makes one event of those that count the same on different types of core. A thread is on one
    /// type at a time, so nothing is counted twice.
    pub fn join_core_types(&mut self) {
        let sets = self.expansions();
        if sets.len() == self.events.len() {
            return;
        }
        let mut new_ids: Table<EventId, EventId> = self.events.iter().map(|(id, _)| id).collect();
        for (set, new_id) in sets.iter().zip(0..) {
            for &old_id in set {
                new_ids[old_id] = EventId(new_id);
            }
        }
        self.events = sets.iter().map(|set| self.joined(set, &new_ids)).collect();
        self.rows = joined_rows(&self.rows, &new_ids);
        for rank in &mut self.job.ranks {
            rank.events = rank.events.iter().map(|&id| new_ids[id]).collect();
            rank.events.sort_unstable();
            rank.events.dedup();
            rank.totals = joined_totals(&rank.totals, &new_ids);
        }
    }

    /// The events, in sets that are each one event.
    fn expansions(&self) -> Vec<Vec<EventId>> {
        let mut sets: Vec<Vec<EventId>> = Vec::new();
        let mut sets_by_name = HashMap::<String, Vec<usize>>::new();
        for (id, event) in self.events.iter() {
            let namesakes = sets_by_name.entry(common_name(event)).or_default();
            let fits = |&index: &usize| sets[index].iter().all(|&it| self.are_disjoint(id, it));
            match namesakes.iter().copied().find(fits) {
                Some(index) => sets[index].push(id),
                None => {
                    namesakes.push(sets.len());
                    sets.push(vec![id]);
                }
            }
        }
        sets
    }

    /// Whether two events of one name never sample the same code at the same time.
    fn are_disjoint(&self, one: EventId, other: EventId) -> bool {
        match (&self.events[one].core_type, &self.events[other].core_type) {
            (Some(one), Some(other)) => one != other,
            (None, None) => false,
            // Only some hosts of a job have a hybrid CPU.
            _ => {
                let mut lists = self.job.ranks.iter().map(|rank| &rank.events);
                let is_shared = lists.any(|list| list.contains(&one) && list.contains(&other));
                !self.job.ranks.is_empty() && !is_shared
            }
        }
    }

    fn joined(&self, set: &[EventId], new_ids: &Table<EventId, EventId>) -> Event {
        let mut joined = self.events[set[0]].clone();
        joined.leader = joined.leader.map(|leader| new_ids[leader]);
        for &id in &set[1..] {
            let event = &self.events[id];
            joined.name = common_name(event);
            joined.core_type = None;
            joined.lost = joined.lost.saturating_add(event.lost);
            joined.has_stacks |= event.has_stacks;
            joined.is_precise &= event.is_precise;
        }
        joined
    }
}

fn joined_rows(rows: &[Row], new_ids: &Table<EventId, EventId>) -> Vec<Row> {
    let mut joined: Vec<Row> = Vec::new();
    let mut positions = HashMap::<Row, usize>::new();
    for row in rows {
        let empty = Row { event: new_ids[row.event], weight: Weight::default(), ..*row };
        let position = *positions.entry(empty).or_insert_with(|| {
            joined.push(empty);
            joined.len() - 1
        });
        joined[position].weight += row.weight;
    }
    joined
}

fn joined_totals(
    totals: &[FunctionTotal],
    new_ids: &Table<EventId, EventId>,
) -> Vec<FunctionTotal> {
    let mut joined = std::collections::BTreeMap::new();
    for total in totals {
        let event = new_ids[total.event];
        let sum = joined.entry((event, total.function, total.activity)).or_insert(FunctionTotal {
            event,
            own: Weight::default(),
            total: Weight::default(),
            ..*total
        });
        sum.own += total.own;
        sum.total += total.total;
    }
    joined.into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_loses_only_its_type_of_core() {
        for (name, common) in [
            ("cpu_atom/cycles/", "cycles"),
            ("cpu_core/cycles/Pu", "cycles:Pu"),
            ("cpu_core/cycles:P/u", "cycles:Pu"),
            ("cpu_core/cycles/:u", "cycles:u"),
            ("armv8_cortex_a53/cycles,period=9/k", "cycles/period=9/k"),
            ("cpu_lowpower/event=0xc0,umask=1/", "cpu/event=0xc0,umask=1/"),
        ] {
            assert_eq!(without_core_type(name).as_deref(), Some(common));
        }
        for name in ["cycles", "cpu/cycles/", "uncore_imc_0/reads/", "cpu_core", "cpu_core/"] {
            assert_eq!(without_core_type(name), None);
        }
    }

    #[test]
    fn an_event_that_was_given_twice_is_not_added_to_itself() {
        let names = ["cpu_atom/cycles/", "cpu_core/cycles/", "cpu_core/cycles/", "cycles"];
        let event = |name: &str| Event {
            name: name.into(),
            core_type: core_type_of(name).map(String::from),
            ..Event::default()
        };
        let mut profile =
            Profile { events: names.map(event).into_iter().collect(), ..Profile::default() };
        profile.join_core_types();
        let names: Vec<_> = profile.events.values().iter().map(|event| &event.name).collect();
        assert_eq!(names, ["cycles", "cpu_core/cycles/", "cycles"]);
    }
}
