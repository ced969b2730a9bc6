//! The events of a recording of waits.

use tison_events::{CallGraph, Event, Group};
use tison_format::{Attr, AttrFlags, EventDesc, SampleType};
use tison_profile::{LOCK_HOLDER, OFF_CPU, WALL_CLOCK};

use super::Waits;
use crate::Sampling;
use crate::event_plan::TRACKING;

/// No recording shows it.
const SWITCH_EVENT: &str = "[stacks at switches]";
const CONFIG_CONTEXT_SWITCHES: u64 = 3;
/// The kernel counts its ids up from 1.
const OWN_ID: u64 = 1 << 62;

/// An event that gives the kernel's frames and the registers at each switch. It takes privilege.
pub(crate) fn switch_event() -> Group {
    let attr =
        Attr { kind: Attr::TYPE_SOFTWARE, config: CONFIG_CONTEXT_SWITCHES, ..Attr::default() };
    let mut event = Event { name: SWITCH_EVENT.into(), attr, ..Event::default() };
    event.overrides.period = Some(1);
    event.overrides.call_graph = Some(CallGraph::Dwarf);
    // The stack itself is read while the thread is blocked.
    event.overrides.stack_size = Some(8);
    vec![event]
}

#[derive(Clone)]
pub(crate) struct Events {
    pub waits: Waits,
    /// As the recording shows them. The last is for the waits, or for the holders of locks.
    pub shown: Vec<EventDesc>,
    /// The index of [`switch_event`] among the opened events, if it is one of them.
    pub switches: Option<usize>,
    pub keeps_switch_records: bool,
}

impl Events {
    pub fn new(mut shown: Vec<EventDesc>, sampling: &Sampling) -> Option<Self> {
        let waits = sampling.waits?;
        let hidden = shown.pop_if(|event| event.name == SWITCH_EVENT);
        let switches = hidden.as_ref().map(|_| shown.len());
        let first = &mut shown[0];
        // A record of a loss can have any event's id.
        first.ids.extend(hidden.into_iter().flat_map(|event| event.ids));
        first.attr.flags.set(AttrFlags::CONTEXT_SWITCH, sampling.has_switches);
        let flags = first.attr.flags - TRACKING - AttrFlags::CONTEXT_SWITCH;
        let (name, attr) = match waits {
            Waits::WallClock => {
                first.name = WALL_CLOCK.into();
                (LOCK_HOLDER, Attr { flags, ..first.attr.clone() })
            }
            Waits::OffCpu => (OFF_CPU, off_cpu(&first.attr, flags, sampling)),
        };
        shown.push(EventDesc { name: name.into(), attr, ids: vec![OWN_ID] });
        Some(Self { waits, shown, switches, keeps_switch_records: sampling.has_switches })
    }

    /// The event that waits are samples of.
    pub fn of_waits(&self) -> &EventDesc {
        match self.waits {
            Waits::WallClock => &self.shown[0],
            Waits::OffCpu => self.last(),
        }
    }

    pub fn of_holders(&self) -> Option<&EventDesc> {
        (self.waits == Waits::WallClock).then(|| self.last())
    }

    fn last(&self) -> &EventDesc {
        &self.shown[self.shown.len() - 1]
    }
}

fn off_cpu(first: &Attr, flags: AttrFlags, sampling: &Sampling) -> Attr {
    let place = SampleType::IDENTIFIER | SampleType::IP | SampleType::TID | SampleType::TIME;
    let stack = SampleType::CALLCHAIN | SampleType::REGS_USER | SampleType::STACK_USER;
    Attr {
        kind: Attr::TYPE_SOFTWARE,
        config: Attr::CONFIG_BPF_OUTPUT,
        sample_type: place | stack | SampleType::PERIOD | (first.sample_type & SampleType::CPU),
        sample_period: 1,
        read_format: first.read_format,
        flags: flags - AttrFlags::FREQ,
        clockid: first.clockid,
        sample_regs_user: sampling.registers,
        ..Attr::default()
    }
}
