//! Writing a file so that a failure leaves the earlier one as it was.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;
use tempfile::NamedTempFile;

use crate::paths::{folder_of, refuse_planted};

/// The kernel's limit.
const MOST_LINKS: usize = 40;
const BUFFER_SIZE: usize = 128 << 10;

/// Gives `path` what `fill` writes. A new file gets `mode`, less the umask, and an earlier one
/// keeps its mode, its owner and its links.
pub fn replace(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    tison_capture::survive_file_size_limit();
    let Some(target) = follow_links(path)? else {
        // The shell has emptied the file behind /dev/stdout, or has been told not to.
        return write_to(&File::options().append(true).open(path)?, fill);
    };
    let Ok(earlier) = target.metadata() else {
        let draft = draft_beside(&target, mode)?;
        write_to(draft.as_file(), fill)?;
        draft.persist(&target)?;
        return Ok(());
    };
    if !earlier.is_file() {
        return write_to(&File::options().write(true).open(&target)?, fill);
    }
    let Some(draft) = stand_in_for(&target, &earlier) else {
        let mut draft =
            tempfile::tempfile_in(folder_of(&target)).or_else(|_| tempfile::tempfile())?;
        write_to(&draft, fill)?;
        return copy_into(&mut draft, &target);
    };
    write_to(draft.as_file(), fill)?;
    // A network file system tells of a full quota only now.
    draft.as_file().sync_data()?;
    match draft.persist(&target) {
        Ok(_) => Ok(()),
        // A file that is mounted on its own, as in a container, cannot be renamed over.
        Err(mut refused) => copy_into(refused.file.as_file_mut(), &target),
    }
}

/// Where symbolic links lead from `path`. `None` if that is to an open descriptor.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        refuse_planted(&path).map_err(io::Error::other)?;
        let Ok(next) = fs::read_link(&path) else { return Ok(Some(path)) };
        let folder = folder_of(&path).canonicalize()?;
        if folder.starts_with("/proc") {
            return Ok(None);
        }
        path = folder.join(next);
    }
    Err(Errno::LOOP.into())
}

fn write_to(file: &File, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut output = BufWriter::with_capacity(BUFFER_SIZE, file);
    fill(&mut output)?;
    output.flush()
}

fn draft_beside(target: &Path, mode: u32) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".tison-").permissions(Permissions::from_mode(mode));
    builder.tempfile_in(folder_of(target))
}

/// A new file that can take the place of the `earlier` one with nothing lost.
fn stand_in_for(target: &Path, earlier: &Metadata) -> Option<NamedTempFile> {
    // An empty file is often a script's temporary one, which that reads through its descriptor.
    if earlier.nlink() > 1 || earlier.len() == 0 {
        return None;
    }
    let draft = draft_beside(target, 0o600).ok()?;
    fchown(draft.as_file(), Some(earlier.uid()), Some(earlier.gid())).ok()?;
    draft.as_file().set_permissions(earlier.permissions()).ok()?;
    Some(draft)
}

/// The room is reserved first, so that a full disk is found before any byte has changed.
fn copy_into(draft: &mut File, target: &Path) -> io::Result<()> {
    let length = draft.metadata()?.len();
    let mut file = File::options().write(true).open(target)?;
    let reserved = fallocate(&file, FallocateFlags::KEEP_SIZE, 0, length);
    // Other errors come from file systems that cannot reserve room.
    if let Err(error @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) = reserved {
        return Err(error.into());
    }
    draft.rewind()?;
    io::copy(draft, &mut file)?;
    file.set_len(length)
}
