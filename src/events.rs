//! The flag that chooses event tables, for the commands that take events.

use std::path::PathBuf;

use tison_events::{Catalog, Settings};

#[derive(Clone, Debug, clap::Args)]
pub struct CatalogArgs {
    /// Load more events from tables in perf's JSON format (can be repeated)
    #[arg(long, value_name = "DIR")]
    events_dir: Vec<PathBuf>,
}

impl CatalogArgs {
    /// This machine's events. A bad table is reported when the catalog is first used.
    pub fn catalog(&self) -> Catalog {
        Catalog::new(Settings {
            events_dirs: self.events_dir.clone(),
            ..Settings::from_environment()
        })
    }
}
