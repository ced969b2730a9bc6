//! A made-up source: batches of records as the kernel would write them.

use std::path::Path;

use tison_format::features::{self, Features};
use tison_format::{
    Attr, AttrFlags, Batch, Comm, CpuMode, EventDesc, Header, Mmap, NewSample, Reader, Record,
    SampleId, SampleType, Task, kind,
};
use tison_profile::Profile;
use tison_recorder::{Destination, Output, RecordingWriter, StackCopies};
use tison_replay::{Options, Slicing};

/// Times are in seconds, which are far apart for the pipeline's buffers.
const SECOND: u64 = 1_000_000_000;
const ID: u64 = 1;
/// rbp, rsp and rip, in perf's numbering for x86-64.
const REGISTERS: u64 = 0b111 << 6;
pub const STACK: u64 = 0x7000_0000;

pub fn header() -> Header {
    let thread = SampleType::IDENTIFIER | SampleType::IP | SampleType::TID | SampleType::TIME;
    let attr = Attr {
        sample_type: thread | SampleType::PERIOD | SampleType::REGS_USER | SampleType::STACK_USER,
        flags: AttrFlags::SAMPLE_ID_ALL,
        sample_regs_user: REGISTERS,
        sample_stack_user: 1024,
        ..Attr::default()
    };
    let mut features = Features::default();
    features.set_string(features::ARCH, "x86_64");
    Header::new(vec![EventDesc { name: "made-up".into(), attr, ids: vec![ID] }], features)
}

/// The records of one batch, in the order of the calls.
#[derive(Default)]
pub struct Records(Vec<u8>);

impl Records {
    fn add(
        mut self,
        pid: i32,
        time: u64,
        write: impl FnOnce(&Attr, &SampleId, &mut Vec<u8>),
    ) -> Self {
        let stamp = SampleId {
            thread: Some((pid, pid)),
            time: Some(time * SECOND),
            id: Some(ID),
            cpu: None,
        };
        write(&header().events()[0].attr, &stamp, &mut self.0);
        self
    }

    pub fn exec(self, time: u64, pid: i32, name: &str) -> Self {
        let comm = Comm { pid, tid: pid, name: name.as_bytes(), is_exec: true };
        self.add(pid, time, |attr, stamp, out| comm.encode(attr, stamp, out))
    }

    pub fn fork(self, time: u64, parent: i32, pid: i32) -> Self {
        let task = Task {
            pid,
            tid: pid,
            parent_pid: parent,
            parent_tid: parent,
            time: time * SECOND,
            is_synthesized: false,
        };
        self.add(pid, time, |attr, stamp, out| task.encode_fork(attr, stamp, out))
    }

    /// Maps a page of code.
    pub fn map(self, time: u64, pid: i32, start: u64, path: &str) -> Self {
        let mmap = Mmap {
            mode: CpuMode::User,
            pid,
            tid: pid,
            start,
            length: 4096,
            protection: 5,
            path: path.as_bytes(),
            ..Mmap::default()
        };
        self.add(pid, time, |attr, stamp, out| mmap.encode(attr, stamp, out))
    }

    pub fn sample(self, time: u64, pid: i32, ip: u64) -> Self {
        self.sample_with_stack(time, pid, ip, &[])
    }

    /// The stack and the frame pointer are both at [`STACK`].
    pub fn sample_with_stack(self, time: u64, pid: i32, ip: u64, words: &[u64]) -> Self {
        let stack: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let sample = NewSample {
            mode: CpuMode::User,
            id: ID,
            ip,
            pid,
            tid: pid,
            time: time * SECOND,
            period: 1000,
            user_registers: &[STACK, STACK, ip],
            user_stack: &stack,
            ..NewSample::default()
        };
        self.add(pid, time, |attr, _, out| sample.encode(attr, out))
    }

    /// The kernel's record of a full ring.
    pub fn lost(self, time: u64, count: u64) -> Self {
        let header = u64::from(kind::LOST) | 48 << 48;
        let words = [header, ID, count, 0, time * SECOND, ID];
        self.add(0, time, |_, _, out| out.extend(words.into_iter().flat_map(u64::to_le_bytes)))
    }

    /// The recorder's count at the end, of the whole run.
    pub fn lost_in_all(self, time: u64, count: u64) -> Self {
        self.add(0, time, |attr, stamp, out| Record::encode_lost_samples(count, attr, stamp, out))
    }

    /// No later batch of its source has a record from before `time`.
    pub fn until(self, time: u64) -> Batch {
        Batch { records: self.0.into(), watermark: time * SECOND, ..Batch::default() }
    }

    pub fn last(self) -> Batch {
        Batch { records: self.0.into(), watermark: u64::MAX, ..Batch::default() }
    }
}

/// A writer whose file has its name.
pub fn begin(destination: &Destination) -> RecordingWriter {
    let output = Output::reserve(destination).unwrap();
    let mut writer =
        RecordingWriter::begin(output, &header(), StackCopies::Unwound, None, drop).unwrap();
    writer.publish();
    writer
}

pub fn open(path: &Path) -> Reader {
    Reader::open(path).unwrap()
}

/// The time of each sample, in the order of the file.
pub fn sample_times(path: &Path) -> Vec<u64> {
    let reader = open(path);
    let header = reader.header().clone();
    let time = |record| match header.decode(&record) {
        Ok(Record::Sample(sample)) => Some(sample.time? / SECOND),
        _ => None,
    };
    reader.map(Result::unwrap).filter_map(time).collect()
}

pub fn profile(path: &Path) -> Profile {
    let options = Options {
        symbols: tison_symbolize::Options::live(false),
        stacks: true,
        ..Options::default()
    };
    let (profile, outcome) = tison_replay::profile(open(path), &options, Slicing::default());
    assert!(outcome.damage.is_none(), "{:?}", outcome.damage);
    profile
}

/// Each row as `COMM MODULE SAMPLES`, sorted.
pub fn rows(profile: &Profile) -> Vec<String> {
    let describe = |row: &tison_profile::Row| {
        let module = &profile.code.modules[profile.code.locations[row.leaf].module];
        format!("{} {} {}", profile.threads[row.thread].comm, module.name, row.weight.samples)
    };
    let mut rows: Vec<_> = profile.rows.iter().map(describe).collect();
    rows.sort();
    rows
}
