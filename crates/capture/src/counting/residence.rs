//! How long threads run on some of the CPUs.
//!
//! A thread's counter for one type of core is enabled wherever the thread runs, and running only on
//! that type. Its own times cannot tell multiplexing from time on other cores. A dummy event needs
//! no hardware counter, so one that is bound to a CPU runs whenever the thread is there.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;

use tison_format::{Attr, AttrFlags, ReadFormat};

use crate::{Counter, Place};

/// A thread, a CPU, and whether the thread's descendants count too.
pub(super) type Key = (i32, u32, bool);

#[derive(Default)]
pub(super) struct Residence {
    /// Each with the nanoseconds that it had run when it was last read.
    clocks: HashMap<Key, (Counter, u64)>,
    starts_at_exec: bool,
}

impl Residence {
    /// Starts to time `key`, for an event with these `flags`.
    pub fn watch(&mut self, key: Key, flags: AttrFlags) -> io::Result<()> {
        let Entry::Vacant(entry) = self.clocks.entry(key) else { return Ok(()) };
        self.starts_at_exec = flags.contains(AttrFlags::ENABLE_ON_EXEC);
        let shared = flags & (AttrFlags::INHERIT | AttrFlags::ENABLE_ON_EXEC);
        let attr = Attr {
            kind: Attr::TYPE_SOFTWARE,
            config: Attr::CONFIG_DUMMY,
            flags: shared | AttrFlags::DISABLED | AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV,
            read_format: ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING,
            ..Attr::default()
        };
        let (thread, cpu, _) = key;
        let place = Place { thread: Some(thread), cpu: Some(cpu), cgroup: None };
        match Counter::open(&attr, place, None) {
            Ok(counter) => {
                entry.insert((counter, 0));
                Ok(())
            }
            // The thread has ended, or the CPU is offline. Either way no time is spent there.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ESRCH | libc::ENODEV)) => {
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    pub fn enable(&self) -> io::Result<()> {
        if self.starts_at_exec {
            return Ok(());
        }
        self.clocks.values().try_for_each(|(counter, _)| counter.enable())
    }

    pub fn disable(&self) -> io::Result<()> {
        self.clocks.values().try_for_each(|(counter, _)| counter.disable())
    }

    /// The nanoseconds that each key has run since the last call.
    pub fn advance(&mut self) -> io::Result<HashMap<Key, u64>> {
        let mut times = HashMap::new();
        for (&key, (counter, last)) in &mut self.clocks {
            let now = counter.read()?.time_running.unwrap_or(0).max(*last);
            times.insert(key, now - *last);
            *last = now;
        }
        Ok(times)
    }
}
