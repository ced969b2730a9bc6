//! Facts about this machine, as a recording's feature sections.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use bytes::BufMut;
use tison_format::features::{self, Features, put_string};
use tison_proc::field;

use crate::cpus;
use crate::launcher::is_first_on_node;
use crate::node::{kilobytes, total_kilobytes};
use crate::system::read_value;

const CPUS: &str = "/sys/devices/system/cpu";

/// The sections that describe this machine. One whose facts cannot be read is left out.
pub fn machine_features() -> Features {
    let mut features = Features::default();
    let names = rustix::system::uname();
    features.set_string(features::HOSTNAME, &names.nodename().to_string_lossy());
    features.set_string(features::OSRELEASE, &names.release().to_string_lossy());
    features.set_string(features::ARCH, &names.machine().to_string_lossy());
    if let Some((description, id)) = processor() {
        features.set_string(features::CPUDESC, &description);
        features.set_string(features::CPUID, &id);
    }
    let online = cpus::online().unwrap_or_default();
    let present = cpus::read_list(&format!("{CPUS}/present")).unwrap_or_default();
    let available = online.iter().chain(&present).max().map_or(0, |last| last + 1);
    let sections = [
        (features::NRCPUS, Some([available, online.len() as u32].map(u32::to_le_bytes).concat())),
        (features::TOTAL_MEM, total_kilobytes().map(|total| total.to_le_bytes().to_vec())),
        (features::PMU_MAPPINGS, pmu_mappings()),
    ];
    // These take thousands of reads on a big node, and are the same for all of its ranks.
    let topology = is_first_on_node().then(|| {
        [
            (features::CPU_TOPOLOGY, Some(cpu_topology(available))),
            (features::NUMA_TOPOLOGY, numa_topology()),
            (features::CACHE, caches(&online)),
        ]
    });
    for (feature, section) in sections.into_iter().chain(topology.into_iter().flatten()) {
        section.into_iter().for_each(|section| features.set(feature, section));
    }
    features
}

/// The processor's name, and the id by which event tables are chosen.
fn processor() -> Option<(String, String)> {
    if let Some(id) = read_value::<String>(format!("{CPUS}/cpu0/regs/identification/midr_el1")) {
        return Some((id.clone(), id));
    }
    // The kernel is slow to describe each CPU, and the first is enough.
    let lines = BufReader::new(File::open("/proc/cpuinfo").ok()?).lines().map_while(Result::ok);
    let first = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    let id = ["vendor_id", "cpu family", "model", "stepping"].map(|key| field(&first, key));
    let id = id.into_iter().collect::<Option<Vec<_>>>()?.join(",");
    Some((field(&first, "model name")?.into(), id))
}

fn cpu_topology(available: u32) -> Vec<u8> {
    let read = |cpu, name: &str| read_value::<String>(format!("{CPUS}/cpu{cpu}/topology/{name}"));
    let put_siblings = |name, out: &mut Vec<u8>| {
        let mut seen = BTreeSet::new();
        let mut lists: Vec<_> = (0..available).filter_map(|cpu| read(cpu, name)).collect();
        lists.retain(|list| seen.insert(list.clone()));
        out.put_u32_le(lists.len() as u32);
        lists.iter().for_each(|list| put_string(list, out));
    };
    let put_ids = |names: &[&str], out: &mut Vec<u8>| {
        for (cpu, name) in (0..available).flat_map(|cpu| names.iter().map(move |name| (cpu, name)))
        {
            out.put_i32_le(read(cpu, name).and_then(|id| id.parse().ok()).unwrap_or(-1));
        }
    };
    let mut out = Vec::new();
    put_siblings("core_siblings_list", &mut out);
    put_siblings("thread_siblings_list", &mut out);
    put_ids(&["core_id", "physical_package_id"], &mut out);
    put_siblings("die_cpus_list", &mut out);
    put_ids(&["die_id"], &mut out);
    out
}

fn numa_topology() -> Option<Vec<u8>> {
    const NODES: &str = "/sys/devices/system/node";
    let nodes = cpus::read_list(&format!("{NODES}/online")).ok()?;
    let mut out = (nodes.len() as u32).to_le_bytes().to_vec();
    for node in nodes {
        let meminfo = fs::read_to_string(format!("{NODES}/node{node}/meminfo")).ok()?;
        out.put_u32_le(node);
        for key in ["MemTotal", "MemFree"] {
            out.put_u64_le(kilobytes(&meminfo, &format!("Node {node} {key}"))?);
        }
        put_string(&read_value::<String>(format!("{NODES}/node{node}/cpulist"))?, &mut out);
    }
    Some(out)
}

fn pmu_mappings() -> Option<Vec<u8>> {
    let entries = fs::read_dir("/sys/bus/event_source/devices").ok()?.flatten();
    let pmus: BTreeMap<String, u32> = entries
        .filter_map(|pmu| {
            Some((pmu.file_name().into_string().ok()?, read_value(pmu.path().join("type"))?))
        })
        .collect();
    let mut out = (pmus.len() as u32).to_le_bytes().to_vec();
    for (name, kind) in &pmus {
        out.put_u32_le(*kind);
        put_string(name, &mut out);
    }
    Some(out)
}

fn caches(online: &[u32]) -> Option<Vec<u8>> {
    const VERSION: u32 = 1;
    let mut seen = BTreeSet::new();
    let mut entries = Vec::new();
    for cpu in online {
        for index in 0.. {
            let read =
                |name| read_value::<String>(format!("{CPUS}/cpu{cpu}/cache/index{index}/{name}"));
            let Some(sharers) = read("shared_cpu_list") else { break };
            if !seen.insert((index, sharers.clone())) {
                continue;
            }
            for name in ["level", "coherency_line_size", "number_of_sets", "ways_of_associativity"]
            {
                entries.put_u32_le(read(name)?.parse().ok()?);
            }
            [read("type")?, read("size")?, sharers]
                .iter()
                .for_each(|text| put_string(text, &mut entries));
        }
    }
    Some([[VERSION, seen.len() as u32].map(u32::to_le_bytes).concat(), entries].concat())
}
