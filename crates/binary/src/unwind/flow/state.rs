//! What the registers and the stack hold at one instruction, in terms of the function's entry.

use super::{Base, Effect, Instruction};
use crate::Arch;
use crate::unwind::cursor::{ARM64_LR, Abi};
use crate::unwind::rule::Offsets;

/// x86-64 has no register with this number, so it stands for the return address there too.
const RETURN_ADDRESS: u8 = ARM64_LR;
pub(super) const REGISTER_COUNT: u8 = 32;

#[derive(Clone, Copy, PartialEq)]
enum Value {
    /// What this register held at the entry.
    Entry(u8),
    /// An address, as its distance from the caller's stack pointer.
    Stack(i32),
    Unknown,
}

#[derive(Clone, PartialEq)]
pub(super) struct State {
    arch: Arch,
    registers: [Value; REGISTER_COUNT as usize],
    /// Where each register's value at the entry is saved, measured like [`Value::Stack`].
    slots: [Option<i32>; REGISTER_COUNT as usize],
}

/// The registers that a function must give back unchanged.
pub(super) fn callee_saved(arch: Arch) -> &'static [u8] {
    match arch {
        Arch::X86_64 => &[3, 6, 12, 13, 14, 15],
        Arch::Arm64 => &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29],
    }
}

impl State {
    pub fn at_entry(arch: Arch) -> State {
        let registers = std::array::from_fn(|register| Value::Entry(register as u8));
        let mut state = State { arch, registers, slots: [None; REGISTER_COUNT as usize] };
        match arch {
            Arch::X86_64 => {
                state.set(arch.sp(), Value::Stack(-8));
                state.set(RETURN_ADDRESS, Value::Unknown);
                state.slots[usize::from(RETURN_ADDRESS)] = Some(-8);
            }
            Arch::Arm64 => state.set(arch.sp(), Value::Stack(0)),
        }
        state
    }

    fn get(&self, register: u8) -> Value {
        self.registers[usize::from(register)]
    }

    fn set(&mut self, register: u8, value: Value) {
        self.registers[usize::from(register)] = value;
    }

    fn address(&self, base: u8, offset: i32) -> Option<i32> {
        match self.get(base) {
            Value::Stack(address) => address.checked_add(offset),
            _ => None,
        }
    }

    pub fn sp(&self) -> Option<i32> {
        self.address(self.arch.sp(), 0)
    }

    /// Keeps what `other` agrees with. Returns whether anything was dropped.
    pub fn merge(&mut self, other: &State) -> bool {
        let before = self.clone();
        for index in 0..usize::from(REGISTER_COUNT) {
            if self.registers[index] != other.registers[index] {
                self.registers[index] = Value::Unknown;
            }
            if self.slots[index] != other.slots[index] {
                self.slots[index] = None;
            }
        }
        *self != before
    }

    pub fn execute(&mut self, instruction: &Instruction) {
        for &effect in &instruction.effects {
            self.apply(effect);
        }
        if instruction.is_call() {
            for register in 0..REGISTER_COUNT {
                if register != self.arch.sp() && !callee_saved(self.arch).contains(&register) {
                    self.set(register, Value::Unknown);
                }
            }
        }
        // A sample's copy of the stack starts at the stack pointer.
        if let Some(sp) = self.sp() {
            self.forget_slots(|slot| slot < sp);
        }
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Add { to, from, offset: 0 } => self.set(to, self.get(from)),
            Effect::Add { to, from, offset } => {
                self.set(to, self.address(from, offset).map_or(Value::Unknown, Value::Stack));
            }
            Effect::Store { register, base, offset } => {
                let Some(address) = self.address(base, offset) else { return };
                self.forget_slots(|slot| slot.abs_diff(address) < 8);
                if let Value::Entry(owner) = self.get(register) {
                    self.slots[usize::from(owner)].get_or_insert(address);
                }
            }
            Effect::Load { register, base, offset } => {
                let address = self.address(base, offset);
                let owner = self.slots.iter().position(|&slot| slot.is_some() && slot == address);
                self.set(register, owner.map_or(Value::Unknown, |it| Value::Entry(it as u8)));
            }
            Effect::Overwrite { register } => self.set(register, Value::Unknown),
        }
    }

    fn forget_slots(&mut self, is_gone: impl Fn(i32) -> bool) {
        for slot in &mut self.slots {
            *slot = slot.filter(|&slot| !is_gone(slot));
        }
    }

    /// The slot of a register, in words.
    fn slot(&self, register: u8) -> Option<i16> {
        let slot = self.slots[usize::from(register)].filter(|slot| slot % 8 == 0)?;
        (slot / 8).try_into().ok()
    }

    /// The rule that leads from here to the caller, if there is one.
    pub fn frame(&self, base: Base) -> Option<Offsets> {
        let arch = self.arch;
        let pointers = match base {
            Base::FramePointer => [arch.fp(), arch.sp()],
            Base::StackPointer => [arch.sp(), arch.fp()],
        };
        let mut bases = pointers.into_iter().chain(callee_saved(arch).iter().copied());
        let (base, distance) = bases.find_map(|base| Some((base, self.address(base, 0)?)))?;
        let return_address = self.slot(RETURN_ADDRESS);
        if return_address.is_none() && self.get(RETURN_ADDRESS) != Value::Entry(RETURN_ADDRESS) {
            return None;
        }
        let mut frame = Offsets::new(base, distance.checked_neg()?, return_address);
        for &register in callee_saved(arch) {
            match self.slot(register) {
                Some(slot) => frame = frame.with(register, slot)?,
                None if self.get(register) == Value::Entry(register) => {}
                None => frame = frame.without(register),
            }
        }
        Some(frame)
    }
}
