//! The command lines of sampled processes. No record has them, so they are read while recording.

use std::fs;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tison_format::trailer::CommandLine;
use tison_format::{Header, Record};

/// In bytes. A linker's command line can have megabytes.
const LONGEST: usize = 4096;
/// The most that one file holds.
pub(crate) const MOST_COMMAND_LINES: usize = 20_000;

/// Waits for each process's first sample, since a server's worker sets its title after the fork.
#[derive(Default)]
pub(crate) struct CommandLineReader {
    unread: HashSet<i32>,
    /// What has been read, for the caller to take.
    pub lines: Vec<CommandLine>,
}

impl CommandLineReader {
    pub fn note(&mut self, record: &Record) {
        match record {
            Record::Fork(task) if task.pid == task.tid => _ = self.unread.insert(task.pid),
            Record::Comm(comm) if comm.pid == comm.tid => _ = self.unread.insert(comm.pid),
            Record::Exit(task) if task.pid == task.tid => _ = self.unread.remove(&task.pid),
            _ => {}
        }
    }

    pub fn is_waiting(&self) -> bool {
        !self.unread.is_empty()
    }

    /// The process `pid`, whose first thread is called `comm`, has been sampled.
    pub fn note_sample(&mut self, pid: i32, comm: Option<&[u8]>) {
        if self.unread.remove(&pid) {
            self.lines.extend(comm.and_then(|comm| read(pid, comm)));
        }
    }
}

fn read(pid: i32, comm: &[u8]) -> Option<CommandLine> {
    let words = fs::read(format!("/proc/{pid}/cmdline")).ok()?;
    // It may have called exec since.
    let name = fs::read(format!("/proc/{pid}/comm")).ok()?;
    let text = String::from_utf8_lossy(&words[..words.len().min(LONGEST)]).replace('\0', " ");
    let text = text.trim_end();
    let is_sound = name.strip_suffix(b"\n") == Some(comm) && !text.is_empty();
    is_sound.then(|| CommandLine { pid, comm: comm.into(), text: text.into() })
}

/// Those of a recording, by pid and name. `None` where two processes had both.
#[derive(Default)]
pub(crate) struct CommandLines(HashMap<(i32, Vec<u8>), Option<Arc<str>>>);

impl CommandLines {
    pub fn of(header: &Header) -> Self {
        let mut known = HashMap::default();
        for line in header.trailer.iter().flat_map(|trailer| &trailer.command_lines) {
            let first = || Some(Arc::<str>::from(&*line.text));
            let text = known.entry((line.pid, line.comm.clone())).or_insert_with(first);
            text.take_if(|text| **text != line.text);
        }
        Self(known)
    }

    pub fn get(&self, pid: i32, comm: &[u8]) -> Option<Arc<str>> {
        self.0.get(&(pid, comm.into()))?.clone()
    }
}
