//! The frame of an instruction whose function has no known entry, from the code that will run next.
//!
//! Where a path from the instruction returns, it takes the return address and the saved registers
//! from where they are now.

use std::collections::{BTreeMap, BTreeSet};

use super::state::{REGISTER_COUNT, callee_saved};
use super::{Effect, Flow, Instruction};
use crate::Arch;
use crate::unwind::cursor::{ARM64_LR, Abi};
use crate::unwind::rule::{Offsets, Rule};

/// How deep the calls are followed that show that a function can return.
const MAX_CALL_DEPTH: u8 = 3;
const MAX_STORES: usize = 64;

/// Code that can be read.
pub(in crate::unwind) struct Ahead<F> {
    pub arch: Arch,
    /// Gives the bytes at an address, or zeros. It returns false if there are none.
    pub fetch: F,
    /// How many more instructions may be looked at.
    pub budget: usize,
}

/// What an address is counted from: a register as it is now, or the word at a distance from it.
#[derive(Clone, Copy, PartialEq)]
struct Base {
    register: u8,
    word_at: Option<i32>,
}

#[derive(Clone, Copy, PartialEq)]
struct Sum(Base, i32);

#[derive(Clone, Copy, PartialEq)]
enum Value {
    Sum(Sum),
    /// What is now in memory at an address that takes a word from memory itself.
    Word(Sum),
    Unknown,
}

impl Value {
    fn of(register: u8) -> Self {
        Self::Sum(Sum(Base { register, word_at: None }, 0))
    }

    fn word_at(address: Sum) -> Self {
        match address {
            Sum(Base { register, word_at: None }, offset) => {
                Self::Sum(Sum(Base { register, word_at: Some(offset) }, 0))
            }
            _ => Self::Word(address),
        }
    }

    /// The reverse of [`Self::word_at`].
    fn source(self) -> Option<Sum> {
        match self {
            Self::Sum(Sum(Base { register, word_at }, 0)) => {
                Some(Sum(Base { register, word_at: None }, word_at?))
            }
            Self::Word(address) => Some(address),
            _ => None,
        }
    }
}

#[derive(Clone, PartialEq)]
struct State {
    arch: Arch,
    registers: [Value; REGISTER_COUNT as usize],
    /// What the path has written to the stack.
    stores: Vec<(Sum, Value)>,
}

impl State {
    fn get(&self, register: u8) -> Value {
        self.registers[usize::from(register)]
    }

    fn sum(&self, register: u8, offset: i32) -> Option<Sum> {
        let Value::Sum(Sum(base, distance)) = self.get(register) else { return None };
        Some(Sum(base, distance.checked_add(offset)?))
    }

    fn load(&self, address: Sum) -> Value {
        let stored = self.stores.iter().find(|&&(place, _)| place == address);
        stored.map_or(Value::word_at(address), |&(_, value)| value)
    }

    fn store(&mut self, address: Sum, value: Value) {
        self.stores.retain(|&(place, _)| place != address);
        self.stores.push((address, value));
    }

    fn apply(&mut self, effect: Effect) {
        let (register, value) = match effect {
            Effect::Add { to, from, offset: 0 } => (to, Some(self.get(from))),
            Effect::Add { to, from, offset } => (to, self.sum(from, offset).map(Value::Sum)),
            Effect::Load { register, base, offset } => {
                (register, self.sum(base, offset).map(|address| self.load(address)))
            }
            Effect::Overwrite { register } => (register, None),
            Effect::Store { register, base, offset } => {
                let frames = [self.arch.sp(), self.arch.fp()].map(|it| self.sum(it, 0));
                let is_in_frame =
                    |address: &Sum| frames.iter().flatten().any(|it| it.0 == address.0);
                if let Some(address) = self.sum(base, offset).filter(is_in_frame) {
                    self.store(address, self.get(register));
                }
                return;
            }
        };
        self.registers[usize::from(register)] = value.unwrap_or(Value::Unknown);
    }

    fn execute(&mut self, instruction: &Instruction) {
        instruction.effects.iter().for_each(|&effect| self.apply(effect));
        if instruction.is_call() {
            for register in 0..REGISTER_COUNT {
                if register != self.arch.sp() && !callee_saved(self.arch).contains(&register) {
                    self.apply(Effect::Overwrite { register });
                }
            }
        }
    }

    /// Keeps what `other` agrees with. Returns whether anything was dropped.
    fn merge(&mut self, other: &Self) -> bool {
        let mut has_changed = false;
        for (ours, theirs) in self.registers.iter_mut().zip(other.registers) {
            if *ours != theirs && *ours != Value::Unknown {
                *ours = Value::Unknown;
                has_changed = true;
            }
        }
        for (address, _) in [&*self.stores, &other.stores].concat() {
            if ![other.load(address), Value::Unknown].contains(&self.load(address)) {
                self.store(address, Value::Unknown);
                has_changed = true;
            }
        }
        has_changed
    }

    /// For a state at a return: the caller's stack pointer, and the rule that leads there.
    fn rule(&self) -> Option<(Sum, Rule)> {
        let arch = self.arch;
        let sp = self.sum(arch.sp(), 0)?;
        let (cfa, return_address) = match arch {
            Arch::X86_64 => (self.sum(arch.sp(), 8)?, self.load(sp)),
            Arch::Arm64 => (sp, self.get(ARM64_LR)),
        };
        let Sum(base, size) = cfa;
        // In words from the caller's stack pointer. A sample's copy starts at its stack pointer.
        let slot = |value: Value| {
            let Sum(from, offset) = value.source()?;
            let is_below = offset < 0 && Value::Sum(Sum(from, 0)) == Value::of(arch.sp());
            let distance = offset.checked_sub(size).filter(|it| *it < 0 && it % 8 == 0)?;
            i16::try_from(distance / 8).ok().filter(|_| from == base && !is_below)
        };
        let return_slot = match arch {
            Arch::Arm64 if return_address == Value::of(ARM64_LR) => None,
            _ => Some(slot(return_address)?),
        };
        let register = if base.word_at.is_some() { Rule::SCRATCH } else { base.register };
        let mut frame = Offsets::new(register, size, return_slot);
        for &register in callee_saved(arch) {
            // It is still to be saved, at an address that is counted from another register.
            let is_pending = self.stores.iter().any(|&(_, value)| value == Value::of(register));
            match slot(self.get(register)) {
                Some(slot) if !is_pending => frame = frame.with(register, slot)?,
                _ if self.get(register) == Value::of(register) => {}
                _ => frame = frame.without(register),
            }
        }
        let rule = match base.word_at {
            Some(offset) => Rule::Indirect { register: base.register, offset, frame },
            None => Rule::Offsets(frame),
        };
        Some((cfa, rule))
    }
}

impl<F: FnMut(u64, &mut [u8; 16]) -> bool> Ahead<F> {
    /// `None` once the budget is spent, or where there is no code.
    fn instruction(&mut self, address: u64) -> Option<Instruction> {
        self.budget = self.budget.checked_sub(1)?;
        let mut bytes = [0; 16];
        (self.fetch)(address, &mut bytes).then(|| Instruction::decode(self.arch, &bytes, address))
    }

    /// Whether the function at `start` is shown to return. After one that never does, the next
    /// instructions can be another function's.
    pub fn can_return(&mut self, start: u64) -> bool {
        self.can_return_within(start, MAX_CALL_DEPTH)
    }

    fn can_return_within(&mut self, start: u64, depth: u8) -> bool {
        let mut seen = BTreeSet::new();
        let mut pending = vec![start];
        // Paths without calls come first.
        let mut calls = Vec::new();
        loop {
            let Some(address) = pending.pop() else {
                let Some((callee, next)) = calls.pop().filter(|_| depth > 0) else { return false };
                pending.extend(self.can_return_within(callee, depth - 1).then_some(next));
                continue;
            };
            let Some(instruction) = self.instruction(address) else { return false };
            let successors = instruction.successors(address).filter(|&it| seen.insert(it));
            match instruction.flow {
                Flow::Return => return true,
                Flow::Call(callee) => calls.extend(callee.into_iter().zip(successors)),
                _ => pending.extend(successors),
            }
        }
    }
}

/// The rule at `start`, and whether the frame there is empty. All paths that return must agree.
pub(in crate::unwind) fn frame_ahead<F: FnMut(u64, &mut [u8; 16]) -> bool>(
    code: &mut Ahead<F>,
    start: u64,
) -> Option<(Rule, bool)> {
    let arch = code.arch;
    let registers = std::array::from_fn(|register| Value::of(register as u8));
    // By the addresses at which paths can meet.
    let mut states = BTreeMap::from([(start, State { arch, registers, stores: Vec::new() })]);
    let mut pending = BTreeSet::from([start]);
    let mut returns = BTreeMap::new();
    let mut callees = BTreeMap::new();
    while let Some(block) = pending.pop_first() {
        let mut state = states[&block].clone();
        let mut address = block;
        let last = loop {
            let instruction = code.instruction(address)?;
            state.execute(&instruction);
            let goes_on = match instruction.flow {
                Flow::Call(Some(callee)) => {
                    *callees.entry(callee).or_insert_with(|| code.can_return(callee))
                }
                flow => matches!(flow, Flow::Next | Flow::Padding),
            };
            if !goes_on {
                break instruction;
            }
            address = address.checked_add(instruction.length)?;
        };
        if state.stores.len() > MAX_STORES {
            return None;
        }
        if last.flow == Flow::Return {
            returns.insert(block, state.rule());
        }
        for successor in last.successors(address).filter(|_| !last.is_call()) {
            let is_new = !states.contains_key(&successor);
            if states.entry(successor).or_insert_with(|| state.clone()).merge(&state) || is_new {
                pending.insert(successor);
            }
        }
    }

    let mut found = returns.into_values().flatten();
    let (cfa, rule) = found.next()?;
    let is_empty = match arch {
        Arch::X86_64 => Sum(Base { register: arch.sp(), word_at: None }, 8) == cfa,
        Arch::Arm64 => Value::Sum(cfa) == Value::of(arch.sp()),
    };
    found.all(|(other, _)| other.0 != cfa.0 || other == cfa).then_some((rule, is_empty))
}
