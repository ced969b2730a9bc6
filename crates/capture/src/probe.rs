//! Trying what a recording needs, on this process and a child of its own.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::param::page_size;
use tison_events::Event;
use tison_format::{Attr, AttrFlags, SampleType, kind};
use tison_proc::KernelSymbol;

use crate::error::During;
use crate::negotiate::diagnose;
use crate::policy::ring_for_copies;
use crate::ring::Ring;
use crate::system::{read_value, thread_cpu_time};
use crate::{Counter, Error, Place, cpus, touch_pages};

/// The most CPU time to spend waiting for a first sample.
const LONGEST_SPIN: Duration = Duration::from_millis(100);

/// Opens `event` exactly as it is, without starting it.
pub fn open(event: &Event, place: Place) -> Result<Counter, Error> {
    let mut event = event.clone();
    event.attr.flags |= AttrFlags::DISABLED;
    Counter::open(&event.attr, place, None).map_err(|reason| diagnose(&event, place, reason))
}

/// Whether samples of `event` arrive from the calling thread, once in each `period`.
pub fn delivers_samples(event: &Event, period: u64) -> Result<bool, Error> {
    let attr = Attr { sample_type: SampleType::IP, sample_period: period, ..event.attr.clone() };
    let counter = open(&Event { attr, ..event.clone() }, Place::HERE)?;
    let mut ring = Ring::map(&counter, page_size()).map_err(|_| Error::LockedMemory)?;
    counter.enable().during("enable an event")?;
    let start = thread_cpu_time();
    let mut has_sample = false;
    while !has_sample && thread_cpu_time() - start < LONGEST_SPIN {
        (0..10_000).for_each(|step| _ = std::hint::black_box(step));
        ring.drain(|record| has_sample |= record.starts_with(&kind::SAMPLE.to_ne_bytes()));
    }
    Ok(has_sample)
}

/// The size of ring that can be had at once on each CPU within reach, and how many those are.
pub fn largest_rings(event: &Event) -> Result<(usize, usize), Error> {
    let cpus = cpus::reachable().during("list the CPUs in /sys or /proc")?;
    let on_cpu = |&cpu: &u32| Place { cpu: Some(cpu), ..Place::HERE };
    let mut size = ring_for_copies(cpus.len());
    while size >= page_size() {
        let counters = cpus.iter().map(|cpu| open(event, on_cpu(cpu)));
        let counters = counters.collect::<Result<Vec<_>, _>>()?;
        let rings = counters.iter().map(|counter| Ring::map(counter, size));
        if rings.collect::<Result<Vec<_>, _>>().is_ok() {
            return Ok((size, cpus.len()));
        }
        size /= 2;
    }
    Err(Error::LockedMemory)
}

/// Whether /proc/kallsyms shows this process the kernel's addresses.
pub fn sees_kernel_addresses() -> io::Result<bool> {
    // Per-CPU variables may come first, and their addresses start at 0.
    for line in BufReader::new(File::open("/proc/kallsyms")?).lines() {
        if let Some(KernelSymbol { address, kind: "T", .. }) = KernelSymbol::parse(&line?) {
            return Ok(address != 0);
        }
    }
    Ok(false)
}

/// `kernel.kptr_restrict`.
pub fn pointer_restriction() -> Option<u8> {
    read_value("/proc/sys/kernel/kptr_restrict")
}

/// `kernel.yama.ptrace_scope`, where there is Yama.
pub fn ptrace_scope() -> Option<u8> {
    read_value("/proc/sys/kernel/yama/ptrace_scope")
}

/// Starts a shell, and reads a byte of its memory. The outer error is a shell that did not start.
pub fn read_a_childs_memory() -> io::Result<io::Result<()>> {
    with_a_child(|pid| {
        let maps = fs::read_to_string(format!("/proc/{pid}/maps"))?;
        let start = maps.split('-').next().and_then(|start| u64::from_str_radix(start, 16).ok());
        match touch_pages(pid, start.as_slice())? {
            0 => Err(io::Error::other("nothing was read")),
            _ => Ok(()),
        }
    })
}

/// The same, and traces it.
pub fn trace_a_child() -> io::Result<Result<(), Error>> {
    with_a_child(crate::ptrace::try_tracing)
}

fn with_a_child<T>(trial: impl FnOnce(i32) -> T) -> io::Result<T> {
    let mut shell = Command::new("/bin/sh");
    let mut child = shell
        .args(["-c", "echo; read line"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let started = child.stdout.take().map_or(Ok(()), |mut output| output.read_exact(&mut [0]));
    let result = started.map(|()| trial(child.id() as i32));
    // Waiting closes its input, which ends it.
    child.wait()?;
    result
}
