//! Events beside the sampling ones, which keep each thread's period its own and tell its count.
//!
//! When it switches between two threads whose events are copies of each other, the kernel swaps the
//! copies. A brief thread then ends with the rest of its parent's period, and the parent is hardly
//! ever sampled. Two things prevent the swap. One is an inherited event with `PERF_SAMPLE_READ`,
//! from Linux 6.12. The other, for a single parent, is an anchor: an event that is not inherited.

use std::collections::HashMap;
use std::io;

use rustix::param::page_size;
use tison_format::{Attr, AttrFlags, SampleType, kind};

use crate::event_plan::Slot;
use crate::ring::Ring;
use crate::{Counter, Place};

/// Holds the counts of 1,600 threads, and is emptied ten times a second.
const LARGEST_RING: usize = 64 << 10;
/// These limit the locked memory that the rings take.
const ALL_RINGS: usize = 1 << 20;
const MOST_RINGS: usize = 256;
/// Each twin is copied whenever a thread starts, and reports whenever one ends.
const MOST_CPUS: usize = 64;
/// For parents that start later, where the kernel has no better way.
const MOST_LATE_ANCHORS: usize = 8;
/// A hardware event's twin takes a counter. With more events than this, they might be multiplexed.
const MOST_HARDWARE_EVENTS: usize = 2;

/// An event that counts what a sampling event samples, on one thread and its descendants.
pub(crate) struct Twin {
    pub counter: Counter,
    /// The index of the sampling event among the user's events, and that of its group.
    pub event: usize,
    pub group: usize,
}

/// A thread's count on one CPU when it ended.
pub(crate) struct FinalCount {
    pub event: usize,
    /// The index of the CPU among those that are sampled.
    pub cpu: usize,
    pub pid: i32,
    pub tid: i32,
    pub count: u64,
    pub time: u64,
}

/// Where twins are wanted.
pub(crate) struct TwinPlan<'a> {
    pub slots: &'a [Slot],
    /// None may have started since the list was made, or its descendants would be counted twice.
    pub threads: &'a [i32],
    pub cpus: &'a [u32],
    pub spare_descriptors: usize,
    pub may_lock_more: bool,
    pub starts_at_exec: bool,
}

/// The rings in which twins report, and the anchors.
#[derive(Default)]
pub(crate) struct ThreadCounts {
    /// Each with its event and its CPU's index. A thread that ends writes to all of them from its
    /// own CPU, which is safe only in a ring that nothing else writes to.
    rings: Vec<(usize, usize, Ring)>,
    /// What to open on each parent, if the kernel would otherwise swap its events.
    anchor: Option<Attr>,
    first_anchors: Vec<Counter>,
    late_anchors: HashMap<i32, Counter>,
}

impl ThreadCounts {
    /// Opens a twin with a ring on each thread and CPU. If those would be too many, each thread gets
    /// one twin for all CPUs, which cannot have a ring and so gives only a total.
    pub fn open(plan: &TwinPlan) -> (Self, Vec<Twin>) {
        let slots = twinned(plan.slots);
        let spare = plan.spare_descriptors.saturating_sub(MOST_LATE_ANCHORS);
        let rings = slots.len() * plan.threads.len() * plan.cpus.len();
        let has_room = plan.cpus.len() <= MOST_CPUS
            && rings <= MOST_RINGS
            && rings + plan.threads.len() <= spare
            && plan.may_lock_more;
        let ring_size = (ALL_RINGS / rings.next_power_of_two()).min(LARGEST_RING).max(page_size());
        let with_rings =
            if has_room { Self::with_rings(plan, &slots, ring_size).ok() } else { None };

        let threads = &plan.threads[..plan.threads.len().min(spare / (slots.len() + 1))];
        let (mut counts, twins) = with_rings.unwrap_or_else(|| {
            let mut counts = Self::default();
            let mut twins = Vec::new();
            for &thread in threads {
                for slot in &slots {
                    // The samples are valid without a twin.
                    twins.extend(counts.open_twin(plan, slot, on_thread(thread)).ok());
                }
            }
            (counts, twins)
        });
        if let Some(attr) = &counts.anchor {
            let open = |&thread: &i32| Counter::open(attr, on_thread(thread), None).ok();
            counts.first_anchors = threads.iter().filter_map(open).collect();
        }
        (counts, twins)
    }

    fn with_rings(plan: &TwinPlan, slots: &[&Slot], size: usize) -> io::Result<(Self, Vec<Twin>)> {
        let mut counts = Self::default();
        let mut twins = Vec::new();
        for (index, &cpu) in plan.cpus.iter().enumerate() {
            let is_here =
                |slot: &&&Slot| slot.event.cpus.as_ref().is_none_or(|it| it.contains(&cpu));
            for slot in slots.iter().filter(is_here) {
                for &thread in plan.threads {
                    let place = Place { cpu: Some(cpu), ..on_thread(thread) };
                    let twin = match counts.open_twin(plan, slot, place) {
                        Err(error) if error.raw_os_error() == Some(libc::ESRCH) => continue,
                        result => result?,
                    };
                    counts.rings.push((twin.event, index, Ring::map(&twin.counter, size)?));
                    twins.push(twin);
                }
            }
        }
        Ok((counts, twins))
    }

    fn open_twin(&mut self, plan: &TwinPlan, slot: &Slot, place: Place) -> io::Result<Twin> {
        let mut attr = counting_attr(&slot.event.attr);
        attr.flags |= AttrFlags::INHERIT | AttrFlags::INHERIT_STAT | AttrFlags::SAMPLE_ID_ALL;
        attr.flags.set(AttrFlags::ENABLE_ON_EXEC, plan.starts_at_exec);
        attr.sample_type = SampleType::TID | SampleType::TIME | SampleType::READ;
        let counter = match Counter::open(&attr, place, None) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
                // Before Linux 6.2, an anchor holds only events of its own kind, software or hardware.
                self.anchor = Some(counting_attr(&slot.event.attr));
                attr.sample_type -= SampleType::READ;
                Counter::open(&attr, place, None)?
            }
            result => result?,
        };
        Ok(Twin { counter, event: slot.shown_as, group: slot.group })
    }

    /// The counts of the threads that have ended since the last call.
    pub fn take_final_counts(&mut self) -> Vec<FinalCount> {
        let mut counts = Vec::new();
        for (event, cpu, ring) in &mut self.rings {
            ring.drain(|record| counts.extend(final_count(*event, *cpu, record)));
        }
        counts
    }

    /// Anchors a thread that has started another, if the kernel needs that.
    pub fn note_parent(&mut self, thread: i32) {
        let Some(attr) = &self.anchor else { return };
        if self.late_anchors.len() >= MOST_LATE_ANCHORS || self.late_anchors.contains_key(&thread) {
            return;
        }
        // It may have ended already.
        if let Ok(anchor) = Counter::open(attr, on_thread(thread), None) {
            self.late_anchors.insert(thread, anchor);
        }
    }

    pub fn note_exit(&mut self, thread: i32) {
        self.late_anchors.remove(&thread);
    }
}

fn on_thread(thread: i32) -> Place {
    Place { thread: Some(thread), ..Place::HERE }
}

/// One slot for each event that gets a twin.
fn twinned(slots: &[Slot]) -> Vec<&Slot> {
    let shown: Vec<_> = slots.iter().filter(|slot| slot.is_shown()).collect();
    let is_wanted = |slot: &&Slot| {
        let attr = &slot.event.attr;
        // With -s or :S, the recording has the kernel's own counts.
        let is_read = attr.flags.contains(AttrFlags::INHERIT_STAT)
            || attr.sample_type.contains(SampleType::READ);
        let has_counter = attr.kind == Attr::TYPE_HARDWARE && shown.len() <= MOST_HARDWARE_EVENTS;
        attr.flags.contains(AttrFlags::INHERIT) && !is_read && (attr.is_clock() || has_counter)
    };
    shown.iter().copied().filter(is_wanted).collect()
}

/// A disabled event that counts what `sampler` samples.
fn counting_attr(sampler: &Attr) -> Attr {
    let shared = AttrFlags::EXCLUDE_USER
        | AttrFlags::EXCLUDE_KERNEL
        | AttrFlags::EXCLUDE_HV
        | AttrFlags::EXCLUDE_HOST
        | AttrFlags::EXCLUDE_GUEST
        | AttrFlags::USE_CLOCKID;
    Attr {
        kind: sampler.kind,
        config: sampler.config,
        clockid: sampler.clockid,
        flags: (sampler.flags & shared) | AttrFlags::DISABLED,
        ..Attr::default()
    }
}

fn final_count(event: usize, cpu: usize, record: &[u8]) -> Option<FinalCount> {
    let words: &[[u8; 8]; 5] = record.as_chunks().0.try_into().ok()?;
    let [header, thread, count, stamped_thread, time] = words.map(u64::from_le_bytes);
    // Before Linux 5.13, threads that end at the same moment can write over each other.
    if header as u32 != kind::READ || thread != stamped_thread {
        return None;
    }
    Some(FinalCount { event, cpu, pid: thread as i32, tid: (thread >> 32) as i32, count, time })
}
