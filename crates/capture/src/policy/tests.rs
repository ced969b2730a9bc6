//! The policy on the nodes that users have.

use std::ops::Range;

use tison_format::Attr;

use super::*;

const NO_LIMIT: usize = usize::MAX;

/// With 2 GB for each CPU, and the usual `ulimit -l 8192`.
fn node(cpus: usize, page: usize) -> Node {
    Node {
        cpus,
        page,
        memory: cpus << 31,
        binding: (0..cpus as u32).collect(),
        ranks: None,
        user_lock_per_cpu: 512 * KIB + page,
        process_lock: 8 * MIB,
        descriptors: 4096,
    }
}

fn big_nodes() -> impl Iterator<Item = Node> {
    [128, 256, 768].into_iter().flat_map(|cpus| [4 * KIB, 64 * KIB].map(|page| node(cpus, page)))
}

/// A rank of a job that fills the node.
fn rank(node: Node, binding: Range<u32>, process_lock: usize) -> Node {
    let ranks = Some(node.cpus / binding.len());
    Node { ranks, binding: binding.collect(), process_lock, ..node }
}

/// `record -g`.
fn unwinding() -> Sampling {
    let stacks = Stacks::Copied { size: None };
    let plain = Sampling::new(Rate::Frequency(997));
    Sampling { stacks, pace: Pace::Varied, may_lower_rate: true, ..plain }
}

fn demand<'a>(
    node: &Node,
    groups: &'a [Group],
    sampling: &'a Sampling,
    start: Start,
) -> Demand<'a> {
    Demand { groups, sampling, cpus: (0..node.cpus as u32).collect(), start }
}

fn layout(node: &Node, sampling: Sampling, start: Start) -> Layout {
    Layout::choose(node, &demand(node, &[vec![Event::default()]], &sampling, start))
}

fn launched(node: &Node) -> Layout {
    layout(node, unwinding(), Start::Launched)
}

fn locked(node: &Node, layout: &Layout) -> usize {
    layout.places * (layout.sizes.best + node.page)
}

fn copy_kilobytes(layout: &Layout) -> usize {
    let mut attr = Attr::default();
    unwinding().apply(&mut attr, layout.sizes.best);
    attr.sample_stack_user as usize / KIB
}

#[test]
fn a_bound_rank_has_rings_on_its_own_cpus_and_the_full_copy() {
    for node in big_nodes() {
        for limit in [8 * MIB, NO_LIMIT] {
            for binding in [5..6, 6..8, 8..12] {
                let node = rank(node.clone(), binding.clone(), limit.max(binding.len() * 3 * MIB));
                let layout = launched(&node);
                assert_eq!(layout.rings, Rings::OnCpus(node.binding.clone()));
                assert!(layout.is_confined && layout.lowest_level.is_none());
                assert_eq!(copy_kilobytes(&layout), 60, "{node:?}");
                assert!(locked(&node, &layout) < binding.len().div_ceil(2) * 4_500_000, "{node:?}");
            }
        }
    }
}

#[test]
fn all_ranks_of_a_node_fit_in_the_users_allowance() {
    for node in big_nodes() {
        let node = rank(node, 0..1, 64 * KIB);
        let layout = launched(&node);
        assert!(node.cpus * locked(&node, &layout) <= node.cpus * node.user_lock_per_cpu);
        assert_eq!(copy_kilobytes(&layout), 16);
        assert!(layout.sizes.best < layout.sizes.enough, "the user is told");
    }
}

#[test]
fn unbound_ranks_without_a_limit_leave_the_node_its_memory() {
    for node in big_nodes() {
        let ranks = node.cpus / 2;
        let node = Node { ranks: Some(ranks), process_lock: NO_LIMIT, memory: 256 << 30, ..node };
        let layout = launched(&node);
        assert!(!layout.is_confined);
        assert!(ranks * layout.places * layout.sizes.best <= 20 << 30, "{node:?}");
    }
}

#[test]
fn outside_a_job_only_a_big_node_confines_a_bound_command() {
    let bound = |cpus| Node { binding: vec![3], ..node(cpus, 4 * KIB) };
    assert_eq!([8, 64, 128].map(|cpus| launched(&bound(cpus)).places), [8, 64, 1]);
    for start in [Start::Attached(1), Start::WholeCpus] {
        assert_eq!(layout(&bound(128), unwinding(), start).places, 128, "the binding is only ours");
    }
}

#[test]
fn rings_grow_with_the_rate_and_shrink_with_many_cpus_and_with_limits() {
    let kilobytes = |hertz, process_lock| {
        let sampling = Sampling { rate: Rate::Frequency(hertz), ..unwinding() };
        [2, 48, 128, 256, 768].map(|cpus| {
            let node = Node { process_lock, ..node(cpus, 4 * KIB) };
            layout(&node, sampling, Start::Launched).sizes.best / KIB
        })
    };
    assert_eq!(kilobytes(997, NO_LIMIT), [4096, 2048, 1024, 512, 512]);
    assert_eq!(kilobytes(100_000, NO_LIMIT), [32768, 2048, 1024, 512, 512]);
    assert_eq!(kilobytes(997, 8 * MIB), [4096, 512, 512, 512, 512]);
    assert_eq!(kilobytes(997, 0), [512; 5]);
}

#[test]
fn no_ring_is_smaller_than_a_page() {
    let node = Node { ranks: Some(768), process_lock: 0, ..node(768, 64 * KIB) };
    assert_eq!(launched(&node).sizes.best, 64 * KIB);
}

#[test]
fn a_rank_on_one_type_of_core_keeps_the_events_of_both() {
    let on = |cpus: Range<u32>| {
        vec![Event { cpus: Some(cpus.collect()), is_hybrid: true, ..Event::default() }]
    };
    let groups = [on(0..16), on(16..32)];
    for (binding, cpus) in [(4..5, [4, 16]), (20..21, [0, 20]), (15..17, [15, 16])] {
        let node = rank(node(32, 4 * KIB), binding, 8 * MIB);
        let layout = Layout::choose(&node, &demand(&node, &groups, &unwinding(), Start::Launched));
        assert_eq!(layout.rings, Rings::OnCpus(cpus.into()));
        assert_eq!(copy_kilobytes(&layout), 60);
    }
}

#[test]
fn only_the_default_rate_falls_and_only_on_big_nodes() {
    let lowest =
        |cpus, sampling| layout(&node(cpus, 4 * KIB), sampling, Start::Launched).lowest_level;
    let levels = [64, 128, 256, 768].map(|cpus| lowest(cpus, unwinding()));
    assert_eq!(levels, [None, Some(0.5), Some(0.25), Some(1.0 / 12.0)]);
    assert_eq!(lowest(768, Sampling { may_lower_rate: false, ..unwinding() }), None);
    assert_eq!(lowest(768, Sampling { pace: Pace::Budget(0.01), ..unwinding() }), None);
    let fixed = |threads| layout(&node(256, 4 * KIB), unwinding(), Start::Attached(threads));
    assert_eq!([1, 128, 4000].map(|threads| fixed(threads).fixed_level), [1.0, 0.5, 0.25]);
}

#[test]
fn many_attached_threads_get_a_ring_each_where_those_are_large_enough() {
    let on_threads = |node: &Node, threads| {
        let groups = [vec![Event::default()]];
        let sampling = unwinding();
        let demand = demand(node, &groups, &sampling, Start::Attached(threads));
        Layout::choose(node, &demand).on_threads(node, &demand, threads * node.cpus)
    };
    for node in big_nodes().filter(|node| node.page == 4 * KIB || node.cpus > 128) {
        let layout = on_threads(&node, 384).unwrap();
        assert_eq!((&layout.rings, layout.places), (&Rings::OnThreads, 384));
        assert!(locked(&node, &layout) <= node.cpus * node.user_lock_per_cpu + node.process_lock);
    }
    let refusal = on_threads(&node(8, 4 * KIB), 2000);
    assert!(matches!(refusal, Err(Error::FileLimit { needed: 16_000, limit: 4096 })));
}
