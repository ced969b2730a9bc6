//! The recorded machine's threads and address spaces, as the records change them.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use tison_format::{Comm, CpuMode, Header, Ksymbol, Mmap, Record, Task};
use tison_profile::{Table, Thread, ThreadId};
use tison_symbolize::{Image, ImageKind, Images};

use crate::space::{Mapping, Space};

/// A thread is still sampled in the kernel after its EXIT record, so it is forgotten only once
/// this many others have ended.
const REMEMBERED_EXITS: usize = 4096;

pub(crate) type AddressSpace = Space<Arc<Image>>;

/// All that a worker needs to know about a thread at one moment.
pub(crate) struct Context {
    pub thread: ThreadId,
    pub comm: Arc<str>,
    pub user: AddressSpace,
    pub kernel: AddressSpace,
}

struct LiveThread {
    pid: i32,
    /// `None` until a record names it.
    comm: Option<Arc<str>>,
    /// Its entries in the table of threads, one for each name that it was seen with.
    entries: Vec<ThreadId>,
    has_ended: bool,
}

impl LiveThread {
    fn new(pid: i32, comm: Option<Arc<str>>) -> Self {
        Self { pid, comm, entries: Vec::new(), has_ended: false }
    }
}

#[derive(Default)]
struct Process {
    space: AddressSpace,
    threads: usize,
    /// The time of its fork record, or 0.
    birth: u64,
}

pub(crate) struct Machine {
    kernel: AddressSpace,
    processes: HashMap<i32, Process>,
    live: HashMap<i32, LiveThread>,
    ended: VecDeque<i32>,
    /// `perf script` calls a thread `:TID` once it has ended, and its users' scripts expect that.
    hides_ended_names: bool,
    threads: Table<ThreadId, Thread>,
}

impl Machine {
    pub fn new(header: &Header) -> Self {
        let mut machine = Self {
            kernel: AddressSpace::default(),
            processes: HashMap::default(),
            live: HashMap::default(),
            ended: VecDeque::new(),
            hides_ended_names: header.metadata.is_none(),
            threads: Table::default(),
        };
        machine.start(0, LiveThread::new(0, Some("swapper".into())));
        machine
    }

    /// Applies a record, and returns the image that it mapped, if any.
    pub fn apply(&mut self, record: &Record, images: &mut Images) -> Option<Arc<Image>> {
        match record {
            Record::Mmap(mmap) => return self.map(mmap, images),
            Record::Comm(comm) => self.rename(comm),
            Record::Fork(task) => self.fork(task),
            Record::Exit(task) => self.exit(task.tid),
            Record::Ksymbol(symbol) => self.kernel_symbol(symbol, images),
            Record::BuildId(entry) => images.add_build_id(entry),
            _ => {}
        }
        None
    }

    /// Only with `is_listed` does the thread get an entry in the table, which never shrinks.
    pub fn context(&mut self, pid: i32, tid: i32, is_listed: bool) -> Context {
        self.thread(pid, tid);
        let live = self.live.get_mut(&tid).expect("the thread was just added");
        let comm = live.comm.clone().unwrap_or_else(|| format!(":{tid}").into());
        let current = live.entries.last().filter(|&&id| *self.threads[id].comm == *comm);
        let thread =
            current.copied().or((!is_listed).then_some(ThreadId(0))).unwrap_or_else(|| {
                let (comm, last_comm) = (comm.to_string(), comm.to_string());
                let id =
                    self.threads.push(Thread { pid: live.pid, tid, comm, last_comm, rank: None });
                live.entries.push(id);
                id
            });
        let comm =
            if live.has_ended && self.hides_ended_names { format!(":{tid}").into() } else { comm };
        let user = self.processes.get(&live.pid).map(|process| process.space.clone());
        Context { thread, comm, user: user.unwrap_or_default(), kernel: self.kernel.clone() }
    }

    pub fn pid_of(&self, tid: i32) -> i32 {
        self.live.get(&tid).map_or(-1, |thread| thread.pid)
    }

    pub fn space_of(&self, pid: i32) -> Option<&AddressSpace> {
        self.processes.get(&pid).map(|process| &process.space)
    }

    /// The table of threads, with the last name of each.
    pub fn finish(mut self) -> Table<ThreadId, Thread> {
        let tids: Vec<i32> = self.live.keys().copied().collect();
        tids.into_iter().for_each(|tid| self.forget(tid));
        self.threads
    }

    fn thread(&mut self, pid: i32, tid: i32) -> &mut LiveThread {
        match self.live.get(&tid) {
            None => self.start(tid, LiveThread::new(pid, None)),
            Some(thread) if thread.pid == -1 && pid != -1 => {
                self.start(tid, LiveThread::new(pid, thread.comm.clone()));
            }
            Some(_) => {}
        }
        self.live.get_mut(&tid).expect("the thread was just added")
    }

    fn start(&mut self, tid: i32, thread: LiveThread) {
        self.processes.entry(thread.pid).or_default().threads += 1;
        self.forget(tid);
        self.live.insert(tid, thread);
    }

    fn forget(&mut self, tid: i32) {
        let Some(thread) = self.live.remove(&tid) else { return };
        if let Some(comm) = &thread.comm {
            thread.entries.iter().for_each(|&id| self.threads[id].last_comm = comm.to_string());
        }
        let process = self.processes.entry(thread.pid).or_default();
        process.threads -= 1;
        if process.threads == 0 {
            self.processes.remove(&thread.pid);
        }
    }

    fn space(&mut self, pid: i32) -> &mut AddressSpace {
        &mut self.processes.entry(pid).or_default().space
    }

    fn rename(&mut self, comm: &Comm) {
        let name: Arc<str> = String::from_utf8_lossy(comm.name).into();
        let thread = self.thread(comm.pid, comm.tid);
        thread.has_ended = false;
        // A thread that was sampled before any record named it had this name all along.
        if let (None, Some(&id)) = (thread.comm.replace(name.clone()), thread.entries.last()) {
            self.threads[id].comm = name.to_string();
        }
        if comm.is_exec {
            *self.space(comm.pid) = AddressSpace::default();
        }
    }

    fn fork(&mut self, task: &Task) {
        let parent = self.live.get(&task.parent_tid).filter(|parent| parent.pid == task.parent_pid);
        self.start(
            task.tid,
            LiveThread::new(task.pid, parent.and_then(|parent| parent.comm.clone())),
        );
        if task.pid != task.parent_pid && task.pid == task.tid {
            let parent = self.processes.get(&task.parent_pid).filter(|_| !task.is_synthesized);
            *self.space(task.pid) = parent.map(|parent| parent.space.clone()).unwrap_or_default();
            self.processes.entry(task.pid).or_default().birth = task.time;
        }
    }

    fn exit(&mut self, tid: i32) {
        let Some(thread) = self.live.get_mut(&tid) else { return };
        thread.has_ended = true;
        self.ended.push_back(tid);
        if self.ended.len() > REMEMBERED_EXITS
            && let Some(oldest) = self.ended.pop_front()
            && self.live.get(&oldest).is_some_and(|thread| thread.has_ended)
        {
            self.forget(oldest);
        }
    }

    fn map(&mut self, mmap: &Mmap, images: &mut Images) -> Option<Arc<Image>> {
        let start = mmap.start;
        let end = mmap.start.saturating_add(mmap.length);
        match mmap.mode {
            CpuMode::GuestKernel | CpuMode::GuestUser => None,
            CpuMode::Kernel => {
                let image = images.kernel(mmap)?;
                // A recorder that could not see the kernel's addresses writes an empty range.
                let end = if end == 0 { u64::MAX } else { end };
                let is_module = matches!(image.kind, ImageKind::KernelModule { .. });
                let offset = if is_module { 0 } else { start };
                self.kernel.insert(Mapping { start, end, offset, image });
                None
            }
            _ => {
                let birth = self.processes.get(&mmap.pid).map_or(0, |process| process.birth);
                let image = images.user(mmap, birth);
                let offset = match image.kind {
                    ImageKind::File => mmap.file_offset,
                    ImageKind::Vdso { .. } => 0,
                    _ => start,
                };
                let pid = self.thread(mmap.pid, mmap.tid).pid;
                self.space(pid).insert(Mapping { start, end, offset, image: Arc::clone(&image) });
                Some(image)
            }
        }
    }

    fn kernel_symbol(&mut self, symbol: &Ksymbol, images: &mut Images) {
        let start = symbol.start;
        let end = symbol.start.saturating_add(symbol.length.into());
        let existing = self.kernel.find(start).map(|mapping| &mapping.image.kind);
        match (symbol.is_removed, existing) {
            (true, Some(ImageKind::KernelSymbol { .. })) => self.kernel.remove(start, end),
            (true, _) => {}
            (false, _) => {
                let image = images.kernel_symbol(symbol.name, start);
                self.kernel.insert(Mapping { start, end, offset: start, image });
            }
        }
    }
}
