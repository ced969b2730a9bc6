//! The disassembler against objdump, on real code and on noise.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;
use std::process::Command;

use object::{Object, ObjectSection, SectionKind};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tison_disasm::{Arch, Disassembler, Flow, Instruction, Operation, Syntax, Width, steps};

/// Every mnemonic that differs from objdump's: the syntax, objdump's spelling, and ours.
const SPELLINGS: &str = include_str!("../spellings.txt");

#[derive(Clone, Copy)]
struct Dialect {
    name: &'static str,
    arch: Arch,
    syntax: Syntax,
    triple: &'static str,
}

const ATT: Dialect =
    Dialect { name: "att", arch: Arch::X86_64, syntax: Syntax::Att, triple: "x86_64-linux-gnu" };
const INTEL: Dialect = Dialect { name: "intel", syntax: Syntax::Intel, ..ATT };
const ARM64: Dialect =
    Dialect { name: "arm64", arch: Arch::Arm64, syntax: Syntax::Att, triple: "aarch64-linux-gnu" };

impl Dialect {
    fn run(self, tool: &str, arguments: &[&str]) -> Option<String> {
        let tool = format!("{}-{tool}", self.triple);
        let Ok(output) = Command::new(&tool).args(arguments).output() else {
            assert!(std::env::var_os("CI").is_none(), "{tool} is not installed");
            let _ = writeln!(std::io::stderr(), "skipped: {tool} is missing");
            return None;
        };
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Some(String::from_utf8(output.stdout).unwrap())
    }

    fn disassemble(self, file: &Path) -> Vec<Instruction> {
        let bytes = std::fs::read(file).unwrap();
        let elf = object::File::parse(&*bytes).unwrap();
        let mut disassembler = Disassembler::new(self.arch, self.syntax);
        let code = elf.sections().filter(|section| section.kind() == SectionKind::Text);
        code.flat_map(|it| disassembler.all(it.data().unwrap(), it.address())).collect()
    }

    /// The instructions of `file`, once their boundaries, mnemonics and targets are objdump's.
    fn checked(self, file: &Path) -> Option<Vec<Instruction>> {
        let mut arguments = vec!["-dz", "--no-show-raw-insn", file.to_str().unwrap()];
        arguments.extend((self.syntax == Syntax::Intel).then_some("-Mintel"));
        let listing = self.run("objdump", &arguments)?;
        let theirs: Vec<_> = listing.lines().filter_map(|line| line.split_once(":\t")).collect();
        let ours = self.disassemble(file);
        let mut unlisted = BTreeMap::new();
        for (ours, (address, text)) in ours.iter().zip(&theirs) {
            assert_eq!(u64::from_str_radix(address.trim(), 16), Ok(ours.step.address), "{text}");
            let mnemonic = mnemonic_of(text);
            if mnemonic != ours.mnemonic && !self.lists(mnemonic, &ours.mnemonic) {
                unlisted.insert((mnemonic, &ours.mnemonic), format!("{text} | {ours}"));
            }
            if let Some(target) = ours.step.flow.target().or(ours.step.reference) {
                assert!(text.contains(&format!("{target:x}")), "{text} | {ours:?}");
            }
        }
        assert_eq!(ours.len(), theirs.len());
        assert!(unlisted.is_empty(), "{unlisted:#?}");
        Some(ours)
    }

    fn lists(self, theirs: &str, ours: &str) -> bool {
        SPELLINGS.lines().any(|line| {
            let cells: Vec<_> = line.split('|').map(str::trim).collect();
            cells[0].split(' ').any(|name| name == self.name) && cells[1..] == [theirs, ours]
        })
    }

    fn check_libc(self) {
        let Some(path) = self.run("gcc", &["-print-file-name=libc.so.6"]) else { return };
        let Some(instructions) = self.checked(Path::new(path.trim())) else { return };
        assert!(instructions.len() > 200_000);
    }

    /// What the arithmetic of kernels.c comes to: each operation with its widest width.
    fn widths(self, flags: &[&str]) -> Option<BTreeMap<Operation, Width>> {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("kernels.o");
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kernels.c");
        self.run("gcc", &[&["-c", source, "-o", file.to_str().unwrap()], flags].concat())?;
        let found: BTreeSet<_> = self.checked(&file)?.iter().flat_map(|it| it.arithmetic).collect();
        Some(found.iter().map(|it| (it.operation, it.width)).collect())
    }
}

/// The first word of objdump's text that is no prefix, with the prefixes before it.
fn mnemonic_of(text: &str) -> &str {
    const PREFIXES: &[&str] =
        &["lock", "rep", "repz", "repnz", "notrack", "bnd", "cs", "data16", "addr32", "rex.W"];
    let mut end = 0;
    for word in text.split([' ', '\t']) {
        end += word.len() + 1;
        if !PREFIXES.contains(&word) {
            break;
        }
    }
    &text[..end - 1]
}

#[test]
fn all_of_libc_agrees_with_objdump_in_att_syntax() {
    ATT.check_libc();
}

#[test]
fn all_of_libc_agrees_with_objdump_in_intel_syntax() {
    INTEL.check_libc();
}

#[test]
fn all_of_libc_agrees_with_objdump_on_arm64() {
    ARM64.check_libc();
}

#[test]
fn compiled_loops_have_the_width_that_the_compiler_was_told() {
    let avx512 = ["-O3", "-march=skylake-avx512", "-mprefer-vector-width=512"];
    let cases: [(_, &[&str], _); 8] = [
        (ATT, &["-O2", "-fno-tree-vectorize", "-march=skylake-avx512"], Width::Scalar),
        (ATT, &["-O3", "-march=x86-64"], Width::Bits(128)),
        (ATT, &["-O3", "-march=haswell"], Width::Bits(256)),
        (ATT, &avx512, Width::Bits(512)),
        (INTEL, &avx512, Width::Bits(512)),
        (ARM64, &["-O2", "-fno-tree-vectorize"], Width::Scalar),
        (ARM64, &["-O3", "-march=armv8-a"], Width::Bits(128)),
        (ARM64, &["-O3", "-march=armv8.2-a+sve"], Width::Scalable),
    ];
    for (dialect, flags, width) in cases {
        let Some(widths) = dialect.widths(flags) else { continue };
        assert_eq!(widths[&Operation::Float], width, "{flags:?}");
        assert_eq!(widths[&Operation::Integer], width, "{flags:?}");
        let transfer = Some(&width).filter(|&&width| width != Width::Scalar);
        assert_eq!(widths.get(&Operation::Transfer), transfer, "{flags:?}");
    }
}

fn texts(dialect: Dialect, bytes: &[u8]) -> Vec<String> {
    let instructions = Disassembler::new(dialect.arch, dialect.syntax).all(bytes, 0x1000);
    instructions.iter().map(Instruction::to_string).collect()
}

#[test]
fn operands_are_spelled_as_objdump_spells_them() {
    let x86 = [0x48, 0x89, 0x44, 0x24, 0x08, 0x62, 0xf1, 0x7c, 0x49, 0x58, 0xc1, 0x75, 0xf3];
    assert_eq!(
        texts(ATT, &x86),
        ["mov    %rax,0x8(%rsp)", "vaddps %zmm1,%zmm0,%zmm0{%k1}", "jne    1000"]
    );
    assert_eq!(
        texts(INTEL, &x86),
        ["mov    QWORD PTR [rsp+0x8],rax", "vaddps zmm0{k1},zmm0,zmm1", "jne    1000"]
    );
    let arm64 = [0xf81f0fe0_u32, 0xa5e34020, 0x91002000, 0x54ffffa2].map(u32::to_le_bytes);
    assert_eq!(
        texts(ARM64, arm64.as_flattened()),
        [
            "str    x0, [sp, #-16]!",
            "ld1d   {z0.d}, p0/z, [x1, x3, lsl #3]",
            "add    x0, x0, #0x8",
            "b.cs   1000"
        ]
    );
}

#[test]
fn what_cannot_be_decoded_shows_as_bytes() {
    assert_eq!(texts(ATT, &[0x06, 0xc3, 0xe8]), [".byte  0x06", "ret", ".byte  0xe8"]);
    assert_eq!(texts(ARM64, &[0x60, 0xda, 0x78, 0xd4, 0x01]), [".inst  0xd478da60", ".byte  0x01"]);
}

#[test]
fn idioms_of_scalar_code_are_not_vector_arithmetic() {
    // pxor %xmm0,%xmm0; andpd %xmm1,%xmm0; movapd %xmm1,%xmm0; cvtsi2sd %eax,%xmm0
    let bytes =
        [0x66_0f_ef_c0_u32, 0x66_0f_54_c1, 0x66_0f_28_c1, 0xf2_0f_2a_c0].map(u32::to_be_bytes);
    let instructions = Disassembler::new(Arch::X86_64, Syntax::Att).all(bytes.as_flattened(), 0);
    assert_eq!(instructions.iter().map(|it| it.arithmetic).collect::<Vec<_>>(), [None; 4]);
}

#[test]
fn control_flow_is_told_apart() {
    use Flow::*;
    let expected = [
        Call(Some(0x20)),
        Call(None),
        Jump(Some(0x20)),
        Jump(None),
        Branch(0x20),
        SystemCall,
        Return,
        Trap,
    ];
    let x86 = b"\xe8\x1b\0\0\0\xff\xd0\xeb\x17\xff\xe0\x74\x13\x0f\x05\xc3\x0f\x0b";
    assert!(steps(Arch::X86_64, x86, 0).map(|step| step.flow).eq(expected));
    let arm64 = [
        0x94000008_u32,
        0xd63f0000,
        0x14000006,
        0xd61f0000,
        0xb4000080,
        0xd4000001,
        0xd65f03c0,
        0xd4200000,
    ];
    let arm64 = arm64.map(u32::to_le_bytes);
    assert!(steps(Arch::Arm64, arm64.as_flattened(), 0).map(|step| step.flow).eq(expected));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn decoding_noise_advances_and_covers_every_byte(
        bytes in prop::collection::vec(any::<u8>(), 0..400),
        start in prop_oneof![any::<u64>(), Just(u64::MAX - 7)],
    ) {
        for dialect in [ATT, INTEL, ARM64] {
            let instructions = Disassembler::new(dialect.arch, dialect.syntax).all(&bytes, start);
            let mut address = start;
            for instruction in &instructions {
                prop_assert_eq!(instruction.step.address, address);
                prop_assert!(instruction.step.length > 0 && !instruction.mnemonic.is_empty());
                prop_assert!(!instruction.to_string().contains(char::is_control));
                address = address.wrapping_add(instruction.step.length.into());
            }
            prop_assert_eq!(address.wrapping_sub(start), bytes.len() as u64);
            prop_assert!(steps(dialect.arch, &bytes, start).eq(instructions.iter().map(|it| it.step)));
        }
    }
}
