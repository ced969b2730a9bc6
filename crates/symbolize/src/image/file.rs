//! Finding the very file that was mapped, though it was deleted or lies in another namespace.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::SystemTime;

use tison_binary::{Binary, Missing, Search};
use tison_format::{FileIdentity, Mmap};

use super::process::{below, root_of};
use super::{Image, embedded};

/// A process that has the file mapped, and where.
#[derive(Clone, Copy)]
pub(super) struct Mapper {
    pub pid: i32,
    pub start: u64,
    pub end: u64,
}

impl Mapper {
    pub fn of(mmap: &Mmap) -> Self {
        Self { pid: mmap.pid, start: mmap.start, end: mmap.start.saturating_add(mmap.length) }
    }

    pub fn is_running(self) -> bool {
        root_of(self.pid).exists()
    }

    /// The ways to the file through the process. Only root may follow `map_files`.
    fn places(self, image: &Image) -> impl Iterator<Item = PathBuf> {
        let Self { pid, start, end } = self;
        let path = image.file_path();
        let descriptors = std::iter::once_with(move || fs::read_dir(format!("/proc/{pid}/fd")));
        let descriptors = descriptors.flatten().flatten().flatten().map(|entry| entry.path());
        let links =
            [format!("/proc/{pid}/map_files/{start:x}-{end:x}"), format!("/proc/{pid}/exe")];
        let links = links.into_iter().map(PathBuf::from).chain(descriptors);
        let leads_there = move |link: &PathBuf| {
            link.read_link().is_ok_and(|target| super::without_deleted(&target) == path)
        };
        [below(&root_of(pid), path)].into_iter().chain(links.filter(leads_there))
    }
}

/// What changes when a file is written to.
pub(super) type Version = (u64, Option<SystemTime>);

fn version(file: &Metadata) -> Version {
    (file.len(), file.modified().ok())
}

/// Only the low half of the inode counts, and not the device: overlayfs and btrfs give `stat`
/// other values than those of the mmap record.
pub(super) fn has_inode(file: &Metadata, identity: &FileIdentity) -> bool {
    match *identity {
        FileIdentity::Inode { inode: inode @ 1.., .. } => file.ino() as u32 == inode as u32,
        _ => true,
    }
}

pub(super) fn places(image: &Image, mapper: Option<Mapper>) -> impl Iterator<Item = PathBuf> {
    let through_process = mapper.into_iter().flat_map(|mapper| mapper.places(image));
    [image.file_path().to_owned()].into_iter().chain(through_process)
}

/// The present version of a file that has no build-id.
pub(super) fn current_version(image: &Image, mapper: Mapper) -> Option<Version> {
    let mut files = places(image, Some(mapper)).filter_map(|place| place.metadata().ok());
    files.find(|file| has_inode(file, &image.mapped_as)).as_ref().map(version)
}

/// Without a build-id, a file must have the recorded inode and be no newer than `written_by`:
/// a rebuilt program often gets the inode that the old one has just freed.
pub(super) fn find(
    image: &Image,
    mapper: Option<Mapper>,
    written_by: Option<SystemTime>,
    search: &Search,
) -> Result<(Binary, Option<Version>), Missing> {
    let path = image.file_path();
    let (_, start) = embedded::split(&image.path);
    let by_search = || match start {
        1.. if image.build_id().is_none() => Err(Missing::NotFound),
        _ => search.find_binary(path, image.build_id()).map(|binary| (binary, None)),
    };
    if search.symfs.is_some() || !path.is_absolute() {
        return by_search();
    }
    let mut missing = Missing::NotFound;
    for place in places(image, mapper) {
        let Some((binary, file)) = Binary::open_at(&place, start, path) else { continue };
        let is_newer = written_by.zip(file.modified().ok()).is_some_and(|(by, time)| time > by);
        let is_right = match image.build_id() {
            Some(id) => binary.has_build_id(id),
            None => has_inode(&file, &image.mapped_as) && !is_newer,
        };
        if is_right {
            let mut binary = binary.with_search(search);
            if let Some(mapper) = mapper.filter(|_| place != path) {
                let inside = Search { roots: vec![root_of(mapper.pid)], ..search.clone() };
                binary = binary.with_debug_file(&inside);
            }
            return Ok((binary, Some(version(&file))));
        }
        missing = Missing::Changed;
    }
    if image.build_id().is_some() { by_search() } else { Err(missing) }
}
