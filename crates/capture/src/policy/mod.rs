//! Where a recording's rings are, how large, and how its rate may change. It is a pure function of
//! a described machine, so that it can be tested on machines that we lack.

#[cfg(test)]
mod tests;

use tison_events::{Event, Group};

use crate::node::Node;
use crate::{Error, Pace, Rate, Sampling, Stacks};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// Any user may lock this much for each CPU.
const USUAL_RING: usize = 512 * KIB;
/// The least that affords the longest copy of the stack at the default rate.
const FULL_COPY_RING: usize = 2 * MIB;
/// What a recorder's rings take together, unless that makes them smaller than usual.
const ALL_RINGS: usize = 128 * MIB;
/// Even where nothing limits them, a job's rings take only this much for each CPU of the node...
const JOB_BYTES_PER_CPU: usize = 4 * MIB;
/// ...unless that would make each smaller than this, and lose samples...
const SMALL_RING: usize = 256 * KIB;
/// ...and never more than one part in this many of the node's memory.
const JOB_PART_OF_MEMORY: usize = 16;
/// The default rate is kept for this many busy threads. Their samples take most of a core.
pub(crate) const FULL_RATE_THREADS: usize = 64;
/// Each rate level is copied for each CPU whenever a thread starts, and shifted for each thread. Past
/// these numbers, varying the period costs more than it is worth.
const MOST_CPUS_TO_VARY: usize = 32;
const MOST_PLACES_TO_VARY: usize = 512;
const BUDGET_LEVELS: usize = 5;
/// For the output, and the binaries that are read while recording.
pub(crate) const SPARE_DESCRIPTORS: usize = 16;

/// What is to be recorded.
pub(crate) struct Demand<'a> {
    pub groups: &'a [Group],
    pub sampling: &'a Sampling,
    /// The CPUs that the target can reach.
    pub cpus: Vec<u32>,
    pub start: Start,
}

/// How the target comes to be watched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    /// It is a command, and has our binding.
    Launched,
    /// It has this many threads already.
    Attached(usize),
    /// It is whatever runs on the CPUs.
    WholeCpus,
}

/// What has a ring.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Rings {
    OnCpus(Vec<u32>),
    /// Such events follow their thread everywhere, but the kernel lets none be inherited.
    OnThreads,
}

/// Powers of two, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RingSizes {
    /// The one to try first.
    pub best: usize,
    /// Below this, samples suffer at ordinary rates.
    pub enough: usize,
    /// The least that works.
    pub least: usize,
}

/// How to open a recording's events.
#[derive(Debug)]
pub(crate) struct Layout {
    pub rings: Rings,
    pub sizes: RingSizes,
    /// Whether the target can reach CPUs that have no ring.
    pub is_confined: bool,
    /// How many descriptors each event takes.
    pub places: usize,
    /// At how many rates to open each event, if the descriptors suffice.
    pub most_levels: usize,
    /// The share of the default rate that is left when all CPUs are busy, if it falls at all.
    pub lowest_level: Option<f64>,
    /// The same for the threads that exist now, for a rate that cannot change later.
    pub fixed_level: f64,
}

impl Layout {
    pub fn choose(node: &Node, demand: &Demand) -> Self {
        let cpus = demand.ring_cpus(node);
        let places = demand.threads() * cpus.len();
        let lowest_level = demand.lowest_level(cpus.len());
        let most_levels = match demand.sampling.pace {
            Pace::Budget(_) => BUDGET_LEVELS,
            _ if lowest_level.is_some() => 2,
            _ if cpus.len() > MOST_CPUS_TO_VARY || places > MOST_PLACES_TO_VARY => 1,
            _ => 2,
        };
        let for_threads = (FULL_RATE_THREADS as f64 / demand.threads() as f64).min(1.0);
        Self {
            sizes: demand.ring_sizes(node, cpus.len()),
            is_confined: cpus.len() < demand.cpus.len(),
            rings: Rings::OnCpus(cpus),
            places,
            most_levels,
            lowest_level,
            fixed_level: lowest_level.map_or(1.0, |lowest| lowest.max(for_threads)),
        }
    }

    /// What to try when this layout, at one rate, has `needed` more descriptors than there are.
    pub fn on_threads(self, node: &Node, demand: &Demand, needed: usize) -> Result<Self, Error> {
        let refusal = Error::FileLimit { needed, limit: node.descriptors as u64 };
        let has_cpu_term = demand.events().any(|event| event.cpus.is_some() && !event.is_hybrid);
        let Start::Attached(threads @ 1..) = demand.start else { return Err(refusal) };
        let mut sizes = demand.ring_sizes(node, threads);
        let all_rings = ALL_RINGS.max(USUAL_RING * node.cpus);
        sizes.best = sizes.best.min(power_of_two_within(all_rings / threads));
        // In smaller rings a busy thread would lose its samples.
        if has_cpu_term || self.rings == Rings::OnThreads || sizes.best < 4 * sizes.least {
            return Err(refusal);
        }
        sizes.enough = sizes.enough.min(power_of_two_within(all_rings / threads));
        Ok(Self { rings: Rings::OnThreads, sizes, places: threads, most_levels: 1, ..self })
    }
}

impl Demand<'_> {
    fn events(&self) -> impl Iterator<Item = &Event> {
        self.groups.iter().flatten()
    }

    fn threads(&self) -> usize {
        match self.start {
            Start::Attached(threads) => threads.max(1),
            Start::Launched | Start::WholeCpus => 1,
        }
    }

    /// A command seldom leaves its binding. Rings elsewhere are worth their memory only where they
    /// take nothing from other ranks, and cost the stacks nothing.
    fn ring_cpus(&self, node: &Node) -> Vec<u32> {
        let mut cpus = self.cpus.clone();
        let is_dear = node.ranks.is_some() || largest_ring(cpus.len()) < FULL_COPY_RING;
        let is_bound = |cpu: &u32| node.binding.contains(cpu);
        if self.start != Start::Launched || !is_dear || !cpus.iter().any(is_bound) {
            return cpus;
        }
        cpus.retain(is_bound);
        // An event for another type of core keeps one CPU, so that all ranks have the same events.
        for own in self.events().filter_map(|event| event.cpus.as_ref()) {
            if !own.iter().any(|cpu| cpus.contains(cpu)) {
                cpus.extend(own.iter().find(|cpu| self.cpus.contains(cpu)));
            }
        }
        cpus.sort_unstable();
        cpus
    }

    fn ring_sizes(&self, node: &Node, rings: usize) -> RingSizes {
        let mut sizes = RingSizes::default();
        for event in self.events() {
            let own = wanted_sizes(&self.sampling.for_event(event), node, rings);
            sizes.best = sizes.best.max(own.best);
            sizes.enough = sizes.enough.max(own.enough);
            sizes.least = sizes.least.max(own.least);
        }
        if self.sampling.ring_size.is_none() {
            let modest = modest_ring(node, rings);
            sizes.best = sizes.best.min(modest).min(allowed_ring(node, rings)).max(sizes.least);
            sizes.enough = sizes.enough.min(modest);
        }
        sizes
    }

    /// A second level costs each new thread two more events on each CPU, so it must save half.
    fn lowest_level(&self, cpus: usize) -> Option<f64> {
        let sampling = self.sampling;
        let is_timed = |event: &Event| matches!(sampling.for_event(event).rate, Rate::Frequency(_));
        let may_fall = sampling.may_lower_rate
            && !matches!(sampling.pace, Pace::Budget(_))
            && !sampling.has_thread_counts
            && self.events().any(is_timed)
            && self.events().all(|event| event.overrides.frequency.is_none());
        (may_fall && cpus >= 2 * FULL_RATE_THREADS).then(|| FULL_RATE_THREADS as f64 / cpus as f64)
    }
}

/// For one event, whatever the limits are.
fn wanted_sizes(sampling: &Sampling, node: &Node, rings: usize) -> RingSizes {
    let for_copies = match node.ranks {
        Some(_) => power_of_two_within(JOB_BYTES_PER_CPU / rings).max(FULL_COPY_RING),
        None => usize::MAX,
    };
    let for_copies = for_copies.min(ring_for_copies(rings));
    let (sample, enough, least) = match sampling.stacks {
        Stacks::Copied { size: None } => (16 * KIB, for_copies, 16 * KIB),
        Stacks::Copied { size: Some(size) } => {
            (size as usize, for_copies, 2 * size as usize + 4 * KIB)
        }
        _ => (512, USUAL_RING, 0),
    };
    let least = least.max(node.page).next_power_of_two();
    if let Some(size) = sampling.ring_size {
        return RingSizes { best: size.max(least), enough: size, least };
    }
    let best = (sample * sampling.samples_to_hold()).next_power_of_two();
    RingSizes { best: best.clamp(enough, largest_ring(rings)), enough, least }
}

/// By the limits on locked memory. The kernel charges the user's allowance first and a process's own
/// limit only after that, so a rank that starts late can count on the larger, but not on their sum.
fn allowed_ring(node: &Node, rings: usize) -> usize {
    let of_user = node.user_lock_per_cpu.saturating_mul(node.cpus);
    let certain = match node.ranks {
        Some(ranks @ 2..) => (of_user / ranks).max(node.process_lock),
        _ => of_user.saturating_add(node.process_lock),
    };
    // Each ring has a page of its own in front.
    power_of_two_within((certain / rings).saturating_sub(node.page))
}

/// What a rank takes where nothing limits it.
fn modest_ring(node: &Node, rings: usize) -> usize {
    let Some(ranks @ 2..) = node.ranks else { return usize::MAX };
    let of_cpus = (JOB_BYTES_PER_CPU * node.cpus / ranks / rings).max(SMALL_RING);
    power_of_two_within(of_cpus.min(node.memory / JOB_PART_OF_MEMORY / ranks / rings))
}

/// Whether a few more pages can be locked without taking them from the node's other ranks.
pub(crate) fn has_room_to_spare(node: &Node) -> bool {
    node.ranks.is_none_or(|ranks| ranks == 1) || node.process_lock >= JOB_BYTES_PER_CPU
}

fn largest_ring(rings: usize) -> usize {
    (ALL_RINGS / rings.next_power_of_two()).clamp(USUAL_RING, 32 * MIB)
}

/// The size of each of `rings` that is enough for copies of stacks at ordinary rates.
pub(crate) fn ring_for_copies(rings: usize) -> usize {
    largest_ring(rings).min(4 * MIB)
}

fn power_of_two_within(bytes: usize) -> usize {
    1 << bytes.max(1).ilog2()
}
