//! What a recording's header says about how it was made.

use std::ffi::OsString;

use clap::FromArgMatches;
use tison_compare::Facts;
use tison_format::{Attr, AttrFlags, Header, features};

use crate::{arguments, record};

/// Adds what `header` tells of the samples of `event`.
pub fn add(facts: &mut Facts, header: &Header, event: &str) {
    let attr = header.events().iter().find(|it| it.name == event).map(|it| &it.attr);
    facts.rate = attr.and_then(rate);
    facts.kernel = header.features.string(features::OSRELEASE);
    facts.cpu =
        header.features.string(features::CPUDESC).or(header.features.string(features::CPUID));
    let span = header.features.sample_times().map(|(first, last)| last.saturating_sub(first));
    facts.seconds = span.map(|nanoseconds| nanoseconds as f64 / 1e9);
    if let Some((is_attached, command)) = header.features.command_line().and_then(target) {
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

/// Whether a recorder's command line attaches to something, and the command in it.
fn target(words: Vec<String>) -> Option<(bool, Vec<String>)> {
    if !matches!(words.get(1)?.as_str(), "record" | "flamegraph") {
        return None;
    }
    let matches = arguments::parse(words.iter().map(OsString::from).collect()).ok();
    let options = matches.and_then(|it| record::Options::from_arg_matches(it.subcommand()?.1).ok());
    if let Some(options) = options {
        let command = options.command.iter().map(|word| word.to_string_lossy().into_owned());
        return Some((options.target.is_given(), command.collect()));
    }
    // perf has flags that tison lacks.
    let (flags, command) = words.split_at(words.iter().position(|word| word == "--")?);
    let attaching =
        ["-p", "-t", "-a", "-u", "-C", "--pid", "--tid", "--all-cpus", "--uid", "--cpu"];
    let attaches = |flag: &String| attaching.iter().any(|start| flag.starts_with(start));
    Some((flags.iter().any(attaches), command[1..].to_vec()))
}
