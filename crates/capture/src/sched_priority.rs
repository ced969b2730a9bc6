//! Getting a CPU soon after waking, on a machine whose CPUs are all busy.

use rustix::process::getpriority_process;

/// The shortest that the kernel grants, in nanoseconds.
const SHORTEST_SLICE: u64 = 100_000;

/// The first version of `struct sched_attr`.
#[repr(C)]
#[derive(Default)]
struct SchedAttr {
    size: u32,
    policy: u32,
    flags: u64,
    nice: i32,
    priority: u32,
    runtime: u64,
    deadline: u64,
    period: u64,
}

/// From Linux 6.12, a thread that asks for short turns gets them sooner, and no larger share. That
/// needs no privilege. Older kernels ignore the request, and a refusal costs only promptness.
#[expect(unsafe_code, reason = "a system call without a safe wrapper")]
pub(crate) fn raise() {
    const KEEP_POLICY: u64 = 8;
    let Ok(nice) = getpriority_process(None) else { return };
    let size = size_of::<SchedAttr>() as u32;
    let flags = KEEP_POLICY;
    let runtime = SHORTEST_SLICE;
    let mut attr = SchedAttr { size, flags, nice, runtime, ..SchedAttr::default() };
    // SAFETY: the struct is as long as it says, and the kernel may write to it.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw mut attr, 0) };
}
