//! A running process, as /proc shows it.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::time::ClockId;

use crate::host;

pub(super) struct Process {
    /// Its `/`, as a path of ours.
    pub root: PathBuf,
    /// What it takes its pid to be, in its own namespace.
    pub inner_pid: i32,
    pub users: Vec<u32>,
    pub started: SystemTime,
}

impl Process {
    /// `None` if it has ended.
    pub fn find(pid: i32) -> Option<Self> {
        let read = |name| {
            let bytes = fs::read(format!("/proc/{pid}/{name}")).ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        let status = read("status")?;
        let stat = read("stat")?;
        let field = |name| status.lines().find_map(|line| line.strip_prefix(name));
        let words = |name| field(name).unwrap_or_default().split_whitespace();
        // The 22nd field. The second, its name, can hold anything.
        let ticks: u64 = stat.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()?;
        let since_boot =
            Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32;
        Some(Self {
            root: root_of(pid),
            inner_pid: words("NSpid:").last().and_then(|pid| pid.parse().ok()).unwrap_or(pid),
            users: words("Uid:").filter_map(|user| user.parse().ok()).collect(),
            started: host::wall_time(ClockId::Boottime, since_boot)?,
        })
    }
}

pub(super) fn root_of(pid: i32) -> PathBuf {
    format!("/proc/{pid}/root").into()
}

/// `path` as seen from `root`.
pub(super) fn below(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}
