//! The build-ids of files that running processes have mapped.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use object::elf::{ELF_NOTE_GNU, FileHeader32, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache};
use tison_format::{FileIdentity, Mmap};

/// What a record has room for.
const LONGEST_ID: usize = 20;

/// Each file is read once, however many processes have it.
#[derive(Default)]
pub(crate) struct BuildIds(HashMap<FileIdentity, Vec<u8>>);

impl BuildIds {
    /// Puts the build-id in place of the inode, if the file that `thread` mapped can be read.
    pub fn identify(&mut self, thread: i32, mmap: &mut Mmap) {
        let FileIdentity::Inode { inode: inode @ 1.., .. } = mmap.identity else { return };
        if !self.0.contains_key(&mmap.identity) {
            let Some(id) = open(thread, mmap, inode).and_then(read) else { return };
            self.0.insert(mmap.identity.clone(), id);
        }
        mmap.identity = FileIdentity::BuildId(self.0[&mmap.identity].clone());
    }
}

/// The path may lie in another mount namespace, or lead to a newer file by now. The mapping itself
/// can be opened only with privileges, but the program always can.
fn open(thread: i32, mmap: &Mmap, inode: u64) -> Option<File> {
    let in_root = [format!("/proc/{thread}/root").as_bytes(), mmap.path].concat();
    let mapping =
        format!("/proc/{thread}/map_files/{:x}-{:x}", mmap.start, mmap.start + mmap.length);
    let paths: [PathBuf; 3] =
        [mapping.into(), OsStr::from_bytes(&in_root).into(), format!("/proc/{thread}/exe").into()];
    let is_mapped =
        |path: &&PathBuf| fs::metadata(path).is_ok_and(|it| it.is_file() && it.ino() == inode);
    paths.iter().filter(is_mapped).find_map(|path| File::open(path).ok())
}

fn read(file: File) -> Option<Vec<u8>> {
    let file = ReadCache::new(file);
    let id = find::<FileHeader64<_>>(&file).or_else(|| find::<FileHeader32<_>>(&file))?;
    (1..=LONGEST_ID).contains(&id.len()).then(|| id.to_vec())
}

fn find<Elf: FileHeader<Endian = Endianness>>(file: &ReadCache<File>) -> Option<&[u8]> {
    let header = Elf::parse(file).ok()?;
    let order = header.endian().ok()?;
    let segments = header.program_headers(order, file).ok()?.iter();
    let mut notes = segments.filter_map(|segment| segment.notes(order, file).ok()?).flatten();
    notes.find_map(|note| {
        let note = note.ok()?;
        (note.name() == ELF_NOTE_GNU && note.n_type(order) == NT_GNU_BUILD_ID).then(|| note.desc())
    })
}
