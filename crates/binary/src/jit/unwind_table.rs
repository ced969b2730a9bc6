//! The call frame information that a jitdump file has for one function.

use std::sync::Arc;

use crate::cfi::{Fde, FrameTable};
use crate::elf::Elf;
use crate::{Arch, ElfAddress};

/// The table holds only distances, so it is read as if the code were here.
const CODE_ADDRESS: u64 = 0x1000;

/// The call frame information of one JIT function.
#[derive(Clone)]
pub struct UnwindTable {
    table: Arc<FrameTable>,
    /// Where the function is.
    pub(super) start: u64,
}

impl UnwindTable {
    /// `eh_frame` is written as if it followed the function's `size` bytes, aligned to 8.
    pub(super) fn new(machine: u32, start: u64, size: u64, eh_frame: &[u8]) -> Option<Self> {
        let address = size.checked_next_multiple_of(8)?.checked_add(CODE_ADDRESS)?;
        let elf = Elf::of_eh_frame(Arch::from_elf_machine(machine)?, address, eh_frame.into());
        Some(Self { table: Arc::new(FrameTable::bare(elf)?), start })
    }

    /// The entry for a runtime address, and that address as the entry has it.
    pub(crate) fn find(&self, address: u64) -> Option<(Fde<'_>, ElfAddress)> {
        let address = ElfAddress(address.checked_sub(self.start)?.checked_add(CODE_ADDRESS)?);
        Some((self.table.find(address)?, address))
    }
}

impl PartialEq for UnwindTable {
    fn eq(&self, other: &Self) -> bool {
        self.start == other.start && Arc::ptr_eq(&self.table, &other.table)
    }
}

impl Eq for UnwindTable {}

impl std::fmt::Debug for UnwindTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("UnwindTable").field("start", &self.start).finish_non_exhaustive()
    }
}
