//! From a location to its function's code. A profile holds only handles to where code is kept.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::sync::Arc;

use crate::{Body, FunctionId, ModuleId, NoCode};

/// One contiguous piece of a function. A function has several if static functions share its name,
/// if the compiler cloned or split it, or if ranks ran different builds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Piece {
    /// The module that holds the code.
    pub module: ModuleId,
    /// The function whose symbol covers it.
    pub function: FunctionId,
    /// The [`Location::offset`](crate::Location::offset) of its first byte.
    pub start: u64,
}

/// Something that has the code of one module: a part of a recording, or files on this machine.
pub trait CodeStore: Debug + Send + Sync {
    /// The code of the function that starts at the offset `start`, and is called `name`.
    fn body(&self, start: u64, name: &str) -> Result<Body, NoCode>;

    /// The starts of all that it has, if it is part of a recording.
    fn stored_starts(&self) -> Option<&[u64]>;
}

/// The stores of each module.
#[derive(Clone, Debug, Default)]
pub struct CodeStores(BTreeMap<ModuleId, Shelf>);

#[derive(Clone, Debug, Default)]
struct Shelf {
    stored: Vec<Arc<dyn CodeStore>>,
    starts: BTreeSet<u64>,
    local: Option<Arc<dyn CodeStore>>,
}

impl CodeStores {
    /// Keeps `store` if it adds anything: the ranks of a job mostly carry the same code.
    pub fn add(&mut self, module: ModuleId, store: Arc<dyn CodeStore>) {
        let shelf = self.0.entry(module).or_default();
        let known = shelf.starts.len();
        match store.stored_starts() {
            Some(starts) => shelf.starts.extend(starts),
            None => _ = shelf.local.get_or_insert_with(|| Arc::clone(&store)),
        }
        if shelf.starts.len() > known {
            shelf.stored.push(store);
        }
    }

    /// Those of a module, the recording's first.
    pub fn of(&self, module: ModuleId) -> impl Iterator<Item = &Arc<dyn CodeStore>> {
        self.0.get(&module).into_iter().flat_map(|shelf| shelf.stored.iter().chain(&shelf.local))
    }
}
