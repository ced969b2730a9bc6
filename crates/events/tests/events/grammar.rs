use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use tison_events::{CallGraph, Overrides, Tool, set_filter};
use tison_format::AttrFlags;

use crate::machine::Machine;

fn with_tracepoints() -> Machine {
    let machine = Machine::new("zen4");
    let points = [(7, "sched", "sched_switch"), (8, "sched", "sched_wakeup"), (9, "9p", "9p_Req")];
    for (id, system, name) in points {
        let folder = format!("tracing/events/{system}/{name}");
        machine.write(&format!("{folder}/id"), format!("{id}\n"));
        machine.write(&format!("{folder}/format"), format!("name: {name}\nID: {id}\n"));
    }
    machine.write("tracing/events/enable", "0");
    machine.write("tracing/events/sched/enable", "0");
    machine
}

#[test]
fn generic_names_have_the_kernels_codes() {
    let machine = Machine::new("zen4");
    let list = "cpu-cycles, CS,l1-dcache-load-misses,dTLB-stores,task-clock,l1d-misses,i-tlb-read-miss,r1A8";
    let codes = [
        (0, 0),
        (1, 3),
        (3, 0x1_0000),
        (3, 0x103),
        (1, 1),
        (3, 0x1_0000),
        (3, 0x1_0004),
        (4, 0x1a8),
    ];
    assert_eq!(machine.codes(list), codes);
    assert_eq!(machine.one("l1-dcache-load-misses").name, "L1-dcache-load-misses");
    assert_eq!(machine.one("User_Time").tool, Some(Tool::UserTime));
}

#[test]
fn modifiers_exclude_what_they_do_not_name() {
    let machine = Machine::new("zen4");
    let event = machine.one("cycles:uppH");
    let excluded = AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV | AttrFlags::EXCLUDE_GUEST;
    assert_eq!((event.attr.flags, event.attr.precise_ip), (excluded, 2));
    assert!(event.has_chosen_privilege && !machine.one("cycles:P").has_chosen_privilege);
}

#[test]
fn a_groups_modifiers_add_to_its_members() {
    let machine = Machine::new("zen4");
    let list = "{cycles, instructions:k}:uDSW,\n faults, mine{cs,r3}";
    assert_eq!(machine.groups(list), ["cycles instructions:k", "faults", "cs r3"]);
    let events = machine.events(list);
    assert_eq!(
        events[0].attr.flags,
        AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV | AttrFlags::PINNED
    );
    assert_eq!(events[1].attr.flags, AttrFlags::EXCLUDE_HV);
    assert!(events[1].is_weak && events[1].samples_group && !events[2].is_weak);
}

#[test]
fn narrowing_gives_a_name_that_parses_to_the_same() {
    let machine = with_tracepoints();
    for (before, after) in [
        ("cycles", "cycles:u"),
        ("cycles:P", "cycles:Pu"),
        ("cpu/event=1/", "cpu/event=1/u"),
        ("sched:sched_switch", "sched:sched_switch:u"),
        ("mem:0x10/8:w", "mem:0x10/8:w:u"),
    ] {
        let mut event = machine.one(before);
        event.exclude_kernel();
        assert_eq!((&*event.name, &event.attr), (after, &machine.one(after).attr));
    }
}

#[test]
fn terms_fill_the_fields_that_sysfs_describes() {
    let machine = Machine::new("zen4");
    let list = "CPU/Event=0x1a0,umask=30,edge/,cpu/r1a8/,cpu/config=0x100,event=2/,cpu/instructions,cmask=1/,\
                cpu/event=ex_ret_ops/,ex_ret_ops/inv/,cpu/cycles/,cpu/cycles,edge/,software/config=3/";
    let configs = [0x1_0004_1ea0, 0x1a8, 0x102, 0x100_00c0, 0xc1, 0x80_00c1];
    let codes = [&configs.map(|config| (4, config))[..], &[(0, 0), (4, 0x4_0076), (1, 3)]].concat();
    assert_eq!(machine.codes(list), codes);
}

#[test]
fn an_event_has_its_own_name_and_sampling() {
    let event = Machine::new("zen4").one("cycles/name='a,b/c',freq=9,period=0x10,call-graph=dwarf,stack-size=1001,no-inherit,cpu=2-3/k");
    assert_eq!((&*event.name, event.cpus), ("a,b/c", Some(vec![2, 3])));
    let overrides = Overrides {
        period: Some(16),
        call_graph: Some(CallGraph::Dwarf),
        stack_size: Some(1008),
        inherit: Some(false),
        ..Overrides::default()
    };
    assert_eq!(event.overrides, overrides);
    assert!(event.attr.flags.contains(AttrFlags::EXCLUDE_USER));
}

#[test]
fn uncore_events_have_scales_units_and_masks() {
    let machine = Machine::new("skx").with_uncore();
    for text in ["imc/cas_count_read/", "uncore_imc_*/CAS_COUNT_READ/", "cas_count_read"] {
        assert_eq!(machine.codes(text), [(20, 0x304), (21, 0x304)]);
    }
    let event = machine.one("uncore_imc_1/cas_count_read/");
    assert_eq!(
        (event.scale, &*event.unit, event.cpus),
        (64.0 / 1048576.0, "MiB", Some(vec![0, 28]))
    );
    assert!(event.is_uncore);
    assert_eq!(machine.one("uncore_imc_0/by_rank,rank=5/").attr.config1, 0x210);
    machine.refuses("imc/by_rank/", "needs a value for the term rank");
}

#[test]
fn breakpoints_take_a_length_and_an_access() {
    let machine = Machine::new("zen4");
    let events = machine
        .events("mem:0x1000,mem:0x1000/8:w:u,mem:4096/2/name=x/,mem:0x1000/8:x,mem:0x1000:k");
    let fields: Vec<_> =
        events.iter().map(|event| (event.attr.bp_type, event.attr.config2)).collect();
    assert_eq!(fields, [(3, 4), (2, 8), (3, 2), (4, 8), (3, 4)]);
    assert!(events.iter().all(|event| (event.attr.kind, event.attr.config1) == (5, 0x1000)));
}

#[test]
fn tracepoints_expand_and_take_filters() {
    let machine = with_tracepoints();
    assert_eq!(
        machine.codes("SCHED:*,9p:9p_req:k,s?hed:*_[r-t]witch/period=2/"),
        [(2, 7), (2, 8), (2, 9), (2, 7)]
    );
    assert_eq!(machine.groups("{cs,sched:*}"), ["cs sched:sched_switch sched:sched_wakeup"]);
    machine.refuses("sched:sched_swich", "did you mean sched:sched_switch");

    let catalog = machine.catalog();
    let mut groups = catalog.parse("cs,sched:sched_wakeup").unwrap();
    set_filter(&mut groups, "pid > 1").unwrap();
    set_filter(&mut groups, "prio < 9").unwrap();
    assert_eq!(
        (&groups[0][0].filter, groups[1][0].filter.as_deref()),
        (&None, Some("(pid > 1) && (prio < 9)"))
    );
    assert!(set_filter(&mut groups[..1], "pid > 1").is_err());

    assert_eq!(catalog.tracing_data(&groups[0]), Ok(None));
    let section = catalog.tracing_data(&groups[1]).unwrap().unwrap();
    assert!(String::from_utf8_lossy(&section).contains("name: sched_wakeup\nID: 8\n"));
}

#[test]
fn a_hybrid_cpu_has_an_event_for_each_kind_of_core() {
    let machine = Machine::new("adl");
    assert_eq!(
        machine.codes("instructions,LLC-loads"),
        [(0, 10 << 32 | 1), (0, 4 << 32 | 1), (3, 10 << 32 | 2), (3, 4 << 32 | 2)]
    );
    assert_eq!(machine.codes("r3c,cpu_core/cycles/"), [(10, 0x3c), (4, 0x3c), (0, 4 << 32)]);
    assert_eq!(machine.codes("itlb_misses.walk_completed"), [(10, 0xe85), (4, 0xe11)]);
    let groups =
        ["cpu_atom/cycles/u cpu_atom/branches/", "cpu_core/cycles/u cpu_core/branches/", "cs"];
    assert_eq!(machine.groups("{cycles:u,branches,cs}"), groups);
    assert_eq!(machine.groups("{cpu_core/cycles/,cs}"), ["cpu_core/cycles/ cs"]);
    let event = machine.one("fp_arith_inst_retired.scalar_double");
    assert_eq!(
        (event.is_hybrid, event.pmu.as_deref(), event.cpus),
        (true, Some("cpu_core"), Some(vec![0]))
    );
    machine
        .refuses("cpu_atom/fp_arith_inst_retired.scalar_double/", "did you mean cpu_core/fp_arith");
}

#[test]
fn slots_leads_its_shares() {
    let machine = Machine::new("spr");
    let group = ["slots topdown-retiring topdown-be-bound"];
    for list in [
        "topdown-retiring,topdown-be-bound",
        "slots,topdown-retiring,topdown-be-bound",
        "{topdown-retiring,slots,topdown-be-bound}",
    ] {
        assert_eq!(machine.groups(list), group);
    }
}

#[test]
fn mistakes_are_named() {
    let machine = Machine::new("zen4");
    for (list, cause) in [
        ("cylces", "did you mean cycles"),
        ("cylces/period=1/", "did you mean cycles"),
        ("fp_ret_sse_avx_ops.al", "did you mean fp_ret_sse_avx_ops.all"),
        ("cpu/ex_ret_opz/", "did you mean cpu/ex_ret_ops/"),
        ("zzz", "common ones"),
        ("cycles,", "missing"),
        ("{}", "missing"),
        ("cycles:x", "bad modifiers"),
        ("cycles:pppp", "bad modifiers"),
        ("{cs}:z", "bad modifiers"),
        ("{cycles,cs", "closing }"),
        ("{cycles,{cs}}", "another group"),
        ("cycles}", "out of place"),
        ("cycles instructions", "comma"),
        ("cpu/event=1", "closing slash"),
        ("cpu/umask=0x100/", "umask is at most 0xff"),
        ("cpu/event=3c/", "takes a number"),
        ("cpu/ldlat=3/", "the terms are cmask, edge, event, inv, umask"),
        ("cycles/cmask=1/", "no term `cmask`"),
        ("cpu/branches,cmask=1/", "cannot take cmask"),
        ("cycles/period=0/", "period is from 1"),
        ("cycles/call-graph=lbr/", "dwarf, fp or no"),
        ("cycles/percore/", "does not have perf's term percore"),
        ("power/energy-pkg/", "no PMU called `power`; it has cpu, software"),
        ("cs_etm//", "no PMU called"),
        ("intel_pt//u", "no Intel PT"),
        ("mem:main", "needs an address"),
        ("mem:0x10/9", "from 1 to 8"),
        ("mem:0x10:wx", "both"),
        ("sched:sched_switch", "not mounted"),
    ] {
        machine.refuses(list, cause);
    }
}

#[test]
fn any_text_gives_named_events_or_an_error() {
    let machine = with_tracepoints();
    let catalog = machine.catalog();
    let pieces = [
        "{", "}", ",", "/", ":", "=", "'", " ", "*", "[", "é", "0x", "8", "-", "u", "r", "cs",
        "cpu", "mem", "name", "event", "sched",
    ];
    let texts = prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..9);
    let config = Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let check = |pieces: Vec<&str>| {
        if let Ok(groups) = catalog.parse(&pieces.concat()) {
            prop_assert!(!groups.is_empty());
            prop_assert!(
                groups
                    .iter()
                    .all(|group| group.first().is_some_and(|event| !event.name.is_empty()))
            );
        }
        Ok(())
    };
    TestRunner::new(config).run(&texts, check).unwrap();
}
