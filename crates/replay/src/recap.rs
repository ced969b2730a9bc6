//! What a file that starts in the middle of a run must repeat: the threads and their mappings.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use tison_format::{Attr, Comm, CpuMode, Mmap, RawRecord, Record, SampleId, Task};

use crate::space::{Mapping, Space};

/// A thread is still sampled in the kernel after its EXIT record, so it is kept for this many steps.
const STEPS_AFTER_EXIT: u64 = 3;

/// An mmap record with its path.
type Mapped = Arc<(Mmap<'static>, Vec<u8>)>;

#[derive(Default)]
struct Process {
    space: Space<Mapped>,
    threads: BTreeMap<i32, Thread>,
    /// The time of its fork record, by which the trailer knows its generated code.
    birth: u64,
}

#[derive(Default)]
struct Thread {
    name: Option<Vec<u8>>,
    has_ended: bool,
}

/// Follows the records of a run. Its size follows what is alive, not what has been.
#[derive(Default)]
pub(crate) struct Recap {
    processes: BTreeMap<i32, Process>,
    /// The records of the kernel's code as they came, by its first address.
    kernel: BTreeMap<u64, Vec<u8>>,
    /// The step, pid and tid of each recent EXIT record.
    exits: VecDeque<(u64, i32, i32)>,
    step: u64,
}

impl Recap {
    pub fn apply(&mut self, record: &Record, raw: &RawRecord) {
        match record {
            Record::Mmap(mmap) if mmap.mode == CpuMode::Kernel => {
                self.kernel.insert(mmap.start, raw.bytes.to_vec());
            }
            Record::Ksymbol(symbol) if symbol.is_removed => _ = self.kernel.remove(&symbol.start),
            Record::Ksymbol(symbol) => _ = self.kernel.insert(symbol.start, raw.bytes.to_vec()),
            Record::Mmap(mmap) => {
                let pathless = Mmap { path: &[], identity: mmap.identity.clone(), ..*mmap };
                self.processes.entry(mmap.pid).or_default().space.insert(Mapping {
                    start: mmap.start,
                    end: mmap.start.saturating_add(mmap.length),
                    offset: mmap.file_offset,
                    image: Arc::new((pathless, mmap.path.to_vec())),
                });
            }
            Record::Comm(comm) => {
                let process = self.processes.entry(comm.pid).or_default();
                if comm.is_exec {
                    *process = Process { birth: process.birth, ..Process::default() };
                }
                let name = Some(comm.name.to_vec());
                process.threads.insert(comm.tid, Thread { name, has_ended: false });
            }
            Record::Fork(task) => self.fork(task),
            Record::Exit(task) => {
                let threads = &mut self.processes.entry(task.pid).or_default().threads;
                threads.entry(task.tid).or_default().has_ended = true;
                self.exits.push_back((self.step, task.pid, task.tid));
            }
            _ => {}
        }
    }

    fn fork(&mut self, task: &Task) {
        let parent = self.processes.get(&task.parent_pid);
        let name = parent.and_then(|parent| parent.threads.get(&task.parent_tid)?.name.clone());
        if task.pid != task.parent_pid && task.pid == task.tid {
            let inherited = parent.filter(|_| !task.is_synthesized);
            let space = inherited.map(|parent| parent.space.clone()).unwrap_or_default();
            self.processes
                .insert(task.pid, Process { space, threads: BTreeMap::new(), birth: task.time });
        }
        let thread = Thread { name, has_ended: false };
        self.processes.entry(task.pid).or_default().threads.insert(task.tid, thread);
    }

    /// Marks the passing of some time, and forgets threads that ended a while ago.
    pub fn step(&mut self) {
        self.step += 1;
        let now = self.step;
        while let Some((_, pid, tid)) =
            self.exits.pop_front_if(|&mut (step, ..)| step + STEPS_AFTER_EXIT <= now)
        {
            let Some(process) = self.processes.get_mut(&pid) else { continue };
            if process.threads.get(&tid).is_some_and(|thread| thread.has_ended) {
                process.threads.remove(&tid);
            }
            if process.threads.is_empty() {
                self.processes.remove(&pid);
            }
        }
    }

    /// Records that bring a reader to the present state. `attr` is that of the first event.
    pub fn records(&self, attr: &Attr) -> Vec<u8> {
        let mut out: Vec<u8> = self.kernel.values().flatten().copied().collect();
        for (&pid, process) in &self.processes {
            // Time 0 puts a record first, and id 0 marks it as made up.
            let stamp = |tid| SampleId { thread: Some((pid, tid)), ..SampleId::default() };
            if let time @ 1.. = process.birth {
                let fork = Task { pid, tid: pid, time, is_synthesized: true, ..Task::default() };
                fork.encode_fork(attr, &stamp(pid), &mut out);
            }
            for (&tid, thread) in &process.threads {
                if let Some(name) = &thread.name {
                    Comm { pid, tid, name, is_exec: false }.encode(attr, &stamp(tid), &mut out);
                }
            }
            for &Mapping { start, end, offset, ref image } in process.space.iter() {
                let (whole, path) = &**image;
                let length = end - start;
                let file_offset = offset;
                let piece =
                    Mmap { pid, tid: pid, start, length, file_offset, path, ..whole.clone() };
                piece.encode(attr, &stamp(pid), &mut out);
            }
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use tison_format::{ByteOrder, Header};

    use super::*;

    fn describe(recap: &Recap) -> Vec<String> {
        let mut bytes = recap.records(&Attr::default()).into();
        let records =
            std::iter::from_fn(|| RawRecord::split_from(&mut bytes, ByteOrder::Little, 0).unwrap());
        let text = |raw| match Header::default().decode(&raw).unwrap() {
            Record::Comm(comm) => format!("{} {}", comm.tid, comm.name.escape_ascii()),
            Record::Mmap(Mmap { pid, start, length, file_offset, path, .. }) => {
                format!("{pid} {start}+{length} {}@{file_offset}", path.escape_ascii())
            }
            other => panic!("{other:?}"),
        };
        records.map(text).collect()
    }

    #[test]
    fn a_child_keeps_what_it_inherited_from_a_parent_that_has_gone() {
        let map = |pid, start, length, path| {
            Record::Mmap(Mmap { pid, start, length, path, ..Mmap::default() })
        };
        let task = |pid| Task { pid, tid: pid, parent_pid: 1, parent_tid: 1, ..Task::default() };
        let raw = RawRecord { kind: 0, misc: 0, offset: 0, bytes: Default::default() };
        let mut recap = Recap::default();
        for record in [
            Record::Comm(Comm { pid: 1, tid: 1, name: b"sh", is_exec: true }),
            map(1, 100, 30, b"old"),
            Record::Fork(task(2)),
            Record::Fork(task(3)),
            map(2, 110, 10, b"new"),
            Record::Comm(Comm { pid: 3, tid: 3, name: b"app", is_exec: true }),
            Record::Exit(task(1)),
        ] {
            recap.apply(&record, &raw);
        }
        assert_eq!(describe(&recap)[..2], ["1 sh", "1 100+30 old@0"]);
        (0..STEPS_AFTER_EXIT).for_each(|_| recap.step());
        let left = ["2 sh", "2 100+10 old@0", "2 110+10 new@0", "2 120+10 old@20", "3 app"];
        assert_eq!(describe(&recap), left);
    }
}
