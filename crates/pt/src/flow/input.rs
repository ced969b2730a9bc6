//! The bytes that wait to be decoded.

use crate::packet::{Packet, Tnt};
use crate::parse::{BadPacket, PSB, Parser, find_psb};

#[derive(Debug, Default)]
pub(super) struct Input {
    bytes: Vec<u8>,
    position: usize,
    /// Whether `position` is known to be the start of a packet.
    aligned: bool,
    parser: Parser,
}

impl Input {
    pub(super) fn feed(&mut self, trace: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.position));
        self.bytes.extend_from_slice(trace);
    }

    pub(super) fn restart(&mut self) {
        self.position = self.bytes.len();
        self.aligned = false;
    }

    /// The next packet, if it is a short TNT.
    #[inline]
    pub(super) fn short_tnt(&mut self) -> Option<Tnt> {
        let &byte = self.bytes.get(self.position).filter(|_| self.aligned)?;
        self.parser.short_tnt(byte).inspect(|_| self.position += 1)
    }

    /// The next packet, or `None` until more is fed. After an error, the next is a PSB.
    #[inline]
    pub(super) fn next(&mut self) -> Option<Result<Packet, BadPacket>> {
        if !self.aligned {
            self.align()?;
        }
        // Skylake's erratum SKD007: an OVF may take the place of all but the first byte of a CYC.
        if let [first, 0x02, rest @ ..] = &self.bytes[self.position..]
            && first & 7 == 7
            && *rest.first()? == 0xf3
        {
            self.position += 1;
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
