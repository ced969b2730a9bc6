//! Where the flow is not known: why, how often, and what the user can do.

use std::collections::BTreeMap;
use std::fmt;

use tison_pt::GapReason;

/// Why a part of the flow is missing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    Decoder(GapReason),
    RingFull,
    BetweenSnapshots,
    /// The path, with the build-id if it is known.
    FileMissing(String),
    FileChanged(String),
    Kernel,
    Generated,
    Unmapped,
    UnknownThread,
}

impl Cause {
    /// The number that perf has for it.
    pub fn code(&self) -> u8 {
        match self {
            Self::Decoder(GapReason::BadPacket) => 3,
            Self::Decoder(GapReason::Mismatch | GapReason::UnknownReturn) => 6,
            Self::Decoder(GapReason::Overflow) => 7,
            Self::RingFull | Self::BetweenSnapshots => 8,
            Self::Decoder(GapReason::EndlessLoop) => 10,
            _ => 5,
        }
    }

    /// Whether packets are missing, and not only the code to follow them through.
    pub fn loses_packets(&self) -> bool {
        use GapReason::{BadPacket, Overflow};
        matches!(
            self,
            Self::Decoder(Overflow | BadPacket) | Self::RingFull | Self::BetweenSnapshots
        )
    }

    fn remedy(&self) -> &'static str {
        match self {
            Self::FileMissing(_) | Self::FileChanged(_) => {
                ". Put the file that ran at that path, or below a folder given with --symfs"
            }
            Self::Kernel => {
                ". Read the trace as root where it was recorded, give -k VMLINUX, or record intel_pt//u"
            }
            Self::RingFull => ". Record with a larger ring, as in -m,64M, or with --filter",
            Self::Decoder(GapReason::Overflow) => ". Record without cyc, or with --filter",
            Self::Decoder(GapReason::Mismatch | GapReason::EndlessLoop) => {
                ". The code may have been patched while it ran"
            }
            Self::UnknownThread => ". Record with --per-thread, or with the tsc term",
            _ => "",
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decoder(reason) => reason.fmt(out),
            Self::RingFull => out.write_str("the ring was full"),
            Self::BetweenSnapshots => out.write_str("two snapshots do not overlap"),
            Self::FileMissing(file) => write!(out, "{file} is missing or may not be read"),
            Self::FileChanged(file) => write!(out, "{file} has changed"),
            Self::Kernel => out.write_str("the kernel's code cannot be read"),
            Self::Generated => out.write_str("the code was generated at run time"),
            Self::Unmapped => out.write_str("no record maps the address"),
            Self::UnknownThread => out.write_str("nothing tells which thread ran"),
        }
    }
}

#[derive(Default)]
pub(super) struct Gaps(BTreeMap<Cause, u64>);

impl Gaps {
    pub fn add(&mut self, cause: Cause) {
        *self.0.entry(cause).or_default() += 1;
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(cause, &count)| {
            let gaps = if count == 1 { "gap" } else { "gaps" };
            format!("the trace has {count} {gaps} where {cause}{}", cause.remedy())
        })
    }
}
