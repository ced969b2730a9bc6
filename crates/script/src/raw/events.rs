//! `evlist`: the events of a recording.

use std::ops::Range;

use tison_format::{Attr, AttrFlags, Header, Tracepoints};

use super::attr::attr_fields;
use super::text::name;

/// What to say about each event besides its name.
#[derive(Clone, Copy, Debug, Default)]
pub struct EventDetails {
    /// Every field of the attr.
    pub attr: bool,
    /// The sampling frequency or period.
    pub rate: bool,
    /// A tracepoint's field names.
    pub trace_fields: bool,
    /// One line for each group, and no other detail.
    pub groups: bool,
}

/// Appends a line for each event, then tips on the details that were left out.
pub fn write_event_list(header: &Header, details: EventDetails, out: &mut String) {
    let events = header.events();
    let groups = groups(header);
    let tracepoints = Tracepoints::from_header(header);
    let mut joined = groups.iter().filter(|_| details.groups).peekable();
    let mut index = 0;
    while let Some(event) = events.get(index) {
        let group = joined.next_if(|(members, _)| members.start == index);
        index = group.map_or(index + 1, |(members, _)| members.end);
        out.push_str(&group.map_or_else(|| name(&event.name), |(_, text)| text.clone()));
        if !details.groups {
            for (position, fact) in facts(&event.attr, details, &tracepoints).iter().enumerate() {
                put!(out, "{} {fact}", if position == 0 { ':' } else { ',' });
            }
        }
        out.push('\n');
    }
    if !details.trace_fields && events.iter().any(|event| event.attr.kind == Attr::TYPE_TRACEPOINT)
    {
        out.push_str(
            "# Tip: use 'tison evlist --trace-fields' to show fields for tracepoint events\n",
        );
    }
    if !details.groups && !groups.is_empty() {
        out.push_str("# Tip: use 'tison evlist -g' to show group information\n");
    }
}

fn facts(attr: &Attr, details: EventDetails, tracepoints: &Tracepoints) -> Vec<String> {
    let mut facts = Vec::new();
    if details.attr {
        facts.extend(attr_fields(attr).iter().map(|(name, value)| format!("{name}: {value}")));
    } else if details.rate {
        let unit = if attr.flags.contains(AttrFlags::FREQ) { "freq" } else { "period" };
        facts.push(format!("sample_{unit}={}", attr.sample_period));
    }
    if details.trace_fields {
        facts.push(match tracepoints.field_names(attr) {
            _ if attr.kind != Attr::TYPE_TRACEPOINT => "(not a tracepoint)".into(),
            fields if fields.is_empty() => "(no trace field)".into(),
            fields => format!("trace_fields: {}", name(fields.join(","))),
        });
    }
    facts
}

/// The events of each group of several, and its text: `{cycles,instructions}`.
pub(crate) fn groups(header: &Header) -> Vec<(Range<usize>, String)> {
    let mut free = 0;
    let described = header.features.groups().into_iter().filter_map(|group| {
        let members = group.leader as usize..group.leader as usize + group.members as usize;
        let events = header.events().get(members.clone());
        let events = events.filter(|events| events.len() > 1 && members.start >= free)?;
        free = members.end;
        let names: Vec<&str> = events.iter().map(|event| event.name.as_str()).collect();
        let label = if group.name == "{anon_group}" { "" } else { &group.name };
        Some((members, name(format!("{label}{{{}}}", names.join(",")))))
    });
    described.collect()
}
