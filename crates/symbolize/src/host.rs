//! The reader's own kernel, which may or may not be the one that was recorded.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::{Duration, SystemTime};

use rustix::time::{ClockId, clock_gettime};
use tison_binary::{Binary, Search};
use tison_format::{AttrFlags, Header, build_id_in_notes, features};

/// Where and when a recording was made, as far as its header tells.
#[derive(Default)]
pub(crate) struct Recorded {
    /// Whether it was made under a kernel of this release and architecture.
    pub has_local_release: bool,
    /// Whether its pids can be those of processes here.
    pub is_this_host: bool,
    /// Whether its times are on the monotonic clock.
    pub is_monotonic: bool,
    /// The wall time at which its clock read zero.
    epoch: Option<SystemTime>,
    last_sample: Option<u64>,
}

impl Recorded {
    pub fn new(header: &Header) -> Self {
        let system = rustix::system::uname();
        let is = |feature, local: &[u8]| {
            header.features.string(feature).is_some_and(|it| it.as_bytes() == local)
        };
        let epoch = || SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(header.epoch()?));
        let attr = header.events().first().map(|event| &event.attr);
        Self {
            has_local_release: is(features::OSRELEASE, system.release().to_bytes())
                && is(features::ARCH, std::env::consts::ARCH.as_bytes()),
            is_this_host: is(features::HOSTNAME, system.nodename().to_bytes()),
            is_monotonic: attr.is_some_and(|attr| {
                attr.flags.contains(AttrFlags::USE_CLOCKID)
                    && attr.clockid == ClockId::Monotonic as i32
            }),
            epoch: epoch(),
            last_sample: header.features.sample_times().map(|(_, last)| last),
        }
    }

    /// The time of a record on the wall clock. A time of 0 is unknown.
    pub fn wall_time(&self, time: u64) -> Option<SystemTime> {
        self.epoch.filter(|_| time != 0)?.checked_add(Duration::from_nanos(time))
    }

    /// The earliest time by which it is known to have been over.
    pub fn ended(&self, search: &Search) -> Option<SystemTime> {
        let last_sample = self.last_sample.and_then(|last| self.wall_time(last));
        last_sample.into_iter().chain(search.recorded_by).min()
    }
}

/// When one of this machine's clocks read `time`.
pub(crate) fn wall_time(clock: ClockId, time: Duration) -> Option<SystemTime> {
    let now = Duration::try_from(clock_gettime(clock)).ok()?;
    SystemTime::now().checked_sub(now.saturating_sub(time))
}

/// The build-id of the running kernel.
pub fn kernel_build_id() -> Option<Vec<u8>> {
    build_id_in_notes(&fs::read("/sys/kernel/notes").ok()?)
}

/// Where a module of the running kernel starts, which is 0 if that is hidden, and its build-id.
pub(crate) fn loaded_module(name: &str) -> Option<(u64, Option<Vec<u8>>)> {
    let modules = fs::read_to_string("/proc/modules").ok()?;
    let line = modules.lines().find(|line| line.split(' ').next() == Some(name))?;
    let start = u64::from_str_radix(line.split(' ').nth(5)?.strip_prefix("0x")?, 16).ok()?;
    let notes = fs::read(format!("/sys/module/{name}/notes/.note.gnu.build-id"));
    Some((start, notes.ok().and_then(|notes| build_id_in_notes(&notes))))
}

/// This process's vDSO, which every 64-bit process under this kernel shares.
pub(crate) fn vdso() -> Option<Binary> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let maps = String::from_utf8_lossy(&maps);
    let range = maps.lines().find(|line| line.ends_with("[vdso]"))?.split(' ').next()?;
    let (start, end) = range.split_once('-')?;
    let start = u64::from_str_radix(start, 16).ok()?;
    let end = u64::from_str_radix(end, 16).ok()?;
    let mut bytes = vec![0; (end - start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, start).ok()?;
    Binary::from_bytes(bytes).ok()
}
