//! Naming places on a thread of their own, while sampling and the screen go on.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{RecvTimeoutError, Sender, unbounded};
use foldhash::HashMap;
use tison_binary::jit::ANY_TIME;
use tison_format::Header;
use tison_profile::{Code, CodeStore, LocationId, Unnamed};

use super::source::{Environment, Source};
use super::{Lookup, Name, Namer};
use crate::image::Image;
use crate::lock::lock;
use crate::options::Options;
use crate::site::Site;

/// How often unused modules are closed, and generated code, which changes, is named again.
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);
/// Stands for the function of a place whose name is on its way.
pub const AWAITED: &str = "[loading names]";

/// A place in code, and its name once that is known.
pub struct Spot {
    /// Where it is.
    pub site: Site,
    name: Mutex<Option<Name>>,
}

impl Spot {
    /// One without a name.
    pub fn new(site: Site) -> Arc<Self> {
        Arc::new(Self { site, name: Mutex::default() })
    }

    fn image(&self) -> Option<&Arc<Image>> {
        self.site.image()
    }

    fn is_awaited(&self) -> bool {
        self.image().is_some() && lock(&self.name).is_none()
    }

    fn look_up(&self, source: &mut Source, environment: &Environment) -> Name {
        let Site::Code { offset, is_return, .. } = self.site else { return Name::default() };
        // A spot stands for all samples at its address, whenever they were taken.
        source.name(offset, Lookup { is_return, load_time: ANY_TIME }, environment)
    }
}

/// The handle of the naming thread, which ends with it.
pub struct BackgroundNamer {
    header: Arc<Header>,
    requests: Sender<Vec<Arc<Spot>>>,
    backlog: Arc<AtomicUsize>,
    /// Looks up symbols alone while a debug file holds up the naming thread.
    stand_in: Option<JoinHandle<()>>,
    /// By image, the last snapshot's way to its code, which may have loaded a debug file.
    stores: HashMap<u32, Arc<dyn CodeStore>>,
}

impl BackgroundNamer {
    /// Starts the thread.
    pub fn start(header: Arc<Header>, options: &Options) -> Self {
        let (requests, inbox) = unbounded::<Vec<Arc<Spot>>>();
        let backlog = Arc::new(AtomicUsize::new(0));
        let mut modules = Modules::new(&header, options);
        let left = Arc::clone(&backlog);
        thread::spawn(move || {
            let mut review_at = Instant::now() + REVIEW_INTERVAL;
            loop {
                match inbox.recv_deadline(review_at) {
                    Ok(spots) => {
                        spots.iter().for_each(|spot| *lock(&spot.name) = modules.name(spot));
                        left.fetch_sub(spots.len(), Ordering::Release);
                    }
                    Err(RecvTimeoutError::Disconnected) => return,
                    Err(RecvTimeoutError::Timeout) => {}
                }
                if Instant::now() >= review_at {
                    modules.review();
                    review_at = Instant::now() + REVIEW_INTERVAL;
                }
            }
        });
        Self { header, requests, backlog, stand_in: None, stores: HashMap::default() }
    }

    /// Queues `spots` for their names.
    pub fn request(&self, spots: Vec<Arc<Spot>>) {
        if !spots.is_empty() {
            self.backlog.fetch_add(spots.len(), Ordering::Relaxed);
            // The thread ends only with us.
            let _ = self.requests.send(spots);
        }
    }

    /// Whether some are still queued.
    pub fn is_busy(&self) -> bool {
        self.backlog.load(Ordering::Acquire) > 0
    }

    /// Has the symbols of those `spots` looked up that still wait for their names.
    pub fn hasten<'a>(&mut self, spots: impl Iterator<Item = &'a Arc<Spot>>) {
        if !self.is_busy() || self.stand_in.as_ref().is_some_and(|thread| !thread.is_finished()) {
            return;
        }
        let awaited: Vec<_> = spots.filter(|spot| spot.is_awaited()).cloned().collect();
        let mut modules =
            Modules::new(&self.header, &Options { symbols: true, ..Options::default() });
        self.stand_in = Some(thread::spawn(move || {
            for spot in awaited.iter().filter(|spot| spot.is_awaited()) {
                let symbol = modules.name(spot);
                let mut name = lock(&spot.name);
                *name = name.take().or(symbol);
            }
        }));
    }

    /// The code of `spots`, which are distinct, with the names known so far. Each has the location
    /// of its index.
    pub fn code(&mut self, spots: &[Arc<Spot>]) -> Code {
        let mut namer = Namer::live(&self.header, &Options::default());
        namer.locate(spots.iter().map(|spot| &spot.site));
        let awaited = Name::symbol(AWAITED.into(), 0);
        for (id, spot) in (0..).map(LocationId).zip(spots).filter(|(_, it)| it.image().is_some()) {
            let name = match spot.image().is_some_and(|image| image.was_rewritten()) {
                true => Some(Name::missing(Unnamed::FileChanged)),
                false => lock(&spot.name).clone(),
            };
            namer.assign(id, name.unwrap_or_else(|| awaited.clone()));
        }
        let fresh = std::mem::take(&mut namer.code.stores);
        let mut earlier = std::mem::take(&mut self.stores);
        for known in &namer.modules {
            let image = known.source.image();
            let kept = earlier.remove(&image.key).filter(|_| image.jit.is_none());
            if let Some(store) = kept.or_else(|| fresh.of(known.id).last().cloned()) {
                namer.code.stores.add(known.id, Arc::clone(&store));
                self.stores.insert(image.key, store);
            }
        }
        namer.code
    }
}

/// The open files of each module, by the key of its image, and the places named from them.
struct Modules {
    environment: Environment,
    open: HashMap<u32, (Source, Vec<Weak<Spot>>)>,
}

impl Modules {
    fn new(header: &Header, options: &Options) -> Self {
        Self { environment: Namer::live(header, options).environment, open: HashMap::default() }
    }

    fn name(&mut self, spot: &Arc<Spot>) -> Option<Name> {
        let image = spot.image()?;
        let environment = &self.environment;
        let open = || (Source::new(Arc::clone(image), environment), Vec::new());
        let (source, spots) = self.open.entry(image.key).or_insert_with(open);
        spots.push(Arc::downgrade(spot));
        Some(spot.look_up(source, environment))
    }

    fn review(&mut self) {
        self.open.retain(|_, (source, spots)| {
            spots.retain(|spot| spot.strong_count() > 0);
            if source.image().jit.is_some() {
                *source = Source::new(Arc::clone(source.image()), &self.environment);
                for spot in spots.iter().filter_map(Weak::upgrade) {
                    let name = spot.look_up(source, &self.environment);
                    // A process that has gone may have taken its files along.
                    if !name.frames.is_empty() {
                        *lock(&spot.name) = Some(name);
                    }
                }
            }
            !spots.is_empty()
        });
    }
}
