//! Memory in an ELF core file that cannot be mapped, as /proc/kcore cannot.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use object::Endianness;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};

use crate::Arch;

/// Room for over a thousand segments.
const HEADERS_SIZE: u64 = 64 << 10;

/// `size` bytes of code from `address`, and their instruction set.
pub fn code_in_core(path: &Path, address: u64, size: usize) -> Option<(Arch, Vec<u8>)> {
    let file = File::open(path).ok()?;
    let mut headers = Vec::new();
    (&file).take(HEADERS_SIZE).read_to_end(&mut headers).ok()?;
    let header = FileHeader64::<Endianness>::parse(&*headers).ok()?;
    let endian = header.endian().ok().filter(|_| header.is_little_endian())?;
    let arch = Arch::from_elf_machine(header.e_machine(endian).0.into())?;
    let segments = header.program_headers(endian, &*headers).ok()?.iter();
    let offset = segments.filter(|it| it.p_type(endian) == elf::PT_LOAD).find_map(|segment| {
        let within = address.checked_sub(segment.p_vaddr(endian))?;
        let fits = within.checked_add(size as u64)? <= segment.p_filesz(endian);
        segment.p_offset(endian).checked_add(within).filter(|_| fits)
    })?;
    let mut bytes = vec![0; size];
    file.read_exact_at(&mut bytes, offset).ok()?;
    Some((arch, bytes))
}
