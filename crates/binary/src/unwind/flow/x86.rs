//! What x86-64 instructions do to a frame.

use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, InstructionInfoOptions,
    Mnemonic, OpAccess, OpKind, Register,
};

use super::{Effect, Flow, Instruction};

const SP: u8 = 7;
const FP: u8 = 6;

pub(super) fn decode(bytes: &[u8], address: u64) -> Instruction {
    let decoded = Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode();
    if decoded.is_invalid() {
        return Instruction { length: 1, effects: Vec::new(), flow: Flow::Stop };
    }
    let length = decoded.len() as u64;
    let target = (decoded.op0_kind() == OpKind::NearBranch64).then(|| decoded.near_branch64());
    let flow = match (decoded.flow_control(), target) {
        (FlowControl::UnconditionalBranch, Some(target)) => Flow::Jump(target),
        (FlowControl::ConditionalBranch | FlowControl::XbeginXabortXend, Some(target)) => {
            Flow::Branch(target)
        }
        (FlowControl::IndirectBranch, _) => Flow::IndirectJump,
        // A call of the next instruction only pushes its address.
        (FlowControl::Call, Some(target)) if target == decoded.next_ip() => Flow::Next,
        (FlowControl::Call, Some(_)) | (FlowControl::IndirectCall, _) => Flow::Call(target),
        (FlowControl::Return, _) => Flow::Return,
        _ if decoded.mnemonic() == Mnemonic::Nop => Flow::Padding,
        _ if decoded.mnemonic() == Mnemonic::Hlt => Flow::Stop,
        // The calls without a target are system calls.
        (FlowControl::Next | FlowControl::Call | FlowControl::XbeginXabortXend, _) => Flow::Next,
        _ => Flow::Stop,
    };
    let effects = match flow {
        Flow::Call(_) | Flow::Return => Vec::new(),
        _ => exact_effects(&decoded).unwrap_or_else(|| other_effects(&decoded)),
    };
    Instruction { length, effects, flow }
}

/// The DWARF number of a 64-bit general register.
fn number(register: Register) -> Option<u8> {
    const BY_ENCODING: [u8; 16] = [0, 2, 1, 3, SP, FP, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
    BY_ENCODING.get(register.number()).copied().filter(|_| register.is_gpr64())
}

fn move_sp(offset: i32) -> Effect {
    Effect::Add { to: SP, from: SP, offset }
}

fn pop(register: u8) -> [Effect; 2] {
    [Effect::Load { register, base: SP, offset: 0 }, move_sp(8)]
}

/// The base and the displacement of a memory operand that has nothing else.
fn memory_operand(decoded: &iced_x86::Instruction) -> Option<(u8, i32)> {
    if decoded.memory_index() != Register::None || decoded.has_segment_prefix() {
        return None;
    }
    let offset = decoded.memory_displacement64().cast_signed().try_into().ok()?;
    Some((number(decoded.memory_base())?, offset))
}

/// For the instructions with which frames are built and taken down.
fn exact_effects(decoded: &iced_x86::Instruction) -> Option<Vec<Effect>> {
    if decoded.code() == Code::Leaveq {
        return Some([&[Effect::Add { to: SP, from: FP, offset: 0 }][..], &pop(FP)].concat());
    }
    let first = number(decoded.op0_register());
    let second = number(decoded.op1_register());
    let effect = match (decoded.mnemonic(), first, second) {
        (Mnemonic::Push, Some(register), _) => {
            return Some(vec![Effect::Store { register, base: SP, offset: -8 }, move_sp(-8)]);
        }
        (Mnemonic::Pop, Some(register), _) => return Some(pop(register).into()),
        (Mnemonic::Mov, Some(to), Some(from)) => Effect::Add { to, from, offset: 0 },
        (Mnemonic::Mov, Some(register), None) if decoded.op1_kind() == OpKind::Memory => {
            let (base, offset) = memory_operand(decoded)?;
            Effect::Load { register, base, offset }
        }
        (Mnemonic::Mov, None, Some(register)) if decoded.op0_kind() == OpKind::Memory => {
            let (base, offset) = memory_operand(decoded)?;
            Effect::Store { register, base, offset }
        }
        (Mnemonic::Lea, Some(to), _) => {
            let (from, offset) = memory_operand(decoded)?;
            Effect::Add { to, from, offset }
        }
        (Mnemonic::Add | Mnemonic::Sub, Some(to), None) => {
            let amount = i32::try_from(decoded.try_immediate(1).ok()?.cast_signed()).ok()?;
            let is_sum = decoded.mnemonic() == Mnemonic::Add;
            let offset = if is_sum { amount } else { amount.checked_neg()? };
            Effect::Add { to, from: to, offset }
        }
        _ => return None,
    };
    Some(vec![effect])
}

/// Whatever another instruction writes to is no longer known.
fn other_effects(decoded: &iced_x86::Instruction) -> Vec<Effect> {
    use OpAccess::{CondWrite, ReadCondWrite, ReadWrite, Write};
    let increment = decoded.stack_pointer_increment();
    let mut effects = vec![move_sp(increment)];
    let mut factory = InstructionInfoFactory::new();
    let info = factory.info_options(decoded, InstructionInfoOptions::NO_MEMORY_USAGE);
    for used in info.used_registers() {
        if let Some(register) = number(used.register().full_register())
            && matches!(used.access(), Write | CondWrite | ReadWrite | ReadCondWrite)
            && (register != SP || increment == 0)
        {
            effects.push(Effect::Overwrite { register });
        }
    }
    effects
}
