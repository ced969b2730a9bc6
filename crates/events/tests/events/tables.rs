use std::fs;

use tison_events::Kind;

use crate::machine::Machine;

#[test]
fn each_cpu_has_its_own_code_for_flops() {
    for (cpu, config) in [("zen2", 0xff03), ("zen3", 0xff03), ("zen4", 0x1f03), ("zen5", 0xf03)] {
        assert_eq!(Machine::new(cpu).codes("FP_RET_SSE_AVX_OPS.ALL"), [(4, config)]);
    }
    for cpu in ["skx", "clx", "icx", "spr", "emr", "gnr", "rpl"] {
        let list = "fp_arith_inst_retired.scalar_double,fp_arith_inst_retired.scalar_single";
        assert_eq!(Machine::new(cpu).codes(list), [(4, 0x1c7), (4, 0x2c7)]);
    }
}

#[test]
fn an_arm_core_is_known_by_its_midr() {
    let mut machine = Machine::new("v2");
    machine.settings.cpuid = None;
    fs::remove_file(machine.settings.sysfs.join("devices/system/cpu/cpu0")).unwrap();
    machine.write("devices/system/cpu/cpu0/regs/identification/midr_el1", "0x00000000410fd4f1\n");
    let codes = machine.codes("fp_scale_ops_spec,cpu/event=0x11/,l2d_cache_refill,cycles");
    assert_eq!(codes, [(8, 0x80c0), (8, 0x11), (8, 0x17), (0, 0)]);
}

#[test]
fn names_resolve_without_a_pmu_so_that_opening_can_give_the_cause() {
    let mut machine = Machine::new("zen4");
    machine.settings.sysfs.push("nothing");
    assert!(!machine.catalog().has_core_pmu());
    assert_eq!(machine.codes("de_no_dispatch_per_slot.backend_stalls"), [(4, 0x1_0000_1ea0)]);
}

#[test]
fn another_cpus_event_is_replaced_only_by_the_same_thing() {
    let zen = Machine::new("zen4");
    let intel = Machine::new("spr");
    let event = zen.one("BR_MISP_RETIRED.ALL_BRANCHES:u");
    assert_eq!((&*event.name, event.attr.config), ("ex_ret_brn_misp:u", 0xc3));
    assert!(
        event.note.unwrap().contains("no BR_MISP_RETIRED.ALL_BRANCHES; ex_ret_brn_misp counts")
    );
    assert_eq!(intel.one("cpu/ex_ret_brn/").name, "cpu/br_inst_retired.all_branches/");
    assert_eq!(zen.one("ex_ret_brn").note, None);

    zen.refuses("fp_arith_inst_retired.scalar_double", "-M flops");
    intel.refuses(
        "fp_ret_sse_avx_ops.all",
        "of Zen 2, Zen 3 and others, but not of this CPU; `tison stat -M flops`",
    );
    zen.refuses("mem_load_retired.l1_miss", "nearest event here is ls_dmnd_fills_from_sys.all");
    Machine::new("AuthenticAMD-23-1-1").refuses("ex_ret_ops", "no table for AuthenticAMD-23-1-1");
}

#[test]
fn equivalents_and_descriptions_name_real_events() {
    let mut known = Vec::new();
    for cpu in ["zen2", "zen3", "zen4", "zen5", "skx", "spr", "adl", "v2"] {
        let catalog = Machine::new(cpu).catalog_entries();
        known.extend(catalog);
    }
    let equivalents = include_str!("../../tables/equivalents.txt")
        .lines()
        .filter_map(|line| line.strip_prefix(['=', '~']));
    let described = include_str!("../../tables/descriptions.txt")
        .lines()
        .map(|line| line.split_once(": ").unwrap().0);
    let mut names: Vec<_> = equivalents.chain(described).flat_map(str::split_whitespace).collect();
    names.retain(|name| !known.iter().any(|known| known == name));
    assert_eq!(names, [""; 0]);
}

impl Machine {
    fn catalog_entries(&self) -> Vec<String> {
        let kinds = [Kind::Hardware, Kind::Software, Kind::Tool, Kind::Cache, Kind::Pmu];
        let entries = kinds.into_iter().flat_map(|kind| self.catalog().entries(kind).unwrap());
        entries.flat_map(|entry| entry.alias.into_iter().chain([entry.name])).collect()
    }

    fn loading(mut self, folder: &str) -> Self {
        self.settings.events_dirs.push(self.settings.sysfs.join(folder));
        self
    }
}

const TABLE: &str = r#"[
  {"EventName": "MY.LOADS", "EventCode": "0xB7, 0xBB", "UMask": "0x01", "CounterMask": "2", "Invert": "1",
   "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x10001"},
  {"EventName": "l1d.replacement", "EventCode": 18},
  {"EventName": "my.bytes", "EventCode": "0x4", "Unit": "iMC", "ScaleUnit": "6.4e1Bytes"},
  {"EventName": "my.snoops", "EventCode": "0x4", "Unit": "CHA"},
  {"MetricName": "ignored", "MetricExpr": "1"}
]"#;

#[test]
fn loaded_tables_add_events_and_override_them() {
    let machine = Machine::new("skx").with_uncore().loading("mine");
    let windows = format!("\u{feff}{}\r\n", TABLE.replace('\n', "\r\n"));
    let wide: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let wrapped = format!("{{\"Header\": {{}}, \"Events\": {}}}", TABLE.to_lowercase());
    for content in [TABLE.as_bytes(), windows.as_bytes(), &wide, wrapped.as_bytes()] {
        machine.write("mine/cache.JSON", content);
        assert_eq!(
            machine.codes("my.loads,l1d.replacement,my.bytes"),
            [(4, 0x280_01b7), (4, 18), (20, 4), (21, 4)]
        );
        assert_eq!(machine.one("my.loads").attr.config1, 0x10001);
        assert_eq!(machine.one("uncore_imc_0/my.bytes/").scale, 64.0);
    }
    machine.refuses("my.snoops", "needs the PMU cha");
}

#[test]
fn a_map_file_chooses_the_folder() {
    let machine = Machine::new("n1").loading("arch");
    let map = "# Comment\r\n\r\n0x00000000410fd400,v1,arm/other,core\r\n0x00000000410fd0c0,v1,arm/mine,core\r\n";
    machine.write("arch/arm64/common.json", r#"[{"EventName": "SHARED", "EventCode": "0x4005"}]"#);
    machine.write("arch/arm64/arm/mine/a.json", r#"[{"ArchStdEvent": "SHARED"}]"#);
    for map in [map.into(), map.replace(',', ";").replace('\n', "")] {
        machine.write("arch/arm64/mapfile.csv", map);
        assert_eq!(machine.codes("shared"), [(8, 0x4005)]);
    }
    machine.write("arch/arm64/mapfile.csv", "0x00000000410fd400,v1,arm/other,core\n");
    machine.refuses("cycles", "matches this CPU (0x00000000413fd0c1)");
}

#[test]
fn a_bad_table_is_refused_with_its_name() {
    let machine = Machine::new("skx").loading("mine");
    machine.refuses("cycles", "No such file");
    for (content, cause) in [
        ("[{", "a.json: it is not valid JSON"),
        ("[]", "defines no event"),
        ("[1]", "list of objects"),
        (r#"[{"EventName": "a"}]"#, "a: it has no EventCode"),
        (r#"[{"EventCode": "1"}]"#, "no EventName"),
        (r#"[{"EventName": "a", "EventCode": "c0"}]"#, "EventCode is `c0`"),
        (r#"[{"EventName": "a", "EventCode": "1,024"}]"#, "EventCode is `1,024`"),
        (r#"[{"EventName": "a", "EventCode": "1", "MSRIndex": "0x999"}]"#, "MSRIndex 0x999"),
        (r#"[{"ArchStdEvent": "a"}]"#, "defines the ArchStdEvent a"),
    ] {
        machine.write("mine/a.json", content);
        machine.refuses("cycles", cause);
    }
}
