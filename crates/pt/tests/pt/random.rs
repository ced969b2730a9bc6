use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use tison_pt::{Packets, Timing, overlap};

use crate::support::*;

/// Mostly real packets, as random bytes alone would never get past the search for a PSB.
fn trace() -> impl Strategy<Value = Vec<u8>> {
    let with_address = (select(vec![tip, pge, pgd, fup, sync, sync]), BASE..BASE + 40);
    let fixed: Vec<&[u8]> = vec![
        PSB,
        PSBEND,
        OVF,
        OFF,
        b"\x99\x00",
        b"\x99\x21",
        b"\x99\x22",
        b"\x02\x12abcd",
        b"\x02\x92abcd",
        b"\x02\x73abcde",
        b"\x02\x03\x01\0",
        b"\x59a",
        b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\xfe",
    ];
    let packet = prop_oneof![
        4 => with_address.prop_map(|(make, ip)| make(ip)),
        4 => "[TN]{1,9}".prop_map(|outcomes| tnt(&outcomes)),
        4 => select(fixed).prop_map(<[u8]>::to_vec),
        1 => any::<u64>().prop_map(tsc),
        1 => vec(any::<u8>(), 0..3),
    ];
    vec(packet, 0..80).prop_map(|packets| packets.concat())
}

fn code() -> impl Strategy<Value = Vec<u8>> {
    let instruction = prop_oneof![
        (select(vec![0x74, 0xeb]), -8..8i8).prop_map(|(opcode, by)| vec![opcode, by as u8]),
        (-8..8i32).prop_map(|by| [&[0xe8][..], &by.to_le_bytes()].concat()),
        select(vec![vec![NOP], vec![RET], JMP_RAX.into(), vec![0xf3, 0x0f, 0xae, 0xe0]]),
        vec(any::<u8>(), 0..2),
    ];
    vec(instruction, 20).prop_map(|instructions| instructions.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_trace_ends_and_decodes_alike_however_it_is_fed(
        trace in trace(),
        code in code(),
        (mtc_period, tsc_ctc_numerator, max_non_turbo_ratio) in any::<(u8, u32, u32)>(),
        tsc_ctc_denominator in 0..3u32,
    ) {
        let timing = Timing { mtc_period, tsc_ctc_numerator, tsc_ctc_denominator, max_non_turbo_ratio };
        decode_timed(timing, &code, &[&trace]);
        let covered: usize = Packets::new(&trace).map(|(bytes, _)| bytes.len()).sum();
        prop_assert_eq!(covered, trace.len());
        prop_assert!(overlap(&trace, &trace[trace.len() / 3..]) <= Some(trace.len() - trace.len() / 3));
    }
}
