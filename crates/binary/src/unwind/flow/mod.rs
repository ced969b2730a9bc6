//! The frame at each instruction of code that has no unwind tables.
//!
//! From an address at which the frame is empty, this follows the stack pointer and the saved
//! registers along every path. Where two paths disagree, nothing is known.

mod ahead;
mod arm64;
mod state;
mod x86;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

pub(super) use self::ahead::{Ahead, frame_ahead};
use self::state::State;
use super::rule::Offsets;
use crate::elf::Elf;
use crate::{Arch, ElfAddress};

/// Bounds the time and the memory for one function.
const MAX_INSTRUCTIONS: usize = 50_000;

/// What is known about the address that the paths start from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    /// It is the entry of a function of this size.
    Function(u64),
    /// It may be an entry. It is taken for one if its paths return with an empty frame.
    Label,
}

/// The register that a frame is counted from, where both are known.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Base {
    /// It stays right when a callee pops its own arguments.
    FramePointer,
    StackPointer,
}

/// What an instruction does to the general registers and the stack. Registers have their DWARF
/// numbers.
#[derive(Clone, Copy)]
enum Effect {
    Add { to: u8, from: u8, offset: i32 },
    Store { register: u8, base: u8, offset: i32 },
    Load { register: u8, base: u8, offset: i32 },
    Overwrite { register: u8 },
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Next,
    /// An instruction without effect, as compilers put between blocks.
    Padding,
    /// With its target, if that is in the instruction.
    Call(Option<u64>),
    Branch(u64),
    Jump(u64),
    IndirectJump,
    Return,
    /// A trap, or bytes that are no instruction.
    Stop,
}

struct Instruction {
    length: u64,
    effects: Vec<Effect>,
    flow: Flow,
}

impl Instruction {
    fn decode(arch: Arch, bytes: &[u8], address: u64) -> Self {
        match arch {
            Arch::X86_64 => x86::decode(bytes, address),
            Arch::Arm64 => arm64::decode(bytes, address),
        }
    }

    fn is_call(&self) -> bool {
        matches!(self.flow, Flow::Call(_))
    }

    /// The addresses that can run next, as far as this instruction at `address` tells.
    fn successors(&self, address: u64) -> impl Iterator<Item = u64> {
        let next = address.wrapping_add(self.length);
        let successors = match self.flow {
            Flow::Next | Flow::Padding | Flow::Call(_) => [Some(next), None],
            Flow::Branch(target) => [Some(next), Some(target)],
            Flow::Jump(target) => [Some(target), None],
            Flow::IndirectJump | Flow::Return | Flow::Stop => [None, None],
        };
        successors.into_iter().flatten()
    }
}

/// The instructions whose frame is proven, sorted by address.
#[derive(Default)]
pub(super) struct Frames {
    ranges: Vec<(Range<u64>, Offsets)>,
    /// Whether some instruction that was reached changes the stack pointer or the link register.
    pub needs_frame: bool,
}

impl Frames {
    pub fn of(elf: &Elf, arch: Arch, start: ElfAddress, origin: Origin, base: Base) -> Frames {
        let limits = match origin {
            Origin::Function(size) => start.0..start.0.saturating_add(size),
            Origin::Label => 0..u64::MAX,
        };
        let code = Code { elf, arch, limits };
        let entry = State::at_entry(arch);
        let mut paths = Paths::default();
        let is_complete = code.follow(start.0, entry.clone(), &mut paths, &Paths::default());
        let moves_sp = paths.0.values().any(|(_, state)| state.sp() != entry.sp());
        let links = arch == Arch::Arm64 && paths.0.values().any(|(it, _)| it.is_call());
        let needs_frame = moves_sp || links;

        if !is_complete || !paths.is_balanced(&entry) {
            return Frames { ranges: Vec::new(), needs_frame };
        }
        if !matches!(origin, Origin::Function(_)) {
            // After a call that never returns, a path runs on into the next function.
            paths.keep_those_that_return();
        } else if let Some(mut cases) = code.follow_jump_tables(&paths)
            && cases.is_balanced(&entry)
        {
            paths.0.append(&mut cases.0);
        }
        Frames { ranges: paths.frames(base), needs_frame }
    }

    /// The frame before the instruction that holds `address`.
    pub fn at(&self, address: ElfAddress) -> Option<Offsets> {
        let before = self.ranges.partition_point(|(range, _)| range.start <= address.0);
        let (range, frame) = self.ranges[..before].last()?;
        range.contains(&address.0).then_some(*frame)
    }
}

/// The instructions that were reached, by address, each with the state before it.
#[derive(Default)]
struct Paths(BTreeMap<u64, (Instruction, State)>);

impl Paths {
    fn states_at(&self, flow: Flow) -> impl Iterator<Item = &State> {
        let found = self.0.values().filter(move |(instruction, _)| instruction.flow == flow);
        found.map(|(_, state)| state)
    }

    /// Whether each return whose stack pointer is known goes back to the caller of `entry`.
    fn is_balanced(&self, entry: &State) -> bool {
        let mut returns = self.states_at(Flow::Return).filter(|state| state.sp().is_some());
        returns.all(|state| state.sp() == entry.sp() && state.frame(Base::StackPointer).is_some())
    }

    /// Keeps the instructions that lead to a return whose stack pointer is known.
    fn keep_those_that_return(&mut self) {
        let mut predecessors = BTreeMap::<u64, Vec<u64>>::new();
        let mut pending = Vec::new();
        for (&address, (instruction, state)) in &self.0 {
            for successor in instruction.successors(address) {
                predecessors.entry(successor).or_default().push(address);
            }
            if instruction.flow == Flow::Return && state.sp().is_some() {
                pending.push(address);
            }
        }
        let mut kept = BTreeSet::new();
        while let Some(address) = pending.pop() {
            kept.insert(address);
            pending.extend(predecessors.remove(&address).unwrap_or_default());
        }
        self.0.retain(|address, _| kept.contains(address));
    }

    fn frames(&self, base: Base) -> Vec<(Range<u64>, Offsets)> {
        let mut ranges: Vec<(Range<u64>, Offsets)> = Vec::new();
        for (&address, (instruction, state)) in &self.0 {
            let Some(frame) = state.frame(base) else { continue };
            let end = address.saturating_add(instruction.length);
            match ranges.last_mut() {
                Some((range, last)) if range.end == address && *last == frame => range.end = end,
                _ => ranges.push((address..end, frame)),
            }
        }
        ranges
    }
}

struct Code<'a> {
    elf: &'a Elf,
    arch: Arch,
    /// A path that leaves these addresses is a tail call.
    limits: Range<u64>,
}

impl Code<'_> {
    fn decode(&self, address: u64) -> Instruction {
        Instruction::decode(self.arch, self.elf.bytes_from(ElfAddress(address)), address)
    }

    /// Adds the paths from `start` to `paths`. They end where they meet `settled`. Returns false
    /// if they are too long, or meet it with another stack pointer.
    fn follow(&self, start: u64, state: State, paths: &mut Paths, settled: &Paths) -> bool {
        // The lowest address comes first, so that most blocks are visited once.
        let mut pending = BTreeMap::from([(start, state)]);
        while let Some((address, mut state)) = pending.pop_first() {
            if let Some((_, known)) = settled.0.get(&address) {
                if state.sp().zip(known.sp()).is_some_and(|(ours, theirs)| ours != theirs) {
                    return false;
                }
                continue;
            }
            if let Some((_, known)) = paths.0.get_mut(&address) {
                if !known.merge(&state) {
                    continue;
                }
                state = known.clone();
            } else if paths.0.len() < MAX_INSTRUCTIONS {
                paths.0.insert(address, (self.decode(address), state.clone()));
            } else {
                return false;
            }

            let (instruction, _) = &paths.0[&address];
            state.execute(instruction);
            for successor in instruction.successors(address).filter(|it| self.limits.contains(it)) {
                pending.entry(successor).or_insert_with(|| state.clone()).merge(&state);
            }
        }
        true
    }

    /// The paths through the rest of the function, which only its indirect jumps can reach.
    fn follow_jump_tables(&self, direct: &Paths) -> Option<Paths> {
        let mut dispatch = direct.states_at(Flow::IndirectJump).next()?.clone();
        let mut cases = Paths::default();
        let mut is_first = true;
        loop {
            let jumps = direct.states_at(Flow::IndirectJump);
            let mut has_changed = std::mem::take(&mut is_first);
            for state in jumps.chain(cases.states_at(Flow::IndirectJump)) {
                has_changed |= dispatch.merge(state);
            }
            if !has_changed {
                return Some(cases);
            }
            cases = self.follow_unreached(direct, &dispatch)?;
        }
    }

    fn follow_unreached(&self, direct: &Paths, dispatch: &State) -> Option<Paths> {
        let mut cases = Paths::default();
        let mut address = self.limits.start;
        for _ in 0..MAX_INSTRUCTIONS {
            if address >= self.limits.end {
                return Some(cases);
            }
            let instruction = self.decode(address);
            let is_reached = direct.0.contains_key(&address) || cases.0.contains_key(&address);
            let starts_case = !is_reached && instruction.flow != Flow::Padding;
            if starts_case && !self.follow(address, dispatch.clone(), &mut cases, direct) {
                return None;
            }
            address = address.checked_add(instruction.length)?;
        }
        None
    }
}
