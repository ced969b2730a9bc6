//! The cache, laid out as elfutils does: a folder for each build-id, in which an empty file
//! stands for one that no server has.

use std::fs::{self, File, FileTimes};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::{Duration, SystemTime};

use tempfile::NamedTempFile;
use tison_binary::Artifact;

/// The control files, each with the seconds that hold when it is not there.
const MISS: (&str, u64) = ("cache_miss_s", 600);
const CLEAN_INTERVAL: (&str, u64) = ("cache_clean_interval_s", 24 * 3600);
const UNUSED_AGE: (&str, u64) = ("max_unused_age_s", 7 * 24 * 3600);
const LONGEST_NAME: usize = 255;

pub(crate) struct Cache {
    root: PathBuf,
    cleaned: Once,
}

pub(crate) enum Entry {
    Present,
    KnownAbsent,
    Unknown,
}

/// The word for it in URLs and in the cache.
pub(crate) fn kind(artifact: Artifact) -> &'static str {
    match artifact {
        Artifact::DebugFile => "debuginfo",
        Artifact::Executable => "executable",
        Artifact::Source(_) => "source",
    }
}

impl Cache {
    pub fn new(root: PathBuf) -> Self {
        Self { root, cleaned: Once::new() }
    }

    pub fn place(&self, build_id: &[u8], artifact: Artifact) -> PathBuf {
        let mut name = kind(artifact).to_owned();
        if let Artifact::Source(path) = artifact {
            name += &path.replace('#', "#_").replace('/', "##");
            if name.len() > LONGEST_NAME {
                let tail = &name[name.ceil_char_boundary(name.len() - LONGEST_NAME / 2)..];
                name = format!("source-{:08x}-{tail}", crc32fast::hash(path.as_bytes()));
            }
        }
        self.root.join(hex::encode(build_id)).join(name)
    }

    pub fn look_up(&self, place: &Path) -> Entry {
        // A cache that cannot be cleaned still serves.
        self.cleaned.call_once(|| drop(self.clean()));
        match place.metadata() {
            Ok(about) if about.len() > 0 => {
                // Cleaning goes by this time, which many mounts do not keep by themselves.
                let used = FileTimes::new().set_accessed(SystemTime::now());
                let _ = File::open(place).and_then(|file| file.set_times(used));
                Entry::Present
            }
            Ok(about) if age(about.modified()) < self.control(MISS) => Entry::KnownAbsent,
            _ => Entry::Unknown,
        }
    }

    fn control(&self, (name, default): (&str, u64)) -> Duration {
        let text = fs::read_to_string(self.root.join(name)).unwrap_or_default();
        Duration::from_secs(text.trim().parse().unwrap_or(default))
    }

    /// Removes what has long been unused. The interval's own file tells when that was last done.
    fn clean(&self) -> io::Result<()> {
        let stamp = self.root.join(CLEAN_INTERVAL.0);
        let Ok(about) = stamp.metadata() else {
            return fs::write(stamp, CLEAN_INTERVAL.1.to_string());
        };
        if age(about.modified()) < self.control(CLEAN_INTERVAL) {
            return Ok(());
        }
        File::open(stamp)?.set_modified(SystemTime::now())?;
        let limit = self.control(UNUSED_AGE);
        for folder in fs::read_dir(&self.root)?.flatten() {
            let is_build_id = hex::decode(folder.file_name().as_encoded_bytes()).is_ok();
            if !is_build_id || !folder.file_type()?.is_dir() {
                continue;
            }
            for file in fs::read_dir(folder.path())?.flatten() {
                let name = file.file_name().to_string_lossy().into_owned();
                let is_ours =
                    ["debuginfo", "executable", "source"].iter().any(|it| name.starts_with(it));
                if is_ours && age(file.metadata()?.accessed()) >= limit {
                    fs::remove_file(file.path())?;
                }
            }
            // This fails unless it is empty.
            let _ = fs::remove_dir(folder.path());
        }
        Ok(())
    }
}

fn age(time: io::Result<SystemTime>) -> Duration {
    time.ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

/// A file to be renamed to `place`, so that no reader sees half of it.
pub(crate) fn temporary_beside(place: &Path) -> io::Result<NamedTempFile> {
    let folder = place.parent().unwrap_or(place);
    fs::create_dir_all(folder)?;
    // The prefix lets cleaning remove what an interrupted download leaves.
    NamedTempFile::with_prefix_in("debuginfo.", folder)
}

pub(crate) fn note_absence(place: &Path) -> io::Result<()> {
    temporary_beside(place)?.persist(place)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cleaning_removes_only_downloads_that_have_long_been_unused() {
        let root = tempfile::tempdir().unwrap();
        let long_ago = FileTimes::new().set_accessed(SystemTime::UNIX_EPOCH);
        let files = ["ab/debuginfo", "ab/notes", "mine/debuginfo", "ab/executable"];
        let files = files.map(|name| root.path().join(name));
        for file in &files {
            temporary_beside(file).unwrap().persist(file).unwrap().set_times(long_ago).unwrap();
        }
        File::open(&files[3]).unwrap().set_times(long_ago.set_accessed(SystemTime::now())).unwrap();
        fs::write(root.path().join(CLEAN_INTERVAL.0), "0\n").unwrap();
        Cache::new(root.path().into()).clean().unwrap();
        assert_eq!(files.map(|file| file.exists()), [false, true, true, true]);
    }

    #[test]
    fn a_source_path_becomes_one_name_inside_its_folder() {
        let cache = Cache::new("/cache".into());
        let place = |path| cache.place(&[0xab], Artifact::Source(path));
        assert_eq!(place("/../a#b/c.c"), Path::new("/cache/ab/source##..##a#_b##c.c"));
        let long = "/é".repeat(200);
        assert!(place(&long).file_name().unwrap().len() <= LONGEST_NAME);
    }
}
