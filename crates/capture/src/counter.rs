//! One file descriptor from perf_event_open(2).
#![expect(unsafe_code, reason = "the system call and its ioctls have no safe wrapper")]

use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use perf_event_open_sys::bindings::{PERF_FLAG_FD_CLOEXEC, PERF_FLAG_PID_CGROUP};
use perf_event_open_sys::{ioctls, perf_event_open};
use tison_format::{Attr, AttrFlags, ReadFormat};

/// Where an event counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The thread; 0 for the caller, and `None` for every thread.
    pub thread: Option<i32>,
    /// The CPU, or `None` for every CPU.
    pub cpu: Option<u32>,
    /// In place of a thread, the descriptor of a [`Cgroup`](crate::Cgroup).
    pub cgroup: Option<RawFd>,
}

impl Place {
    /// The calling thread, wherever it runs.
    pub const HERE: Self = Self { thread: Some(0), cpu: None, cgroup: None };
}

/// An open event.
#[derive(Debug)]
pub struct Counter {
    descriptor: OwnedFd,
    read_format: ReadFormat,
}

/// A counter's totals, those of its inherited copies included. `None` is what its attr did not
/// ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reading {
    /// The count.
    pub value: u64,
    /// Nanoseconds for which it was enabled.
    pub time_enabled: Option<u64>,
    /// Nanoseconds for which it counted.
    pub time_running: Option<u64>,
    /// Its records that did not fit in the ring.
    pub lost: Option<u64>,
}

impl Counter {
    /// Opens `attr` exactly as it is, in the group of `leader` if there is one.
    pub(crate) fn open(attr: &Attr, place: Place, leader: Option<&Self>) -> io::Result<Self> {
        let mut bytes = attr.to_bytes(attr.smallest_size());
        let thread = place.cgroup.or(place.thread).unwrap_or(-1);
        let flags = PERF_FLAG_FD_CLOEXEC | place.cgroup.map_or(0, |_| PERF_FLAG_PID_CGROUP);
        let cpu = place.cpu.map_or(-1, |cpu| cpu as i32);
        let group = leader.map_or(-1, |leader| leader.descriptor.as_raw_fd());
        // SAFETY: the buffer is as long as its size field says, and only the kernel reads or writes it.
        let result =
            unsafe { perf_event_open(bytes.as_mut_ptr().cast(), thread, cpu, group, flags.into()) };
        checked(result)?;
        // SAFETY: the descriptor is new, and nothing else owns it.
        let descriptor = unsafe { OwnedFd::from_raw_fd(result) };
        Ok(Self { descriptor, read_format: attr.read_format })
    }

    /// Starts it and its inherited copies.
    pub(crate) fn enable(&self) -> io::Result<()> {
        // SAFETY: the request touches none of our memory.
        checked(unsafe { ioctls::ENABLE(self.descriptor.as_raw_fd(), 0) })
    }

    /// Stops it and its inherited copies.
    pub(crate) fn disable(&self) -> io::Result<()> {
        // SAFETY: the request touches none of our memory.
        checked(unsafe { ioctls::DISABLE(self.descriptor.as_raw_fd(), 0) })
    }

    pub(crate) fn set_filter(&self, filter: &str) -> io::Result<()> {
        let text = CString::new(filter)?;
        // SAFETY: the request only reads the terminated string.
        checked(unsafe {
            ioctls::SET_FILTER(self.descriptor.as_raw_fd(), text.as_ptr().cast_mut())
        })
    }

    /// Sends its records to the ring of `owner`, which must be on the same CPU.
    pub(crate) fn share_ring_of(&self, owner: &Self) -> io::Result<()> {
        // SAFETY: the request touches none of our memory.
        checked(unsafe {
            ioctls::SET_OUTPUT(self.descriptor.as_raw_fd(), owner.descriptor.as_raw_fd())
        })
    }

    /// The id that its records carry.
    pub(crate) fn id(&self) -> io::Result<u64> {
        let mut id = 0_u64;
        // SAFETY: the request writes one u64 through the pointer.
        checked(unsafe { ioctls::ID(self.descriptor.as_raw_fd(), &raw mut id) })?;
        Ok(id)
    }

    /// Its totals so far. Its attr must not have [`ReadFormat::GROUP`].
    pub(crate) fn read(&self) -> io::Result<Reading> {
        let mut buffer = [0; 5 * 8];
        let length = rustix::io::read(&self.descriptor, &mut buffer)?;
        let mut words = buffer[..length].as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
        // A pinned event that could not get a counter reads as the end of a file.
        let value = words.next().ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut word_if = |field| self.read_format.contains(field).then(|| words.next()).flatten();
        let time_enabled = word_if(ReadFormat::TOTAL_TIME_ENABLED);
        let time_running = word_if(ReadFormat::TOTAL_TIME_RUNNING);
        word_if(ReadFormat::ID);
        Ok(Reading { value, time_enabled, time_running, lost: word_if(ReadFormat::LOST) })
    }
}

impl AsFd for Counter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// Whether even the least of events is refused, in the way that the paranoid level refuses.
pub(crate) fn is_every_event_refused() -> bool {
    refusal_of(&plain(Attr::TYPE_SOFTWARE, Attr::CONFIG_DUMMY)) == Some(libc::EACCES)
}

/// The least that can be asked of an event.
pub(crate) fn plain(kind: u32, config: u64) -> Attr {
    let flags = AttrFlags::DISABLED | AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
    Attr { kind, config, flags, ..Attr::default() }
}

/// The error number with which the kernel refuses `attr` on the calling thread.
pub(crate) fn refusal_of(attr: &Attr) -> Option<i32> {
    Counter::open(attr, Place::HERE, None).err()?.raw_os_error()
}

fn checked(result: i32) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
