//! A rank's share of the memory that its node lets rings lock.

use rustix::param::page_size;
use rustix::process::{Resource, geteuid, getrlimit};
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::launcher::ranks_on_node;
use crate::system::read_value;
use crate::{cpus, paranoid_level};

/// Even where nothing limits them, a job's rings take only this much for each CPU of the node...
const JOB_BYTES_PER_CPU: usize = 4 << 20;
/// ...unless that would make each smaller than this, and lose samples.
const SMALL_RING: usize = 256 << 10;

/// The most bytes for each of a rank's rings, so that the node's other ranks get theirs.
pub(crate) struct Share {
    /// By the limits on locked memory.
    pub allowed: usize,
    /// Whatever the limits are.
    pub modest: usize,
}

pub(crate) fn share(rings: usize) -> Share {
    let ranks = ranks_on_node() as usize;
    if ranks == 1 {
        return Share { allowed: usize::MAX, modest: usize::MAX };
    }
    let is_exempt = geteuid().is_root() || paranoid_level().is_some_and(|level| level < 0);
    let own = getrlimit(Resource::Memlock).current.filter(|_| !is_exempt);
    let node = Node {
        cpus: cpus::online().map_or(rings, |cpus| cpus.len()),
        ranks,
        user_bytes_per_cpu: read_value("/proc/sys/kernel/perf_event_mlock_kb").unwrap_or(516) << 10,
        process_bytes: own.map_or(usize::MAX, |bytes| bytes as usize),
        page: page_size(),
    };
    node.share(rings)
}

/// Whether a few more pages can be locked without taking them from the node's other ranks.
pub(crate) fn has_room_to_spare() -> bool {
    let own = getrlimit(Resource::Memlock).current;
    ranks_on_node() == 1 || own.is_none_or(|bytes| bytes >= JOB_BYTES_PER_CPU as u64)
}

/// Keeps only the CPUs that this rank is bound to, if its share has no ring of `least` bytes for
/// each that it could move to. Returns whether it left any out.
pub(crate) fn confine(cpus: &mut Vec<u32>, least: usize) -> bool {
    let all = cpus.len();
    if share(all).allowed < least
        && let Ok(bound) = sched_getaffinity(None)
    {
        let is_bound = |&cpu: &u32| cpu as usize >= CpuSet::MAX_CPU || bound.is_set(cpu as usize);
        if cpus.iter().any(is_bound) {
            cpus.retain(is_bound);
        }
    }
    cpus.len() < all
}

struct Node {
    cpus: usize,
    ranks: usize,
    user_bytes_per_cpu: usize,
    process_bytes: usize,
    page: usize,
}

impl Node {
    /// The kernel charges the user's allowance first and a process's own limit only after that, so
    /// a rank that starts late can count on the larger of the two, but not on their sum.
    fn share(&self, rings: usize) -> Share {
        let rings = rings.max(1);
        let certain = (self.user_bytes_per_cpu * self.cpus / self.ranks).max(self.process_bytes);
        // Each ring has a page of its own in front.
        let allowed = (certain / rings).saturating_sub(self.page);
        let modest = (JOB_BYTES_PER_CPU * self.cpus / self.ranks / rings).max(SMALL_RING);
        let [allowed, modest] = [allowed, modest].map(|bytes| 1 << bytes.max(1).ilog2());
        Share { allowed, modest }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_share_the_users_allowance_and_stay_modest_without_a_limit() {
        let kilobytes = |cpus, ranks, process_bytes, rings| {
            let node =
                Node { cpus, ranks, user_bytes_per_cpu: 516 << 10, process_bytes, page: 4096 };
            let Share { allowed, modest } = node.share(rings);
            allowed.min(modest) >> 10
        };
        assert_eq!(kilobytes(128, 128, 64 << 10, 1), 512);
        assert_eq!(kilobytes(128, 32, 64 << 10, 128), 8);
        assert_eq!(kilobytes(2, 32, 64 << 10, 2), 16);
        assert_eq!(kilobytes(128, 128, usize::MAX, 1), 4096);
        assert_eq!(kilobytes(128, 128, usize::MAX, 128), 256);
    }
}
