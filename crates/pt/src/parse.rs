//! Bytes to packets.

use crate::packet::{Ip, Packet, Tnt};

pub(crate) const PSB: [u8; 16] =
    *b"\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";

/// Why bytes are not a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadPacket {
    /// The bytes end inside it.
    #[error("the trace ends inside a packet")]
    Cut,
    /// No packet is encoded so.
    #[error("unknown packet")]
    Unknown,
}

/// A packet and its length.
type Parsed = Result<(Packet, usize), BadPacket>;

/// Every packet of a buffer, with the bytes that it covers. A bad one covers one byte.
#[derive(Debug)]
pub struct Packets<'a> {
    rest: &'a [u8],
    parser: Parser,
}

impl<'a> Packets<'a> {
    /// Starts at the first byte, whether or not a PSB is there.
    pub fn new(trace: &'a [u8]) -> Self {
        Self { rest: trace, parser: Parser::default() }
    }
}

impl<'a> Iterator for Packets<'a> {
    type Item = (&'a [u8], Result<Packet, BadPacket>);

    fn next(&mut self) -> Option<Self::Item> {
        let parsed = self.parser.parse(self.rest);
        let bytes = self.rest.split_off(..parsed.map_or(1, |(_, length)| length))?;
        Some((bytes, parsed.map(|(packet, _)| packet)))
    }
}

/// Where the first PSB starts.
///
/// The packet before it may end in the same two bytes, so it is the last 16 bytes of the pattern
/// that count. `PsbEnd` comes between any two.
pub(crate) fn find_psb(trace: &[u8]) -> Option<usize> {
    let first = memchr::memmem::find(trace, &PSB)?;
    let pairs = trace[first + PSB.len()..].chunks_exact(2);
    Some(first + 2 * pairs.take_while(|pair| *pair == &PSB[..2]).count())
}

/// Inside a block, some bytes that would be a short TNT start an item.
#[derive(Debug, Default)]
pub(crate) struct Parser {
    item_size: Option<usize>,
}

impl Parser {
    /// The commonest packet, which is one byte.
    #[inline]
    pub(crate) fn short_tnt(&self, byte: u8) -> Option<Tnt> {
        let is_one = byte & 1 == 0 && byte > 2 && self.item_size.is_none();
        Tnt::below_stop_bit(u64::from(byte >> 1)).filter(|_| is_one)
    }

    #[inline]
    pub(crate) fn parse(&mut self, bytes: &[u8]) -> Parsed {
        let (packet, length) = self.packet(bytes)?;
        if let Packet::Bbp { wide, .. } = packet {
            self.item_size = Some(if wide { 8 } else { 4 });
        } else if self.item_size.is_some() && !may_be_in_block(packet) {
            self.item_size = None;
        }
        Ok((packet, length))
    }

    #[inline]
    fn packet(&self, bytes: &[u8]) -> Parsed {
        let &first = bytes.first().ok_or(BadPacket::Cut)?;
        if let Some(size) = self.item_size.filter(|_| first & 7 == 4) {
            return with_payload(bytes, 1, size, |value| Packet::Bip { id: first >> 3, value });
        }
        match first {
            0x00 => Ok((Packet::Pad, 1)),
            0x02 => extended(bytes),
            _ if first & 1 == 0 => Ok((tnt(u64::from(first >> 1))?, 1)),
            _ if first & 3 == 3 => cyc(bytes),
            0x19 => with_payload(bytes, 1, 7, Packet::Tsc),
            0x59 => with_payload(bytes, 1, 1, |ctc| Packet::Mtc(ctc as u8)),
            0x99 => Ok((mode(number(bytes, 1, 1)?)?, 2)),
            _ => match first & 0x1f {
                0x0d => with_ip(bytes, Packet::Tip),
                0x11 => with_ip(bytes, Packet::TipPge),
                0x01 => with_ip(bytes, Packet::TipPgd),
                0x1d => with_ip(bytes, Packet::Fup),
                _ => Err(BadPacket::Unknown),
            },
        }
    }
}

fn may_be_in_block(packet: Packet) -> bool {
    use Packet::*;
    let timing = matches!(packet, Tsc(_) | Tma { .. } | Mtc(_) | Cyc(_) | Cbr(_));
    timing
        || matches!(packet, Pad | Bip { .. } | Fup(_) | Mnt(_) | ExStop { .. } | Pwre(_) | Pwrx(_))
}

#[inline]
fn number(bytes: &[u8], at: usize, size: usize) -> Result<u64, BadPacket> {
    let field = bytes.get(at..at + size).ok_or(BadPacket::Cut)?;
    let mut whole = [0; 8];
    whole[..size].copy_from_slice(field);
    Ok(u64::from_le_bytes(whole))
}

#[inline]
fn with_payload(bytes: &[u8], at: usize, size: usize, make: impl Fn(u64) -> Packet) -> Parsed {
    Ok((make(number(bytes, at, size)?), at + size))
}

#[inline]
fn tnt(payload: u64) -> Result<Packet, BadPacket> {
    Tnt::below_stop_bit(payload).map(Packet::Tnt).ok_or(BadPacket::Unknown)
}

#[inline]
fn with_ip(bytes: &[u8], make: impl Fn(Ip) -> Packet) -> Parsed {
    match bytes[0] >> 5 {
        0 => Ok((make(Ip::Suppressed), 1)),
        1 => with_payload(bytes, 1, 2, |ip| make(Ip::Low16(ip as u16))),
        2 => with_payload(bytes, 1, 4, |ip| make(Ip::Low32(ip as u32))),
        3 => with_payload(bytes, 1, 6, |ip| make(Ip::Extended48(ip))),
        4 => with_payload(bytes, 1, 6, |ip| make(Ip::Low48(ip))),
        6 => with_payload(bytes, 1, 8, |ip| make(Ip::Full(ip))),
        _ => Err(BadPacket::Unknown),
    }
}

fn cyc(bytes: &[u8]) -> Parsed {
    let mut cycles = u64::from(bytes[0] >> 3);
    let mut more = bytes[0] & 4 != 0;
    let mut length = 1;
    while more {
        let shift = 7 * length - 2;
        if shift >= 64 {
            return Err(BadPacket::Unknown);
        }
        let byte = number(bytes, length, 1)?;
        cycles |= byte >> 1 << shift;
        more = byte & 1 != 0;
        length += 1;
    }
    Ok((Packet::Cyc(cycles), length))
}

fn mode(payload: u64) -> Result<Packet, BadPacket> {
    let interrupts = payload & 4 != 0;
    match (payload >> 5, payload & 3) {
        (0, 0) => Ok(Packet::ModeExec { bits: 16, interrupts }),
        (0, 1) => Ok(Packet::ModeExec { bits: 64, interrupts }),
        (0, 2) => Ok(Packet::ModeExec { bits: 32, interrupts }),
        (1, state @ 0..3) => Ok(Packet::ModeTsx { in_transaction: state == 1, abort: state == 2 }),
        _ => Err(BadPacket::Unknown),
    }
}

/// The packets whose first byte is 2.
fn extended(bytes: &[u8]) -> Parsed {
    let second = number(bytes, 1, 1)?;
    let fup = second & 0x80 != 0;
    let sized = |size, make: &dyn Fn(u64) -> Packet| with_payload(bytes, 2, size, make);
    match second {
        0x82 if bytes.starts_with(&PSB) => Ok((Packet::Psb, PSB.len())),
        0x82 if PSB.starts_with(bytes) => Err(BadPacket::Cut),
        0x23 => Ok((Packet::PsbEnd, 2)),
        0xf3 => Ok((Packet::Ovf, 2)),
        0x83 => Ok((Packet::Stop, 2)),
        0x62 | 0xe2 => Ok((Packet::ExStop { fup }, 2)),
        0x33 | 0xb3 => Ok((Packet::Bep { fup }, 2)),
        0xa3 => Ok((tnt(number(bytes, 2, 6)?)?, 8)),
        0x43 => sized(6, &|n| Packet::Pip { cr3: n >> 1 << 5, non_root: n & 1 != 0 }),
        0xc8 => sized(5, &Packet::Vmcs),
        0x03 => sized(2, &|n| Packet::Cbr(n as u8)),
        0x73 => {
            sized(5, &|n| Packet::Tma { ctc: n as u16, fast_counter: (n >> 24) as u16 & 0x1ff })
        }
        0x12 | 0x92 => sized(4, &|payload| Packet::Ptw { payload, fup }),
        0x32 | 0xb2 => sized(8, &|payload| Packet::Ptw { payload, fup }),
        0xc2 => sized(8, &Packet::Mwait),
        0x22 => sized(2, &|n| Packet::Pwre(n as u16)),
        0xa2 => sized(5, &Packet::Pwrx),
        0x63 => sized(1, &|n| Packet::Bbp { kind: n as u8 & 0x1f, wide: n & 0x80 == 0 }),
        0x13 => sized(2, &|n| Packet::Cfe {
            kind: n as u8 & 0x1f,
            vector: (n >> 8) as u8,
            fup: n & 0x80 != 0,
        }),
        0x53 => with_payload(bytes, 3, 8, |payload| Packet::Evd { kind: bytes[2] & 0x3f, payload }),
        0xc3 if number(bytes, 2, 1)? == 0x88 => with_payload(bytes, 3, 8, Packet::Mnt),
        _ => Err(BadPacket::Unknown),
    }
}
