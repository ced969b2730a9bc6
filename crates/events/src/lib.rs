//! Event names to perf_event attrs.
//!
//! [`parse`] reads what follows `-e`. It says only what to count; how to sample it, and whether
//! this machine can, is for the code that opens the event.

mod generic;
mod modifiers;

use tison_format::{Attr, AttrFlags};

/// One thing to count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Event {
    /// Its name, with modifiers.
    pub name: String,
    /// Its type, config and filters.
    pub attr: Attr,
    /// Whether `u`, `k` or `h` was given. If not, the kernel may be left out when it is forbidden.
    pub has_chosen_privilege: bool,
    /// Whether `P` was given, so that `precise_ip` may be lowered until the event opens.
    pub has_flexible_precision: bool,
}

impl Event {
    /// Narrows it to user space, and says so in its name.
    pub fn exclude_kernel(&mut self) {
        self.attr.flags |= AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
        self.name += if self.name.contains(':') { "u" } else { ":u" };
    }
}

/// Events that the kernel schedules together, the leader first. A lone event is a group of one.
pub type Group = Vec<Event>;

/// Why a list of events cannot be understood.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Nothing stands where a name should.
    #[error("an event's name is missing in {0:?}; write a list such as cycles,page-faults")]
    Missing(String),
    /// No event has this name.
    #[error("unknown event {name:?}; {}", suggest(nearest))]
    Unknown {
        /// As it was typed.
        name: String,
        /// Known names that resemble it, the closest first.
        nearest: Vec<String>,
    },
    /// What follows the colon is not a set of modifiers.
    #[error("bad modifiers in {0:?}; use u, k, h, I, G, H, D, e, P, or p up to three times")]
    Modifiers(String),
}

fn suggest(nearest: &[String]) -> String {
    match nearest {
        [] => {
            "common ones are cycles, instructions, cache-misses, task-clock and page-faults".into()
        }
        names => format!("did you mean {}?", names.join(" or ")),
    }
}

/// Parses a list such as `cycles:u,page-faults`. Names ignore letter case; modifiers do not.
pub fn parse(list: &str) -> Result<Vec<Group>, Error> {
    let group = |text: &str| match text.trim() {
        "" => Err(Error::Missing(list.into())),
        text => Ok(vec![parse_event(text)?]),
    };
    list.split(',').map(group).collect()
}

fn parse_event(text: &str) -> Result<Event, Error> {
    let (typed, letters) = text.split_once(':').unwrap_or((text, ""));
    let (name, attr) = generic::find(typed)
        .ok_or_else(|| Error::Unknown { name: text.into(), nearest: generic::nearest(typed) })?;
    let name = if letters.is_empty() { name } else { format!("{name}:{letters}") };
    let mut event = Event { name, attr, ..Event::default() };
    modifiers::apply(letters, &mut event).ok_or_else(|| Error::Modifiers(text.into()))?;
    Ok(event)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one(text: &str) -> Event {
        parse(text).unwrap().remove(0).remove(0)
    }

    #[test]
    fn names_have_the_kernels_codes() {
        let events = parse("cpu-cycles, CS,l1-dcache-load-misses,dTLB-stores,task-clock").unwrap();
        let codes: Vec<_> = events.concat().iter().map(|e| (e.attr.kind, e.attr.config)).collect();
        assert_eq!(codes, [(0, 0), (1, 3), (3, 0x1_0000), (3, 0x103), (1, 1)]);
        assert_eq!(events[2][0].name, "L1-dcache-load-misses");
    }

    #[test]
    fn modifiers_exclude_what_they_do_not_name() {
        let event = one("cycles:uppH");
        let excluded = AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV | AttrFlags::EXCLUDE_GUEST;
        assert_eq!((event.attr.flags, event.attr.precise_ip), (excluded, 2));
        assert!(event.has_chosen_privilege && !one("cycles:P").has_chosen_privilege);
    }

    #[test]
    fn narrowing_shows_in_the_name() {
        for (before, after) in [("cycles", "cycles:u"), ("cycles:P", "cycles:Pu")] {
            let mut event = one(before);
            event.exclude_kernel();
            assert_eq!((event.name.as_str(), &event.attr), (after, &one(after).attr));
        }
    }

    #[test]
    fn mistakes_are_named() {
        let message = |text| parse(text).unwrap_err().to_string();
        assert!(message("cylces").contains("did you mean cycles"));
        assert!(message("zzz").contains("common ones"));
        assert!(message("cycles,").contains("missing"));
        assert!(message("cycles:x").contains("bad modifiers"));
        assert!(message("cycles:pppp").contains("bad modifiers"));
    }
}
