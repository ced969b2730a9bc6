//! Misses in the caches and the TLBs.

use super::{ANY, Figure, Known, per_thousand, recipe};

pub(super) const CACHE: Known = Known {
    name: "cache",
    description: "Misses at each level of data cache, for each 1000 instructions",
    lack: "it has no cache events",
    recipes: &[
        // Event 0x43 counts demand fills of L1 by their source. Bit 0 is this core's L2, and bit 1
        // is the L3 or a neighbour's L2; the others are farther away.
        recipe(
            &["amdzen2"],
            &["instructions demand_fills.all/event=0x43,umask=0x5b \
               demand_fills.beyond_l2/event=0x43,umask=0x5a demand_fills.beyond_l3/event=0x43,umask=0x58"],
            levels,
        ),
        recipe(
            &["amdzen3"],
            &["instructions demand_fills.all/event=0x43,umask=0x5f \
               demand_fills.beyond_l2/event=0x43,umask=0x5e demand_fills.beyond_l3/event=0x43,umask=0x5c"],
            levels,
        ),
        recipe(
            &["amdzen4", "amdzen5"],
            &["instructions demand_fills.all/event=0x43,umask=0xdf \
               demand_fills.beyond_l2/event=0x43,umask=0xde demand_fills.beyond_l3/event=0x43,umask=0xdc"],
            levels,
        ),
        recipe(
            ANY,
            &[
                "instructions mem_load_retired.l1_miss mem_load_retired.l2_miss mem_load_retired.l3_miss",
            ],
            levels,
        ),
        recipe(
            &["alderlake", "alderlaken"],
            &["instructions mem_load_uops_retired.l1_miss mem_load_uops_retired.l2_miss \
               mem_load_uops_retired.dram_hit"],
            levels,
        ),
        recipe(ANY, &["instructions l1d_cache_refill l2d_cache_refill ll_cache_miss_rd"], levels),
        recipe(ANY, &["instructions L1-dcache-load-misses LLC-load-misses"], |counts, _| {
            vec![per_thousand(L1, counts[1], counts[0]), per_thousand(LAST, counts[2], counts[0])]
        }),
    ],
};

const L1: &str = "L1 data misses";
const LAST: &str = "last-level misses";

fn levels(counts: &[f64], _: f64) -> Vec<Figure> {
    let levels = [L1, "L2 misses", LAST].into_iter().zip(&counts[1..]);
    levels.map(|(name, &misses)| per_thousand(name, misses, counts[0])).collect()
}

pub(super) const TLB: Known = Known {
    name: "tlb",
    description: "Misses in every level of TLB, for each 1000 instructions",
    lack: "it has no TLB events",
    recipes: &[
        recipe(
            ANY,
            &["instructions dtlb_load_misses.walk_completed dtlb_store_misses.walk_completed \
               itlb_misses.walk_completed"],
            |counts, seconds| walks(&[counts[0], counts[1] + counts[2], counts[3]], seconds),
        ),
        recipe(ANY, &["instructions dtlb_walk itlb_walk"], walks),
        // On Zen the kernel maps these to misses of the second level, by loads and stores alike.
        recipe(ANY, &["instructions dTLB-load-misses iTLB-load-misses"], walks),
    ],
};

fn walks(counts: &[f64], _: f64) -> Vec<Figure> {
    vec![
        per_thousand("data TLB misses", counts[1], counts[0]),
        per_thousand("instruction TLB misses", counts[2], counts[0]),
    ]
}
