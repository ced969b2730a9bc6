//! What the drain follows of threads and processes as they start and end.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tison_format::{Header, Remainder, SampleId, Task};

use crate::remainders::{Coverage, Remainders};
use crate::sources::Sources;
use crate::thread_counts::{FinalCount, ThreadCounts};
use crate::{Clock, living_thread_name};

const REVIEW_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Threads {
    counts: ThreadCounts,
    /// By event, for those that have twins.
    remainders: HashMap<usize, Remainders>,
    /// Counts whose threads may still have samples in the rings.
    waiting: Vec<FinalCount>,
    reviewed: Option<Instant>,
    /// For each process, its starts less its ends. Those can arrive in either order.
    processes: HashMap<i32, i32>,
}

impl Threads {
    pub fn new(sources: &Sources, counts: ThreadCounts) -> Self {
        let mut remainders = HashMap::new();
        for twin in &sources.twins {
            let new = || Remainders::new(&sources.slots, twin.event, sources.by_cpu.len());
            remainders.entry(twin.event).or_insert_with(new);
        }
        Self { counts, remainders, ..Self::default() }
    }

    pub fn remainders_of(&mut self, event: usize) -> Option<&mut Remainders> {
        self.remainders.get_mut(&event)
    }

    pub fn note_fork(&mut self, task: &Task) {
        self.counts.note_parent(task.parent_tid);
        self.count_process(task, 1);
    }

    pub fn note_exit(&mut self, task: &Task) {
        self.counts.note_exit(task.tid);
        self.remainders.values_mut().for_each(|remainders| remainders.note_exit(task.tid));
        self.count_process(task, -1);
    }

    fn count_process(&mut self, task: &Task, change: i32) {
        if task.pid != task.tid {
            return;
        }
        let count = self.processes.entry(task.pid).or_default();
        *count += change;
        if *count == 0 {
            self.processes.remove(&task.pid);
        }
    }

    /// Call it before the rings are emptied, and [`Self::write_remainders`] after.
    pub fn collect_counts(&mut self) {
        self.waiting.extend(self.counts.take_final_counts());
    }

    pub fn write_remainders(&mut self, header: &Header, out: &mut Vec<u8>) {
        for ended in self.waiting.drain(..) {
            let remainders = self.remainders.get_mut(&ended.event);
            if let Some(remainder) = remainders.and_then(|remainders| remainders.close(&ended)) {
                write(remainder, header, ended.event, ended.time, out);
            }
        }
    }

    pub fn is_review_due(&mut self) -> bool {
        self.reviewed.get_or_insert_with(Instant::now).elapsed() >= REVIEW_INTERVAL
    }

    /// Forgets old threads, and writes one remainder for all that have ended without a count.
    pub fn review(&mut self, sources: &Sources, header: &Header, out: &mut Vec<u8>) {
        self.reviewed = Some(Instant::now());
        self.collect_counts();
        for (&event, remainders) in &mut self.remainders {
            remainders.sweep();
            if remainders.lacks_final_counts()
                && self.waiting.is_empty()
                && let Some(total) = sources.twins_total(event)
                && let Some(remainder) = remainders.close_together(total)
            {
                let time = Clock::of(&header.events()[event].attr).now();
                write(remainder, header, event, time, out);
            }
        }
    }

    pub fn coverage(&self, event: usize) -> Option<Coverage> {
        self.remainders.get(&event).map(|remainders| remainders.coverage)
    }

    /// The processes that started during the run and have not ended, in ascending order.
    pub fn survivors(&self) -> Vec<i32> {
        let started = self.processes.iter().filter(|&(_, &count)| count > 0);
        let mut pids: Vec<_> = started.map(|(&pid, _)| pid).collect();
        pids.retain(|&pid| living_thread_name(pid).is_some());
        pids.sort_unstable();
        pids
    }
}

fn write(remainder: Remainder, header: &Header, event: usize, time: u64, out: &mut Vec<u8>) {
    let event = &header.events()[event];
    let stamp = SampleId {
        thread: Some((remainder.pid, remainder.tid)),
        time: Some(time),
        id: event.ids.first().copied(),
        ..SampleId::default()
    };
    remainder.encode(&event.attr, &stamp, out);
}
