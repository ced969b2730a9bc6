//! What a recording's header says about how it was made.

use tison_compare::Facts;
use tison_format::{Attr, AttrFlags, BranchType, Header, features};
use tison_profile::without_core_type;

use crate::command_line::{CommandLine, FlagParser};

/// The default of `kernel.perf_event_max_stack`, which perf writes into each attr.
const USUAL_MAX_STACK: u16 = 127;

/// Adds what `header` tells of the samples of `event`.
pub fn add(facts: &mut Facts, header: &Header, event: &str, parse: FlagParser) {
    let is_named = |name: &str| name == event || without_core_type(name).as_deref() == Some(event);
    let attr = header.events().iter().find(|it| is_named(&it.name)).map(|it| &it.attr);
    facts.rate = attr.and_then(rate);
    facts.levels = attr.map(levels).or(facts.levels);
    facts.stack_method = attr.and_then(|attr| stack_method(attr, facts));
    facts.kernel = header.features.string(features::OSRELEASE);
    facts.cpu =
        header.features.string(features::CPUDESC).or(header.features.string(features::CPUID));
    let span = header.features.sample_times().map(|(first, last)| last.saturating_sub(first));
    facts.seconds = span.map(|nanoseconds| nanoseconds as f64 / 1e9);
    if let Some(CommandLine { is_attached, command, .. }) = CommandLine::of(header, parse) {
        facts.is_attached = Some(is_attached);
        // With an attached recording, the command is only a timer.
        facts.arguments = command.get(1..).filter(|_| !is_attached).map(|words| words.join(" "));
    }
}

/// `--all-user` and `--all-kernel` leave no mark on an event's name.
fn levels(attr: &Attr) -> &'static str {
    if attr.flags.contains(AttrFlags::EXCLUDE_KERNEL) {
        Facts::USER_SPACE_ONLY
    } else if attr.flags.contains(AttrFlags::EXCLUDE_USER) {
        "the kernel only"
    } else {
        "user space and the kernel"
    }
}

fn stack_method(attr: &Attr, facts: &Facts) -> Option<String> {
    let mut method = if facts.is_unwound? {
        "DWARF".to_owned()
    } else if attr.branch_sample_type.contains(BranchType::CALL_STACK) {
        "branch records".to_owned()
    } else if (1..USUAL_MAX_STACK).contains(&attr.sample_max_stack) {
        format!("{} frame pointers", attr.sample_max_stack)
    } else {
        "frame pointers".to_owned()
    };
    let hidden = attr.flags & (AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_CALLCHAIN_KERNEL);
    if hidden == AttrFlags::EXCLUDE_CALLCHAIN_KERNEL {
        method += " without the kernel's frames";
    }
    Some(method)
}

fn rate(attr: &Attr) -> Option<String> {
    Some(match attr.sample_period {
        0 => return None,
        hertz if attr.flags.contains(AttrFlags::FREQ) => format!("{hertz} Hz"),
        period if attr.is_clock() => format!("{:.0} Hz", 1e9 / period as f64),
        period => format!("1 in {period}"),
    })
}
