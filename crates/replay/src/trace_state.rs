//! What a file that starts in the middle of a trace must repeat.

use std::collections::BTreeMap;

use bytes::Bytes;
use tison_format::{ByteOrder, Header, RawRecord, kind};

use crate::order::Queue;
use crate::synthesize_state::StateSynthesizer;

/// Follows the records around a trace, which come in rounds and are not sorted.
pub struct TraceState<'a> {
    header: &'a Header,
    queue: Queue<RawRecord>,
    state: StateSynthesizer,
    /// For each CPU, or thread that has a buffer, the last record that tells what runs there.
    running: BTreeMap<i64, RawRecord>,
}

impl<'a> TraceState<'a> {
    /// For a trace of the header's events.
    pub fn new(header: &'a Header) -> Self {
        Self {
            header,
            queue: Queue::new(),
            state: StateSynthesizer::default(),
            running: BTreeMap::new(),
        }
    }

    /// Takes in the records of one round.
    pub fn add_round(&mut self, mut records: Bytes) {
        let stamp = |raw: &RawRecord| crate::trace::stamp(self.header, raw);
        while let Ok(Some(raw)) = RawRecord::split_from(&mut records, ByteOrder::Little, 0) {
            // These describe pieces of the trace, which stay in their own file.
            if !matches!(raw.kind, kind::AUX | kind::LOST) {
                self.queue.push(stamp(&raw).time.unwrap_or(0), raw);
            }
        }
        let limit = self.queue.end_round();
        for raw in self.queue.release(limit) {
            if matches!(raw.kind, kind::ITRACE_START | kind::SWITCH | kind::SWITCH_CPU_WIDE) {
                let stamp = stamp(&raw);
                let thread = stamp.thread.map_or(0, |(_, tid)| -i64::from(tid));
                self.running.insert(stamp.cpu.map_or(thread, i64::from), raw);
            } else if let Ok(record) = self.header.decode(&raw) {
                self.state.apply(&record, &raw);
            }
        }
        self.state.step();
    }

    /// Records that bring a reader to the present state.
    pub fn records(&self) -> Vec<u8> {
        let mut records = self.state.records(&self.header.events()[0].attr);
        for raw in self.running.values().chain(self.queue.waiting()) {
            records.extend_from_slice(&raw.bytes);
        }
        records
    }
}
