//! The recorded machine's threads and address spaces, as the records change them.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;
use tison_format::{Comm, CpuMode, Header, Ksymbol, Mmap, Record, RuntimeFunction, Task};
use tison_profile::{Table, Thread, ThreadId};
use tison_symbolize::{Image, ImageKind, Images};

use crate::command_lines::CommandLines;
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
    comm: Option<Arc<[u8]>>,
    /// Its entries in the table of threads, one for each name that it was seen with.
    entries: Vec<ThreadId>,
    has_ended: bool,
}

impl LiveThread {
    fn new(pid: i32, comm: Option<Arc<[u8]>>) -> Self {
        Self { pid, comm, entries: Vec::new(), has_ended: false }
    }

    fn name(&self) -> Option<Cow<'_, str>> {
        self.comm.as_deref().map(String::from_utf8_lossy)
    }
}

pub(crate) struct Process<T> {
    pub space: Space<T>,
    pub tids: BTreeSet<i32>,
    /// The time of its fork record, or 0.
    pub birth: u64,
}

/// `T` is what a mapping holds.
pub(crate) struct Machine<T = Arc<Image>> {
    kernel: Space<T>,
    processes: HashMap<i32, Process<T>>,
    live: HashMap<i32, LiveThread>,
    /// The last threads to end, oldest first.
    ended: VecDeque<i32>,
    /// How many have ever ended.
    exits: usize,
    /// `perf script` calls a thread `:TID` once it has ended, and its users' scripts expect that.
    hides_ended_names: bool,
    threads: Table<ThreadId, Thread>,
    command_lines: CommandLines,
}

impl<T> Default for Machine<T> {
    fn default() -> Self {
        Self {
            kernel: Space::default(),
            processes: HashMap::default(),
            live: HashMap::default(),
            ended: VecDeque::new(),
            exits: 0,
            hides_ended_names: false,
            threads: Table::default(),
            command_lines: CommandLines::default(),
        }
    }
}

impl Machine {
    pub fn new(header: &Header) -> Self {
        let mut machine = Self {
            hides_ended_names: header.metadata.is_none(),
            command_lines: CommandLines::of(header),
            ..Self::default()
        };
        machine.start(0, LiveThread::new(0, Some(b"swapper"[..].into())));
        machine
    }

    /// Applies a record, and returns the image that it mapped, if any.
    pub fn apply(&mut self, record: &Record, images: &mut Images) -> Option<Arc<Image>> {
        match record {
            Record::Mmap(mmap) => return self.map(mmap, images),
            Record::Ksymbol(symbol) => self.kernel_symbol(symbol, images),
            Record::BuildId(entry) => images.add_build_id(entry),
            _ => self.apply_to_threads(record),
        }
        None
    }

    /// Only with `is_listed` does the thread get an entry in the table, which never shrinks.
    pub fn context(&mut self, pid: i32, tid: i32, is_listed: bool) -> Context {
        let pid = self.thread(pid, tid).pid;
        let command_line = self.comm(pid).and_then(|comm| self.command_lines.get(pid, comm));
        let live = self.live.get_mut(&tid).expect("the thread was just added");
        let comm: Arc<str> = live.name().map_or_else(|| format!(":{tid}").into(), Arc::from);
        let thread = match live.entries.last() {
            Some(&id) if *self.threads[id].comm == *comm => id,
            _ if !is_listed => ThreadId(0),
            _ => {
                let id = self.threads.push(Thread {
                    pid: live.pid,
                    tid,
                    comm: comm.to_string(),
                    last_comm: comm.to_string(),
                    command_line,
                    rank: None,
                });
                live.entries.push(id);
                id
            }
        };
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

    /// Whether any of its threads has not ended.
    pub fn is_running(&self, pid: i32) -> bool {
        let mut tids = self.processes.get(&pid).into_iter().flat_map(|process| &process.tids);
        tids.any(|tid| self.live.get(tid).is_some_and(|thread| !thread.has_ended))
    }

    /// The table of threads, with the last name of each.
    pub fn finish(mut self) -> Table<ThreadId, Thread> {
        for thread in std::mem::take(&mut self.live).values() {
            self.note_last_name(thread);
        }
        self.threads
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
                    ImageKind::Runtime(_) => {
                        image.functions.offset_of(&RuntimeFunction::of(mmap)?.name)
                    }
                    _ => start,
                };
                let pid = self.thread(mmap.pid, mmap.tid).pid;
                let mapping = Mapping { start, end, offset, image: Arc::clone(&image) };
                self.process(pid).space.insert(mapping);
                Some(image)
            }
        }
    }

    fn kernel_symbol(&mut self, symbol: &Ksymbol, images: &mut Images) {
        let start = symbol.start;
        let end = symbol.start.saturating_add(symbol.length.into());
        let existing = self.kernel.find(start).map(|mapping| &mapping.image.kind);
        if !symbol.is_removed {
            let image = images.kernel_symbol(symbol.name, start);
            self.kernel.insert(Mapping { start, end, offset: start, image });
        } else if let Some(ImageKind::KernelSymbol { .. }) = existing {
            self.kernel.remove(start, end);
        }
    }
}

impl<T: Clone> Machine<T> {
    /// Applies a record if it is a COMM, FORK or EXIT.
    pub fn apply_to_threads(&mut self, record: &Record) {
        match record {
            Record::Comm(comm) => self.rename(comm),
            Record::Fork(task) => self.fork(task),
            Record::Exit(task) => self.exit(task.tid),
            _ => {}
        }
    }

    pub fn process(&mut self, pid: i32) -> &mut Process<T> {
        let new = || Process { space: Space::default(), tids: BTreeSet::new(), birth: 0 };
        self.processes.entry(pid).or_insert_with(new)
    }

    /// By pid.
    pub fn processes(&self) -> BTreeMap<i32, &Process<T>> {
        self.processes.iter().map(|(&pid, process)| (pid, process)).collect()
    }

    pub fn comm(&self, tid: i32) -> Option<&[u8]> {
        self.live.get(&tid)?.comm.as_deref()
    }

    pub fn exits(&self) -> usize {
        self.exits
    }

    /// Forgets the threads that have ended, but for the last `kept`.
    pub fn forget_ended(&mut self, kept: usize) {
        while self.ended.len() > kept
            && let Some(tid) = self.ended.pop_front()
        {
            if self.live.get(&tid).is_some_and(|thread| thread.has_ended)
                && let Some(thread) = self.live.remove(&tid)
            {
                self.note_last_name(&thread);
                self.leave(thread.pid, tid);
            }
        }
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
        let pid = thread.pid;
        self.process(pid).tids.insert(tid);
        if let Some(earlier) = self.live.insert(tid, thread) {
            self.note_last_name(&earlier);
            if earlier.pid != pid {
                self.leave(earlier.pid, tid);
            }
        }
    }

    fn note_last_name(&mut self, thread: &LiveThread) {
        if let Some(name) = thread.name() {
            thread.entries.iter().for_each(|&id| self.threads[id].last_comm = name.to_string());
        }
    }

    /// A process goes with its last thread.
    fn leave(&mut self, pid: i32, tid: i32) {
        let tids = &mut self.process(pid).tids;
        tids.remove(&tid);
        if tids.is_empty() {
            self.processes.remove(&pid);
        }
    }

    fn rename(&mut self, comm: &Comm) {
        let thread = self.thread(comm.pid, comm.tid);
        thread.has_ended = false;
        // A thread that was sampled before any record named it had this name all along.
        if let (None, Some(&id)) = (thread.comm.replace(comm.name.into()), thread.entries.last()) {
            self.threads[id].comm = String::from_utf8_lossy(comm.name).into();
        }
        if comm.is_exec {
            self.exec(comm.pid, comm.tid);
        }
    }

    fn exec(&mut self, pid: i32, tid: i32) {
        let process = self.process(pid);
        process.space = Space::default();
        // The thread that calls exec takes the leader's tid, and no record ends its own.
        for other in process.tids.clone() {
            if other != tid && self.live.get(&other).is_some_and(|thread| !thread.has_ended) {
                self.exit(other);
            }
        }
    }

    fn fork(&mut self, task: &Task) {
        let parent = self.live.get(&task.parent_tid).filter(|parent| parent.pid == task.parent_pid);
        let comm = parent.and_then(|parent| parent.comm.clone());
        self.start(task.tid, LiveThread::new(task.pid, comm));
        if task.pid != task.parent_pid && task.pid == task.tid {
            let parent = self.processes.get(&task.parent_pid).filter(|_| !task.is_synthesized);
            let space = parent.map(|parent| parent.space.clone()).unwrap_or_default();
            let process = self.process(task.pid);
            process.space = space;
            process.birth = task.time;
        }
    }

    fn exit(&mut self, tid: i32) {
        let Some(thread) = self.live.get_mut(&tid) else { return };
        thread.has_ended = true;
        self.ended.push_back(tid);
        self.exits += 1;
        self.forget_ended(REMEMBERED_EXITS);
    }
}
