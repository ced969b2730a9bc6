//! Choosing samples by their thread and their leaf.

use crate::{Code, LocationId, Profile, Row};

/// perf's `--comms`, `--pid`, `--tid`, `--dsos` and `--symbols`. An empty list accepts everything.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Thread names.
    pub comms: Vec<String>,
    /// Process ids.
    pub pids: Vec<i32>,
    /// Thread ids.
    pub tids: Vec<i32>,
    /// Modules, by short name or by path.
    pub modules: Vec<String>,
    /// Function names.
    pub symbols: Vec<String>,
}

impl Filter {
    /// Whether the samples of a thread pass.
    pub fn accepts_thread(&self, pid: i32, tid: i32, comm: &str) -> bool {
        allows(&self.pids, |&wanted| wanted == pid)
            && allows(&self.tids, |&wanted| wanted == tid)
            && allows(&self.comms, |wanted| wanted == comm)
    }

    /// Whether a location passes. A symbol may be one that was inlined there.
    pub fn accepts_location(&self, code: &Code, id: LocationId) -> bool {
        let location = &code.locations[id];
        let module = &code.modules[location.module];
        let names = || location.frames.iter().map(|frame| &code.functions[frame.function].name);
        allows(&self.modules, |wanted| *wanted == module.name || *wanted == module.path)
            && allows(&self.symbols, |wanted| names().any(|name| name == wanted))
    }

    /// Whether a row's thread and leaf both pass.
    pub fn accepts(&self, profile: &Profile, row: &Row) -> bool {
        let thread = &profile.threads[row.thread];
        self.accepts_thread(thread.pid, thread.tid, &thread.comm)
            && self.accepts_location(&profile.code, row.leaf)
    }
}

fn allows<T>(list: &[T], matches: impl Fn(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(matches)
}
