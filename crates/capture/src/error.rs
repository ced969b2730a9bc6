//! Why the kernel will not do what was asked, and what the user can do about it.

use std::io;

use crate::{Permissions, Refusal};

/// A refusal. Each message gives the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message describes it and its fields")]
pub enum Error {
    #[error(
        "no permission to open {event}: kernel.perf_event_paranoid is {level}, and this needs \
         {needed} or less; {remedy}; see `tison doctor`"
    )]
    Paranoid { event: String, level: i32, needed: i32, remedy: String },
    #[error(
        "no permission to watch process {0}: it belongs to another user or is privileged; {remedy}",
        remedy = Permissions::read().way_to_watch_others()
    )]
    NotYours(i32),
    #[error("no permission to open {event}: {cause_and_remedy}; see `tison doctor`")]
    Blocked { event: String, cause_and_remedy: String },
    #[error(
        "cannot open {event}: this machine exposes no hardware counters (PMU), as is usual in a \
         virtual machine; use a software event such as task-clock"
    )]
    NoPmu { event: String },
    #[error(
        "cannot open {event}: this processor or kernel does not support it with these settings \
         ({reason}); try it without modifiers, or use another event"
    )]
    Unsupported { event: String, reason: io::Error },
    #[error(
        "{event} does not fit in its group, which has too many events or mixes PMUs; split the \
         group, or write {{...}}:W to allow that"
    )]
    Group { event: String },
    #[error(
        "{event} happens only in the kernel, so user space alone would always count 0; {}",
        match level {
            Some(level) => format!("kernel.perf_event_paranoid is {level}, and this needs 1; see `tison doctor`"),
            None => "leave out :u and --all-user".into(),
        }
    )]
    KernelOnly { event: String, level: Option<i32> },
    #[error(
        "the kernel refuses the filter `{filter}` for {event}; use the fields in the event's \
         format file in tracefs, as in 'fd == 1'"
    )]
    Filter { event: String, filter: String },
    #[error("this kernel or sandbox has no perf_event_open; use one with CONFIG_PERF_EVENTS")]
    NoPerfEvents,
    #[error("cannot sample through ptrace: {}; {}", .0.cause, .0.remedy)]
    NotTraceable(Refusal),
    #[error(
        "cannot sample: {}, and ptrace is refused too, as {}; {}, or {}; see `tison doctor`",
        events.cause, ptrace.cause, ptrace.remedy, events.remedy
    )]
    NoSampler { events: Refusal, ptrace: Refusal },
    #[error(
        "cannot sample: {}; {}, or add --sampler ptrace, which on arm64 can cut the program's \
         system calls short, as a signal does", .0.cause, .0.remedy
    )]
    OnlyUnrepaired(Refusal),
    #[error("there is no process called `{0}`; give its pid, or its name as `ps -e` shows it")]
    NoName(String),
    #[error("there is no process {0}; check the pid")]
    NoProcess(i32),
    #[error("`{list}` is not a list of online CPUs; choose among {online}, as in -C 0,2-3")]
    CpuList { list: String, online: String },
    #[error("no cgroup hierarchy has the perf_event controller; mount cgroup2")]
    NoCgroups,
    #[error("cannot open the cgroup `{name}`: {reason}; give its path below {root}")]
    Cgroup { name: String, root: String, reason: io::Error },
    #[error(
        "too many open files: each event needs one for each CPU and watched thread; raise \
         `ulimit -Hn`, or use fewer events"
    )]
    TooManyFiles,
    #[error(
        "too many open files: this needs about {needed}, one for each event, CPU and thread, and \
         the limit is {limit}; raise `ulimit -Hn`, use fewer events, or start the program under tison"
    )]
    FileLimit { needed: usize, limit: u64 },
    #[error(
        "counting the context switches of so many threads takes about {needed} open files, and half \
         of the limit is {spare}; add --no-inherit, or raise `ulimit -Hn`"
    )]
    SwitchFiles { needed: usize, spare: usize },
    #[error("{0} counts on none of the CPUs that are watched; choose other CPUs, or leave it out")]
    NoCpu(String),
    #[error(
        "not enough locked memory for the kernel's buffers; stop your other recorders, or raise \
         `ulimit -l` or kernel.perf_event_mlock_kb"
    )]
    LockedMemory,
    #[error(
        "not enough memory that may be locked for the trace's buffers; lower them with -m, as in \
         -m64K,64K, or raise `ulimit -l` or kernel.perf_event_mlock_kb"
    )]
    TraceMemory,
    #[error("Intel PT is in use by another tracer or for branch records; stop that one first")]
    TraceBusy,
    #[error(
        "the kernel refuses the address filter; Intel PT takes only ranges, so use filter or \
         tracestop, and add @ FILE unless the kernel is traced"
    )]
    AddressFilter,
    #[error("cannot run `{0}`: command not found; check its spelling and its folder")]
    CommandNotFound(String),
    #[error("cannot run `{command}`: {reason}{}", exec_remedy(reason))]
    Exec { command: String, reason: io::Error },
    #[error("cannot {action}: {reason}")]
    System { action: &'static str, reason: io::Error },
}

fn exec_remedy(reason: &io::Error) -> &'static str {
    match reason.kind() {
        io::ErrorKind::PermissionDenied => "; name a program that you may execute",
        _ => "",
    }
}

/// Says what was being done when a system call failed.
pub(crate) trait During<T> {
    fn during(self, action: &'static str) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> During<T> for Result<T, E> {
    fn during(self, action: &'static str) -> Result<T, Error> {
        self.map_err(|reason| Error::System { action, reason: reason.into() })
    }
}
