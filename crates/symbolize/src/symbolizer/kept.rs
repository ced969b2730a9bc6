//! Debug files that were read before a symbolizer needs them: during the run, or for the last file.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::source::{Environment, Source};
use crate::image::{Image, ImageKind};
use crate::lock::lock;

/// Open modules, by the key of their image. Each has its own lock, so a slow one holds up no other.
#[derive(Clone, Default)]
pub struct KeptFiles(Arc<Mutex<HashMap<u32, Arc<Mutex<Source>>>>>);

impl KeptFiles {
    pub(super) fn open(&self, image: &Arc<Image>, environment: &Environment) -> Arc<Mutex<Source>> {
        let open = || Arc::new(Mutex::new(Source::new(Arc::clone(image), environment)));
        Arc::clone(lock(&self.0).entry(image.key).or_insert_with(open))
    }

    pub(super) fn close(&self, key: u32) {
        lock(&self.0).remove(&key);
    }

    /// Gives `source` the files that were opened for its module. It may wait for one to load.
    pub(super) fn lend_to(&self, source: &mut Source) {
        let kept = lock(&self.0).remove(&source.image.key);
        if let Some(kept) = kept.filter(|_| !source.image.was_rewritten()) {
            source.take_files(&mut lock(&kept));
        }
    }

    /// Keeps `sources`, and closes all others. JIT symbols change, and are not kept.
    pub(super) fn keep_only(&self, sources: impl Iterator<Item = Source>) {
        let lasting = sources.filter(|source| {
            !matches!(source.image.kind, ImageKind::Jit { .. } | ImageKind::Anonymous)
        });
        let kept = lasting.map(|source| (source.image.key, Arc::new(Mutex::new(source))));
        *lock(&self.0) = kept.collect();
    }
}
