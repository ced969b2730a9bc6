//! The system call of a blocked thread, as `/proc/TID/syscall` shows it.

use tison_profile::UNKNOWN_REGISTER;

const IS_ARM64: bool = cfg!(target_arch = "aarch64");
/// In perf's numbering.
const SP: u32 = if IS_ARM64 { 31 } else { 7 };
const PC: u32 = if IS_ARM64 { 32 } else { 8 };
/// `vfork` keeps its return address there on x86-64.
const FIRST_ARGUMENT: u32 = if IS_ARM64 { 0 } else { 5 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Call {
    /// Negative if the thread is blocked outside of a call.
    pub number: i64,
    pub arguments: [u64; 6],
    pub sp: u64,
    pub pc: u64,
}

impl Call {
    /// `None` if the thread can run.
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.split_ascii_whitespace();
        let number = words.next()?.parse().ok()?;
        let mut values = words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
        let mut arguments = [UNKNOWN_REGISTER; 6];
        for argument in arguments.iter_mut().filter(|_| number >= 0) {
            *argument = values.next()??;
        }
        Some(Self { number, arguments, sp: values.next()??, pc: values.next()?? })
    }

    /// Such a program numbers its calls differently.
    pub fn may_be_32_bit(&self) -> bool {
        (self.sp | self.pc) >> 32 == 0
    }

    /// One value for each bit of `mask`.
    pub fn registers(&self, mask: u64) -> Vec<u64> {
        let value = |number| match number {
            SP => self.sp,
            PC => self.pc,
            FIRST_ARGUMENT => self.arguments[0],
            _ => UNKNOWN_REGISTER,
        };
        (0..64).filter(|number| mask >> number & 1 == 1).map(value).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_read() {
        let call = Call::parse("7 0x1 0x2 0x3 0x4 0x5 0x6 0x7ff0 0x401000\n").unwrap();
        assert_eq!(
            call,
            Call { number: 7, arguments: [1, 2, 3, 4, 5, 6], sp: 0x7ff0, pc: 0x401000 }
        );
        assert_eq!(Call::parse("-1 0x10 0x20\n").map(|it| (it.sp, it.pc)), Some((0x10, 0x20)));
        assert_eq!([Call::parse("running\n"), Call::parse("7 0x1")], [None; 2]);
    }
}
