//! The frame at each instruction of code that has no unwind tables.
//!
//! From an address at which the frame is empty, this follows the stack pointer and the saved
//! registers along every path. Where two paths disagree, nothing is known.

mod arm64;
mod state;
mod x86;

use std::collections::BTreeMap;
use std::ops::Range;

use self::state::State;
use super::rule::Offsets;
use crate::elf::Elf;
use crate::{Arch, ElfAddress};

/// Bounds the time and the memory for one function.
const MAX_INSTRUCTIONS: usize = 50_000;
/// The same for a search from a sampled instruction, which serves no other address.
const MAX_INSTRUCTIONS_TO_RETURN: usize = 1000;

/// What is known about the address that the paths start from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    /// It is the entry of a function of this size.
    Function(u64),
    /// It may be an entry. It is taken for one if its paths return with an empty frame.
    Label,
    /// It is any instruction. Its frame is empty if it returns that way without making a call.
    Instruction,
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
    Call,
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

/// The instructions whose frame is proven, sorted by address.
#[derive(Default)]
pub(super) struct Frames {
    ranges: Vec<(Range<u64>, Offsets)>,
    /// Whether some instruction that was reached changes the stack pointer.
    pub moves_sp: bool,
}

impl Frames {
    pub fn of(elf: &Elf, arch: Arch, start: ElfAddress, origin: Origin) -> Frames {
        let limits = match origin {
            Origin::Function(size) => start.0..start.0.saturating_add(size),
            Origin::Label | Origin::Instruction => 0..u64::MAX,
        };
        let code = Code { elf, arch, origin, limits };
        let entry = State::at_entry(arch);
        let mut paths = Paths::default();
        let is_complete = code.follow(start.0, entry.clone(), &mut paths, &Paths::default());
        let moves_sp = paths.0.values().any(|(_, state)| state.sp() != entry.sp());

        let has_proof = matches!(origin, Origin::Function(_)) || paths.returns().next().is_some();
        if !is_complete || !has_proof || !paths.is_balanced(&entry) {
            return Frames { ranges: Vec::new(), moves_sp };
        }
        if matches!(origin, Origin::Function(_))
            && let Some(mut cases) = code.follow_jump_tables(&paths)
            && cases.is_balanced(&entry)
        {
            paths.0.append(&mut cases.0);
        }
        Frames { ranges: paths.frames(), moves_sp }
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

    /// The stack pointer at each return, where it is known.
    fn returns(&self) -> impl Iterator<Item = i32> {
        self.states_at(Flow::Return).filter_map(State::sp)
    }

    fn is_balanced(&self, entry: &State) -> bool {
        self.returns().all(|sp| Some(sp) == entry.sp())
    }

    fn frames(&self) -> Vec<(Range<u64>, Offsets)> {
        let mut ranges: Vec<(Range<u64>, Offsets)> = Vec::new();
        for (&address, (instruction, state)) in &self.0 {
            let Some(frame) = state.frame() else { continue };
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
    origin: Origin,
    /// A path that leaves these addresses is a tail call.
    limits: Range<u64>,
}

impl Code<'_> {
    fn decode(&self, address: u64) -> Instruction {
        let bytes = self.elf.bytes_from(ElfAddress(address));
        match self.arch {
            Arch::X86_64 => x86::decode(bytes, address),
            Arch::Arm64 => arm64::decode(bytes, address),
        }
    }

    /// Adds the paths from `start` to `paths`. They end where they meet `settled`. Returns false
    /// if they are too long, or meet it with another stack pointer.
    fn follow(&self, start: u64, state: State, paths: &mut Paths, settled: &Paths) -> bool {
        let most = match self.origin {
            Origin::Instruction => MAX_INSTRUCTIONS_TO_RETURN,
            _ => MAX_INSTRUCTIONS,
        };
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
            } else if paths.0.len() < most {
                paths.0.insert(address, (self.decode(address), state.clone()));
            } else {
                return false;
            }

            let (instruction, _) = &paths.0[&address];
            state.execute(instruction);
            let next = address.wrapping_add(instruction.length);
            let successors = match instruction.flow {
                // It may never return, and what follows is then another function.
                Flow::Call if self.origin == Origin::Instruction => [None, None],
                Flow::Next | Flow::Padding | Flow::Call => [Some(next), None],
                Flow::Branch(target) => [Some(next), Some(target)],
                Flow::Jump(target) => [Some(target), None],
                Flow::IndirectJump | Flow::Return | Flow::Stop => [None, None],
            };
            for successor in successors.into_iter().flatten().filter(|it| self.limits.contains(it))
            {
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
