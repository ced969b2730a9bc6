//! `union perf_mem_data_src`: where in the memory hierarchy a sampled access was served.

use super::text::set_bits;

const NOT_AVAILABLE: &str = "N/A";
const OPERATIONS: [&str; 5] = [NOT_AVAILABLE, "LOAD", "STORE", "PFETCH", "EXEC"];
/// The bits that follow "not available", "hit" and "miss".
const LEVEL_BITS: [&str; 11] = [
    "L1",
    "LFB/MAB",
    "L2",
    "L3",
    "Local RAM",
    "Remote RAM (1 hop)",
    "Remote RAM (2 hops)",
    "Remote Cache (1 hop)",
    "Remote Cache (2 hops)",
    "I/O",
    "Uncached",
];
const LEVEL_NUMBERS: [&str; 14] = [
    "L1",
    "L2",
    "L3",
    "L4",
    "L2 MHB",
    "Memory-side Cache",
    "Unknown level 7",
    "Uncached",
    "CXL",
    "I/O",
    "Any cache",
    "LFB/MAB",
    "RAM",
    "PMEM",
];
const HOPS: [&str; 5] =
    ["", "core, same node ", "node, same socket ", "socket, same board ", "board "];
const SNOOPS: [&str; 7] = [NOT_AVAILABLE, "None", "Hit", "Miss", "HitM", "Fwd", "Peer"];
const TLB_BITS: [&str; 7] = [NOT_AVAILABLE, "", "", "L1", "L2", "Walker", "Fault"];
const HIT: u64 = 1 << 1;
const MISS: u64 = 1 << 2;

/// Appends script's `data_src` field: the value in 16 columns, then its meaning.
pub fn write_data_source(value: u64, out: &mut String) {
    let field = |start: u32, width: u32| value >> start & ((1 << width) - 1);
    let operation = OPERATIONS.get(field(0, 5).trailing_zeros() as usize).unwrap_or(&"No");
    let bits = field(5, 14);
    let outcome = [(HIT, "hit"), (MISS, "miss")].into_iter().find(|(bit, _)| bits & bit != 0);
    let outcome = outcome.map_or("", |(_, text)| text);
    let level = match LEVEL_NUMBERS.get((field(33, 4) as usize).wrapping_sub(1)) {
        Some(level) => {
            let remote = if field(37, 1) == 0 { "" } else { "Remote " };
            format!("{remote}{}{level} {outcome}", HOPS.get(field(43, 3) as usize).unwrap_or(&""))
        }
        None if bits >> 3 == 0 => NOT_AVAILABLE.into(),
        None => format!("{} {outcome}", alternatives(bits >> 3, &LEVEL_BITS)),
    };
    let snoop = alternatives(field(19, 5) | field(38, 2) << 5, &SNOOPS);
    put!(out, "{value:16x} |OP {operation}|LVL {level}|SNP {snoop}|TLB ");

    let tlb = field(26, 7);
    out.push_str(&alternatives(tlb & !(HIT | MISS), &TLB_BITS));
    out.push_str(["", " hit", " miss", " hit miss"][(tlb >> 1 & 3) as usize]);
    let lock = ["No", NOT_AVAILABLE, "Yes", NOT_AVAILABLE][field(24, 2) as usize];
    let blocked = if field(40, 1) == 0 { field(41, 2) } else { 0 };
    let blocked = [NOT_AVAILABLE, "Data", "Addr", "Data Addr"][blocked as usize];
    put!(out, "|LCK {lock}|BLK  {blocked}");
}

fn alternatives(bits: u64, names: &[&str]) -> String {
    let names: Vec<&str> = set_bits(bits).filter_map(|bit| names.get(bit).copied()).collect();
    if names.is_empty() { NOT_AVAILABLE.into() } else { names.join(" or ") }
}
