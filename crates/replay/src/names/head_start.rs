//! Reading debug files on an idle core while the recording goes on, so that it ends sooner.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Sender, unbounded};
use foldhash::HashMap;

use super::source::{Environment, Source};
use super::{Lookup, Namer};
use crate::decode::Site;
use crate::image::ImageKind;
use crate::inference::lock;

const LOOK_FOR_A_CORE: Duration = Duration::from_millis(15);

/// The handle of the thread that names early.
#[derive(Clone)]
pub(crate) struct HeadStart {
    requests: Sender<Vec<Site>>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// By the key of the image. Each has its own lock, so a slow module holds up no other.
    sources: Mutex<HashMap<u32, Arc<Mutex<Source>>>>,
    is_over: AtomicBool,
    /// Where the kernel shows the thread's CPU time.
    schedstat: OnceLock<Option<File>>,
}

impl HeadStart {
    /// The names have the detail that `namer` would give them.
    pub fn new(namer: Namer) -> Self {
        let (requests, inbox) = unbounded::<Vec<Site>>();
        let shared = Arc::new(Shared::default());
        let (own, environment) = (Arc::clone(&shared), namer.environment);
        // Without a thread, all is left to the end.
        let _ = thread::Builder::new().spawn(move || {
            own.schedstat.get_or_init(|| File::open("/proc/thread-self/schedstat").ok());
            let cores = thread::available_parallelism().map_or(1, usize::from);
            for sites in inbox {
                while !own.is_over() && runnable_tasks().is_none_or(|tasks| tasks > cores) {
                    thread::sleep(LOOK_FOR_A_CORE);
                }
                sites.iter().for_each(|site| own.name(site, &environment));
            }
        });
        Self { requests, shared }
    }

    pub fn request(&self, sites: Vec<Site>) {
        if !sites.is_empty() {
            let _ = self.requests.send(sites);
        }
    }

    /// Lets the thread finish the name that it is at, and no more.
    pub fn stop(&self) {
        self.shared.is_over.store(true, Ordering::Relaxed);
    }

    pub fn cpu_time(&self) -> Option<Duration> {
        let mut text = [0; 64];
        let length = self.shared.schedstat.get()?.as_ref()?.read_at(&mut text, 0).ok()?;
        let nanoseconds = str::from_utf8(&text[..length]).ok()?.split(' ').next()?;
        nanoseconds.parse().ok().map(Duration::from_nanos)
    }

    /// Gives `source` the files that were opened for its module. It may wait for one to load.
    pub(super) fn hand_over(&self, source: &mut Source) {
        let early = lock(&self.shared.sources).remove(&source.image().key);
        if let Some(early) = early {
            source.take_files(&mut lock(&early));
        }
    }
}

impl Shared {
    fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    fn name(&self, site: &Site, environment: &Environment) {
        let &Site::Code { image: Some(ref image), offset, is_return, load_time, .. } = site else {
            return;
        };
        // The names of generated code and of kernel modules can still change.
        if self.is_over() || !matches!(image.kind, ImageKind::File | ImageKind::Kernel { .. }) {
            return;
        }
        let open = || Arc::new(Mutex::new(Source::new(Arc::clone(image), environment)));
        let source = Arc::clone(lock(&self.sources).entry(image.key).or_insert_with(open));
        lock(&source).name(offset, Lookup { is_return, load_time }, environment);
    }
}

/// On the whole machine, with the thread that asks.
fn runnable_tasks() -> Option<usize> {
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    load.split(' ').nth(3)?.split('/').next()?.parse().ok()
}
