//! Watching a perf map grow. It has no times, and its runtime may use an address again.

use std::fs::File;
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use rustix::time::{ClockId, clock_gettime};
use tison_binary::jit::Growth;

use crate::lock::lock;

/// The pause between two looks grows from the first of these to the second while nothing is written.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
const QUIET_TIME_PER_PAUSE: u32 = 16;

/// The sizes that a map has had. The thread that watches ends with this, or with the process.
#[derive(Default)]
pub(super) struct MapGrowth(Arc<Mutex<Vec<Growth>>>);

impl MapGrowth {
    pub fn watch(&self, map: File, pid: i32) {
        let steps = Arc::downgrade(&self.0);
        // Without the thread there are no times, and an address that was used again has no name.
        let _ =
            thread::Builder::new().name("perf-map".into()).spawn(move || watch(&map, pid, &steps));
    }

    pub fn steps(&self) -> Vec<Growth> {
        lock(&self.0).clone()
    }
}

fn now() -> u64 {
    Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default().as_nanos() as u64
}

fn watch(map: &File, pid: i32, steps: &Weak<Mutex<Vec<Growth>>>) -> Option<()> {
    let pid = Pid::from_raw(pid)?;
    let mut last = Growth { after: 0, before: now(), size: 0 };
    let mut last_look = 0;
    loop {
        let steps = steps.upgrade()?;
        let has_ended = test_kill_process(pid) == Err(Errno::SRCH);
        let look = now();
        let size = map.metadata().ok()?.len();
        if size != last.size {
            last = Growth { after: last_look, before: now(), size };
            lock(&steps).push(last);
        }
        if has_ended {
            return Some(());
        }
        last_look = look;
        let quiet_time = Duration::from_nanos(look.saturating_sub(last.before));
        thread::sleep((quiet_time / QUIET_TIME_PER_PAUSE).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
}
