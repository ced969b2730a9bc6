//! The vendor tables against the newest perf, and the grammar against the running kernel.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;
use tison_events::{Catalog, Kind, Settings};

use crate::support::{Ran, Scratch, run, tool};

pub const FAKE_PMU: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/fake-pmu");
/// The config of no event.
const MARKER: u64 = 0xffff;
const REMEDY: &str = "if perf is newer than the tables, run scripts/event_tables.py";

/// A type, config and config1.
type Code = [u64; 3];

/// Runs `program` as if on `cpu`.
pub fn on_fake(scratch: &Scratch, cpu: &str, program: impl AsRef<Path>, arguments: &[&str]) -> Ran {
    run(scratch.command(FAKE_PMU, &[&[cpu], arguments].concat()).env("PERF", program.as_ref()))
}

/// What `perf stat -vv` asked the kernel to count in the child, without retries.
fn requests(dump: &str) -> Vec<Code> {
    let mut codes = Vec::new();
    for block in dump.split("perf_event_attr:").skip(1) {
        let value = |key: &str| {
            let line = block.lines().find_map(|line| line.trim().strip_prefix(key));
            let word = line.and_then(|line| line.split_whitespace().next()).unwrap_or("0");
            word.strip_prefix("0x")
                .map_or_else(|| word.parse(), |digits| u64::from_str_radix(digits, 16))
                .unwrap()
        };
        if value("sys_perf_event_open: pid ") != 0 {
            codes.push([value("type "), value("config "), value("{ bp_addr, config1 } ")]);
        }
    }
    codes.dedup();
    codes
}

fn compare_with_perf(cpu: &str, perf: &Path) {
    let scratch = Scratch::new();
    let id =
        scratch.run(FAKE_PMU, &[cpu, "sysfs", scratch.path("sys").to_str().unwrap()]).success();
    let sysfs = scratch.path("sys");
    let catalog =
        Catalog::new(Settings { sysfs, cpuid: Some(id.trim().into()), ..Settings::default() });
    let mut entries = catalog.entries(Kind::Pmu).unwrap();

    let listed = on_fake(&scratch, cpu, perf, &["list", "-j", "--deprecated", "pmu"]).success();
    let listed: Vec<Value> = serde_json::from_str(&listed).unwrap();
    let is_vendors = |event: &&Value| {
        event["Unit"].as_str().is_some_and(|unit| unit.starts_with("cpu"))
            && event["Topic"].as_str().is_some_and(|topic| !topic.starts_with("legacy"))
    };
    let selector = |event: &Value| {
        format!("{}/{}/", event["Unit"].as_str().unwrap(), event["EventName"].as_str().unwrap())
    };
    let mut missing: BTreeSet<_> = listed.iter().filter(is_vendors).map(selector).collect();
    assert!(missing.len() > 150, "{cpu}: perf lists {missing:?}");
    entries.iter().for_each(|entry| _ = missing.remove(&entry.selector));
    assert_eq!(missing, BTreeSet::new(), "{cpu}: {REMEDY}");

    // perf moves sysfs's topdown events into a group, and they are in no table.
    entries.retain(|entry| entry.name != "slots" && !entry.name.contains('-'));
    for entries in entries.chunk_by(|one, other| one.pmu == other.pmu) {
        // perf's own probes cut into the first dump, so that one is of no interest.
        let first = format!("{}/r{MARKER:x}/", entries[0].pmu.as_ref().unwrap());
        let mut arguments = vec!["stat", "-vv", "-e", &first];
        arguments.extend(entries.iter().flat_map(|entry| ["-e", &entry.selector]));
        arguments.push("true");
        let mut theirs = requests(&on_fake(&scratch, cpu, perf, &arguments).stderr);
        theirs.retain(|code| code[0] != 0 && code[1] != MARKER);

        let code = |selector: &str| {
            let attr = catalog.parse(selector).unwrap().remove(0).remove(0).attr;
            [attr.kind.into(), attr.config, attr.config1]
        };
        let mut ours: Vec<_> =
            entries.iter().map(|entry| (&entry.selector, code(&entry.selector))).collect();
        ours.dedup_by_key(|(_, code)| *code);
        for ((name, ours), theirs) in ours.iter().zip(&theirs) {
            assert_eq!(ours, theirs, "{name} on {cpu}; {REMEDY}");
        }
        assert_eq!(ours.len(), theirs.len(), "{cpu}: {REMEDY}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn every_x86_event_is_encoded_as_the_newest_perf_does() {
    let Some(perf) = tool("perfnew") else { return };
    for cpu in "zen2 zen3 zen4 zen5 skl skx clx icl icx spr emr gnr adl adln".split(' ') {
        compare_with_perf(cpu, &perf);
    }
}

#[test]
fn a_breakpoint_samples_each_write() {
    let scratch = Scratch::new();
    let source = "volatile long x; int main() { for (int i = 0; i < 100; i++) x = i; }";
    std::fs::write(scratch.path("writes.c"), source).unwrap();
    scratch.run("gcc", &["-O1", "-no-pie", "-o", "writes", "writes.c"]).success();
    let address = scratch.shell("nm writes | awk '$3 == \"x\" { printf \"0x%s\", $1 }'").success();
    scratch
        .tison(&["record", "-c", "1", "-e", &format!("mem:{address}/8:w:u"), "./writes"])
        .success();
    let samples = scratch.tison(&["script", "-F", "ip,sym"]).success();
    assert_eq!(samples.lines().filter(|line| line.ends_with(" main")).count(), 100);
}
