use tison_pt::{Blocks, Decoder, Timing, overlap};

use crate::support::*;

const AGAIN: &str = "Begin 0>1000, 1000 Syscall 1000>0 end";

#[test]
fn decoding_starts_at_the_first_psb_whatever_precedes_it() {
    let steps = decode(&SYSCALL, &[&tip(7), &[0x2d, 0x02, 0x82], &sync(BASE), OFF]);
    assert_eq!(steps.join(", "), AGAIN);
}

#[test]
fn damage_is_skipped_up_to_the_next_psb() {
    let steps = follow(&[&SYSCALL], &[&[0x02, 0xff], &pge(0x1001), &sync(BASE), OFF]);
    assert_eq!(steps, format!("BadPacket 1000, {AGAIN}"));
}

#[test]
fn a_branch_while_tracing_is_off_is_no_fault_of_the_code() {
    assert_eq!(follow(&[&SYSCALL], &[OFF, &tnt("NT")]), "1000 Syscall 1000>0 end, BadPacket 0");
}

#[test]
fn an_overflow_ends_at_the_next_address() {
    for resume in [fup(BASE), pge(BASE), sync(BASE)] {
        assert_eq!(follow(&[&SYSCALL], &[OVF, &resume, OFF]), format!("Overflow 1000, {AGAIN}"));
    }
}

#[test]
fn an_address_after_an_overflow_owes_nothing_to_those_before() {
    let low_16_bits = [0x3d, 0x00, 0x10];
    let steps = follow(&[&SYSCALL], &[&tip(0x7f00_0000_0000), OVF, &low_16_bits, OFF]);
    assert!(steps.ends_with(AGAIN), "{steps}");
}

#[test]
fn an_overflow_may_cut_a_cyc_short() {
    let steps = follow(&[&SYSCALL], &[&[0xf7], OVF, &fup(BASE), OFF]);
    assert_eq!(steps, format!("Overflow 1000, {AGAIN}"));
    assert_eq!(follow(&[&SYSCALL], &[&[0x07, 0x02], OFF]), "1000 Syscall 1000>0 end @32");
}

#[test]
fn an_overflow_may_get_an_address_while_tracing_is_off() {
    let steps = follow(&[&SYSCALL], &[OVF, &fup(0x9000), &pge(BASE), OFF]);
    assert_eq!(steps, format!("Overflow 1000, Begin 0>9000, {AGAIN}"));
}

#[test]
fn missing_code_is_one_gap_and_a_plain_tip_does_not_end_it() {
    let away = [tip(0x9000), tnt("TN"), tip(BASE), tnt("T")].concat();
    for resume in [sync(BASE), [OFF, &pge(BASE)].concat(), [fup(0x9000), tip(BASE)].concat()] {
        let steps = follow(&[&SYSCALL], &[&away, &resume, OFF]);
        assert_eq!(steps, format!("1000 Syscall 1000>9000, NoCode 9000, {AGAIN}"));
    }
}

#[test]
fn code_that_the_packets_do_not_fit_is_a_gap() {
    let jump_if_equal: &[u8] = &[0x74, 0x00];
    let cases: [(&[u8], Vec<u8>); 6] = [
        (jump_if_equal, tip(0x2000)),
        (jump_if_equal, OFF.into()),
        (&JMP_RAX, [tnt("T"), tnt("T")].concat()),
        (&JMP_RAX, [fup(0x1001), OFF.into()].concat()),
        (&[RET], tnt("N")),
        (&[0x06; 16], tnt("T")),
    ];
    for (code, packets) in cases {
        assert_eq!(follow(&[code], &[&packets]), "Mismatch 1000", "{packets:x?}");
    }
}

#[test]
fn a_psb_that_the_code_does_not_reach_starts_afresh() {
    let steps = follow(&[&JMP_RAX, &SYSCALL], &[&sync(0x1002), OFF]);
    assert_eq!(steps, "Mismatch 1000, Begin 0>1002, 1002 Syscall 1002>0 end");
}

#[test]
fn a_loop_that_needs_no_packets_ends() {
    let code: &[&[u8]] = &[&[NOP, 0xeb, 0xfd]];
    assert_eq!(follow(code, &[&tnt("T")]), "1000 1001 Jump 1001>1000, EndlessLoop 1000");
    assert_eq!(follow(code, &[&fup(0x1001), OFF]), "1000, Asynchronous 1001>0 end");
}

#[test]
fn a_restart_drops_half_a_packet_and_waits_for_a_psb() {
    let mut decoder = Decoder::new(Timing::default());
    let mut blocks = Blocks::default();
    let memory = Memory { key: 0, bytes: SYSCALL.into() };
    decoder.feed(&[&sync(BASE), &tip(BASE)[..3]].concat());
    assert_eq!(drain(&mut decoder, &mut blocks, &memory), ["Begin 0>1000"]);
    decoder.restart();
    decoder.feed(&[&tip(BASE), &sync(BASE), OFF].concat());
    assert_eq!(drain(&mut decoder, &mut blocks, &memory).join(", "), AGAIN);
}

#[test]
fn snapshots_join_into_the_stream_they_were_cut_from() {
    let periods = (1..=6).map(|time| [PSB, &tsc(time), PSBEND, &tnt("TNT").repeat(30)].concat());
    let stream = periods.collect::<Vec<_>>().concat();
    for (end, start) in [(200, 0), (200, 30), (201, 112), (192, 150), (stream.len(), 70)] {
        for padding in [0, 3] {
            let earlier = [&stream[..end], &vec![0; padding]].concat();
            assert_eq!(overlap(&earlier, &stream[start..]), Some(end - start), "{end} {start}");
        }
    }
    assert_eq!(overlap(&stream[..200], &stream[210..]), None);
    assert_eq!(overlap(&[], &stream), None);
}
