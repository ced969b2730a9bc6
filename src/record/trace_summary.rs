//! What to say of a trace afterwards.

use tison_capture::{TraceStats, Tracing};
use tison_format::{AttrFlags, EventDesc, PtInfo};
use tison_views::quality::seconds;

/// What came of a trace.
pub struct Traced {
    pub stats: TraceStats,
    pub tracing: Tracing,
    pub info: PtInfo,
}

impl Traced {
    pub fn lines(&self, event: &EventDesc) -> Vec<String> {
        let stats = &self.stats;
        let snapshots = match (self.tracing.snapshots, stats.snapshots) {
            (None, _) => String::new(),
            (_, 1) => ", in 1 snapshot".into(),
            (_, count) => format!(", in {count} snapshots"),
        };
        let name = &event.name;
        let time = seconds(stats.control.time_on);
        let first = format!("Traced {name} for {time}: {} bytes{snapshots}.", stats.bytes);
        let ignored = stats.control.ignored_requests.iter().map(|request| {
            format!(
                "--control ignored {request:?}; it takes enable, disable, stop, ping, and with -S \
                 snapshot."
            )
        });
        let remarks = [self.why_empty(), self.losses(), self.timing(event), self.code(event)];
        [first].into_iter().chain(remarks.into_iter().flatten()).chain(ignored).collect()
    }

    fn why_empty(&self) -> Option<String> {
        let why = match self.tracing.snapshots {
            _ if self.stats.bytes > 0 => return None,
            _ if self.stats.control.time_on.is_zero() => {
                "Tracing was never switched on: the run ended before -D or --control said so."
            }
            Some(_) if self.stats.snapshots == 0 => {
                "No snapshot was asked for. Send tison SIGUSR2, or use -Se for one at the end."
            }
            _ => "The processor wrote no trace. The target may not have run.",
        };
        Some(why.into())
    }

    pub fn losses(&self) -> Option<String> {
        let TraceStats { truncations, lost_records, .. } = self.stats;
        let (ring, area) = self.tracing.sizes();
        let trace = (truncations > 0).then(|| {
            format!(
                "The trace has {truncations} gap(s) where a buffer of {} KB was full. Raise it with \
                 -m,SIZE, or trace less with --filter.",
                area >> 10
            )
        });
        let records = (lost_records > 0).then(|| {
            format!(
                "{lost_records} records of mappings and switches were lost, so parts of the trace \
                 may be misread. Raise -m above {}K.",
                ring >> 10
            )
        });
        trace.into_iter().chain(records).reduce(|first, second| format!("{first} {second}"))
    }

    fn timing(&self, event: &EventDesc) -> Option<String> {
        let is_timed = self.info.has_conversion && event.attr.config & self.info.tsc_bit != 0;
        (self.info.is_per_cpu && !is_timed).then(|| {
            let cause = match self.info.has_conversion {
                true => "Without the tsc term,",
                false => "This kernel does not relate its clock to the processor's, so",
            };
            format!("{cause} threads that share a CPU cannot be told apart. Use --per-thread.")
        })
    }

    fn code(&self, event: &EventDesc) -> Option<String> {
        let kernel = match event.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL) {
            true => "",
            false => " The kernel's code is not kept; intel_pt//u leaves it out of the trace.",
        };
        (self.stats.bytes > 0)
            .then(|| format!("Decoding needs the binaries as they are now.{kernel}"))
    }
}
