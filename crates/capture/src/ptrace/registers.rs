//! A stopped thread's registers, in the kernel's `user_regs_struct` of this architecture.

pub(super) const IS_ARM64: bool = cfg!(target_arch = "aarch64");

/// The registers that a sample can have, as bits in perf's numbering.
pub(super) const SAMPLED: u64 = if IS_ARM64 { (1 << 33) - 1 } else { (1 << 24) - 1 };
/// On x86-64, the index of each of them. On arm64 it is perf's number.
const X86_INDICES: [usize; 24] =
    [10, 5, 11, 12, 13, 14, 4, 19, 16, 18, 17, 20, 23, 24, 25, 26, 9, 8, 7, 6, 3, 2, 1, 0];

pub(super) const COUNT: usize = if IS_ARM64 { 34 } else { 27 };
pub(super) const PC: usize = if IS_ARM64 { 32 } else { 16 };
pub(super) const SP: usize = if IS_ARM64 { 31 } else { 19 };
pub(super) const X86_FS_BASE: usize = 21;

/// `rax`: a system call's number when it starts, and its result when it ends.
pub(super) const X86_RESULT: usize = 10;
pub(super) const X86_ARGUMENTS: [usize; 6] = [14, 13, 12, 7, 9, 8];
/// `orig_rax`: the number of the call that the thread is leaving, or -1.
pub(super) const X86_CALL: usize = 15;
/// `svc #0`, or `syscall`.
pub(super) const CALL_INSTRUCTION: &[u8] =
    if IS_ARM64 { &[0x01, 0x00, 0x00, 0xd4] } else { &[0x0f, 0x05] };

pub(super) type Registers = [u64; COUNT];

/// The values of those in `mask`, as a sample has them.
pub(super) fn for_sample(registers: &Registers, mask: u64) -> Vec<u64> {
    let numbers = (0..64).filter(|number| mask >> number & 1 == 1);
    numbers.map(|number| registers[if IS_ARM64 { number } else { X86_INDICES[number] }]).collect()
}
