//! What a recording's header says about how it was made.

use tison_compare::Facts;
use tison_format::{Attr, AttrFlags, Header, features};
use tison_profile::without_core_type;

use crate::command_line::CommandLine;

/// Adds what `header` tells of the samples of `event`.
pub fn add(facts: &mut Facts, header: &Header, event: &str) {
    let is_named = |name: &str| name == event || without_core_type(name).as_deref() == Some(event);
    let attr = header.events().iter().find(|it| is_named(&it.name)).map(|it| &it.attr);
    facts.rate = attr.and_then(rate);
    facts.kernel = header.features.string(features::OSRELEASE);
    facts.cpu =
        header.features.string(features::CPUDESC).or(header.features.string(features::CPUID));
    let span = header.features.sample_times().map(|(first, last)| last.saturating_sub(first));
    facts.seconds = span.map(|nanoseconds| nanoseconds as f64 / 1e9);
    if let Some(CommandLine { is_attached, command, .. }) = CommandLine::of(header) {
        facts.is_attached = Some(is_attached);
        // With an attached recording, the command is only a timer.
        facts.arguments = command.get(1..).filter(|_| !is_attached).map(|words| words.join(" "));
    }
}

fn rate(attr: &Attr) -> Option<String> {
    Some(match attr.sample_period {
        0 => return None,
        hertz if attr.flags.contains(AttrFlags::FREQ) => format!("{hertz} Hz"),
        period if attr.is_clock() => format!("{:.0} Hz", 1e9 / period as f64),
        period => format!("1 in {period}"),
    })
}
