//! What only the memory of a running process can tell of its code.

use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

use tison_binary::{Binary, FileOffset, Search};
use tison_format::Mmap;

use super::file::Mapper;
use super::{Correction, Image, ImageKind};

/// A larger binary is not copied out of a process.
const LARGEST_COPY: u64 = 512 << 20;
const PAGE_SIZE: u64 = 4096;
/// This many pages, spread over a mapping, show that it is a copy of a file's code.
const COMPARED_PAGES: u64 = 16;

fn open(pid: i32) -> Option<File> {
    File::open(format!("/proc/{pid}/mem")).ok()
}

/// A line of `/proc/PID/maps`.
struct Part<'a> {
    start: u64,
    end: u64,
    is_readable: bool,
    offset: u64,
    /// The device, the inode and the path.
    file: &'a str,
}

impl<'a> Part<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let mut fields = line.splitn(4, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        Some(Self {
            start: hex(start)?,
            end: hex(end)?,
            is_readable: fields.next()?.starts_with('r'),
            offset: hex(fields.next()?)?,
            file: fields.next()?,
        })
    }
}

/// The binary that `mapper` has mapped, for when its file is gone. It lacks the symbols that are
/// not exported.
pub(super) fn copy_binary(mapper: Mapper, path: &Path) -> Option<Binary> {
    let memory = open(mapper.pid)?;
    let maps = fs::read(format!("/proc/{}/maps", mapper.pid)).ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let parts: Vec<_> = maps.lines().filter_map(Part::parse).collect();
    let code = parts.iter().position(|part| (part.start..part.end).contains(&mapper.start))?;
    let file = parts[code].file;
    // Another library may have taken the place since.
    if !file.trim_end_matches(" (deleted)").ends_with(&*path.to_string_lossy()) {
        return None;
    }
    let first = parts[..=code].iter().rposition(|part| part.file == file && part.offset == 0)?;
    let own = parts[first..].iter().take_while(|part| part.file == file);

    let mut bytes = Vec::new();
    for part in own.filter(|part| part.is_readable) {
        let end =
            part.offset.checked_add(part.end - part.start).filter(|&it| it <= LARGEST_COPY)?;
        bytes.resize(bytes.len().max(end as usize), 0);
        memory.read_exact_at(&mut bytes[part.offset as usize..end as usize], part.start).ok()?;
    }
    Binary::from_memory(bytes, parts[first].start, path)
}

/// The vDSO of a process that has another than ours.
pub(super) fn copy_vdso(mapper: Mapper) -> Option<Binary> {
    let mut bytes = vec![0; (mapper.end - mapper.start).min(LARGEST_COPY) as usize];
    open(mapper.pid)?.read_exact_at(&mut bytes, mapper.start).ok()?;
    Binary::from_bytes(bytes).ok()
}

/// Whether the anonymous memory of `mmap` holds the code of `image` from `offset` on. Programs make
/// such copies to run from huge pages.
pub(super) fn find_original(
    mmap: &Mmap,
    image: &Image,
    offset: u64,
    search: &Search,
) -> Option<Correction> {
    let binary = (image.kind == ImageKind::File).then(|| image.binary(search).ok())??;
    let pages = mmap.length / PAGE_SIZE;
    let end = offset.checked_add(mmap.length).filter(|_| pages > 0)?;
    if !binary.has_code_in(offset..offset + PAGE_SIZE) || !binary.has_code_in(end - PAGE_SIZE..end)
    {
        return None;
    }
    let memory = open(mmap.pid)?;
    let is_same = |step: u64| {
        let distance = step * (pages - 1) / (COMPARED_PAGES - 1) * PAGE_SIZE;
        let original = binary.bytes_at(FileOffset(offset + distance), PAGE_SIZE as usize);
        let mut copy = vec![0; original.len()];
        memory.read_exact_at(&mut copy, mmap.start + distance).is_ok() && copy == original
    };
    (0..COMPARED_PAGES).all(is_same).then(|| Correction {
        path: image.path.as_os_str().as_bytes().into(),
        identity: image.mapped_as.clone(),
        file_offset: offset,
    })
}
