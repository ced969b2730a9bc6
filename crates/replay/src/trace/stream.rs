//! The bytes of one ring: its pieces joined, and cut where some is missing.

use std::collections::VecDeque;

use bytes::Bytes;
use tison_format::{AuxTrace, Header, PtInfo};
use tison_pt::{Decoder, Timing};

use super::gaps::Cause;
use crate::synthesis::traced_attr;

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

pub(super) struct Stream {
    pub decoder: Decoder,
    parts: VecDeque<Part>,
}

impl Stream {
    /// `losses` are the offsets at which the ring was full, in rising order.
    pub fn new(header: &Header, pieces: &[AuxTrace], losses: impl Iterator<Item = u64>) -> Self {
        let info = header.trace.clone().unwrap_or_default();
        let config = traced_attr(header).map_or(0, |attr| attr.config);
        Self {
            decoder: Decoder::new(timing(&info, config)),
            parts: if info.is_snapshot { snapshots(pieces) } else { stretches(pieces, losses) },
        }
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

fn stretches(pieces: &[AuxTrace], losses: impl Iterator<Item = u64>) -> VecDeque<Part> {
    let mut parts = VecDeque::new();
    let mut losses = losses.peekable();
    for (index, piece) in pieces.iter().enumerate() {
        let mut offset = piece.offset;
        let mut data = piece.data.clone();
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
