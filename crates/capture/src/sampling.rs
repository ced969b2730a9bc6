//! How to sample, and the attrs and ring sizes that follow from it.

use rustix::param::page_size;
use tison_format::{Attr, AttrFlags, ReadFormat, SampleType};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// How often to sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// This many times in each second on a CPU.
    Frequency(u64),
    /// Once in this many events.
    Period(u64),
}

/// What a sample tells of the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stacks {
    /// Nothing.
    None,
    /// The chain that the kernel finds through frame pointers.
    FramePointers,
    /// The kernel's own frames, and what is needed to unwind those of user space.
    Copied {
        /// The mask of user registers, in perf's numbering.
        registers: u64,
        /// How many bytes of stack. `None` for as many as the rings afford.
        size: Option<u32>,
    },
}

/// The settings that all events of a recording share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sampling {
    /// How often.
    pub rate: Rate,
    /// With what stacks.
    pub stacks: Stacks,
    /// Whether stacks include the kernel's frames, where those are allowed.
    pub has_kernel_frames: bool,
}

impl Sampling {
    /// The sizes to try for each of `cpus` rings, the best first.
    pub(crate) fn ring_sizes(&self, cpus: usize) -> impl Iterator<Item = usize> + use<> {
        const ALL_RINGS: usize = 128 * MIB;
        // Any user may lock this much for each CPU.
        const USUAL: usize = 512 * KIB;
        let (best, least) = match self.stacks {
            Stacks::Copied { size, .. } => {
                let share = (ALL_RINGS / cpus.next_power_of_two()).clamp(USUAL, 4 * MIB);
                (share, size.map_or(16 * KIB, |size| 2 * size as usize + 4 * KIB))
            }
            _ => (USUAL, 0),
        };
        let halves = std::iter::successors(Some(best), |size| Some(size / 2));
        halves.take_while(move |&size| size >= least.max(page_size()))
    }

    /// A sample takes its whole copy's space in the ring, however little of it is used. So the
    /// copy is as large as lets the ring hold 32 ms of samples.
    fn affordable_copy(&self, ring_size: usize) -> u32 {
        let samples = match self.rate {
            Rate::Frequency(hertz) => (hertz as usize).saturating_mul(32).div_ceil(1000).max(32),
            // The rate is unknown, but samples this close together come in bursts.
            Rate::Period(..100_000) => usize::MAX,
            Rate::Period(_) => 32,
        };
        (ring_size / samples).clamp(16 * KIB, 60 * KIB).min(ring_size / 4) as u32 & !7
    }

    /// Turns an attr that counts into one that samples into a ring of `ring_size`.
    pub(crate) fn apply(&self, attr: &mut Attr, ring_size: usize) {
        attr.sample_type |= SampleType::IP | SampleType::TID | SampleType::TIME;
        attr.read_format |= ReadFormat::TOTAL_TIME_RUNNING | ReadFormat::ID | ReadFormat::LOST;
        attr.flags |= AttrFlags::INHERIT | AttrFlags::SAMPLE_ID_ALL;
        // On a clock that we can read too, the time alone tells which records must have arrived.
        attr.flags |= AttrFlags::USE_CLOCKID | AttrFlags::WATERMARK;
        attr.clockid = libc::CLOCK_MONOTONIC;
        // Wake-ups are costly, but the rest of the ring must last until the drain gets a CPU.
        attr.wakeup_events = (ring_size / 3) as u32;
        match self.rate {
            Rate::Frequency(hertz) => {
                attr.flags |= AttrFlags::FREQ;
                attr.sample_type |= SampleType::PERIOD;
                attr.sample_period = hertz;
            }
            // With the PERIOD field, a software event would ignore its period and always sample.
            Rate::Period(period) => attr.sample_period = period,
        }
        if self.stacks != Stacks::None {
            attr.sample_type |= SampleType::CALLCHAIN;
            attr.flags.set(AttrFlags::EXCLUDE_CALLCHAIN_KERNEL, !self.has_kernel_frames);
        }
        if let Stacks::Copied { registers, size } = self.stacks {
            attr.sample_type |= SampleType::REGS_USER | SampleType::STACK_USER;
            attr.flags |= AttrFlags::EXCLUDE_CALLCHAIN_USER;
            attr.sample_regs_user = registers;
            attr.sample_stack_user = size.unwrap_or_else(|| self.affordable_copy(ring_size));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copying(hertz: u64) -> Sampling {
        let stacks = Stacks::Copied { registers: 1, size: None };
        Sampling { rate: Rate::Frequency(hertz), stacks, has_kernel_frames: true }
    }

    #[test]
    fn the_copy_follows_the_ring_and_the_rate() {
        let copy = |hertz, ring| copying(hertz).affordable_copy(ring) as usize / KIB;
        let by_ring = [4 * MIB, 2 * MIB, MIB, 128 * KIB, 32 * KIB].map(|ring| copy(997, ring));
        assert_eq!(by_ring, [60, 60, 32, 16, 8]);
        assert_eq!([99, 4000, 50_000].map(|hertz| copy(hertz, 4 * MIB)), [60, 32, 16]);
    }

    #[test]
    fn many_cpus_get_smaller_rings() {
        let best = [2, 48, 1024].map(|cpus| copying(997).ring_sizes(cpus).next().unwrap());
        assert_eq!(best, [4 * MIB, 2 * MIB, 512 * KIB]);
    }
}
