//! Reading debug files on an idle core while the recording goes on, so that it ends sooner.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Sender, unbounded};
use foldhash::HashMap;
use rustix::fs::{Access, access};
use rustix::io::Errno;

use super::source::{Environment, Source};
use super::{Lookup, Symbolizer};
use crate::image::{Image, ImageKind};
use crate::location::RawLocation;
use crate::lock::lock;

const LOOK_FOR_A_CORE: Duration = Duration::from_millis(15);

/// The handle of the thread that names early.
#[derive(Clone)]
pub struct SymbolPrefetcher {
    requests: Sender<Vec<RawLocation>>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// By the key of the image. Each has its own lock, so a slow module holds up no other.
    sources: Mutex<HashMap<u32, Arc<Mutex<Source>>>>,
    is_over: AtomicBool,
}

impl SymbolPrefetcher {
    /// The names have the detail that `symbolizer` would give them.
    pub fn new(symbolizer: Symbolizer) -> Self {
        let (requests, inbox) = unbounded::<Vec<RawLocation>>();
        let shared = Arc::new(Shared::default());
        let own = Arc::clone(&shared);
        let environment = symbolizer.environment;
        // Without a thread, all is left to the end.
        let _ = thread::Builder::new().spawn(move || {
            let cores = thread::available_parallelism().map_or(1, usize::from);
            for raw_locations in inbox {
                for run in raw_locations.chunk_by(|a, b| key_of(a) == key_of(b)) {
                    if !run[0].image().is_some_and(|image| is_settled(image)) {
                        continue;
                    }
                    while !own.is_over() && runnable_tasks().is_none_or(|tasks| tasks > cores) {
                        thread::sleep(LOOK_FOR_A_CORE);
                    }
                    run.iter().for_each(|raw_location| own.name(raw_location, &environment));
                }
            }
        });
        Self { requests, shared }
    }

    /// Queues `raw_locations`.
    pub fn request(&self, mut raw_locations: Vec<RawLocation>) {
        raw_locations.sort_by_key(key_of);
        if !raw_locations.is_empty() {
            let _ = self.requests.send(raw_locations);
        }
    }

    /// Lets the thread finish the name that it is at, and no more.
    pub fn stop(&self) {
        self.shared.is_over.store(true, Ordering::Relaxed);
    }

    /// Gives `source` the files that were opened for its module. It may wait for one to load.
    pub(super) fn hand_over(&self, source: &mut Source) {
        let early = lock(&self.shared.sources).remove(&source.image().key);
        if let Some(early) = early.filter(|_| !source.image().was_rewritten()) {
            source.take_files(&mut lock(&early));
        }
    }
}

impl Shared {
    fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    fn name(&self, raw_location: &RawLocation, environment: &Environment) {
        let &RawLocation::Code { image: Some(ref image), offset, is_return, load_time, .. } =
            raw_location
        else {
            return;
        };
        if self.is_over() {
            return;
        }
        let open = || Arc::new(Mutex::new(Source::new(Arc::clone(image), environment)));
        let source = Arc::clone(lock(&self.sources).entry(image.key).or_insert_with(open));
        lock(&source).name(offset, Lookup { is_return, load_time }, environment);
    }
}

fn key_of(raw_location: &RawLocation) -> Option<u32> {
    raw_location.image().map(|image| image.key)
}

/// Whether its names stay as they are, unlike those of generated code and kernel modules. A mapped
/// file must not be cut short while it is read, and installers replace files and never do that.
fn is_settled(image: &Image) -> bool {
    let path = image.file_path();
    match image.kind {
        ImageKind::Kernel { .. } => true,
        ImageKind::File => path.starts_with("/usr") || is_read_only(path),
        _ => false,
    }
}

fn is_read_only(path: &Path) -> bool {
    matches!(access(path, Access::WRITE_OK), Err(Errno::ACCESS | Errno::ROFS))
}

/// On the whole machine, with the thread that asks.
fn runnable_tasks() -> Option<usize> {
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    load.split(' ').nth(3)?.split('/').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use tison_format::{CpuMode, FileIdentity, Header, Mmap};
    use tison_profile::Privilege;

    use super::*;
    use crate::image::Images;
    use crate::options::Options;

    /// Whether a program's entry has a function, once its file is emptied after `before_the_end`.
    fn is_named_at_the_end(before_the_end: fn(&SymbolPrefetcher, &dyn Fn())) -> bool {
        let program = tempfile::NamedTempFile::new().unwrap();
        let bytes = fs::read("/bin/sh").unwrap();
        fs::write(&program, &bytes).unwrap();
        let mmap = Mmap {
            mode: CpuMode::User,
            pid: 1,
            tid: 1,
            start: 0,
            length: bytes.len() as u64,
            file_offset: 0,
            identity: FileIdentity::None,
            protection: 5,
            flags: 0,
            path: program.path().as_os_str().as_encoded_bytes(),
        };
        let header = Header::default();
        let raw_location = RawLocation::Code {
            image: Some(Images::new(&header).user(&mmap, 0)),
            offset: u64::from_le_bytes(bytes[24..32].try_into().unwrap()),
            privilege: Privilege::User,
            is_return: false,
            load_time: 0,
        };
        assert!(!is_settled(raw_location.image().unwrap()), "the command could write over it");
        let new_symbolizer = || Symbolizer::live(&header, &Options::live(true));
        let early = SymbolPrefetcher::new(new_symbolizer());
        let mut symbolizer = new_symbolizer();
        before_the_end(&early, &|| early.shared.name(&raw_location, &symbolizer.environment));
        fs::write(&program, "").unwrap();

        symbolizer.prefetcher = Some(early);
        let location = symbolizer.locate([&raw_location])[0];
        symbolizer.name_new_locations();
        !symbolizer.code().locations[location].frames.is_empty()
    }

    #[test]
    fn prefetched_symbols_reach_the_end_unless_it_was_stopped() {
        assert!(is_named_at_the_end(|_, prefetch| prefetch()));
        assert!(!is_named_at_the_end(|early, prefetch| {
            early.stop();
            prefetch();
        }));
    }
}
