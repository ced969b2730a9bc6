//! Reasons to read a listing with care.

use std::fmt;

use tison_profile::{Event, SourceChange, Unit};

/// The kernel counts these itself, at the very instruction.
const SOFTWARE_EVENTS: &[&str] = &[
    "page-faults",
    "faults",
    "minor-faults",
    "major-faults",
    "context-switches",
    "cs",
    "cpu-migrations",
    "migrations",
    "alignment-faults",
    "emulation-faults",
    "cgroup-switches",
    "bpf-output",
    "software",
    "offcpu-time",
    "mem",
];
const MODIFIERS: &str = "ukhIGHpPSDWebRX";

/// A reason to read a listing with care. It displays as a sentence without its full stop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Warning {
    /// The processor tells of this event some instructions late.
    Skid(String),
    /// The text of this file may not be what was compiled.
    SourceChanged(String, SourceChange),
    /// This file is not quoted.
    SourceWithheld(String, SourceChange),
    /// So many samples fell inside an instruction, and count for that instruction.
    OffBoundary(u64),
    /// So many samples fell past the function's last byte, and count only for its total.
    PastEnd(u64),
}

impl fmt::Display for Warning {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Skid(event) => write!(
                out,
                "{event} is not precise, so its samples skid to later instructions; add :pp to the event where the processor has that"
            ),
            Self::SourceChanged(path, change) => {
                write!(out, "{path} {change}; its text may not match the code")
            }
            Self::SourceWithheld(path, change @ SourceChange::SinceRecording) => write!(
                out,
                "{path} {change}, so it is not quoted; give --prefix a copy as it was, or record again"
            ),
            Self::SourceWithheld(path, change) => {
                write!(out, "{path} {change}, so it is not quoted; `--prefix /` quotes it anyway")
            }
            Self::OffBoundary(count) => write!(
                out,
                "samples inside an instruction, and counted for it: {count}; the code may hold data, or have been patched"
            ),
            Self::PastEnd(count) => {
                write!(out, "samples past the end of the function's code: {count}")
            }
        }
    }
}

/// Whether a hardware counter samples the event without precision. `:P` asks for as much as there
/// is, which may be none.
pub(crate) fn skids(event: &Event) -> bool {
    // A window that `top` saved has a remark after the name.
    let name = event.name.split(' ').next().unwrap_or_default();
    let (base, modifiers) = match name.rsplit_once([':', '/']) {
        Some((base, rest)) if rest.chars().all(|letter| MODIFIERS.contains(letter)) => (base, rest),
        _ => (name, ""),
    };
    let stem = base.split([':', '/']).next().unwrap_or(base);
    let is_tracepoint = base.contains(':') && !base.contains('/');
    let is_exact = is_tracepoint || SOFTWARE_EVENTS.contains(&stem) || stem.starts_with("ibs_");
    event.unit == Unit::Events && !is_exact && !event.is_precise && !modifiers.contains('p')
}
