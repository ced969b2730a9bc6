//! Symbols that are made to harm a demangler. One of them leaves a thread running, which would
//! slow down other tests in the process.

use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestRunner};
use tison_binary::demangle;

const NAMES: [&str; 9] = [
    "_ZN1aIFN1b1cEPKNS0_1dEEXadL_ZN1e1fEiEELm8EEli2_xEv.cold",
    "_ZZ1fIJEEvDpOT_ENKUlSoE_clESo",
    "_ZN4core3ptr4read17h0123456789abcdefE",
    "_RINvCs1_1a1fTRhB7_EE",
    "_D3app__T1fTAyaTQeVdeA8P1VHiiA1i1i2VAyaa2_6869S_DQBu1gFZvZQBxMxFDFKiZvZv",
    "camlApp__$2b$21_267",
    "basezm4_GHCziBase_z3bbUZ3Tzp_con_info",
    "Lapp/Grid;fill([[DLjava/util/List;J)V",
    "step.part.0._omp_fn.1",
];

#[test]
fn damaged_names_do_not_panic_or_grow_without_bound() {
    let rng_seed = RngSeed::Fixed(1);
    let config =
        ProptestConfig { rng_seed, cases: 5000, failure_persistence: None, ..Default::default() };
    let edit = (2..80_usize, 0..6_usize, "[0-9A-Za-z_$.é测]{0,2}", select(&[0, 1, 1, 2, 9][..]));
    let inputs = (select(&NAMES[..]), prop::collection::vec(edit, 1..3));
    let check = |(name, edits): (&str, Vec<(usize, usize, String, usize)>)| {
        let mut name: Vec<char> = name.chars().collect();
        for (at, size, inserted, times) in edits {
            let start = at % (name.len() + 1);
            let end = name.len().min(start + size);
            let repeated = name[start..end].repeat(times);
            name.splice(start..end, repeated.into_iter().chain(inserted.chars()));
        }
        prop_assert!(demangle(&String::from_iter(name)).len() < 1 << 17);
        Ok(())
    };
    TestRunner::new(config).run(&inputs, check).unwrap();
}

#[test]
fn endless_names_stay_mangled() {
    // Each type is a map from the one before it to the one before it.
    let doubling_d = format!("_D1a__T1fTHiiTHQfQh{}ZFZv", "THQhQj".repeat(60));
    let doubling_cpp: String = (0..30)
        .map(|index| char::from_digit(index, 36).unwrap().to_ascii_uppercase())
        .map(|digit| format!("S0_IS{digit}_S{digit}_E"))
        .collect();
    let start = Instant::now();
    for name in [
        format!("_D1a{}i", "P".repeat(50_000)),
        "_D1aPQb".into(),
        doubling_d,
        format!("_Z1fI{}iEvv", "P".repeat(50_000)),
        format!("_Z1fI1aIiE{doubling_cpp}Evv"),
        // The parser tries each level twice before it gives up.
        format!("_Z1fI{}?", "SaI".repeat(60)),
    ] {
        assert_eq!(demangle(&name), name);
    }
    assert!(start.elapsed() < Duration::from_secs(60));
}
