//! The traced code, as a cache of basic blocks.

use foldhash::HashMap;
use iced_x86::{
    DecoderError, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register,
};

use crate::step::{BranchKind, GapReason};

/// The memory of whatever is running at the point that a decoder has reached.
pub trait Code {
    /// Names the address space and its version. Wherever the same key is given for the same
    /// address, the code there must be the same. It is asked for each run, so it must be cheap.
    fn key(&self, address: u64) -> u64;

    /// Copies the bytes at `address`, and returns how many. It may stop short, as at the end of a
    /// mapping. 0 means that the code is not known, which is never cached.
    fn read(&mut self, address: u64, into: &mut [u8]) -> usize;
}

/// How a block is left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Exit {
    /// By running on, as the block is only cut short.
    #[default]
    Onward,
    Ptwrite,
    Conditional,
    Jump,
    Call,
    IndirectCall,
    Return,
    /// An indirect jump after the stack pointer was loaded.
    Leap,
    /// Any other branch whose target is in a TIP. It leaves the stack of returns alone.
    Indirect(BranchKind),
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Block {
    /// Of a direct branch.
    pub(crate) target: u64,
    /// Where its instructions are in `Blocks::lengths`.
    pub(crate) first: u32,
    pub(crate) count: u8,
    pub(crate) size: u8,
    pub(crate) last_length: u8,
    pub(crate) exit: Exit,
    pub(crate) takes_saved_stack: bool,
}

const MAX_BLOCK_SIZE: usize = u8::MAX as usize;
const MAX_INSTRUCTION_SIZE: usize = 15;
/// The cache starts again at these sizes, which keep it under 50 MB.
const MAX_BLOCKS: usize = 400_000;
const MAX_INSTRUCTIONS: usize = 8 << 20;
const RECENT_BLOCKS: usize = 1 << 12;

/// The code's key, an address, and a width in bits.
type Place = (u64, u64, u8);

/// Code that has been decoded. The decoders of one recording can share it.
#[derive(Debug)]
pub struct Blocks {
    known: HashMap<Place, Block>,
    /// By the low bits of their addresses, which is quicker than hashing.
    recent: Vec<(Place, Block)>,
    lengths: Vec<u8>,
}

impl Default for Blocks {
    fn default() -> Self {
        // No code is 0 bits wide.
        let recent = vec![((0, 0, 0), Block::default()); RECENT_BLOCKS];
        Self { known: HashMap::default(), recent, lengths: Vec::new() }
    }
}

impl Blocks {
    #[inline(always)]
    pub(crate) fn at(
        &mut self,
        ip: u64,
        bits: u8,
        code: &mut impl Code,
    ) -> Result<Block, GapReason> {
        let place = (code.key(ip), ip, bits);
        let slot = ip as usize % RECENT_BLOCKS;
        if self.recent[slot].0 != place {
            self.recall(place, slot, code)?;
        }
        Ok(self.recent[slot].1)
    }

    #[inline(never)]
    fn recall(&mut self, place: Place, slot: usize, code: &mut dyn Code) -> Result<(), GapReason> {
        let known = self.known.get(&place).copied();
        let block = known.map_or_else(|| self.learn(place, code), Ok)?;
        self.recent[slot] = (place, block);
        Ok(())
    }

    #[inline]
    pub(crate) fn lengths(&self, first: u32, count: u8) -> &[u8] {
        &self.lengths[first as usize..][..count.into()]
    }

    #[cold]
    fn learn(&mut self, place: Place, code: &mut dyn Code) -> Result<Block, GapReason> {
        if self.known.len() >= MAX_BLOCKS || self.lengths.len() >= MAX_INSTRUCTIONS {
            *self = Self::default();
        }
        let (_, ip, bits) = place;
        let mut bytes = [0; MAX_BLOCK_SIZE];
        let mut size = 0;
        // An instruction may lie across two mappings.
        while size < MAX_INSTRUCTION_SIZE {
            match code.read(ip.wrapping_add(size as u64), &mut bytes[size..]) {
                0 => break,
                more => size += more,
            }
        }
        let block = self.decode(&bytes[..size], ip, bits)?;
        self.known.insert(place, block);
        Ok(block)
    }

    fn decode(&mut self, bytes: &[u8], ip: u64, bits: u8) -> Result<Block, GapReason> {
        let mut decoder = iced_x86::Decoder::with_ip(bits.into(), bytes, ip, DecoderOptions::NONE);
        let mut block = Block { first: self.lengths.len() as u32, ..Block::default() };
        let mut has_new_stack = false;
        while block.exit == Exit::Onward {
            let instruction = decoder.decode();
            match decoder.last_error() {
                DecoderError::None => {}
                _ if block.count > 0 => break,
                DecoderError::NoMoreBytes => return Err(GapReason::NoCode),
                _ => return Err(GapReason::Mismatch),
            }
            block.last_length = instruction.len() as u8;
            block.size += block.last_length;
            block.count += 1;
            block.target = instruction.near_branch_target();
            block.exit = exit(&instruction, has_new_stack);
            has_new_stack |= loads_stack_pointer(&instruction);
            block.takes_saved_stack |= takes_saved_stack(&instruction);
            self.lengths.push(block.last_length);
        }
        Ok(block)
    }
}

fn loads_stack_pointer(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Mov | Mnemonic::Lea | Mnemonic::Pop)
        && matches!(instruction.op0_register(), Register::RSP | Register::ESP)
}

fn takes_saved_stack(instruction: &Instruction) -> bool {
    use Register::{EBP, ESP, RBP, RSP};
    loads_stack_pointer(instruction)
        && instruction.mnemonic() == Mnemonic::Mov
        && instruction.op1_kind() == OpKind::Memory
        && !matches!(instruction.memory_base(), RSP | RBP | ESP | EBP)
}

fn exit(instruction: &Instruction, has_new_stack: bool) -> Exit {
    use Mnemonic::*;
    match instruction.mnemonic() {
        Call if instruction.is_call_near() => Exit::Call,
        Call if instruction.is_call_near_indirect() => Exit::IndirectCall,
        Call => Exit::Indirect(BranchKind::Call),
        Jmp if instruction.is_jmp_short_or_near() => Exit::Jump,
        Jmp if has_new_stack => Exit::Leap,
        Jmp => Exit::Indirect(BranchKind::Jump),
        Ret => Exit::Return,
        Retf => Exit::Indirect(BranchKind::Return),
        Syscall | Sysenter => Exit::Indirect(BranchKind::Syscall),
        Sysret | Sysretq | Sysexit | Sysexitq => Exit::Indirect(BranchKind::Sysret),
        Int | Int1 | Int3 => Exit::Indirect(BranchKind::Interrupt),
        Iret | Iretd | Iretq | Uiret | Erets | Eretu => Exit::Indirect(BranchKind::Iret),
        Vmlaunch | Vmresume => Exit::Indirect(BranchKind::VmEntry),
        Ptwrite => Exit::Ptwrite,
        _ if instruction.flow_control() == FlowControl::ConditionalBranch => Exit::Conditional,
        _ => Exit::Onward,
    }
}
