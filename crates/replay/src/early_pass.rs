//! What cannot wait for a live recording's records to be put in order.

use std::sync::Arc;

use tison_binary::Search;
use tison_format::{ByteOrder, Header, HeldRead, Mmap, RawRecord, Record, kind};
use tison_symbolize::{Correction, Image, ImageKind, Images};

use crate::access::{Access, Prober};
use crate::command_lines::CommandLineReader;
use crate::interpreter::Interpreter;
use crate::machine::Machine;
use crate::space::Mapping;
use crate::walker::Walker;

/// Sees each batch as it arrives. It opens files while they are still the ones that were mapped,
/// corrects mmap records, reads command lines, and finds the threads that need held reads.
pub(crate) struct EarlyPass<'a> {
    header: &'a Header,
    search: &'a Search,
    /// Ahead of the sequencer's, and in order only within each batch.
    machine: Machine,
    prober: Option<Prober<'a>>,
    /// The processes that have ended in this batch. Their samples are still to be looked at.
    ended: Vec<i32>,
    pub command_lines: CommandLineReader,
}

impl<'a> EarlyPass<'a> {
    pub fn new(header: &'a Header, search: &'a Search, access: Option<&'a Access>) -> Self {
        let prober = |access: &'a Access| Prober {
            header,
            walker: Walker::new(access.spaces.clone(), header),
            access,
        };
        Self {
            header,
            search,
            machine: Machine::new(header),
            prober: access.map(prober),
            ended: Vec::new(),
            command_lines: CommandLineReader::default(),
        }
    }

    pub fn see(
        &mut self,
        records: &mut [RawRecord],
        held: &mut Vec<HeldRead>,
        images: &mut Images,
    ) {
        let header = self.header;
        let mut changes: Vec<&mut RawRecord> =
            records.iter_mut().filter(|record| record.kind != kind::SAMPLE).collect();
        changes.sort_by_cached_key(|record| time_of(header, record));
        let mut anonymous = Vec::new();
        for raw in changes {
            let replaced = match header.decode(raw) {
                Ok(Record::Mmap(mmap)) => self.mapping_at(mmap.pid, mmap.start),
                _ => None,
            };
            let Some(image) = self.apply(raw, images) else { continue };
            if matches!(image.kind, ImageKind::Jit { .. }) && images.may_read_memory {
                anonymous.push((raw, replaced));
            } else {
                self.correct(raw, images, |pass, mmap| image.find_embedded(mmap, pass.search));
            }
        }
        // Only now are their neighbours known.
        for (raw, replaced) in anonymous {
            self.correct(raw, images, |pass, mmap| pass.find_copied(mmap, replaced));
        }

        if self.command_lines.is_waiting() {
            let samples = records.iter().filter(|record| record.kind == kind::SAMPLE);
            let thread_of = |raw| header.stamp(raw, header.event_of(raw)?).ok()?.thread;
            for (pid, _) in samples.filter_map(thread_of) {
                self.command_lines.note_sample(pid, self.machine.comm(pid));
            }
        }
        if let Some(prober) = &mut self.prober {
            prober.see(records, held, &self.machine);
            let ended = self.ended.drain(..).filter(|&pid| !self.machine.is_running(pid));
            ended.for_each(|pid| prober.access.spaces.remove(pid));
        }
    }

    /// Returns the image that `raw` has mapped, if any.
    fn apply(&mut self, raw: &RawRecord, images: &mut Images) -> Option<Arc<Image>> {
        let record = self.header.decode(raw).ok()?;
        self.command_lines.note(&record);
        let image = self.machine.apply(&record, images);
        if let (Some(image), Record::Mmap(mmap)) = (&image, &record) {
            images.witness(image, mmap, time_of(self.header, raw).unwrap_or(0), self.search);
        }
        let pid = match &record {
            Record::Mmap(mmap) => mmap.pid,
            Record::Comm(comm) => comm.pid,
            Record::Fork(task) => task.pid,
            Record::Exit(task) => {
                self.ended.extend(self.prober.is_some().then_some(task.pid));
                return image;
            }
            _ => return image,
        };
        if let Some((prober, space)) = self.prober.as_ref().zip(self.machine.space_of(pid)) {
            let heir_of = if let Record::Fork(task) = &record { task.parent_pid } else { pid };
            let mapping = match &record {
                Record::Mmap(mmap) if mmap.is_executable() => space.find(mmap.start),
                _ => None,
            };
            let interpreter =
                mapping.and_then(|mapping| Interpreter::find(mapping, pid, self.search));
            prober.access.spaces.set(pid, space, heir_of, interpreter);
        }
        image
    }

    fn mapping_at(&self, pid: i32, address: u64) -> Option<Mapping<Arc<Image>>> {
        self.machine.space_of(pid)?.find(address).cloned()
    }

    /// The file whose code was copied into anonymous memory was mapped there before, or still is on
    /// either side.
    fn find_copied(
        &self,
        mmap: &Mmap,
        replaced: Option<Mapping<Arc<Image>>>,
    ) -> Option<Correction> {
        // What is there now must be what the record tells of.
        let present = self.mapping_at(mmap.pid, mmap.start)?;
        if !matches!(present.image.kind, ImageKind::Jit { .. }) {
            return None;
        }
        let sides = [mmap.start.wrapping_sub(1), mmap.start.wrapping_add(mmap.length)];
        let neighbours = sides.into_iter().filter_map(|side| self.mapping_at(mmap.pid, side));
        let mut candidates = replaced.into_iter().chain(neighbours);
        candidates.find_map(|it| it.image.find_copied(mmap, it.offset_of(mmap.start), self.search))
    }

    /// Replaces an mmap record, if `find` has a correction for it.
    fn correct(
        &mut self,
        raw: &mut RawRecord,
        images: &mut Images,
        find: impl FnOnce(&Self, &Mmap) -> Option<Correction>,
    ) -> Option<()> {
        let header = self.header;
        let Record::Mmap(mmap) = header.decode(raw).ok()? else { return None };
        let correction = find(self, &mmap)?;
        let event = header.event_of(raw)?;
        let stamp = header.stamp(raw, event).ok()?;
        let mut bytes = Vec::new();
        correction.apply(&mmap).encode(&header.events()[event].attr, &stamp, &mut bytes);
        *raw = RawRecord::split_from(&mut bytes.into(), ByteOrder::Little, 0).ok()??;
        self.apply(raw, images).map(drop)
    }
}

fn time_of(header: &Header, record: &RawRecord) -> Option<u64> {
    header.stamp(record, header.event_of(record)?).ok()?.time
}
