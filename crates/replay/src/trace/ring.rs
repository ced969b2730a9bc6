//! The trace of one CPU or one thread: its pieces joined, and cut where some is missing.

use std::collections::VecDeque;

use bytes::Bytes;
use tison_format::{Attr, AuxTrace, Header, PtInfo, SampleId, SampleType, TimeConversion};
use tison_pt::{Decoder, Timing};

use super::gaps::Cause;
use super::synthesis::Pace;

/// The decoder copies what it is fed.
const FEED_SIZE: usize = 64 << 10;
/// Zeros pad a piece to whole words.
const MOST_PADDING: u64 = 7;

enum Part {
    /// With the time stamp counter when they were copied out.
    Bytes(Bytes, u64),
    Hole(Cause),
}

/// What came of asking for more.
pub(super) enum Fed {
    Bytes(usize),
    Hole(Cause),
    End,
}

pub(super) struct Ring {
    pub decoder: Decoder,
    parts: VecDeque<Part>,
    /// `None` for the ring of a thread.
    pub cpu: Option<u32>,
    /// The pid and tid that run. Either is -1 if it is not known.
    pub thread: (i32, i32),
    /// `None` if the trace has no time.
    pub conversion: Option<TimeConversion>,
    /// Whether time moves only with TSC packets, and may be far behind.
    has_coarse_time: bool,
    /// The time stamp counter, and the same in nanoseconds.
    pub counter: u64,
    pub time: u64,
    /// Whether tracing is on.
    pub is_on: bool,
    /// Whether threads may come and go unseen.
    pub is_blind: bool,
    pub pace: Pace,
}

/// The event that made the trace.
pub(super) fn traced_attr(header: &Header) -> Option<&Attr> {
    let kind = header.trace.as_ref()?.pmu_type;
    header.events().iter().map(|event| &event.attr).find(|attr| u64::from(attr.kind) == kind)
}

/// Whether the trace has time stamps, and the records have times to set them against.
pub(super) fn has_time(header: &Header) -> bool {
    header.trace.as_ref().zip(traced_attr(header)).is_some_and(|(info, attr)| {
        info.has_conversion
            && attr.config & info.tsc_bit != 0
            && attr.sample_type.contains(SampleType::TIME)
    })
}

impl Ring {
    /// `pieces` is not empty. `losses` are the places at which any ring was full.
    pub fn new(header: &Header, pieces: Vec<AuxTrace>, losses: &[(SampleId, u64)]) -> Self {
        let info = header.trace.clone().unwrap_or_default();
        let attr = traced_attr(header).cloned().unwrap_or_default();
        let (cpu, tid) = (u32::try_from(pieces[0].cpu).ok(), pieces[0].tid);
        let is_own = |stamp: &SampleId| match cpu {
            Some(_) => stamp.cpu == cpu,
            None => stamp.thread.is_some_and(|(_, own)| own == tid),
        };
        let losses = losses.iter().filter(|(stamp, _)| is_own(stamp)).map(|&(_, end)| end);
        let has_time = has_time(header);
        Self {
            decoder: Decoder::new(timing(&info, attr.config)),
            parts: if info.is_snapshot { snapshots(&pieces) } else { stretches(&pieces, losses) },
            cpu,
            thread: (-1, if cpu.is_some() { -1 } else { tid }),
            conversion: has_time.then_some(info.conversion),
            has_coarse_time: has_time && attr.config & (info.mtc_bit | info.cyc_bit) == 0,
            counter: 0,
            time: 0,
            is_on: false,
            is_blind: info.is_snapshot,
            pace: Pace::default(),
        }
    }

    /// The process and the time, if records of mappings may be ahead of that time.
    #[inline]
    pub fn coarse_moment(&self) -> Option<(i32, u64)> {
        self.has_coarse_time.then_some((self.thread.0, self.time))
    }

    pub fn feed(&mut self) -> Fed {
        match self.parts.pop_front() {
            None => Fed::End,
            Some(Part::Hole(cause)) => {
                self.decoder.restart();
                Fed::Hole(cause)
            }
            Some(Part::Bytes(mut bytes, reference)) => {
                let first = bytes.split_to(bytes.len().min(FEED_SIZE));
                self.decoder.set_reference(reference);
                self.decoder.feed(&first);
                if !bytes.is_empty() {
                    self.parts.push_front(Part::Bytes(bytes, reference));
                }
                Fed::Bytes(first.len())
            }
        }
    }
}

fn timing(info: &PtInfo, config: u64) -> Timing {
    let period =
        (config & info.mtc_period_bits).unbounded_shr(info.mtc_period_bits.trailing_zeros());
    Timing {
        mtc_period: period.min(15) as u8,
        tsc_ctc_numerator: info.tsc_to_crystal.0 as u32,
        tsc_ctc_denominator: info.tsc_to_crystal.1 as u32,
        max_non_turbo_ratio: info.max_non_turbo_ratio as u32,
    }
}

fn snapshots(pieces: &[AuxTrace]) -> VecDeque<Part> {
    let mut parts = VecDeque::new();
    let mut start = 0;
    for (index, piece) in pieces.iter().enumerate() {
        let next = pieces.get(index + 1);
        let repeated = next.and_then(|next| tison_pt::overlap(&piece.data, &next.data));
        let mut end = piece.data.len();
        let mut next_start = 0;
        if let (Some(next), Some(repeated)) = (next, repeated) {
            // Zeros at the end may be padding inside a packet, so the next piece supplies them.
            let zeros = |bytes: &[u8]| {
                bytes.iter().rev().take(MOST_PADDING as usize).take_while(|&&it| it == 0).count()
            };
            end -= zeros(&piece.data);
            next_start = repeated - zeros(&next.data[..repeated]);
        }
        parts.push_back(Part::Bytes(piece.data.slice(start.min(end)..end), piece.reference));
        if next.is_some() && repeated.is_none() {
            parts.push_back(Part::Hole(Cause::BetweenSnapshots));
        }
        start = next_start;
    }
    parts
}

/// `losses` are the offsets at which the ring was full, in rising order.
fn stretches(pieces: &[AuxTrace], losses: impl Iterator<Item = u64>) -> VecDeque<Part> {
    let mut parts = VecDeque::new();
    let mut losses = losses.peekable();
    for (index, piece) in pieces.iter().enumerate() {
        let (mut offset, mut data) = (piece.offset, piece.data.clone());
        let distance = pieces.get(index + 1).map(|next| next.offset.wrapping_sub(offset));
        let padding = distance.map_or(0, |distance| (data.len() as u64).wrapping_sub(distance));
        if padding <= MOST_PADDING {
            data.truncate(data.len().saturating_sub(padding as usize));
        }
        while let Some(end) = losses.next_if(|end| end.saturating_sub(offset) <= data.len() as u64)
        {
            let before = data.split_to(end.saturating_sub(offset) as usize);
            parts.extend([Part::Bytes(before, piece.reference), Part::Hole(Cause::RingFull)]);
            offset = offset.max(end);
        }
        if !data.is_empty() {
            parts.push_back(Part::Bytes(data, piece.reference));
            parts.extend((padding > MOST_PADDING).then_some(Part::Hole(Cause::RingFull)));
        }
    }
    parts
}
