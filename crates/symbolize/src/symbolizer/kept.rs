//! Keeping debug files open from one file of a series to the next.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::Symbolizer;
use super::source::Source;
use crate::image::ImageKind;

/// The modules that the last file of a series had, with their symbols and lines already read.
#[derive(Clone, Default)]
pub struct KeptFiles(Arc<Mutex<HashMap<u32, Source>>>);

impl KeptFiles {
    fn replace(&self, sources: HashMap<u32, Source>) -> HashMap<u32, Source> {
        self.0.lock().map(|mut kept| std::mem::replace(&mut *kept, sources)).unwrap_or_default()
    }

    /// Gives `symbolizer` the files of the modules that it has located. The others are closed.
    pub fn lend_to(&self, symbolizer: &mut Symbolizer) {
        let mut kept = self.replace(HashMap::default());
        for known in &mut symbolizer.modules {
            if let Some(mut earlier) = kept.remove(&known.source.image().key)
                && !known.source.image().was_rewritten()
            {
                known.source.take_files(&mut earlier);
            }
        }
    }

    /// Takes the files of a `symbolizer` that is done. JIT symbols change, and are not kept.
    pub(crate) fn take_from(&self, symbolizer: &mut Symbolizer) {
        let sources = symbolizer.modules.drain(..).map(|known| known.source);
        let lasting = sources.filter(|source| {
            !matches!(source.image().kind, ImageKind::Jit { .. } | ImageKind::Anonymous)
        });
        self.replace(lasting.map(|source| (source.image().key, source)).collect());
    }
}
