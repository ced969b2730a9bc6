//! The flags for Intel PT, and the plan that follows from them.

use anyhow::{Result, ensure};
use tison_capture::{Snapshots, Stacks, Target, Tracing};
use tison_events::ProcessorTrace;

use super::filter;
use crate::record::sample_args::parse_bytes;
use crate::record::{Destination, Options, Plan};

/// The kernel needs two parts, to fill one while the other is read.
const SMALLEST_AREA: usize = 8 << 10;

#[derive(clap::Args, Clone, Debug, Default, PartialEq, Eq)]
#[command(next_help_heading = "With -e intel_pt//u")]
pub struct TraceArgs {
    /// Keep only the newest trace, and write it on SIGUSR2; -Se also at the end, -S64K that much
    #[arg(short = 'S', long, value_name = "[e][SIZE]", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "", value_parser = parse_snapshots)]
    snapshot: Option<Snapshots>,

    /// Give each thread a buffer, and not each CPU; threads that start later are left out
    #[arg(long)]
    per_thread: bool,
}

fn parse_snapshots(text: &str) -> Result<Snapshots, &'static str> {
    let size = text.strip_prefix('e').unwrap_or(text);
    let at_exit = size.len() < text.len();
    let hint = "write -S, -Se, or a size in bytes up to 1G, as in -S64K or -Se0x10000";
    let size = (!size.is_empty()).then(|| parse_bytes(size, 1).ok_or(hint)).transpose()?;
    Ok(Snapshots { size, at_exit })
}

/// What to trace and how, or `None` if the events are to be sampled.
pub fn plan(
    plan: &mut Plan,
    options: &Options,
    destination: &Destination,
) -> Result<Option<(ProcessorTrace, Tracing)>> {
    let (flags, sizes) = (&options.trace, options.sample.mmap_pages.unwrap_or_default());
    let Some(mut trace) = plan.processor_trace()? else {
        ensure!(
            *flags == TraceArgs::default() && sizes.trace.is_none(),
            "-S, --per-thread and the second size of -m are for a trace; add -e intel_pt//u"
        );
        return Ok(None);
    };
    refuse_sampling_flags(plan, options, destination)?;
    // A rank's file is compressed by default, but perf reads a trace only from a plain one.
    plan.compression_level = None;
    let is_cpu_wide = plan.scope.as_ref().is_some_and(|it| matches!(it.target, Target::Cpus(_)));
    ensure!(!(is_cpu_wide && flags.per_thread), "--per-thread cannot go with -a or -C");
    if let Some(typed) = &trace.event.filter {
        trace.event.filter = Some(filter::resolve(typed, trace.most_filters, is_cpu_wide)?);
    }
    let tracing = Tracing {
        ring_size: sizes.records,
        area_size: sizes.trace,
        snapshots: flags.snapshot,
        is_per_thread: flags.per_thread,
        inherits: trace.event.overrides.inherit.unwrap_or(plan.sampling.inherits),
    };
    check_sizes(&trace, &tracing, &mut plan.notes)?;
    Ok(Some((trace, tracing)))
}

fn refuse_sampling_flags(plan: &Plan, options: &Options, destination: &Destination) -> Result<()> {
    let (sampling, flags) = (&plan.sampling, &options.sample);
    ensure!(
        sampling.stacks == Stacks::None,
        "a trace needs no -g or --call-graph: its stacks are rebuilt from calls and returns"
    );
    let has_cgroups = plan.scope.as_ref().is_some_and(|scope| !scope.cgroups.is_empty());
    let refused = [
        (sampling.is_rate_chosen || flags.overhead.is_some(), "-F, -c or --overhead"),
        (!sampling.branches.is_empty(), "-b or -j"),
        (!(flags.fields() - tison_format::SampleType::CPU).is_empty(), "-d, -W, -P or -R"),
        (flags.stat, "--stat"),
        (flags.clockid.is_some(), "-k"),
        (has_cgroups, "-G"),
        (destination.switch_output.is_some(), "--switch-output"),
        (options.compression_level.is_some() && destination.placement.is_none(), "-z"),
        (destination.with_source, "--with-source"),
    ];
    for (is_given, flags) in refused {
        ensure!(!is_given, "intel_pt cannot be recorded with {flags}; leave that out");
    }
    Ok(())
}

fn check_sizes(trace: &ProcessorTrace, tracing: &Tracing, notes: &mut Vec<String>) -> Result<()> {
    let (_, area) = tracing.sizes();
    let Some(snapshots) = tracing.snapshots else {
        ensure!(area >= SMALLEST_AREA, "the trace's buffer takes at least 8 KB, as in -m,8K");
        return Ok(());
    };
    let size = snapshots.size.unwrap_or(area);
    ensure!(size <= area, "a snapshot of {size} bytes is larger than its buffer; raise -m,SIZE");
    if size < 2 * trace.sync_period {
        notes.push(format!(
            "Decoding can start only about every {} bytes, so little of a snapshot of {size} is of \
             use. Raise its size, or lower psb_period.",
            trace.sync_period
        ));
    }
    Ok(())
}
