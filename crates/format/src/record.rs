//! Decoded records.

use bytes::BufMut;

use crate::cursor::{ByteOrder, Cursor, Words};
use crate::{Attr, AttrFlags, CpuMode, Malformed, Sample, SampleType};

/// A decoded record, borrowing from the raw one.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "it lives on the stack, and is mostly a sample")]
pub enum Record<'a> {
    /// `SAMPLE`.
    Sample(Sample<'a>),
    /// `MMAP` or `MMAP2`.
    Mmap(Mmap<'a>),
    /// `COMM`.
    Comm(Comm<'a>),
    /// `FORK`.
    Fork(Task),
    /// `EXIT`.
    Exit(Task),
    /// `LOST`: records that did not fit in a ring.
    Lost {
        /// The event that next wrote to that ring.
        id: u64,
        /// How many.
        count: u64,
    },
    /// `LOST_SAMPLES`: samples that the hardware dropped, or the recorder's final count of losses.
    LostSamples(u64),
    /// `THROTTLE`.
    Throttle,
    /// `SWITCH` or `SWITCH_CPU_WIDE`.
    Switch(Switch),
    /// `KSYMBOL`.
    Ksymbol(Ksymbol<'a>),
    /// `BUILD_ID`.
    BuildId(BuildId<'a>),
    /// `CALLCHAIN_DEFERRED`: the user frames of earlier samples.
    DeferredChain {
        /// The value that ends those samples' chains.
        cookie: u64,
        /// The frames.
        chain: Words<'a>,
    },
    /// Any other type.
    Other,
}

/// A new mapping.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mmap<'a> {
    /// Whether the kernel or a process mapped it.
    pub mode: CpuMode,
    /// The process; -1 for the kernel.
    pub pid: i32,
    /// The thread.
    pub tid: i32,
    /// The first address.
    pub start: u64,
    /// The length in bytes.
    pub length: u64,
    /// The file offset of `start`.
    pub file_offset: u64,
    /// Which file it is.
    pub identity: FileIdentity,
    /// `PROT_*`.
    pub protection: u32,
    /// `MAP_*`.
    pub flags: u32,
    /// A path, or a name such as `[vdso]` or `//anon`.
    pub path: &'a [u8],
}

/// What tells a mapped file from another at the same path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum FileIdentity {
    /// Nothing: it came in a plain `MMAP` record.
    #[default]
    None,
    /// Its place in a file system.
    #[expect(missing_docs, reason = "the fields are those of stat(2)")]
    Inode { major: u32, minor: u32, inode: u64, generation: u64 },
    /// Its GNU build-id, of at most 20 bytes.
    BuildId(Vec<u8>),
}

/// A thread's new name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Comm<'a> {
    /// The process.
    pub pid: i32,
    /// The thread.
    pub tid: i32,
    /// The name.
    pub name: &'a [u8],
    /// Whether exec set it.
    pub is_exec: bool,
}

/// A thread that starts or ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Task {
    /// Its process.
    pub pid: i32,
    /// Its parent's process.
    pub parent_pid: i32,
    /// The thread.
    pub tid: i32,
    /// Its parent.
    pub parent_tid: i32,
    /// When.
    pub time: u64,
    /// Whether the recorder made this up for a thread that already ran. It inherits no mappings.
    pub is_synthesized: bool,
}

/// A context switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch {
    /// Whether the thread leaves the CPU.
    pub is_out: bool,
    /// Whether it leaves while it could still run.
    pub is_preempted: bool,
    /// The pid and tid of the next or previous thread, when whole CPUs are watched.
    pub other: Option<(i32, i32)>,
}

/// Kernel code that appears or goes, such as a BPF program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ksymbol<'a> {
    /// The first address.
    pub start: u64,
    /// The length in bytes.
    pub length: u32,
    /// Whether it goes.
    pub is_removed: bool,
    /// Its name.
    pub name: &'a [u8],
}

/// The build-id of a file, from the header's table or from a pipe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildId<'a> {
    /// Whether it is kernel or user code.
    pub mode: CpuMode,
    /// At most 20 bytes.
    pub id: &'a [u8],
    /// The file.
    pub path: &'a [u8],
}

/// Who made a record and when: the start of a sample, or the end of another kernel record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleId {
    /// The pid and the tid.
    pub thread: Option<(i32, i32)>,
    /// In nanoseconds.
    pub time: Option<u64>,
    /// The event's id. 0 means that the recorder made the record up.
    pub id: Option<u64>,
    /// The CPU.
    pub cpu: Option<u32>,
}

impl SampleId {
    const FIELDS: SampleType = SampleType::TID
        .union(SampleType::TIME)
        .union(SampleType::ID)
        .union(SampleType::STREAM_ID)
        .union(SampleType::CPU)
        .union(SampleType::IDENTIFIER);

    fn fields(attr: &Attr) -> SampleType {
        let is_present = attr.flags.contains(AttrFlags::SAMPLE_ID_ALL);
        if is_present { attr.sample_type & Self::FIELDS } else { SampleType::empty() }
    }

    /// Reads it from the end of a record that is not a sample.
    pub(crate) fn parse(body: &[u8], attr: &Attr, order: ByteOrder) -> Result<Self, Malformed> {
        let fields = Self::fields(attr);
        let start = body.len().checked_sub(fields.bits().count_ones() as usize * 8);
        let trailer = &body[start.ok_or(Malformed("a record lacks its ids"))?..];
        let mut cursor = Cursor::new(trailer, order);
        let mut parsed = Self::default();
        if fields.contains(SampleType::TID) {
            parsed.thread = Some((cursor.i32()?, cursor.i32()?));
        }
        parsed.time = cursor.u64_if(fields.contains(SampleType::TIME))?;
        parsed.id = cursor.u64_if(fields.contains(SampleType::ID))?;
        cursor.u64_if(fields.contains(SampleType::STREAM_ID))?;
        if fields.contains(SampleType::CPU) {
            parsed.cpu = Some(cursor.u32()?);
            cursor.u32()?;
        }
        parsed.id = cursor.u64_if(fields.contains(SampleType::IDENTIFIER))?.or(parsed.id);
        Ok(parsed)
    }

    pub(crate) fn encode(&self, attr: &Attr, out: &mut Vec<u8>) {
        let (pid, tid) = self.thread.unwrap_or_default();
        let id = self.id.unwrap_or(0);
        for (field, value) in [
            (SampleType::TID, u64::from(pid as u32) | u64::from(tid as u32) << 32),
            (SampleType::TIME, self.time.unwrap_or(0)),
            (SampleType::ID, id),
            (SampleType::STREAM_ID, id),
            (SampleType::CPU, self.cpu.unwrap_or(0).into()),
            (SampleType::IDENTIFIER, id),
        ] {
            if Self::fields(attr).contains(field) {
                out.put_u64_le(value);
            }
        }
    }
}
