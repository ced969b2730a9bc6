//! Options, checked and with their defaults filled in. Nothing has been started yet.

use std::ffi::OsString;
use std::fs;

use anyhow::{Context, Result, bail, ensure};
use tison_binary::Arch;
use tison_capture::{Control, Sampling, Schedule, Scope, Stacks, Target};
use tison_events::{Catalog, Event, Group, ProcessorTrace};
use tison_format::{AttrFlags, SampleType};

use super::options::{CallGraph, Options};
use super::rates;

/// What becomes of the samples' copies of the stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Copies {
    /// They are unwound, and untouched pages that cut them short are read once.
    Prefaulted,
    /// They are unwound as far as they go.
    Unwound,
    /// They go into the file.
    Kept,
}

pub struct Plan {
    pub(super) catalog: Catalog,
    /// Empty for the default event.
    pub(super) groups: Vec<Group>,
    /// What `--all-user` or `--all-kernel` leaves out.
    pub(super) excluded: AttrFlags,
    /// From `--call-graph fp,FRAMES`.
    pub(super) depth: Option<u16>,
    pub sampling: Sampling,
    pub copies: Copies,
    /// `None` when the command is the target.
    pub scope: Option<Scope>,
    pub schedule: Schedule,
    pub command: Vec<OsString>,
    pub compression_level: Option<i32>,
    /// Where the run differs from what the user may expect.
    pub notes: Vec<String>,
}

impl Plan {
    pub fn new(options: &Options) -> Result<Self> {
        ensure!(
            options.has_target(),
            "nothing to record; give a command, as in `tison record -g -- ./app`, or -p PID, or -a"
        );
        let schedule = schedule(options)?;
        let catalog = options.catalog.catalog();
        let mut groups = options.events.parse(&catalog)?;
        let mut notes = Vec::new();
        for event in groups.iter_mut().flatten() {
            admit(event, options.sample.strict_freq, &mut notes)?;
        }
        let mut sampling = sampling(options, &mut notes)?;
        let is_copied = |sampling: &Sampling| matches!(sampling.stacks, Stacks::Copied { .. });
        let has_copies = is_copied(&sampling)
            || groups.iter().flatten().any(|event| is_copied(&sampling.for_event(event)));
        ensure!(
            has_copies || !options.keep_stacks,
            "--keep-stacks needs copies of the stack; leave out --call-graph"
        );
        let copies = match has_copies {
            true if options.keep_stacks => Copies::Kept,
            true if !options.no_infer => Copies::Prefaulted,
            _ => Copies::Unwound,
        };
        sampling.registers = if has_copies { unwinding_registers()? } else { 0 };
        let sizes = if groups.is_empty() { vec![1] } else { groups.iter().map(Vec::len).collect() };
        let scope = options.target.scope(&sizes, &mut notes)?;
        if scope.as_ref().is_some_and(|scope| matches!(scope.target, Target::Cpus(_))) {
            sampling.fields |= SampleType::CPU;
        }
        let excluded = match (options.sample.all_user, options.sample.all_kernel) {
            (true, _) => AttrFlags::EXCLUDE_KERNEL,
            (_, true) => AttrFlags::EXCLUDE_USER,
            _ => AttrFlags::empty(),
        };
        Ok(Self {
            catalog,
            groups,
            excluded,
            depth: depth(options, &mut notes),
            sampling,
            copies,
            scope,
            schedule,
            command: options.command.clone(),
            compression_level: options.compression_level,
            notes,
        })
    }

    /// The event, if it is `intel_pt`.
    pub fn processor_trace(&mut self) -> Result<Option<ProcessorTrace>> {
        if !self.groups.iter().flatten().any(Event::is_processor_trace) {
            return Ok(None);
        }
        ensure!(
            self.groups.concat().len() == 1,
            "intel_pt is recorded alone; leave out the other events"
        );
        self.apply_privilege();
        Ok(Some(self.catalog.processor_trace(&self.groups[0][0])?))
    }

    /// `held` is the command's process, if there is a command.
    pub fn take_scope(&mut self, held: Option<i32>) -> Result<Scope> {
        let launched = held.map(|pid| Target::Launched(pid).into());
        self.scope.take().or(launched).context("nothing to record")
    }
}

/// Checks that `event` can be sampled.
fn admit(event: &mut Event, is_strict: bool, notes: &mut Vec<String>) -> Result<()> {
    let name = &event.name;
    ensure!(
        event.tool.is_none() && !event.is_uncore,
        "{name} can be counted but not sampled; use it with `tison stat`"
    );
    notes.extend(event.note.take());
    if event.overrides.time == Some(false) {
        notes.push(format!("{name} has times all the same, since they put its samples in order."));
    }
    if let Some(hertz) = &mut event.overrides.frequency {
        *hertz = rates::within_limit(*hertz, is_strict, notes)?;
    }
    Ok(())
}

/// The kernel refuses a depth above its limit, and takes that limit when given none.
fn depth(options: &Options, notes: &mut Vec<String>) -> Option<u16> {
    let Some(CallGraph::FramePointers { depth: Some(depth) }) = options.call_graph else {
        return None;
    };
    let limit = fs::read_to_string("/proc/sys/kernel/perf_event_max_stack").unwrap_or_default();
    match limit.trim().parse::<u16>() {
        Ok(limit) if limit < depth => {
            notes.push(format!(
                "Stacks end at {limit} frames, which is kernel.perf_event_max_stack."
            ));
            None
        }
        _ => Some(depth),
    }
}

fn schedule(options: &Options) -> Result<Schedule> {
    let open = |text| Control::open(text).with_context(|| format!("--control {text}"));
    let control = options.sample.control.as_deref().map(open).transpose()?;
    let windows = options.sample.delay.clone().map(|windows| windows.0);
    ensure!(
        control.is_some() || windows.as_ref().is_none_or(|windows| !windows.is_empty()),
        "with -D -1 nothing would ever start the sampling; add --control fifo:PATH"
    );
    let is_at_once = |windows: &Vec<_>| windows[..] == [Schedule::WHOLE_RUN];
    Ok(Schedule { windows: windows.filter(|windows| !is_at_once(windows)), control })
}

fn sampling(options: &Options, notes: &mut Vec<String>) -> Result<Sampling> {
    let default =
        (options.stacks || options.keep_stacks).then_some(CallGraph::Dwarf { copy_size: None });
    let stacks = match options.call_graph.or(default) {
        None => Stacks::None,
        Some(CallGraph::FramePointers { .. }) => Stacks::FramePointers,
        Some(CallGraph::BranchRecords) => Stacks::BranchRecords,
        Some(CallGraph::Dwarf { copy_size }) => Stacks::Copied { size: copy_size },
    };
    let flags = &options.sample;
    ensure!(
        stacks != Stacks::BranchRecords || flags.branches().is_empty(),
        "the processor records either calls or branches; with -b or -j, use -g for stacks"
    );
    let (rate, pace) = rates::choose(options, stacks, notes)?;
    Ok(Sampling {
        is_rate_chosen: options.frequency.is_some() || options.period.is_some(),
        pace,
        stacks,
        has_kernel_frames: !options.user_callchains,
        fields: flags.fields(),
        branches: flags.branches(),
        clock: flags.clockid.unwrap_or_default(),
        inherits: options.target.inherits(),
        has_thread_counts: flags.stat,
        has_switches: flags.switch_events,
        ring_size: flags.mmap_pages.and_then(|sizes| sizes.records),
        ..Sampling::new(rate)
    })
}

fn unwinding_registers() -> Result<u64> {
    let arch = match std::env::consts::ARCH {
        "x86_64" => Arch::X86_64,
        "aarch64" => Arch::Arm64,
        _ => bail!("tison unwinds only on x86-64 and arm64; use --call-graph fp"),
    };
    Ok(arch.perf_register_mask() | arch.optional_perf_register_mask())
}
