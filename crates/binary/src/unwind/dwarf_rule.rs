//! Turning a row of call frame information into a rule, and running the rows that do not fit
//! the compact form: realigned frames, SVE frames and hand-written code.

use std::sync::Arc;

use gimli::{
    CfaRule, Encoding, EndianSlice, EvaluationResult, LittleEndian, Location, Operation,
    RegisterRule, UnwindContext, UnwindTableRow, Value,
};

use super::cursor::{ARM64_LR, Abi};
use super::rule::{Offsets, Rule};
use super::{Caller, Cursor, Memory, Step, Transfer, read};
use crate::cfi::Fde;
use crate::{Arch, ElfAddress};

/// Real expressions have a dozen operations, but the language has loops.
const MAX_OPERATIONS: u32 = 256;
const MAX_EXPRESSION_SIZE: usize = 256;

pub(super) struct DwarfRule {
    cfa: Formula,
    return_address: Recovery,
    /// Only where it is not the CFA, as in `longjmp`.
    sp: Option<Recovery>,
    registers: Vec<(u8, Recovery)>,
    pub is_signal_frame: bool,
}

enum Recovery {
    SavedAt(Formula),
    Is(Formula),
    Undefined,
}

/// An expression, with the forms that compilers write decoded ahead of time.
enum Formula {
    Cfa(i64),
    Register(u8, i64),
    Load(u8, i64),
    Program(Box<[u8]>),
}

pub(super) fn compile(
    arch: Arch,
    fde: &Fde<'_>,
    address: ElfAddress,
    context: &mut UnwindContext<usize>,
) -> Option<Rule> {
    let row = fde.row(address, context)?;
    let is_32_bit = fde.entry.cie().address_size() == 4;
    let number = |register| arch.register(register, is_32_bit);
    let column = fde.entry.cie().return_address_register();
    let return_rule = row.register(column).filter(|rule| *rule != RegisterRule::SameValue);
    if return_rule == Some(RegisterRule::Undefined) {
        return Some(Rule::Root);
    }
    let others = || {
        let rules = row.registers().filter(|it| it.0 != column && it.1 != RegisterRule::SameValue);
        rules.filter_map(|(register, rule)| Some((number(*register).filter(|&it| it < 32)?, rule)))
    };
    let is_signal_frame = fde.entry.is_signal_trampoline();
    let is_in_link_register = arch == Arch::Arm64 && column.0 == ARM64_LR.into();
    if !is_signal_frame
        && !is_32_bit
        && (return_rule.is_some() || is_in_link_register)
        && let Some(offsets) = compact(arch, row, return_rule.as_ref(), others())
    {
        return Some(Rule::Offsets(offsets));
    }

    let formula = |expression| Formula::decode(arch, is_32_bit, fde.expression(expression)?);
    let recovery = |rule: &RegisterRule<usize>| {
        Some(match *rule {
            RegisterRule::Offset(offset) => Recovery::SavedAt(Formula::Cfa(offset)),
            RegisterRule::ValOffset(offset) => Recovery::Is(Formula::Cfa(offset)),
            RegisterRule::Register(other) => Recovery::Is(Formula::Register(number(other)?, 0)),
            RegisterRule::Expression(expression) => Recovery::SavedAt(formula(expression)?),
            RegisterRule::ValExpression(expression) => Recovery::Is(formula(expression)?),
            _ => return None,
        })
    };
    let mut registers: Vec<_> = others()
        .map(|(register, rule)| (register, recovery(rule).unwrap_or(Recovery::Undefined)))
        .collect();
    let sp = registers.iter().position(|it| it.0 == arch.sp()).map(|at| registers.remove(at).1);
    Some(Rule::Dwarf(Arc::new(DwarfRule {
        cfa: match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Formula::Register(number(register)?, offset)
            }
            CfaRule::Expression(expression) => formula(expression)?,
        },
        return_address: match return_rule {
            None if arch == Arch::X86_64 => return None,
            rule => recovery(&rule.unwrap_or(RegisterRule::Register(column)))?,
        },
        sp,
        registers,
        is_signal_frame,
    })))
}

fn compact<'a>(
    arch: Arch,
    row: &UnwindTableRow<usize>,
    return_rule: Option<&RegisterRule<usize>>,
    mut others: impl Iterator<Item = (u8, &'a RegisterRule<usize>)>,
) -> Option<Offsets> {
    let slot = |rule: &RegisterRule<usize>| match *rule {
        RegisterRule::Offset(offset) if offset % 8 == 0 => i16::try_from(offset / 8).ok(),
        _ => None,
    };
    let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { return None };
    let return_address = match return_rule {
        Some(rule) => Some(slot(rule)?),
        None => None,
    };
    let offsets =
        Offsets::new(arch.register(register, false)?, offset.try_into().ok()?, return_address);
    others.try_fold(offsets, |offsets, (register, rule)| {
        offsets.with(register, slot(rule).filter(|_| register != arch.sp())?)
    })
}

impl DwarfRule {
    /// Computes from the registers of `frame`, and stores the caller's in `next`.
    pub fn apply(
        &self,
        frame: &Cursor,
        next: &mut Cursor,
        memory: &mut impl Memory,
    ) -> Result<Caller, Step> {
        if frame.has_loose_sp {
            return Err(Step::Lost);
        }
        let cfa = self.cfa.evaluate(frame, None, memory)?;
        let pc = self.return_address.value(frame, cfa, memory)?;
        let sp = self.sp.as_ref().map_or(Ok(cfa), |sp| sp.value(frame, cfa, memory))?;
        // In an epilogue a register may be restored already, though its rule still stands. Its
        // slot is then below the stack pointer, or is computed from the caller's frame pointer.
        let may_be_restored = frame.is_exact() && !self.is_signal_frame && self.sp.is_none();
        for &(register, ref recovery) in &self.registers {
            match recovery {
                Recovery::SavedAt(formula) => match formula.evaluate(frame, Some(cfa), memory) {
                    Ok(slot) if may_be_restored && !(frame.sp()..cfa).contains(&slot) => {}
                    Ok(slot) => next.load(register, slot, memory),
                    Err(_) => next.forget(1 << register),
                },
                _ => match recovery.value(frame, cfa, memory) {
                    Ok(value) => next.set(register, value),
                    Err(_) => next.forget(1 << register),
                },
            }
        }
        let kind = if self.is_signal_frame { Transfer::Signal } else { Transfer::Call };
        Ok(Caller { pc, sp, kind })
    }
}

impl Recovery {
    fn value(&self, frame: &Cursor, cfa: u64, memory: &mut impl Memory) -> Result<u64, Step> {
        match self {
            Recovery::SavedAt(formula) => {
                let address = formula.evaluate(frame, Some(cfa), memory)?;
                read(memory, address)
            }
            Recovery::Is(formula) => formula.evaluate(frame, Some(cfa), memory),
            Recovery::Undefined => Err(Step::Lost),
        }
    }
}

impl Formula {
    fn decode(arch: Arch, is_32_bit: bool, program: &[u8]) -> Option<Formula> {
        let mut rest = EndianSlice::new(program, LittleEndian);
        if let Operation::RegisterOffset { register, offset, .. } =
            Operation::parse(&mut rest, encoding(is_32_bit)).ok()?
        {
            let register = arch.register(register, is_32_bit)?;
            if rest.is_empty() {
                return Some(Formula::Register(register, offset));
            } else if rest.slice() == [gimli::DW_OP_deref.0] {
                return Some(Formula::Load(register, offset));
            }
        }
        (program.len() <= MAX_EXPRESSION_SIZE).then(|| Formula::Program(program.into()))
    }

    fn evaluate(
        &self,
        frame: &Cursor,
        cfa: Option<u64>,
        memory: &mut impl Memory,
    ) -> Result<u64, Step> {
        match *self {
            Formula::Cfa(offset) => Ok(cfa.ok_or(Step::Lost)?.wrapping_add_signed(offset)),
            Formula::Register(register, offset) => {
                Ok(frame.get(register, memory)?.wrapping_add_signed(offset))
            }
            Formula::Load(register, offset) => {
                let address = frame.get(register, memory)?.wrapping_add_signed(offset);
                read(memory, address)
            }
            Formula::Program(ref program) => run(program, frame, cfa, memory),
        }
    }
}

fn encoding(is_32_bit: bool) -> Encoding {
    let address_size = if is_32_bit { 4 } else { 8 };
    Encoding { address_size, format: gimli::Format::Dwarf32, version: 4 }
}

/// Gives the words of a 32-bit task.
pub(super) struct HalfWords<'a, M>(pub &'a mut M);

impl<M: Memory> Memory for HalfWords<'_, M> {
    fn read_u64(&mut self, address: u64) -> Option<u64> {
        self.0.read_u64(address).map(|word| word & u64::from(u32::MAX))
    }

    fn peek_u64(&mut self, address: u64) -> Option<u64> {
        self.0.peek_u64(address).map(|word| word & u64::from(u32::MAX))
    }
}

fn run(
    program: &[u8],
    frame: &Cursor,
    cfa: Option<u64>,
    memory: &mut impl Memory,
) -> Result<u64, Step> {
    let mut evaluation = gimli::Expression(EndianSlice::new(program, LittleEndian))
        .evaluation(encoding(frame.is_32_bit));
    evaluation.set_max_iterations(MAX_OPERATIONS);
    if let Some(cfa) = cfa {
        evaluation.set_initial_value(cfa);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.map_err(|_| Step::Lost)? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresRegister { register, .. } => {
                let register = frame.arch.register(register, frame.is_32_bit);
                let value = frame.get(register.ok_or(Step::Lost)?, memory)?;
                evaluation.resume_with_register(Value::Generic(value))
            }
            EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                let value = read(memory, address)? & (u64::MAX >> (64 - 8 * size));
                evaluation.resume_with_memory(Value::Generic(value))
            }
            _ => return Err(Step::Lost),
        };
    }
    match evaluation.as_result() {
        [gimli::Piece { location: Location::Address { address }, .. }] => Ok(*address),
        _ => Err(Step::Lost),
    }
}
