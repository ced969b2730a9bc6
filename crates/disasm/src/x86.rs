//! x86-64, through iced.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Formatter, FormatterOutput, FormatterTextKind,
    GasFormatter, IntelFormatter, MemorySize, MemorySizeOptions, Mnemonic, OpKind, Register,
};

use crate::instruction::has_stem;
use crate::{Arithmetic, Flow, Instruction, Step, Syntax, Width};

/// Logic on floats is left out: scalar code takes `andpd` and `xorpd` for `fabs` and negation.
const FLOAT_STEMS: &[&str] = &[
    "add", "sub", "mul", "div", "sqrt", "rsqrt", "rcp", "min", "max", "hadd", "hsub", "dp", "fm",
    "fnm", "fcm", "round", "rndscale", "scalef", "getexp", "getmant", "range", "reduce", "exp2",
    "cmp", "comi", "ucomi",
];
const INTEGER_STEMS: &[&str] = &[
    "padd", "psub", "pmul", "pmadd", "pmin", "pmax", "pavg", "pabs", "psad", "pcmp", "ptest",
    "psll", "psrl", "psra", "pshl", "pshr", "prol", "pror", "pdp", "phadd", "phsub", "phmin",
    "psign", "pand", "por", "pxor", "pternlog", "popcnt", "plzcnt", "pclmul", "aes", "sha",
    "gf2p8", "mpsad", "dbpsad",
];
/// With one register for both sources, these make a constant.
const CONSTANT_STEMS: &[&str] = &["pxor", "psub", "pcmpeq", "pandn", "pternlog"];

fn decode(bytes: &[u8], address: u64) -> iced_x86::Instruction {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode()
}

pub fn step(bytes: &[u8], address: u64) -> Step {
    outline(&decode(bytes, address), address)
}

fn outline(decoded: &iced_x86::Instruction, address: u64) -> Step {
    if decoded.is_invalid() {
        return Step::undecoded(address, 1);
    }
    let target = (decoded.op0_kind() == OpKind::NearBranch64).then(|| decoded.near_branch64());
    let flow = match (decoded.flow_control(), target) {
        (FlowControl::UnconditionalBranch | FlowControl::IndirectBranch, _) => Flow::Jump(target),
        (FlowControl::ConditionalBranch | FlowControl::XbeginXabortXend, Some(target)) => {
            Flow::Branch(target)
        }
        (FlowControl::Call, None) => Flow::SystemCall,
        (FlowControl::Call | FlowControl::IndirectCall, _) => Flow::Call(target),
        (FlowControl::Return, _) => Flow::Return,
        (FlowControl::Interrupt, _) if decoded.mnemonic() == Mnemonic::Int => Flow::SystemCall,
        (FlowControl::Interrupt | FlowControl::Exception, _) => Flow::Trap,
        _ => Flow::Next,
    };
    let reference = decoded.is_ip_rel_memory_operand().then(|| decoded.ip_rel_memory_address());
    Step { address, length: decoded.len() as u8, flow, reference }
}

pub struct Speller(Box<dyn Formatter>);

impl Speller {
    pub fn new(syntax: Syntax) -> Self {
        let mut formatter: Box<dyn Formatter> = match syntax {
            Syntax::Att => Box::new(GasFormatter::new()),
            Syntax::Intel => Box::new(IntelFormatter::new()),
        };
        let options = formatter.options_mut();
        options.set_hex_prefix("0x");
        options.set_hex_suffix("");
        options.set_uppercase_hex(false);
        options.set_small_hex_numbers_in_decimal(false);
        options.set_branch_leading_zeros(false);
        options.set_show_branch_size(false);
        options.set_rip_relative_addresses(true);
        options.set_show_zero_displacements(true);
        if syntax == Syntax::Intel {
            options.set_memory_size_options(MemorySizeOptions::Always);
            options.set_uppercase_keywords(true);
        }
        Self(formatter)
    }

    pub fn instruction(&mut self, bytes: &[u8], address: u64) -> Instruction {
        let decoded = decode(bytes, address);
        if decoded.is_invalid() {
            return Instruction::byte(address, bytes[0]);
        }
        let mut mnemonic = String::new();
        let mut operands = Operands(String::new());
        // Without an index, this option leaves a stray comma.
        self.0.options_mut().set_always_show_scale(decoded.memory_index() != Register::None);
        self.0.format_mnemonic(&decoded, &mut mnemonic);
        if matches!(
            decoded.mnemonic(),
            Mnemonic::Call | Mnemonic::Jmp | Mnemonic::Push | Mnemonic::Pop
        ) {
            mnemonic.truncate(mnemonic.trim_end_matches('q').len());
        }
        self.0.format_all_operands(&decoded, &mut operands);
        let arithmetic = arithmetic(&decoded, &mnemonic);
        Instruction { step: outline(&decoded, address), mnemonic, operands: operands.0, arithmetic }
    }
}

struct Operands(String);

impl FormatterOutput for Operands {
    fn write(&mut self, text: &str, kind: FormatterTextKind) {
        use FormatterTextKind::{FunctionAddress, LabelAddress};
        let is_target = matches!(kind, LabelAddress | FunctionAddress);
        self.0.push_str(if is_target { text.trim_start_matches("0x") } else { text });
    }
}

fn arithmetic(decoded: &iced_x86::Instruction, mnemonic: &str) -> Option<Arithmetic> {
    let registers = (0..decoded.op_count()).map(|operand| decoded.op_register(operand));
    let vectors = registers.filter(|register| register.is_vector_register() || register.is_mm());
    match vectors.map(|register| register.size()).max() {
        Some(size) => in_vector_registers(decoded, mnemonic.rsplit(' ').next()?, size),
        None => in_other_registers(decoded),
    }
}

fn in_vector_registers(
    decoded: &iced_x86::Instruction,
    mnemonic: &str,
    size: usize,
) -> Option<Arithmetic> {
    let name = mnemonic.strip_prefix('v').unwrap_or(mnemonic);
    // This describes the operand even where it is a register.
    let data = decoded.memory_size();
    let whole = Width::Bits(size as u16 * 8);
    if has_stem(name, FLOAT_STEMS) {
        let width = if data.is_packed() || data.is_broadcast() { whole } else { Width::Scalar };
        Some(Arithmetic::float(width, data.element_size() as u16 * 8))
    } else if has_stem(name, INTEGER_STEMS) {
        let is_constant = has_stem(name, CONSTANT_STEMS) && has_equal_sources(decoded);
        let shuffles = matches!(name, "pslldq" | "psrldq");
        (!is_constant && !shuffles).then(|| Arithmetic::integer(whole))
    } else {
        let in_memory = decoded.op_kinds().any(|kind| kind == OpKind::Memory);
        let is_whole = data.size() == size && data != MemorySize::Unknown;
        (in_memory && is_whole && has_stem(name, &["mov", "lddqu"]))
            .then(|| Arithmetic::transfer(whole))
    }
}

fn in_other_registers(decoded: &iced_x86::Instruction) -> Option<Arithmetic> {
    use Mnemonic::*;
    match decoded.mnemonic() {
        Xor | Sub if has_equal_sources(decoded) => None,
        Add | Adc | Adcx | Adox | Sub | Sbb | Inc | Dec | Neg | Mul | Mulx | Imul | Div | Idiv
        | And | Andn | Or | Xor | Not | Shl | Shlx | Shld | Shr | Shrx | Shrd | Sar | Sarx
        | Rol | Ror | Rorx | Popcnt | Lzcnt | Tzcnt | Bsf | Bsr | Crc32 | Pdep | Pext | Xadd => {
            Some(Arithmetic::integer(Width::Scalar))
        }
        Fadd | Faddp | Fiadd | Fsub | Fsubp | Fsubr | Fsubrp | Fisub | Fisubr | Fmul | Fmulp
        | Fimul | Fdiv | Fdivp | Fdivr | Fdivrp | Fidiv | Fidivr | Fsqrt | Fprem | Fprem1
        | Fscale | Fsin | Fcos | Fsincos | Fptan | Fpatan | F2xm1 | Fyl2x | Fyl2xp1 | Fcomi
        | Fcomip | Fucomi | Fucomip => Some(Arithmetic::float(Width::Scalar, 80)),
        _ => None,
    }
}

fn has_equal_sources(decoded: &iced_x86::Instruction) -> bool {
    let first = u32::from(decoded.op_count() > 2);
    decoded.op_kind(first + 1) == OpKind::Register
        && decoded.op_register(first) == decoded.op_register(first + 1)
}
