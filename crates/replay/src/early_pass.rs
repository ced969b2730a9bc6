//! What cannot wait for a live recording's records to be put in order.

use tison_binary::Search;
use tison_format::{Header, RawRecord, Record, kind};
use tison_symbolize::Images;

use crate::command_lines::CommandLineReader;
use crate::machine::Machine;
use crate::prefault::Prefaulter;

/// Sees each batch as it arrives. It opens files while they are still the ones that were mapped,
/// reads command lines, and touches the pages that cut stacks short.
pub(crate) struct EarlyPass<'a> {
    header: &'a Header,
    search: &'a Search,
    /// Ahead of the sequencer's, and in order only within each batch.
    machine: Machine,
    prefaulter: Option<Prefaulter<'a>>,
    pub command_lines: CommandLineReader,
}

impl<'a> EarlyPass<'a> {
    pub fn new(header: &'a Header, search: &'a Search, prefaulter: Option<Prefaulter<'a>>) -> Self {
        Self {
            header,
            search,
            machine: Machine::new(header),
            prefaulter,
            command_lines: CommandLineReader::default(),
        }
    }

    pub fn see(&mut self, records: &[RawRecord], images: &mut Images) {
        let header = self.header;
        let mut changes: Vec<&RawRecord> =
            records.iter().filter(|record| record.kind != kind::SAMPLE).collect();
        let time_of =
            |record: &RawRecord| header.stamp(record, header.event_of(record)?).ok()?.time;
        changes.sort_by_cached_key(|record| time_of(record));
        for raw in changes {
            let Ok(record) = header.decode(raw) else { continue };
            self.command_lines.note(&record);
            if let (Some(image), Record::Mmap(mmap)) =
                (self.machine.apply(&record, images), &record)
            {
                images.witness(&image, mmap, time_of(raw).unwrap_or(0), self.search);
            }
        }

        if self.command_lines.is_waiting() {
            let samples = records.iter().filter(|record| record.kind == kind::SAMPLE);
            let thread_of = |raw| header.stamp(raw, header.event_of(raw)?).ok()?.thread;
            for (pid, _) in samples.filter_map(thread_of) {
                self.command_lines.note_sample(pid, self.machine.comm(pid));
            }
        }
        if let Some(prefaulter) = &mut self.prefaulter {
            prefaulter.see(records, &self.machine);
        }
    }
}
