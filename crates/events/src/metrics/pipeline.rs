//! How well the core's pipeline is used.

use super::{ANY, Figure, Known, Recipe, figure, per_thousand, recipe, share};

pub(super) const IPC: Known = Known {
    name: "ipc",
    description: "Instructions for each cycle",
    lack: "it cannot count cycles and instructions",
    recipes: &[recipe(ANY, &["instructions cycles"], |counts, _| {
        vec![figure("instructions per cycle", "IPC", counts[0] / counts[1])]
    })],
};

pub(super) const BRANCHES: Known = Known {
    name: "branches",
    description: "How often branches come, and how often they are mispredicted",
    lack: "it cannot count branches",
    recipes: &[
        // Arm's generic branch-misses includes branches that never retire.
        recipe(ANY, &["instructions br_retired br_mis_pred_retired"], branches),
        recipe(ANY, &["instructions branches branch-misses"], branches),
    ],
};

fn branches(counts: &[f64], _: f64) -> Vec<Figure> {
    vec![
        share("branches mispredicted", counts[2] / counts[1]),
        per_thousand("mispredictions", counts[2], counts[0]),
        per_thousand("branches", counts[1], counts[0]),
    ]
}

pub(super) const TOPDOWN: Known = Known {
    name: "topdown",
    description: "The pipeline's slots: retiring, bad speculation, frontend bound, backend bound",
    lack: "it does not account for its pipeline's slots, or the kernel hides that; try -M ipc,branches,cache",
    recipes: &[
        recipe(
            ANY,
            &["slots topdown-retiring topdown-bad-spec topdown-fe-bound topdown-be-bound"],
            |counts, _| parts(&counts[1..]),
        ),
        recipe(
            &["alderlake", "alderlaken"],
            &[
                "topdown_retiring.all topdown_bad_speculation.all topdown_fe_bound.all topdown_be_bound.all",
            ],
            |counts, _| parts(counts),
        ),
        Recipe {
            needs_smt: true,
            ..recipe(
                SKYLAKES,
                &[
                    SKYLAKE[0],
                    SKYLAKE[1],
                    "cpu_clk_unhalted.one_thread_active cpu_clk_unhalted.ref_xclk",
                ],
                // A thread has all four slots while it runs alone, and otherwise two on average.
                |counts, _| skylake(counts, 2.0 + 2.0 * counts[6] / counts[7]),
            )
        },
        recipe(SKYLAKES, &SKYLAKE, |counts, _| skylake(counts, 4.0)),
        recipe(&["amdzen4"], ZEN, zen::<6>),
        recipe(&["amdzen5"], ZEN, zen::<8>),
        recipe(
            &["neoverse-v1", "neoverse-v2"],
            &["cycles stall_slot_frontend stall_slot_backend op_spec op_retired"],
            neoverse,
        ),
    ],
};

const SKYLAKES: &[&str] = &["skylake", "skylakex", "cascadelakex"];
// Each group has its own cycles, so that a share never mixes two stretches of time.
const SKYLAKE: [&str; 2] = [
    "cycles uops_retired.retire_slots uops_issued.any int_misc.recovery_cycles",
    "cycles idq_uops_not_delivered.core",
];
const ZEN: &[&str] = &[
    "cycles de_src_op_disp.all ex_ret_ops",
    "cycles de_no_dispatch_per_slot.no_ops_from_frontend de_no_dispatch_per_slot.backend_stalls \
     de_no_dispatch_per_slot.smt_contention",
];

fn level_one(fractions: [f64; 4]) -> Vec<Figure> {
    let names = ["retiring", "bad speculation", "frontend bound", "backend bound"];
    names.into_iter().zip(fractions).map(|(name, fraction)| share(name, fraction)).collect()
}

/// For a core that counts the four kinds of slot by itself.
fn parts(slots: &[f64]) -> Vec<Figure> {
    let total: f64 = slots.iter().sum();
    level_one(std::array::from_fn(|index| slots[index] / total))
}

fn skylake(counts: &[f64], width: f64) -> Vec<Figure> {
    let cycles = counts[0];
    let retired = counts[1];
    let issued = counts[2];
    let recovering = counts[3];
    let retiring = retired / (width * cycles);
    let wasted = (issued - retired + width * recovering) / (width * cycles);
    let frontend = counts[5] / (width * counts[4]);
    level_one([retiring, wasted, frontend, 1.0 - retiring - wasted - frontend])
}

fn zen<const WIDTH: u32>(counts: &[f64], _: f64) -> Vec<Figure> {
    let first = f64::from(WIDTH) * counts[0];
    let second = f64::from(WIDTH) * counts[3];
    let dispatched = counts[1];
    let retired = counts[2];
    let mut figures = level_one([
        retired / first,
        (dispatched - retired) / first,
        counts[4] / second,
        counts[5] / second,
    ]);
    figures.push(share("taken by the other thread", counts[6] / second));
    figures
}

fn neoverse(counts: &[f64], _: f64) -> Vec<Figure> {
    const WIDTH: f64 = 8.0;
    let frontend = counts[1] / (WIDTH * counts[0]);
    let backend = counts[2] / (WIDTH * counts[0]);
    let used = 1.0 - frontend - backend;
    let useful = counts[4] / counts[3];
    level_one([used * useful, used * (1.0 - useful), frontend, backend])
}
