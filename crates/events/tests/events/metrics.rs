//! Each metric on worked counts, given by encoding so that a wrong event shows as well as a wrong sum.

use tison_events::Metric;
use tison_format::AttrFlags;

use crate::machine::Machine;

const CYCLES: u64 = 0;
const INSTRUCTIONS: u64 = 1;
const BILLION: f64 = 1e9;

/// The figures, to three decimals, over 2 seconds. Events without a count were not measured.
fn figures(metric: &Metric, counts: &[(u64, f64)]) -> Vec<Option<f64>> {
    let count = |config| counts.iter().find(|count| count.0 == config).map(|count| count.1);
    let counts: Vec<_> =
        metric.groups.iter().flatten().map(|event| count(event.attr.config)).collect();
    let figures = metric.evaluate(&counts, 2.0);
    figures.iter().map(|figure| figure.value.map(|value| (value * 1e3).round() / 1e3)).collect()
}

#[track_caller]
fn check(cpus: &[&str], name: &str, counts: &[(u64, f64)], expected: &[f64]) {
    for cpu in cpus {
        let metric = Machine::new(cpu).catalog().metrics(name).unwrap().pop().unwrap();
        let expected: Vec<_> = expected.iter().copied().map(Some).collect();
        assert_eq!(figures(&metric, counts), expected, "{name} on {cpu}");
    }
}

#[test]
fn flops_weighs_each_vector_by_its_elements() {
    // Doubles: 10 + 2*5 + 4*5 + 8*5 = 80. Singles: 20 + 4*1 + 8*2 + 16*5 = 120.
    let doubles = [(0x1c7, 10.0), (0x4c7, 5.0), (0x10c7, 5.0), (0x40c7, 5.0)];
    let singles = [(0x2c7, 20.0), (0x8c7, 1.0), (0x20c7, 2.0), (0x80c7, 5.0)];
    let counts: Vec<_> =
        doubles.iter().chain(&singles).map(|&(code, count)| (code, count * BILLION)).collect();
    check(
        &["skx", "clx", "icl", "icx", "spr", "emr", "gnr"],
        "flops",
        &counts,
        &[100.0, 200.0, 40.0, 85.0],
    );
    check(&["skl", "adl"], "flops", &counts, &[40.0, 80.0, 50.0, 62.5]);

    check(&["zen2", "zen3"], "flops", &[(0xff03, 6e9)], &[3.0, 6.0]);
    check(&["zen4"], "FLOPS", &[(0x1f03, 6e9)], &[3.0, 6.0]);
    let counts = [(0xf03, 10e9), (0x8f03, 1e9), (0xaf03, 2e9), (0x4f03, 3e9), (0x6f03, 4e9)];
    check(&["zen5"], "flops", &counts, &[5.0, 10.0, 30.0, 60.0]);

    let counts = [(0x80c1, 2e9), (0x80c0, 3e9)];
    check(&["v1"], "flops", &counts, &[4.0, 8.0, 75.0]);
    check(&["v2"], "flops", &counts, &[2.5, 5.0, 60.0]);
}

#[test]
fn ipc_and_branches() {
    let counts = [(CYCLES, 800.0), (INSTRUCTIONS, 2000.0), (4, 400.0), (5, 10.0)];
    check(&["zen2", "spr", "n1", "CentaurHauls-7-1-0"], "ipc", &counts, &[2.5]);
    check(&["zen5", "skx"], "branches", &counts, &[2.5, 5.0, 200.0]);
    check(
        &["n1", "v2"],
        "branches",
        &[(INSTRUCTIONS, 2000.0), (0x21, 400.0), (0x22, 10.0)],
        &[2.5, 5.0, 200.0],
    );
}

#[test]
fn cache_misses_at_each_level() {
    let levels = |cpus: &[&str], [l1, l2, last]: [u64; 3]| {
        let counts = [(INSTRUCTIONS, 2000.0), (l1, 100.0), (l2, 20.0), (last, 5.0)];
        check(cpus, "cache", &counts, &[50.0, 10.0, 2.5]);
    };
    levels(&["skx", "icx", "spr", "gnr"], [0x8d1, 0x10d1, 0x20d1]);
    levels(&["adln"], [0x8d1, 0x10d1, 0x80d1]);
    levels(&["zen2"], [0x5b43, 0x5a43, 0x5843]);
    levels(&["zen3"], [0x5f43, 0x5e43, 0x5c43]);
    levels(&["zen4", "zen5"], [0xdf43, 0xde43, 0xdc43]);
    levels(&["n1", "v1", "v2"], [0x3, 0x17, 0x37]);
    let counts = [(INSTRUCTIONS, 2000.0), (0x1_0000, 100.0), (0x1_0002, 5.0)];
    check(&["GenuineIntel-6-3F-2"], "cache", &counts, &[50.0, 2.5]);
}

#[test]
fn tlb_misses_of_data_and_code() {
    let walks = |cpus: &[&str], counts: &[(u64, f64)]| {
        check(cpus, "tlb", &[counts, &[(INSTRUCTIONS, 2000.0)]].concat(), &[5.0, 0.5]);
    };
    walks(&["skx", "icx", "adln"], &[(0xe08, 7.0), (0xe49, 3.0), (0xe85, 1.0)]);
    walks(&["spr", "gnr"], &[(0xe12, 7.0), (0xe13, 3.0), (0xe11, 1.0)]);
    walks(&["zen2", "zen5"], &[(0x1_0003, 10.0), (0x1_0004, 1.0)]);
    walks(&["n1", "v1", "v2"], &[(0x34, 10.0), (0x35, 1.0)]);
}

#[test]
fn topdown_divides_the_slots() {
    let shares = [40.0, 10.0, 20.0, 30.0];
    let counts =
        [(0x400, 1000.0), (0x8000, 400.0), (0x8100, 100.0), (0x8200, 200.0), (0x8300, 300.0)];
    check(&["icl", "icx", "spr", "emr", "gnr", "adl"], "topdown", &counts, &shares);
    check(&["adln"], "topdown", &[(0xc2, 40.0), (0x73, 10.0), (0x71, 20.0), (0x74, 30.0)], &shares);

    // 250 cycles of 4 slots. 60 operations are wasted, and recovery takes 10 cycles.
    let mut counts =
        vec![(CYCLES, 250.0), (0x2c2, 400.0), (0x10e, 460.0), (0x10d, 10.0), (0x19c, 200.0)];
    check(&["skl", "skx", "clx"], "TopdownL1", &counts, &shares);
    // With a sibling that is always busy, the thread has half of the slots.
    let machine = Machine::new("skx");
    machine.write("devices/system/cpu/smt/active", "1\n");
    counts.splice(..1, [(CYCLES, 500.0), (0x10d, 20.0), (0x23c, 0.0), (0x13c, 9.0)]);
    assert_eq!(
        figures(&machine.catalog().metrics("topdown").unwrap()[0], &counts),
        shares.map(Some)
    );

    // 2400 slots are 400 cycles of 6, or 300 of 8.
    let zen = |cycles| {
        [
            (CYCLES, cycles),
            (0xc1, 960.0),
            (0x7aa, 1200.0),
            (0x1_0000_01a0, 480.0),
            (0x1_0000_1ea0, 600.0),
            (0x1_0000_60a0, 120.0),
        ]
    };
    check(&["zen4"], "topdown", &zen(400.0), &[40.0, 10.0, 20.0, 25.0, 5.0]);
    check(&["zen5"], "topdown", &zen(300.0), &[40.0, 10.0, 20.0, 25.0, 5.0]);

    let counts = [(CYCLES, 125.0), (0x3e, 200.0), (0x3d, 300.0), (0x3b, 500.0), (0x3a, 400.0)];
    check(&["v1", "v2"], "topdown", &counts, &shares);
}

#[test]
fn what_was_not_measured_is_not_zero() {
    let metrics = Machine::new("zen5").catalog().metrics("flops, ipc:u").unwrap();
    assert_eq!(
        figures(&metrics[0], &[(0xf03, 10e9), (0x8f03, 1e9)]),
        [Some(5.0), Some(10.0), None, None]
    );
    assert_eq!(figures(&metrics[1], &[(CYCLES, 0.0), (INSTRUCTIONS, 0.0)]), [None]);
    assert_eq!(metrics[1].evaluate(&[], 1.0)[0].value, None);
    assert!(metrics[1].groups[0][1].attr.flags.contains(AttrFlags::EXCLUDE_KERNEL));
}

#[test]
fn groups_fit_beside_the_watchdog() {
    // The general counters that every event may use. The watchdog takes Intel's and Arm's cycle
    // counter, and one of AMD's six.
    for (cpu, counters) in
        [("zen2", 5), ("zen4", 5), ("zen5", 5), ("skx", 4), ("gnr", 4), ("adl", 4), ("v2", 6)]
    {
        let machine = Machine::new(cpu);
        machine.write("devices/system/cpu/smt/active", "1\n");
        let catalog = machine.catalog();
        let is_amd = cpu.starts_with("zen");
        let needs = |config: u64| match (config as u32, is_amd || cpu == "v2") {
            (1 | 0x400 | 0x8000 | 0x8100 | 0x8200 | 0x8300, false) => 0,
            (code, _) if is_amd && code & 0xff == 3 && code < 0x1_0000 => 2,
            _ => 1,
        };
        let metrics = ["flops", "ipc", "branches", "cache", "tlb", "topdown"]
            .map(|name| catalog.metrics(name));
        for group in metrics.iter().flatten().flatten().flat_map(|metric| &metric.groups) {
            let needed: u32 = group.iter().map(|event| needs(event.attr.config)).sum();
            assert!(needed <= counters, "{cpu}: {group:?}");
        }
    }
}

#[test]
fn a_core_that_cannot_measure_says_so() {
    let metrics = Machine::new("adl").catalog().metrics("flops,ipc").unwrap();
    let cores: Vec<_> = metrics.iter().map(|it| it.groups[0][0].pmu.as_deref()).collect();
    assert_eq!(cores, ["cpu_core", "cpu_atom", "cpu_core"].map(Some));
    assert!(metrics[0].note.as_ref().unwrap().contains("leaves out the work done on cpu_atom"));
    assert_eq!(metrics[1].groups[0][0].attr.config, 10 << 32 | INSTRUCTIONS);

    let refusal = |cpu, name| Machine::new(cpu).catalog().metrics(name).unwrap_err().to_string();
    assert!(refusal("n1", "flops").contains("flops on this CPU (Neoverse N1)"));
    assert!(refusal("zen3", "topdown").contains("try -M ipc"));
    assert!(refusal("zen3", "flop").contains("did you mean flops"));
}
