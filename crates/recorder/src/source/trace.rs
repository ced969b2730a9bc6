//! Planning an Intel PT trace.

use anyhow::{Result, ensure};
use tison_capture::{Sampling, Scope, Stacks, Target, Tracer, Tracing};
use tison_events::ProcessorTrace;
use tison_format::{Attr, SampleType};

use super::trace_filter;
use crate::{Config, Notice};

/// The kernel needs two parts, to fill one while the other is read.
const SMALLEST_AREA: usize = 8 << 10;

/// What to trace, and how.
pub(crate) struct TracePlan {
    trace: ProcessorTrace,
    pub tracing: Tracing,
}

impl TracePlan {
    pub fn new(
        mut trace: ProcessorTrace,
        config: &Config,
        sampling: &Sampling,
        scope: Option<&Scope>,
        notices: &mut Vec<Notice>,
    ) -> Result<Self> {
        refuse_sampling_flags(config, sampling)?;
        let is_cpu_wide = scope.is_some_and(|scope| matches!(scope.target, Target::Cpus(_)));
        let is_per_thread = config.trace.is_per_thread;
        ensure!(!(is_cpu_wide && is_per_thread), "--per-thread cannot go with -a or -C");
        if let Some(typed) = &trace.event.filter {
            trace.event.filter =
                Some(trace_filter::resolve(typed, trace.most_filters, is_cpu_wide)?);
        }
        let tracing = Tracing {
            ring_size: config.ring_size,
            area_size: config.trace.area_size,
            snapshots: config.trace.snapshots,
            is_per_thread,
            inherits: trace.event.overrides.inherit.unwrap_or(sampling.inherits),
        };
        let plan = Self { trace, tracing };
        plan.check_sizes(notices)?;
        Ok(plan)
    }

    fn check_sizes(&self, notices: &mut Vec<Notice>) -> Result<()> {
        let (_, area) = self.tracing.sizes();
        let Some(snapshots) = self.tracing.snapshots else {
            ensure!(area >= SMALLEST_AREA, "the trace's buffer takes at least 8 KB, as in -m,8K");
            return Ok(());
        };
        let size = snapshots.size.unwrap_or(area);
        ensure!(
            size <= area,
            "a snapshot of {size} bytes is larger than its buffer; raise -m,SIZE"
        );
        let sync_period = self.trace.sync_period;
        if size < 2 * sync_period {
            notices.push(Notice::SmallSnapshot { size, sync_period });
        }
        Ok(())
    }

    pub fn open(&self, scope: &Scope, has_pauses: bool, show: impl FnMut(&Attr)) -> Result<Tracer> {
        Ok(Tracer::open(&self.trace, self.tracing, scope, has_pauses, show)?)
    }
}

fn refuse_sampling_flags(config: &Config, sampling: &Sampling) -> Result<()> {
    ensure!(
        sampling.stacks == Stacks::None,
        "a trace needs no -g or --call-graph: its stacks are rebuilt from calls and returns"
    );
    let refused = [
        (sampling.is_rate_chosen || config.overhead.is_some(), "-F, -c or --overhead"),
        (!config.branches.is_empty(), "-b or -j"),
        (!(config.fields - SampleType::CPU).is_empty(), "-d, -W, -P or -R"),
        (config.has_thread_counts, "--stat"),
        (config.clock.is_some(), "-k"),
        (!config.targets.cgroups.is_empty(), "-G"),
    ];
    for (is_given, flags) in refused {
        ensure!(!is_given, "intel_pt cannot be recorded with {flags}; leave that out");
    }
    Ok(())
}
