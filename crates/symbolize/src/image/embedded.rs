//! Binaries that are mapped from inside a larger file, such as an archive.
//!
//! The recorder gives such a mapping the path `FILE[+0xSTART]`, and an offset from that start.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use tison_binary::Binary;
use tison_format::{FileIdentity, Mmap};

use super::file::{self, Mapper, has_inode};
use super::{Correction, Image};

const MARK: &str = "[+0x";
/// The smallest page size of any machine. A mapping starts at a page.
const PAGE_SIZE: usize = 4096;
/// How far before its code a binary is looked for: 256 MB.
const MOST_PAGES: usize = 1 << 16;

/// The path of the file, and where the binary starts in it.
pub(super) fn split(path: &Path) -> (&Path, u64) {
    let parts = || {
        let text = path.as_os_str().as_bytes().strip_suffix(b"]")?;
        let (file, suffix) = text.split_at(text.iter().rposition(|&byte| byte == b'[')?);
        let start =
            u64::from_str_radix(str::from_utf8(suffix).ok()?.strip_prefix(MARK)?, 16).ok()?;
        Some((Path::new(OsStr::from_bytes(file)), start))
    };
    parts().unwrap_or((path, 0))
}

/// The binary whose code `mmap` has mapped from the file of `image`.
pub(super) fn find(image: &Image, mmap: &Mmap) -> Option<Correction> {
    let is_mapped = |place: &PathBuf| {
        place.metadata().is_ok_and(|file| file.is_file() && has_inode(&file, &mmap.identity))
    };
    let place = file::places(image, Some(Mapper::of(mmap))).find(is_mapped)?;
    let file = File::open(&place).ok()?;
    let has_magic = |&start: &u64| {
        let mut magic = [0; 4];
        file.read_exact_at(&mut magic, start).is_ok() && magic == *b"\x7fELF"
    };
    let mut starts = (1..=mmap.file_offset).rev().step_by(PAGE_SIZE).take(MOST_PAGES);
    let start = starts.find(has_magic)?;
    let (binary, _) = Binary::open_at(&place, start, image.file_path())?;
    let file_offset = mmap.file_offset - start;
    // A record has room for 20 bytes of it.
    let build_id = binary.build_id().filter(|id| id.len() <= 20);
    binary.has_code_in(file_offset..file_offset.saturating_add(mmap.length)).then(|| Correction {
        path: [mmap.path, format!("{MARK}{start:x}]").as_bytes()].concat(),
        identity: build_id.map_or(mmap.identity.clone(), |id| FileIdentity::BuildId(id.into())),
        file_offset,
    })
}
