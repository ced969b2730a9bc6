use tison_pt::{Blocks, Decoder, Timing};

use crate::support::*;

const TIMING: Timing = Timing {
    mtc_period: 3,
    tsc_ctc_numerator: 200,
    tsc_ctc_denominator: 2,
    max_non_turbo_ratio: 20,
};

fn tma(ctc: u16, fast_counter: u16) -> Vec<u8> {
    [&[0x02, 0x73][..], &ctc.to_le_bytes(), &[0], &fast_counter.to_le_bytes()].concat()
}

fn cyc(cycles: u8) -> [u8; 1] {
    [cycles << 3 | 3]
}

fn times(timing: Timing, packets: &[&[u8]]) -> Vec<u64> {
    let steps = decode_timed(timing, &[], &[PSB, PSBEND, &packets.concat()]);
    steps
        .iter()
        .filter_map(|step| step.strip_prefix("Time(")?.strip_suffix(')')?.parse().ok())
        .collect()
}

#[test]
fn mtc_counts_periods_from_the_tma_and_wraps() {
    // The TSC came 3 crystal ticks and 40 TSC ticks into period 0xfe, and a period is 800 TSC ticks.
    let packets: &[&[u8]] = &[&tsc(10_340), &tma(0xfe << 3 | 3, 40), &[0x59, 0xff, 0x59, 0x02]];
    assert_eq!(times(TIMING, packets), [10_340, 10_800, 13_200]);
    assert_eq!(times(Timing::default(), packets), [10_340]);
}

#[test]
fn a_long_mtc_period_has_bits_that_the_tma_lacks() {
    let timing = Timing { mtc_period: 9, ..TIMING };
    let found = times(timing, &[&tsc(1000), &tma(0x7f << 9, 0), &[0x59, 0x00, 0x59, 0x01]]);
    assert_eq!(found, [1000, 52_200, 103_400]);
}

#[test]
fn cycles_are_scaled_by_the_clock_ratio_of_their_time() {
    let fast = [0x02, 0x03, 40, 0];
    let slow = [0x02, 0x03, 10, 0];
    let found = times(TIMING, &[&tsc(1000), &fast, &cyc(21), &cyc(21), &slow, &cyc(5)]);
    assert_eq!(found, [1000, 1010, 1021, 1031]);
}

#[test]
fn time_goes_back_only_by_a_leap_and_stands_still_after_an_overflow() {
    assert_eq!(times(TIMING, &[&tsc(1000), &tsc(990), &tsc(1 << 40), &tsc(7)]), [1000, 1 << 40, 7]);
    assert_eq!(times(TIMING, &[&tsc(1000), &tma(0, 0), OVF, &[0x59, 0x05]]), [1000]);
}

#[test]
fn the_top_of_the_tsc_comes_from_the_reference() {
    let mut decoder = Decoder::new(TIMING);
    decoder.set_reference((5 << 56) + 10);
    decoder.feed(&[PSB, &tsc((1 << 56) - 10)].concat());
    let steps = drain(&mut decoder, &mut Blocks::default(), &Memory { key: 0, bytes: vec![] });
    assert_eq!(steps, [format!("Time({})", (5u64 << 56) - 10)]);
}

#[test]
fn cycles_change_with_the_branch_that_they_time() {
    assert_eq!(
        follow(&[&[0xeb, 0x00, 0x74, 0xfc]], &[&cyc(9), &tnt("T"), &cyc(4), &tnt("T")]),
        "1000 Jump 1000>1002, 1002 Taken 1002>1000 @9, 1000 Jump 1000>1002 @9, \
        1002 Taken 1002>1000 @13"
    );
}
