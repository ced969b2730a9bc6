//! Lets the kernel's copy of a stack pass pages that the program never touched.
//!
//! The copy stops at such a page, as under a large local array. Reading the page from outside maps
//! the shared page of zeros there, and later copies go through. Nothing that is read is used.

use foldhash::HashSet;
use tison_format::{Header, RawRecord, kind};

use crate::machine::Machine;
use crate::unwind::StackUnwinder;

/// The smallest page size of any machine.
const PAGE_SIZE: usize = 4096;

/// Reads one byte at each address in the process of a thread.
pub type TouchPages = fn(tid: i32, addresses: &[u64]) -> std::io::Result<usize>;

pub(crate) struct Prefaulter<'a> {
    pub header: &'a Header,
    pub unwinder: StackUnwinder<'a>,
    pub touch: TouchPages,
}

impl Prefaulter<'_> {
    /// Looks at the newest sample of each thread in a batch.
    pub fn see(&mut self, records: &[RawRecord], machine: &Machine) {
        let mut seen = HashSet::default();
        for record in records.iter().rev().filter(|record| record.kind == kind::SAMPLE) {
            let Some(event) = self.header.event_of(record) else { continue };
            let Ok(sample) = self.header.sample(record, event) else { continue };
            if !seen.insert(sample.tid) {
                continue;
            }
            let Some(space) = machine.space_of(sample.pid) else { continue };
            let copy_size = self.header.events()[event].attr.sample_stack_user;
            if let Some(gap) = self.unwinder.untouched_gap(&sample, copy_size, space) {
                let mut pages: Vec<u64> = gap.clone().step_by(PAGE_SIZE).collect();
                pages.push(*gap.end());
                // If that is refused, the stacks stay truncated, and are counted as such.
                let _ = (self.touch)(sample.tid, &pages);
            }
        }
    }
}
