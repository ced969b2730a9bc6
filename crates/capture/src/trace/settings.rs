//! How to trace, and the attrs and sizes that follow from it.

use rustix::param::page_size;
use tison_events::Event;
use tison_format::{Attr, AttrFlags, ReadFormat, SampleType};

use crate::event_plan::TRACKING;
use crate::{Permissions, Target};

const KIB: usize = 1 << 10;

/// When the trace is kept in a ring that is overwritten, and only copied on request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Snapshots {
    /// How many bytes to copy from each ring. `None` for all.
    pub size: Option<usize>,
    /// Whether one is taken at the end.
    pub at_exit: bool,
}

/// The settings of a trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tracing {
    /// The bytes in each ring of records, a power of two.
    pub ring_size: Option<usize>,
    /// The bytes in each ring of trace, a power of two.
    pub area_size: Option<usize>,
    /// `None` to keep the whole trace.
    pub snapshots: Option<Snapshots>,
    /// Whether each thread has rings, and not each CPU. New threads are then left out.
    pub is_per_thread: bool,
    /// Whether new threads and processes are traced too.
    pub inherits: bool,
}

impl Tracing {
    /// The bytes in each ring of records and of trace. The defaults are perf's, which for an
    /// ordinary user fit in the 516 KB that may be locked for each CPU.
    pub fn sizes(&self) -> (usize, usize) {
        let is_privileged = Permissions::read().level_above(-1).is_none();
        let (ring, area) = if is_privileged { (512, 4096) } else { (256, 128) };
        let for_snapshot = self.snapshots.and_then(|snapshots| snapshots.size);
        let for_snapshot = for_snapshot.map(|size| size.next_power_of_two().max(page_size()));
        let area = self.area_size.or(for_snapshot).unwrap_or(area * KIB);
        (self.ring_size.unwrap_or(ring * KIB), area)
    }

    /// The event that traces, and the one that reports mappings, tasks and context switches.
    ///
    /// They keep the kernel's own clock, the only one that it relates to the time stamp counter.
    pub(super) fn events(&self, trace: &Event, target: &Target, has_pauses: bool) -> [Event; 2] {
        let is_launched = matches!(target, Target::Launched(_));
        let common = |mut attr: Attr| {
            attr.sample_period = 1;
            attr.sample_type =
                SampleType::IP | SampleType::TID | SampleType::TIME | SampleType::IDENTIFIER;
            attr.sample_type.set(SampleType::CPU, !self.is_per_thread);
            attr.read_format = ReadFormat::ID | ReadFormat::LOST;
            attr.flags |= AttrFlags::SAMPLE_ID_ALL;
            attr.flags.set(AttrFlags::INHERIT, self.inherits && !self.is_per_thread);
            attr
        };
        let mut trace = Event { attr: common(trace.attr.clone()), ..trace.clone() };
        trace.attr.flags |= AttrFlags::DISABLED;
        trace.attr.flags.set(AttrFlags::ENABLE_ON_EXEC, is_launched && !has_pauses);
        if self.snapshots.is_none() {
            trace.attr.aux_watermark = (self.sizes().1 / 4) as u32;
        }
        // It is on from the start, so that the switch to the first thread is seen.
        let mut flags = TRACKING | AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
        flags.set(AttrFlags::CONTEXT_SWITCH, !self.is_per_thread);
        let dummy = Attr {
            kind: Attr::TYPE_SOFTWARE,
            config: Attr::CONFIG_DUMMY,
            flags,
            ..Attr::default()
        };
        [trace, Event { name: "dummy:u".into(), attr: common(dummy), ..Event::default() }]
    }
}
