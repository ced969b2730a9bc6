//! Symbolizing on a thread of its own, while sampling and the screen go on.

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
use super::{Lookup, Name, Symbolizer};
use crate::image::Image;
use crate::location::RawLocation;
use crate::lock::lock;
use crate::options::Options;

/// How often unused modules are closed, and generated code, which changes, is named again.
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);
/// Stands for the function of a location whose name is on its way.
pub const AWAITED: &str = "[loading names]";

/// A location of a live profile, and its name once that is known.
pub struct LiveLocation {
    /// Where it is.
    pub raw: RawLocation,
    name: Mutex<Option<Name>>,
}

impl LiveLocation {
    /// One without a name.
    pub fn new(raw: RawLocation) -> Arc<Self> {
        Arc::new(Self { raw, name: Mutex::default() })
    }

    fn image(&self) -> Option<&Arc<Image>> {
        self.raw.image()
    }

    fn is_awaited(&self) -> bool {
        self.image().is_some() && lock(&self.name).is_none()
    }

    fn look_up(&self, source: &mut Source, environment: &Environment) -> Name {
        let RawLocation::Code { offset, is_return, .. } = self.raw else { return Name::default() };
        // A location stands for all samples at its address, whenever they were taken.
        source.name(offset, Lookup { is_return, load_time: ANY_TIME }, environment)
    }
}

/// The handle of the naming thread, which ends with it.
pub struct BackgroundSymbolizer {
    header: Arc<Header>,
    requests: Sender<Vec<Arc<LiveLocation>>>,
    backlog: Arc<AtomicUsize>,
    /// Looks up symbols alone while a debug file holds up the naming thread.
    stand_in: Option<JoinHandle<()>>,
    /// By image, the last snapshot's way to its code, which may have loaded a debug file.
    stores: HashMap<u32, Arc<dyn CodeStore>>,
}

impl BackgroundSymbolizer {
    /// Starts the thread.
    pub fn start(header: Arc<Header>, options: &Options) -> Self {
        let (requests, inbox) = unbounded::<Vec<Arc<LiveLocation>>>();
        let backlog = Arc::new(AtomicUsize::new(0));
        let mut modules = Modules::new(&header, options);
        let left = Arc::clone(&backlog);
        thread::spawn(move || {
            let mut review_at = Instant::now() + REVIEW_INTERVAL;
            loop {
                match inbox.recv_deadline(review_at) {
                    Ok(locations) => {
                        locations
                            .iter()
                            .for_each(|location| *lock(&location.name) = modules.name(location));
                        left.fetch_sub(locations.len(), Ordering::Release);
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

    /// Queues `locations` for their names.
    pub fn request(&self, locations: Vec<Arc<LiveLocation>>) {
        if !locations.is_empty() {
            self.backlog.fetch_add(locations.len(), Ordering::Relaxed);
            // The thread ends only with us.
            let _ = self.requests.send(locations);
        }
    }

    /// Whether some are still queued.
    pub fn is_busy(&self) -> bool {
        self.backlog.load(Ordering::Acquire) > 0
    }

    /// Has the symbols of those `locations` looked up that still wait for their names.
    pub fn hasten<'a>(&mut self, locations: impl Iterator<Item = &'a Arc<LiveLocation>>) {
        if !self.is_busy() || self.stand_in.as_ref().is_some_and(|thread| !thread.is_finished()) {
            return;
        }
        let awaited: Vec<_> = locations.filter(|location| location.is_awaited()).cloned().collect();
        let mut modules =
            Modules::new(&self.header, &Options { symbols: true, ..Options::default() });
        self.stand_in = Some(thread::spawn(move || {
            for location in awaited.iter().filter(|location| location.is_awaited()) {
                let symbol = modules.name(location);
                let mut name = lock(&location.name);
                *name = name.take().or(symbol);
            }
        }));
    }

    /// The code of `locations`, which are distinct, with the names known so far. Each has its
    /// index as its id.
    pub fn code(&mut self, locations: &[Arc<LiveLocation>]) -> Code {
        let mut symbolizer = Symbolizer::live(&self.header, &Options::default());
        symbolizer.locate(locations.iter().map(|location| &location.raw));
        let awaited = Name::symbol(AWAITED.into(), 0);
        for (id, location) in
            (0..).map(LocationId).zip(locations).filter(|(_, it)| it.image().is_some())
        {
            let name = match location.image().is_some_and(|image| image.was_rewritten()) {
                true => Some(Name::missing(Unnamed::FileChanged)),
                false => lock(&location.name).clone(),
            };
            symbolizer.assign(id, name.unwrap_or_else(|| awaited.clone()));
        }
        let fresh = std::mem::take(&mut symbolizer.code.stores);
        let mut earlier = std::mem::take(&mut self.stores);
        for known in &symbolizer.modules {
            let image = known.source.image();
            let kept = earlier.remove(&image.key).filter(|_| image.jit.is_none());
            if let Some(store) = kept.or_else(|| fresh.of(known.id).last().cloned()) {
                symbolizer.code.stores.add(known.id, Arc::clone(&store));
                self.stores.insert(image.key, store);
            }
        }
        symbolizer.code
    }
}

/// The open files of each module, by the key of its image, and the locations named from them.
struct Modules {
    environment: Environment,
    open: HashMap<u32, (Source, Vec<Weak<LiveLocation>>)>,
}

impl Modules {
    fn new(header: &Header, options: &Options) -> Self {
        Self {
            environment: Symbolizer::live(header, options).environment,
            open: HashMap::default(),
        }
    }

    fn name(&mut self, location: &Arc<LiveLocation>) -> Option<Name> {
        let image = location.image()?;
        let environment = &self.environment;
        let open = || (Source::new(Arc::clone(image), environment), Vec::new());
        let (source, locations) = self.open.entry(image.key).or_insert_with(open);
        locations.push(Arc::downgrade(location));
        Some(location.look_up(source, environment))
    }

    fn review(&mut self) {
        self.open.retain(|_, (source, locations)| {
            locations.retain(|location| location.strong_count() > 0);
            if source.image().jit.is_some() {
                *source = Source::new(Arc::clone(source.image()), &self.environment);
                for location in locations.iter().filter_map(Weak::upgrade) {
                    let name = location.look_up(source, &self.environment);
                    // A process that has gone may have taken its files along.
                    if !name.frames.is_empty() {
                        *lock(&location.name) = Some(name);
                    }
                }
            }
            !locations.is_empty()
        });
    }
}
