//! arm64, through exarmo.

use std::fmt::{self, Write};

use exarmo_aarch64::{
    Arrangement, BranchKind, Mnemonic, Operand, Reg, TokenKind, TokenSink, decode_word,
};

use crate::instruction::has_stem;
use crate::{Arithmetic, Flow, Instruction, Step, Width};

const FLOAT_STEMS: &[&str] = &["f", "bfdot", "bfml", "bfmm", "bfmop", "bfadd", "bfsub", "bfmul"];
const FLOAT_MOVE_STEMS: &[&str] = &["fmov", "fcvt", "fjcvt", "fcsel", "fdup", "fcpy"];
const INTEGER_STEMS: &[&str] = &[
    "add", "adc", "sub", "sbc", "neg", "abs", "mul", "madd", "msub", "mneg", "mla", "mls", "mad",
    "msb", "and", "orr", "orn", "eor", "eon", "bic", "mvn", "not", "lsl", "lsr", "asr", "ror",
    "shl", "clz", "cls", "cnt", "crc32", "pmul", "aes", "sha", "xar", "bcax", "cadd",
];
/// These follow `s` or `u`, for signed or unsigned.
const SIGNED_STEMS: &[&str] = &[
    "add", "sub", "mul", "madd", "msub", "mla", "mls", "div", "dot", "max", "min", "abd", "aba",
    "ada", "hadd", "hsub", "rhadd", "shl", "shr", "sra", "rshl", "rshr", "rsra", "qadd", "qsub",
    "qdm", "qrdm", "qshl", "mmla", "mop",
];
/// objdump writes the immediates of these in hexadecimal, and those of the rest in decimal.
const HEXADECIMAL: &[&str] = &[
    "add", "adds", "sub", "subs", "cmp", "cmn", "ccmp", "ccmn", "fccmp", "fccmpe", "and", "ands",
    "orr", "eor", "bic", "tst", "mov", "movk", "movz", "movn", "movi", "mvni", "svc", "hvc", "smc",
    "brk", "hlt", "hint", "msr", "dupm", "addg", "subg",
];
const SHIFT_STEMS: &[&str] = &["lsl", "lsr", "asr", "ror", "msl", "uxt", "sxt"];

fn word(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().copied().map(u32::from_le_bytes)
}

pub fn step(bytes: &[u8], address: u64) -> Step {
    match word(bytes).map(decode_word) {
        Some(Ok(decoded)) => outline(decoded, address),
        Some(Err(_)) => Step::undecoded(address, 4),
        None => Step::undecoded(address, 1),
    }
}

fn outline(decoded: exarmo_aarch64::Instruction, address: u64) -> Step {
    let branch = decoded.at(address).branch();
    let flow = match (branch.kind, branch.target) {
        (BranchKind::Direct, Some(target)) if branch.conditional => Flow::Branch(target),
        (BranchKind::Direct | BranchKind::Indirect, target) => Flow::Jump(target),
        (BranchKind::DirectCall | BranchKind::IndirectCall, target) => Flow::Call(target),
        (BranchKind::Return | BranchKind::ExceptionReturn, _) => Flow::Return,
        (BranchKind::SystemCall, _) => Flow::SystemCall,
        (BranchKind::Exception | BranchKind::Halt, _) => Flow::Trap,
        (BranchKind::None, _) => Flow::Next,
    };
    // `adrp` gives a page, which is the address of nothing in particular.
    let refers = matches!(
        decoded.mnemonic(),
        Mnemonic::Adr | Mnemonic::Ldr | Mnemonic::Ldrsw | Mnemonic::Prfm
    );
    let label = |operand: &Operand| match *operand {
        Operand::Label { offset, .. } => Some(address.wrapping_add_signed(offset)),
        _ => None,
    };
    let reference = refers.then(|| decoded.operands().iter().find_map(label)).flatten();
    Step { address, length: 4, flow, reference }
}

pub fn instruction(bytes: &[u8], address: u64) -> Instruction {
    let Some(word) = word(bytes) else { return Instruction::byte(address, bytes[0]) };
    let Ok(decoded) = decode_word(word) else {
        let step = Step::undecoded(address, 4);
        let operands = format!("{word:#010x}");
        return Instruction { step, mnemonic: ".inst".into(), operands, arithmetic: None };
    };
    let mut text = Text::default();
    // Writing to a string cannot fail.
    let _ = decoded.at(address).write_tokens(&mut text);
    let arithmetic = arithmetic(&text.mnemonic, &decoded.operands());
    let Text { mnemonic, operands, .. } = text;
    Instruction { step: outline(decoded, address), mnemonic, operands, arithmetic }
}

/// Tokens, respelled as objdump has them.
#[derive(Default)]
struct Text {
    mnemonic: String,
    operands: String,
    is_past_shift: bool,
}

impl TokenSink for Text {
    fn text(&mut self, kind: TokenKind, _: Option<u8>, text: &str) -> fmt::Result {
        let text = match (kind, text) {
            (TokenKind::Mnemonic | TokenKind::Symbol, "hs") => "cs",
            (TokenKind::Mnemonic | TokenKind::Symbol, "lo") => "cc",
            (TokenKind::Register, "fp") => "x29",
            (TokenKind::Register, "lr") => "x30",
            (_, "\t") => "",
            (_, " ") if self.operands.ends_with('{') => "",
            _ => text,
        };
        if text == "}" {
            self.operands.truncate(self.operands.trim_end().len());
        }
        self.is_past_shift |= kind == TokenKind::Symbol && has_stem(text, SHIFT_STEMS);
        let part =
            if kind == TokenKind::Mnemonic { &mut self.mnemonic } else { &mut self.operands };
        part.write_str(text)
    }

    fn value(&mut self, kind: TokenKind, at: Option<u8>, value: &dyn fmt::Display) -> fmt::Result {
        let is_decimal = || self.is_past_shift || !HEXADECIMAL.contains(&self.mnemonic.as_str());
        match kind {
            TokenKind::Address(address) => write!(self.operands, "{address:x}"),
            TokenKind::Immediate(number) if is_decimal() => write!(self.operands, "{number}"),
            TokenKind::Integer(number) if is_decimal() => write!(self.operands, "{number}"),
            _ => self.text(kind, at, &value.to_string()),
        }
    }
}

fn arithmetic(mnemonic: &str, operands: &[Operand]) -> Option<Arithmetic> {
    let width = operands.iter().map(width_of).max()?;
    let is_vector = width != Width::Scalar;
    let unsigned = mnemonic.strip_prefix(['s', 'u']);
    if has_stem(mnemonic, FLOAT_STEMS) && !has_stem(mnemonic, FLOAT_MOVE_STEMS) {
        Some(Arithmetic::float(width, operands.iter().find_map(float_bits)?))
    } else if has_stem(mnemonic, INTEGER_STEMS)
        || unsigned.is_some_and(|rest| has_stem(rest, SIGNED_STEMS))
        || is_vector && mnemonic.starts_with("cm")
    {
        Some(Arithmetic::integer(width))
    } else {
        let is_quad =
            |operand: &Operand| matches!(operand, Operand::Reg(it) if matches!(it.reg, Reg::Q(_)));
        let width = if operands.iter().any(is_quad) { Width::Bits(128) } else { width };
        let transfers = has_stem(mnemonic, &["ld", "st"]) && width != Width::Scalar;
        transfers.then(|| Arithmetic::transfer(width))
    }
}

fn width_of(operand: &Operand) -> Width {
    let (register, arrangement) = match operand {
        Operand::Reg(it) if it.index.is_none() => (it.reg, it.arrangement),
        Operand::List(it) if it.index.is_none() => (it.regs[0], it.arrangement),
        _ => return Width::Scalar,
    };
    match (register, arrangement.and_then(Arrangement::bits)) {
        (Reg::Z(_), _) => Width::Scalable,
        (Reg::V(_), Some(bits)) => Width::Bits(bits),
        _ => Width::Scalar,
    }
}

fn float_bits(operand: &Operand) -> Option<u16> {
    let Operand::Reg(operand) = operand else { return None };
    match (operand.reg, operand.arrangement) {
        (_, Some(arrangement)) => Some(arrangement.element_width().bits()),
        (Reg::H(_), _) => Some(16),
        (Reg::S(_), _) => Some(32),
        (Reg::D(_), _) => Some(64),
        (Reg::Scalar(register), _) => Some(register.size_bits().into()),
        _ => None,
    }
}
