//! The reader's own kernel, which may or may not be the one that was recorded.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use tison_binary::Binary;
use tison_format::{Header, features};

/// Whether the recording was made under a kernel of this release and architecture.
pub(crate) fn has_recorded_release(header: &Header) -> bool {
    let running = fs::read_to_string("/proc/sys/kernel/osrelease").ok();
    let recorded = |feature| header.features.string(feature);
    running.is_some_and(|running| recorded(features::OSRELEASE).as_deref() == Some(running.trim()))
        && recorded(features::ARCH).as_deref() == Some(std::env::consts::ARCH)
}

/// The build-id among the running kernel's ELF notes.
pub fn kernel_build_id() -> Option<Vec<u8>> {
    const GNU_BUILD_ID: usize = 3;
    let notes = fs::read("/sys/kernel/notes").ok()?;
    let mut rest = notes.as_slice();
    loop {
        let word = |at: usize| Some(u32::from_ne_bytes(*rest.get(at..)?.first_chunk()?) as usize);
        let (name_size, size, kind) = (word(0)?, word(4)?, word(8)?);
        let start = 12 + name_size.next_multiple_of(4);
        if kind == GNU_BUILD_ID && rest.get(12..12 + name_size)? == b"GNU\0" {
            return Some(rest.get(start..start + size)?.to_vec());
        }
        rest = rest.get(start + size.next_multiple_of(4)..)?;
    }
}

/// This process's vDSO, which every 64-bit process under this kernel shares.
pub(crate) fn vdso() -> Option<Binary> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let range = maps.lines().find(|line| line.ends_with("[vdso]"))?.split(' ').next()?;
    let (start, end) = range.split_once('-')?;
    let (start, end) = (u64::from_str_radix(start, 16).ok()?, u64::from_str_radix(end, 16).ok()?);
    let mut bytes = vec![0; (end - start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, start).ok()?;
    Binary::from_bytes(bytes).ok()
}

/// Whether two build-ids are the same. Old versions of perf pad them with zeros to 20 bytes.
pub(crate) fn is_same_build_id(first: &[u8], second: &[u8]) -> bool {
    let significant = |id: &[u8]| id.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    first[..significant(first)] == second[..significant(second)]
}
