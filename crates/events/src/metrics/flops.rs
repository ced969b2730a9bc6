//! Floating-point operations. On every CPU here a fused multiply-add already counts as two.

use super::{ANY, Figure, Known, Recipe, figure, recipe, share};

pub(super) const FLOPS: Known = Known {
    name: "flops",
    description: "GFLOP/s, with the shares of double precision and of vectors where the CPU tells",
    lack: "tison knows no event of it that counts floating-point operations",
    recipes: &[
        // Each of AMD's FLOP events takes two of the six counters.
        recipe(
            &["amdzen5"],
            &[
                "fp_ret_sse_avx_ops.all",
                "flops.scalar_double/event=3,umask=0x8f flops.packed_double/event=3,umask=0xaf",
                "flops.scalar_single/event=3,umask=0x4f flops.packed_single/event=3,umask=0x6f",
            ],
            zen5,
        ),
        recipe(ANY, &["fp_ret_sse_avx_ops.all"], |counts, seconds| rate(counts[0], seconds)),
        recipe(
            ANY,
            &[
                "fp_arith_inst_retired.scalar_double fp_arith_inst_retired.128b_packed_double \
                 fp_arith_inst_retired.256b_packed_double fp_arith_inst_retired.512b_packed_double",
                "fp_arith_inst_retired.scalar_single fp_arith_inst_retired.128b_packed_single \
                 fp_arith_inst_retired.256b_packed_single fp_arith_inst_retired.512b_packed_single",
            ],
            intel,
        ),
        // These have no AVX-512.
        recipe(
            &["skylake", "alderlake"],
            &[
                "fp_arith_inst_retired.scalar_double fp_arith_inst_retired.128b_packed_double \
                 fp_arith_inst_retired.256b_packed_double",
                "fp_arith_inst_retired.scalar_single fp_arith_inst_retired.128b_packed_single \
                 fp_arith_inst_retired.256b_packed_single",
            ],
            intel,
        ),
        Recipe { note: SPECULATIVE, ..recipe(&["neoverse-v1"], ARM, arm::<256>) },
        Recipe { note: SPECULATIVE, ..recipe(&["neoverse-v2"], ARM, arm::<128>) },
    ],
};

const ARM: &[&str] = &["fp_fixed_ops_spec fp_scale_ops_spec"];
const SPECULATIVE: Option<&str> =
    Some("On this CPU, flops includes operations that were started on a mispredicted path.");

fn rate(operations: f64, seconds: f64) -> Vec<Figure> {
    vec![
        figure("floating-point rate", "GFLOP/s", operations / seconds / 1e9),
        figure("floating-point operations", "GFLOP", operations / 1e9),
    ]
}

/// `double` and `single` each hold the scalar operations, then those in vectors.
fn with_shares(mut figures: Vec<Figure>, double: [f64; 2], single: [f64; 2]) -> Vec<Figure> {
    let total = double[0] + double[1] + single[0] + single[1];
    figures.push(share("double precision", (double[0] + double[1]) / total));
    figures.push(share("vectorized", (double[1] + single[1]) / total));
    figures
}

fn zen5(counts: &[f64], seconds: f64) -> Vec<Figure> {
    with_shares(rate(counts[0], seconds), [counts[1], counts[2]], [counts[3], counts[4]])
}

/// Intel counts instructions: scalar ones, then those of 128 bits, 256 and 512.
fn intel(counts: &[f64], seconds: f64) -> Vec<Figure> {
    let operations = |instructions: &[f64], element_bits: f64| {
        let widths = instructions[1..].iter().zip([128.0, 256.0, 512.0]);
        [instructions[0], widths.map(|(count, bits)| count * bits / element_bits).sum()]
    };
    let (double, single) = counts.split_at(counts.len() / 2);
    let double = operations(double, 64.0);
    let single = operations(single, 32.0);
    with_shares(rate(double.iter().chain(&single).sum(), seconds), double, single)
}

/// Arm counts SVE operations as if vectors had 128 bits.
fn arm<const VECTOR_BITS: u32>(counts: &[f64], seconds: f64) -> Vec<Figure> {
    let scalable = counts[1] * f64::from(VECTOR_BITS / 128);
    let total = counts[0] + scalable;
    let mut figures = rate(total, seconds);
    figures.push(share("in SVE instructions", scalable / total));
    figures
}
