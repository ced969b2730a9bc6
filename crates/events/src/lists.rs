//! Lists of events with their filters, as each `-e` and the `--filter`s after it give them.

use crate::{Catalog, Error, Group, set_filter};

/// Events and their filters, as text.
#[derive(Clone, Debug)]
pub struct EventList {
    /// Separated by commas.
    pub events: String,
    /// Each applies to all of those events.
    pub filters: Vec<String>,
}

impl Catalog {
    /// The groups of all `lists`, in order.
    pub fn parse_lists(&self, lists: &[EventList]) -> Result<Vec<Group>, Error> {
        let mut all = Vec::new();
        for list in lists {
            let mut groups = self.parse(&list.events)?;
            for filter in &list.filters {
                set_filter(&mut groups, filter)?;
            }
            all.extend(groups);
        }
        Ok(all)
    }
}
