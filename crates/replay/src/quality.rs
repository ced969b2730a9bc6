//! The quality of a recording, to and from its trailer.

use std::time::Duration;

use tison_format::{Header, trailer};
use tison_profile::{Cut, Quality, TimeShare};

/// A cause's code in the file is its position here, plus one. Only append.
const CUTS: [Cut; 6] = [
    Cut::TooDeep,
    Cut::NoTables,
    Cut::ShortCopy,
    Cut::MemoryRefused,
    Cut::ChangedTooFast,
    Cut::NotInferred,
];

/// The trailer's section for `quality`.
pub fn quality_section(quality: &Quality) -> trailer::Quality {
    let time = |TimeShare { part, whole }| trailer::TimeShare {
        part: part.as_nanos() as u64,
        whole: whole.as_nanos() as u64,
    };
    let cut = CUTS.iter().position(|&cut| Some(cut) == quality.cut);
    trailer::Quality {
        samples: quality.samples,
        lost: quality.lost,
        missed: quality.missed,
        throttles: quality.throttles,
        unwound: quality.unwound,
        truncated: quality.truncated,
        inferred: quality.inferred,
        cut: cut.map_or(0, |position| position as u32 + 1),
        unnamed: quality.unnamed,
        hidden_kernel: quality.hidden_kernel.map(time),
        paranoid_level: quality.paranoid_level,
        off_cpu: quality.off_cpu.map(time),
    }
}

/// What the recorder found, if it was tison and finished the file. No record is read.
pub fn stored_quality(header: &Header) -> Option<Quality> {
    header.trailer.as_ref()?.quality.as_ref().map(quality_of_section)
}

/// The reverse of [`quality_section`].
pub fn quality_of_section(stored: &trailer::Quality) -> Quality {
    let time = |trailer::TimeShare { part, whole }| TimeShare {
        part: Duration::from_nanos(part.min(whole)),
        whole: Duration::from_nanos(whole),
    };
    Quality {
        samples: stored.samples,
        lost: stored.lost,
        missed: stored.missed,
        throttles: stored.throttles,
        unwound: stored.unwound,
        truncated: stored.truncated,
        inferred: stored.inferred,
        cut: stored.cut.checked_sub(1).and_then(|index| CUTS.get(index as usize).copied()),
        unnamed: stored.unnamed,
        hidden_kernel: stored.hidden_kernel.map(time),
        paranoid_level: stored.paranoid_level,
        off_cpu: stored.off_cpu.map(time),
        ..Quality::default()
    }
}

/// Adds what only the recorder could know to the counts of the samples that were read.
pub(crate) fn completed(counted: Quality, header: &Header) -> Quality {
    let Quality { samples, missed, cut, hidden_kernel, paranoid_level, off_cpu, .. } =
        stored_quality(header).unwrap_or_default();
    // Nothing tells in which part of a recording they were missed.
    let missed = missed.filter(|_| samples == counted.samples);
    let has_copies = header.events().iter().any(|event| event.attr.has_stack_copies());
    let cut = if has_copies { counted.main_cut(Cut::ShortCopy) } else { cut };
    Quality { missed, cut, hidden_kernel, paranoid_level, off_cpu, ..counted }
}
