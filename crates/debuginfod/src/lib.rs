//! A [debuginfod](https://sourceware.org/elfutils/Debuginfod.html) client. It obeys the variables
//! of elfutils' client, and shares its cache.

mod cache;
mod settings;
mod transfer;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tison_binary::{Artifact, Binary, Server};

use crate::cache::{Cache, Entry};
use crate::settings::Address;
pub use crate::settings::{BadVariable, Settings};
use crate::transfer::Failure;

/// What a URL's path cannot hold as it is.
const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

/// What a [`Client`] tells its user. Several requests can be under way at once.
#[derive(Debug)]
pub enum Event<'a> {
    /// A request has started, or has got further.
    Progress {
        /// What is asked for, such as `debuginfo of libc.so.6`.
        subject: &'a str,
        /// The bytes so far.
        received: u64,
        /// The whole size, if the server has told.
        size: Option<u64>,
    },
    /// A request is over.
    Ended {
        /// As in its progress.
        subject: &'a str,
    },
    /// A file was not fetched, for another reason than that no server has it.
    Warning(String),
}

/// Fetches files by build-id.
pub struct Client {
    settings: Settings,
    cache: Cache,
    agent: ureq::Agent,
    /// For each server, whether it has failed. Each further request would wait for it again.
    is_down: Vec<AtomicBool>,
    tell: Box<dyn Fn(Event) + Send + Sync>,
}

impl Client {
    /// Touches neither the network nor the cache until a file is asked for.
    pub fn new(settings: Settings, tell: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self {
            cache: Cache::new(settings.cache.clone()),
            agent: transfer::agent(&settings),
            is_down: settings.servers.iter().map(|_| AtomicBool::new(false)).collect(),
            settings,
            tell: Box::new(tell),
        }
    }

    /// Each server, and whether it answers within a few seconds. The cache is not touched.
    pub fn try_servers(&self) -> Vec<(String, Result<(), String>)> {
        const PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);
        let timeout = Some(self.settings.timeout.map_or(PATIENCE, |time| time.min(PATIENCE)));
        let longest_time = Some(2 * PATIENCE);
        let settings = Settings { timeout, longest_time, ..self.settings.clone() };
        let ask = |server: &Address| {
            let route = format!("{}/debuginfo", "0".repeat(40));
            let copied =
                transfer::copy(&self.agent, &settings, server, &route, &mut io::sink(), |_, _| {});
            let answer = match copied {
                Err(Failure::NotFound) => Ok(()),
                Ok(()) => Err("it has a file for any build-id, so it is no debuginfod".into()),
                Err(Failure::Silent(time)) => {
                    Err(format!("it was silent for {} s", time.as_secs()))
                }
                Err(failure) => Err(failure.to_string()),
            };
            (without_password(&server.url).to_owned(), answer)
        };
        settings.servers.iter().map(ask).collect()
    }

    fn download(&self, request: &Request, place: &Path) -> io::Result<bool> {
        let Request { route, subject, .. } = request;
        let mut is_absent = true;
        for (server, is_down) in self.settings.servers.iter().zip(&self.is_down) {
            if is_down.load(Ordering::Relaxed) {
                is_absent = false;
                continue;
            }
            let mut file = cache::temporary_beside(place)?;
            let progress =
                |received, size| (self.tell)(Event::Progress { subject, received, size });
            let copied =
                transfer::copy(&self.agent, &self.settings, server, route, &mut file, progress);
            (self.tell)(Event::Ended { subject });
            let trouble = match copied {
                Ok(()) if request.accepts(file.path()) => {
                    file.persist(place)?;
                    return Ok(true);
                }
                Ok(()) => "it sent a file with another build-id".into(),
                Err(Failure::NotFound) => continue,
                Err(Failure::Write(error)) => return Err(error),
                Err(
                    failure
                    @ (Failure::Silent(_) | Failure::Unreachable(_) | Failure::Unverifiable),
                ) => {
                    if is_down.swap(true, Ordering::Relaxed) {
                        is_absent = false;
                        continue;
                    }
                    format!("{failure}; it is not asked again")
                }
                Err(failure) => failure.to_string(),
            };
            is_absent = false;
            let server = without_password(&server.url);
            (self.tell)(Event::Warning(format!("no {subject} from {server}: {trouble}")));
        }
        if is_absent {
            cache::note_absence(place)?;
        }
        Ok(false)
    }
}

impl Server for Client {
    fn fetch(&self, build_id: &[u8], artifact: Artifact, module: &Path) -> Option<PathBuf> {
        let request = Request::new(build_id, artifact, module)?;
        let place = self.cache.place(build_id, artifact);
        match self.cache.look_up(&place) {
            Entry::Present if request.accepts(&place) => return Some(place),
            Entry::KnownAbsent => return None,
            _ => {}
        }
        let found = self.download(&request, &place).unwrap_or_else(|error| {
            (self.tell)(Event::Warning(format!(
                "no {}: cannot write to {}: {error}; set DEBUGINFOD_CACHE_PATH to another folder",
                request.subject,
                self.settings.cache.display()
            )));
            false
        });
        found.then_some(place)
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Client").finish_non_exhaustive()
    }
}

struct Request<'a> {
    /// What follows `/buildid/` in the URL.
    route: String,
    subject: String,
    /// The build-id that the answer must have. A source file has none.
    build_id: Option<&'a [u8]>,
}

impl<'a> Request<'a> {
    fn new(build_id: &'a [u8], artifact: Artifact, module: &Path) -> Option<Self> {
        let id = hex::encode(Some(build_id).filter(|id| !id.is_empty())?);
        let kind = cache::kind(artifact);
        let module = module.file_name().unwrap_or_default().to_string_lossy();
        Some(match artifact {
            Artifact::Source(path) if !path.starts_with('/') => return None,
            Artifact::Source(path) => Self {
                route: format!("{id}/{kind}{}", utf8_percent_encode(path, RESERVED)),
                subject: format!("{kind} {path}"),
                build_id: None,
            },
            _ => Self {
                route: format!("{id}/{kind}"),
                subject: format!("{kind} of {module}"),
                build_id: Some(build_id),
            },
        })
    }

    fn accepts(&self, path: &Path) -> bool {
        let has = |id| Binary::open(path, path).is_some_and(|(binary, _)| binary.has_build_id(id));
        self.build_id.is_none_or(has)
    }
}

fn without_password(url: &str) -> &str {
    url.rsplit_once('@').map_or(url, |(_, host)| host)
}
