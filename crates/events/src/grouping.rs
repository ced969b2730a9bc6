//! Reshaping groups into ones that the kernel accepts.

use tison_format::AttrFlags;

use crate::{Catalog, Event, Group};

/// Intel's `slots`, and the shares of it that the kernel derives from one register.
const SLOTS: u64 = 0x400;
const SHARES: std::ops::RangeInclusive<u64> = 0x8000..=0x8700;

impl Catalog {
    /// A group cannot span hardware PMUs. Where it would, each gets a group, and the software events
    /// another, since they would otherwise count only on their leader's kind of core.
    pub(crate) fn split_by_pmu(&self, events: Vec<Event>) -> Vec<Group> {
        let owner =
            |event: &Event| event.pmu.clone().filter(|_| event.is_hybrid || event.is_uncore);
        let mut owners = events.iter().filter_map(owner);
        let first = owners.next();
        if owners.all(|other| Some(other) == first) {
            return vec![events];
        }
        let mut groups: Vec<Group> = Vec::new();
        for mut event in events {
            match groups.iter_mut().find(|group| owner(&group[0]) == owner(&event)) {
                Some(group) => group.push(event),
                None => {
                    if owner(&event).is_none() {
                        let note =
                            format!("{} left its group, which spans several PMUs.", event.name);
                        event.note.get_or_insert(note);
                    }
                    groups.push(vec![event]);
                }
            }
        }
        groups
    }

    /// From Ice Lake on, `topdown-retiring` and its kin open only in a group that `slots` leads.
    pub(crate) fn lead_with_slots(&self, groups: Vec<Group>) -> Vec<Group> {
        let mut result: Vec<Group> = Vec::new();
        for mut group in groups {
            let Some(slots) = group.iter().find_map(|event| self.slots_for(event)) else {
                result.push(group);
                continue;
            };
            let is_slots = |event: &Event| event.pmu == slots.pmu && event.attr.config == SLOTS;
            let can_join = |earlier: &&mut Group| {
                earlier[0].attr == slots.attr
                    && earlier.iter().all(|event| event.attr != group[0].attr)
            };
            if let (1, Some(earlier)) = (group.len(), result.iter_mut().rfind(can_join)) {
                earlier.append(&mut group);
                continue;
            }
            match group.iter().position(is_slots) {
                Some(position) => group[..=position].rotate_right(1),
                None => group.insert(0, slots),
            }
            if let [leader, former, ..] = &mut group[..] {
                let whole = former.attr.flags & (AttrFlags::PINNED | AttrFlags::EXCLUSIVE);
                former.attr.flags -= whole;
                leader.attr.flags |= whole;
            }
            result.push(group);
        }
        result
    }

    /// The leader that `event` needs, with the same modifiers.
    fn slots_for(&self, event: &Event) -> Option<Event> {
        let config = event.attr.config;
        let pmu = event.pmu.as_ref().filter(|_| config & 0xff == 0 && SHARES.contains(&config))?;
        self.cores().into_iter().find(|core| core.name == *pmu)?.event("slots")?;
        let name = if event.is_hybrid { format!("{pmu}/slots/") } else { "slots".into() };
        let mut slots = Event { name, note: None, ..event.clone() };
        slots.attr.config = SLOTS;
        Some(slots)
    }
}
