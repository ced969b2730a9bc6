//! What arm64 instructions do to a frame. The encodings are those of the Arm Architecture
//! Reference Manual.

use super::{Effect, Flow, Instruction};
use crate::plt::arm64_instructions;

/// As a base, and in sums with a constant or an extended register. Elsewhere it reads as zero.
const SP: u8 = 31;
const NOP: u32 = 0xd503_201f;

pub(super) fn decode(bytes: &[u8], address: u64) -> Instruction {
    let word = arm64_instructions(bytes).next().unwrap_or(0);
    let flow = flow(word, address);
    let effects = if flow == Flow::Next { effects(word) } else { Vec::new() };
    Instruction { length: 4, effects, flow }
}

/// The `width` bits of `word` from bit `low`, as a signed number.
fn signed(word: u32, low: u32, width: u32) -> i32 {
    (word << (32 - low - width)).cast_signed() >> (32 - width)
}

fn register(word: u32, low: u32) -> u8 {
    (word >> low & 31) as u8
}

fn flow(word: u32, address: u64) -> Flow {
    let target = |low, width| address.wrapping_add_signed(i64::from(signed(word, low, width)) * 4);
    match word {
        NOP => Flow::Padding,
        _ if word >> 26 == 0x05 => Flow::Jump(target(0, 26)),
        _ if word >> 26 == 0x25 => Flow::Call(Some(target(0, 26))),
        _ if word & 0xfeff_f000 == 0xd63f_0000 => Flow::Call(None),
        // b.cond, cbz and cbnz
        _ if word >> 24 == 0x54 || word >> 25 & 0x3f == 0x1a => Flow::Branch(target(5, 19)),
        // tbz and tbnz
        _ if word >> 25 & 0x3f == 0x1b => Flow::Branch(target(5, 14)),
        _ if word & 0xfeff_f000 == 0xd61f_0000 => Flow::IndirectJump,
        // ret, retaa and retab
        0xd65f_03c0 | 0xd65f_0bff | 0xd65f_0fff => Flow::Return,
        // A return through another register, udf and brk
        _ if word >> 16 == 0xd65f || word >> 16 == 0 || word >> 21 == 0x6a1 => Flow::Stop,
        _ => Flow::Next,
    }
}

fn effects(word: u32) -> Vec<Effect> {
    let first = register(word, 0);
    let base = register(word, 5);
    match word {
        // add and sub of 64 bits with a constant
        _ if word & 0xbf80_0000 == 0x9100_0000 => {
            let amount = ((word >> 10 & 0xfff) << (12 * (word >> 22 & 1))).cast_signed();
            let offset = if word >> 30 & 1 == 0 { amount } else { -amount };
            vec![Effect::Add { to: first, from: base, offset }]
        }
        _ if word & 0x3a00_0000 == 0x2800_0000 => pair(word),
        _ if word & 0x3b20_0000 == 0x3800_0000 || word & 0x3b00_0000 == 0x3900_0000 => single(word),
        // Vector loads and stores that advance their base
        _ if word & 0xbe80_0000 == 0x0c80_0000 => vec![Effect::Overwrite { register: base }],
        _ if word >> 25 & 7 == 7 && !moves_from_vector(word) => Vec::new(),
        _ if first == SP && !can_write_sp(word) => Vec::new(),
        // Nearly every other instruction that writes a general register names it here.
        _ => vec![Effect::Overwrite { register: first }],
    }
}

/// Among the instructions on vectors and floats, conversions and `smov` and `umov`.
fn moves_from_vector(word: u32) -> bool {
    let is_conversion = word & 0x5f20_fc00 == 0x1e20_0000 || word & 0x5f20_0000 == 0x1e00_0000;
    is_conversion || word & 0xbfe0_ec00 == 0x0e00_2c00
}

/// Sums with an extended register, logic with a constant, and SVE's `addvl` and `addpl`.
fn can_write_sp(word: u32) -> bool {
    let is_logic = word & 0x1f80_0000 == 0x1200_0000 && word >> 29 & 3 != 3;
    word & 0x3fe0_0000 == 0x0b20_0000 || is_logic || word & 0xffa0_f000 == 0x0420_5000
}

/// A load or a store of two registers.
fn pair(word: u32) -> Vec<Effect> {
    let is_vector = word >> 26 & 1 == 1;
    let scale = if is_vector { 2 + (word >> 30) } else { 2 + (word >> 31) };
    let access = Access {
        base: register(word, 5),
        offset: signed(word, 15, 7) << scale,
        indexing: word >> 23 & 3,
        is_load: word >> 22 & 1 == 1,
        is_64_bits: word >> 30 == 2,
    };
    let registers = [register(word, 0), register(word, 10)];
    access.effects(if is_vector { &[] } else { &registers })
}

/// A load or a store of one register, with a constant offset.
fn single(word: u32) -> Vec<Effect> {
    let is_vector = word >> 26 & 1 == 1;
    let is_scaled = word >> 24 & 1 == 1;
    let scaled_offset = ((word >> 10 & 0xfff) << (word >> 30)).cast_signed();
    let access = Access {
        base: register(word, 5),
        offset: if is_scaled { scaled_offset } else { signed(word, 12, 9) },
        indexing: if is_scaled { 0 } else { word >> 10 & 3 },
        is_load: word >> 22 & 3 != 0,
        is_64_bits: word >> 30 == 3 && word >> 23 & 1 == 0,
    };
    let registers = [register(word, 0)];
    access.effects(if is_vector { &[] } else { &registers })
}

struct Access {
    base: u8,
    offset: i32,
    /// 1 adds the offset to the base after the access, and 3 before it.
    indexing: u32,
    is_load: bool,
    is_64_bits: bool,
}

impl Access {
    fn effects(&self, registers: &[u8]) -> Vec<Effect> {
        let base = self.base;
        let start = if self.indexing == 1 { 0 } else { self.offset };
        let mut effects = Vec::new();
        for (&register, offset) in registers.iter().zip([start, start + 8]) {
            match (self.is_load, self.is_64_bits) {
                _ if register == SP => {}
                (true, true) => effects.push(Effect::Load { register, base, offset }),
                (true, false) => effects.push(Effect::Overwrite { register }),
                (false, true) => effects.push(Effect::Store { register, base, offset }),
                (false, false) => {}
            }
        }
        if self.indexing & 1 == 1 {
            effects.push(Effect::Add { to: base, from: base, offset: self.offset });
        }
        effects
    }
}
