//! Options, checked and with their defaults filled in. Nothing has been started yet.

use std::ffi::OsString;

use anyhow::{Context, Result, bail, ensure};
use tison_binary::Arch;
use tison_capture::{Error, Rate, Sampler, Sampling, Stacks, Target};
use tison_events::{Catalog, Group};

use super::options::{CallGraph, Frequency, Options};

/// Primes, so that sampling does not fall into step with a program's own timers.
const FLAT_HERTZ: u64 = 3989;
const UNWINDING_HERTZ: u64 = 997;
/// The kernel never fires a clock sooner, but would still weigh samples by the period asked for.
const SHORTEST_CLOCK_PERIOD: u64 = 10_000;

/// What becomes of the samples' copies of the stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Copies {
    /// They are unwound, and the program's memory gives the frames beyond them.
    Extended,
    /// They are unwound as far as they go.
    Unwound,
    /// They go into the file.
    Kept,
}

pub struct Plan {
    catalog: Catalog,
    /// Empty for the default event.
    groups: Vec<Group>,
    pub sampling: Sampling,
    pub copies: Copies,
    /// When empty, the command is the target.
    pub pids: Vec<i32>,
    pub command: Vec<OsString>,
    pub compression_level: Option<i32>,
    /// Where the run differs from what the user may expect.
    pub notes: Vec<String>,
}

impl Plan {
    pub fn new(options: &Options) -> Result<Self> {
        ensure!(
            !options.command.is_empty() || !options.pids.is_empty(),
            "nothing to record: give a command, as in `tison record -g -- ./app`, or -p PID"
        );
        let catalog = options.catalog.catalog();
        let mut groups = Vec::new();
        for list in &options.events {
            groups.extend(catalog.parse(list)?);
        }
        let mut notes = Vec::new();
        let stacks = stacks(options)?;
        let copies = match stacks {
            Stacks::Copied { .. } if options.keep_stacks => Copies::Kept,
            Stacks::Copied { .. } if !options.no_infer => Copies::Extended,
            _ => Copies::Unwound,
        };
        ensure!(
            options.keep_stacks == (copies == Copies::Kept),
            "--keep-stacks needs copies of the stack; leave out --call-graph fp"
        );
        let rate = rate(options, stacks, &mut notes)?;
        let mut pids = options.pids.clone();
        pids.sort_unstable();
        pids.dedup();
        Ok(Self {
            catalog,
            groups,
            sampling: Sampling { rate, stacks, has_kernel_frames: !options.user_callchains },
            copies,
            pids,
            command: options.command.clone(),
            compression_level: options.compression_level,
            notes,
        })
    }

    /// Opens the chosen events, or else the best default that this machine has.
    pub fn open(&mut self, target: &Target) -> Result<Sampler> {
        let sampler = if self.groups.is_empty() {
            self.open_default(target)?
        } else {
            self.open_groups(&self.groups, target)?
        };
        if let Some(size) = sampler.shrunk_ring_size() {
            let copy = sampler.events().first().map_or(0, |event| event.attr.sample_stack_user);
            let stacks = format!(", with {} KB of stack a sample", copy >> 10);
            self.notes.push(format!(
                "Locked memory is short, so each CPU's buffer was {} KB{}. Raise `ulimit -l` for more.",
                size >> 10,
                if copy > 0 { &stacks } else { "" }
            ));
        }
        Ok(sampler)
    }

    fn open_default(&mut self, target: &Target) -> Result<Sampler> {
        // A precise sample's address is from before the registers that unwinding starts from.
        let is_unwinding = matches!(self.sampling.stacks, Stacks::Copied { .. });
        let cycles = self.catalog.parse(if is_unwinding { "cycles" } else { "cycles:P" })?;
        let cause = match Sampler::open(&cycles, &self.sampling, target) {
            Err(Error::NoPmu { .. }) => "This machine exposes no hardware counters (PMU)",
            Err(Error::Unsupported { .. }) => "This processor cannot sample cycles",
            result => return Ok(result?),
        };
        self.notes.push(format!("{cause}, so the event is task-clock instead of cycles."));
        self.open_groups(&self.catalog.parse("task-clock")?, target)
    }

    fn open_groups(&self, groups: &[Group], target: &Target) -> Result<Sampler> {
        let clock = groups.iter().flatten().find(|event| event.attr.is_clock());
        if let (Some(clock), Rate::Period(period)) = (clock, self.sampling.rate) {
            ensure!(
                period >= SHORTEST_CLOCK_PERIOD,
                "-c {period} is too short for {}, which counts nanoseconds and fires at most once \
                 in {SHORTEST_CLOCK_PERIOD}; -c 1000000 samples each millisecond",
                clock.name
            );
        }
        Ok(Sampler::open(groups, &self.sampling, target)?)
    }
}

fn stacks(options: &Options) -> Result<Stacks> {
    let default =
        (options.stacks || options.keep_stacks).then_some(CallGraph::Dwarf { copy_size: None });
    Ok(match options.call_graph.or(default) {
        None => Stacks::None,
        Some(CallGraph::FramePointers) => Stacks::FramePointers,
        Some(CallGraph::Dwarf { copy_size }) => {
            Stacks::Copied { registers: unwinding_registers()?, size: copy_size }
        }
    })
}

fn unwinding_registers() -> Result<u64> {
    let arch = match std::env::consts::ARCH {
        "x86_64" => Arch::X86_64,
        "aarch64" => Arch::Arm64,
        _ => bail!("tison unwinds only on x86-64 and arm64; use --call-graph fp"),
    };
    let optional = arch.optional_perf_register_mask();
    let has_optional = optional != 0 && tison_capture::has_user_registers(optional);
    Ok(arch.perf_register_mask() | if has_optional { optional } else { 0 })
}

fn rate(options: &Options, stacks: Stacks, notes: &mut Vec<String>) -> Result<Rate> {
    const LIMIT: &str = "kernel.perf_event_max_sample_rate";
    if let Some(period) = options.period {
        return Ok(Rate::Period(period));
    }
    let highest = tison_capture::highest_frequency();
    let wanted = match (options.frequency, stacks) {
        (Some(Frequency::Hertz(hertz)), _) => hertz,
        (Some(Frequency::Highest), _) => {
            highest.with_context(|| format!("cannot read {LIMIT}; give -F a number"))?
        }
        (None, Stacks::Copied { .. }) => UNWINDING_HERTZ,
        (None, _) => FLAT_HERTZ,
    };
    let hertz = highest.map_or(wanted, |highest| wanted.min(highest));
    if hertz < wanted {
        notes.push(format!(
            "The rate was lowered from {wanted} Hz to {hertz} Hz, which is {LIMIT}."
        ));
    }
    Ok(Rate::Frequency(hertz))
}
