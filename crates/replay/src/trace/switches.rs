//! When each CPU turns to another thread.

use foldhash::HashMap;
use tison_format::{Header, RawRecord, Record, TraceStart, Tracepoints, kind};

use super::sideband::stamp;

pub(super) struct Switch {
    /// The index of the record with which it happens.
    pub record: usize,
    pub cpu: u32,
    /// The pid or -1, and the tid.
    pub thread: (i32, i32),
}

/// All of them, in order.
///
/// The kernel starts a thread's trace before it records the switch to that thread, and the trace's
/// clock may not tick again before the thread runs. So unless the whole machine's switches are
/// recorded, one is placed where both the CPU and the thread were last seen at something else.
pub(super) fn switches(header: &Header, records: &[(u64, RawRecord)]) -> Vec<Switch> {
    let tracepoints = Tracepoints::from_header(header);
    // `None` while a thread runs there.
    let mut free_since: HashMap<u32, Option<usize>> = HashMap::default();
    let mut last_seen: HashMap<i32, usize> = HashMap::default();
    let mut switches = Vec::new();
    for (index, (_, raw)) in records.iter().enumerate() {
        let (stamp, Ok(record)) = (stamp(header, raw), header.decode(raw)) else { continue };
        let cpu = if let Record::Sample(sample) = &record { sample.cpu } else { stamp.cpu };
        let Some(cpu) = cpu else { continue };
        let arrival = match &record {
            Record::Switch(switch) if switch.is_out => switch.other,
            Record::Switch(_) => stamp.thread,
            Record::Sample(sample) => header.event_of(raw).and_then(|event| {
                let attr = &header.events()[event].attr;
                tracepoints.name(attr).filter(|&name| name == "sched:sched_switch")?;
                Some((-1, tracepoints.number(attr, sample.raw, "next_pid")? as i32))
            }),
            _ if raw.kind == kind::ITRACE_START => {
                TraceStart::parse(raw, header.order).ok().map(|start| (start.pid, start.tid))
            }
            _ => None,
        };
        if let Some(thread) = arrival {
            let free = free_since.insert(cpu, None).unwrap_or(Some(0));
            let early = free.zip(last_seen.get(&thread.1)).filter(|_| raw.kind == kind::SWITCH);
            let record = early.map_or(index, |(free, &seen)| free.max(seen));
            switches.push(Switch { record, cpu, thread });
        } else if matches!(raw.kind, kind::SWITCH | kind::EXIT) {
            free_since.insert(cpu, Some(index));
        }
        let child = if let Record::Fork(task) = record { Some(task.tid) } else { None };
        let seen = stamp.thread.map(|(_, tid)| tid).into_iter().chain(child);
        last_seen.extend(seen.map(|tid| (tid, index)));
    }
    switches.sort_by_key(|switch| switch.record);
    switches
}
