//! The bytes that wait to be decoded.

use crate::packet::Packet;
use crate::parse::{BadPacket, PSB, Parser, find_psb};

#[derive(Debug, Default)]
pub(super) struct Input {
    bytes: Vec<u8>,
    position: usize,
    /// How many bytes came before `bytes`.
    dropped: u64,
    /// Whether `position` is known to be the start of a packet.
    aligned: bool,
    parser: Parser,
}

impl Input {
    pub(super) fn feed(&mut self, trace: &[u8]) {
        self.bytes.drain(..self.position);
        self.dropped += std::mem::take(&mut self.position) as u64;
        self.bytes.extend_from_slice(trace);
    }

    pub(super) fn restart(&mut self) {
        (self.position, self.aligned) = (self.bytes.len(), false);
    }

    pub(super) fn offset(&self) -> u64 {
        self.dropped + self.position as u64
    }

    /// The next packet, or `None` until more is fed. After an error, the next is a PSB.
    #[inline]
    pub(super) fn next(&mut self) -> Option<Result<Packet, BadPacket>> {
        if !self.aligned {
            self.align()?;
        }
        match self.parser.parse(&self.bytes[self.position..]) {
            Ok((packet, length)) => {
                self.position += length;
                Some(Ok(packet))
            }
            Err(BadPacket::Cut) => None,
            Err(error) => {
                self.aligned = false;
                Some(Err(error))
            }
        }
    }

    #[cold]
    fn align(&mut self) -> Option<()> {
        let rest = &self.bytes[self.position..];
        let Some(psb) = find_psb(rest) else {
            self.position += rest.len().saturating_sub(PSB.len() - 1);
            return None;
        };
        // Only the next two bytes tell whether the pattern ends here.
        self.aligned = rest.len() >= psb + PSB.len() + 2;
        self.position += psb;
        self.aligned.then_some(())
    }
}
