use tison_pt::{Blocks, Decoder, Timing};

use crate::support::*;

/// Calls the instruction that is `distance` bytes after itself.
fn call(distance: i32) -> Vec<u8> {
    [&[0xe8][..], &distance.to_le_bytes()].concat()
}

#[test]
fn conditional_branches_follow_short_and_long_packets() {
    let code: &[&[u8]] = &[&[NOP, 0x75, 0xfd], &SYSCALL];
    let steps = follow(code, &[&tnt("TT"), &tnt(&format!("{}N", "T".repeat(46))), OFF]);
    let rounds = "1000 1001 Taken 1001>1000, ".repeat(48);
    assert_eq!(steps, rounds + "1000 1001 NotTaken 1001>1003, 1003 Syscall 1003>0 end");
}

#[test]
fn nothing_is_yielded_that_the_trace_does_not_vouch_for() {
    assert_eq!(follow(&[&[NOP, 0xeb, 0x00, NOP], &SYSCALL], &[]), "");
}

#[test]
fn returns_are_compressed_or_not() {
    let code: &[&[u8]] = &[&call(2), &SYSCALL, &call(1), &[RET, RET]];
    let expected = "1000 Call 1000>1007, 1007 Call 1007>100d, 100d Return 100d>100c, \
        100c Return 100c>1005";
    assert_eq!(follow(code, &[&tnt("TT")]), expected);
    assert_eq!(follow(code, &[&tip(0x100c), &tnt("T")]), expected);
}

#[test]
fn an_indirect_call_is_returned_from() {
    let steps = follow(&[&[0xff, 0xd0, NOP, RET]], &[&tip(0x1003), &tnt("T")]);
    assert_eq!(steps, "1000 Call 1000>1003, 1003 Return 1003>1002");
}

#[test]
fn a_call_of_the_next_instruction_is_not_returned_to() {
    let steps = follow(&[&call(1), &[NOP], &call(0), &[0x58, RET]], &[&tnt("T")]);
    assert!(steps.ends_with("100b 100c Return 100c>1005"), "{steps}");
}

#[test]
fn the_stack_of_returns_holds_the_last_64() {
    let code: &[&[u8]] = &[&[0x74, 0x05], &call(-7), &[RET]];
    let down = [tnt(&"N".repeat(35)), tnt(&"N".repeat(35)), tnt("T")].concat();
    let steps = follow(code, &[&down, &tnt(&"T".repeat(40)), &tnt(&"T".repeat(25))]);
    assert_eq!(steps.matches("Return 1007>1007").count(), 64);
    assert!(steps.ends_with("UnknownReturn 1007"), "{steps}");
}

#[test]
fn a_psb_forgets_the_calls_before_its_address_and_no_others() {
    let code: &[&[u8]] = &[&call(1), &[NOP, NOP], &call(1), &[RET, RET]];
    assert_eq!(
        follow(code, &[&sync(0x1007), &tnt("TT")]),
        "1000 Call 1000>1006, 1006, 1007 Call 1007>100d, 100d Return 100d>100c, UnknownReturn 100c"
    );
}

#[test]
fn a_deferred_tip_comes_after_later_outcomes() {
    let code: &[&[u8]] = &[&[0x74, 0x00], &JMP_RAX, &[0x74, 0x00], &SYSCALL];
    let in_order = follow(code, &[&tnt("T"), &tip(0x1004), &tnt("N"), OFF]);
    assert_eq!(
        in_order,
        "1000 Taken 1000>1002, 1002 Jump 1002>1004, 1004 NotTaken 1004>1006, 1006 Syscall 1006>0 end"
    );
    assert_eq!(follow(code, &[&tnt("TN"), &[0], &tip(0x1004), OFF]), in_order);
}

#[test]
fn an_interrupt_comes_between_two_instructions() {
    let code: &[&[u8]] = &[&[NOP, NOP], &SYSCALL, &[0x48, 0xcf]];
    assert_eq!(
        follow(code, &[&fup(0x1001), &tip(0x1004), &tip(0x1001), OFF]),
        "1000, Asynchronous 1001>1004, 1004 Iret 1004>1001, 1001 1002 Syscall 1002>0 end"
    );
    assert_eq!(
        follow(code, &[&fup(0x1002), OFF, &pge(0x1002), OFF]),
        "1000 1001, Asynchronous 1002>0 end, Begin 0>1002, 1002 Syscall 1002>0 end"
    );
}

#[test]
fn a_jump_after_a_new_stack_pointer_is_a_leap() {
    let from_r8 = [0x4c, 0x89, 0xc4];
    let to_r8 = [0x49, 0x89, 0xe0];
    assert_eq!(follow(&[&from_r8, &JMP_RAX], &[&tip(7)]), "1000 1003 Jump 1003>7 leap");
    assert_eq!(follow(&[&to_r8, &JMP_RAX], &[&tip(7)]), "1000 1003 Jump 1003>7");
}

#[test]
fn packets_about_the_machine_leave_the_flow_alone() {
    let code: &[&[u8]] = &[&[0x74, 0x00], &JMP_RAX];
    let asides: [&[u8]; 5] = [
        // PIP, VMCS and MNT.
        b"\x02\x43\x01\x01\0\0\0\0\x02\xc8\x01\0\0\0\x02\x02\xc3\x88\x09\0\0\0\0\0\0\0",
        // MWAIT, PWRE, EXSTOP with its FUP, and PWRX.
        b"\x02\xc2\x20\0\0\0\x01\0\0\0\x02\x22\x80\x21\x02\xe2\x3d\0\x10\x02\xa2\x12\x01\0\0\0",
        // A block, whose item starts as a TNT would.
        b"\x02\x63\x81\x0c\x07\0\0\0\x02\x33",
        // EVD and CFE.
        b"\x02\x53\x02\x09\0\0\0\0\0\0\0\x02\x13\x01\x0e",
        b"\x02\x03\x20\0\0\0",
    ];
    for aside in asides {
        let steps = follow(code, &[aside, &tnt("T"), aside, &tip(7)]);
        assert_eq!(steps, "1000 Taken 1000>1002, 1002 Jump 1002>7", "{aside:x?}");
    }
}

#[test]
fn far_branches_are_told_apart() {
    let kinds: [(&[u8], _); 6] = [
        (&[0xcd, 0x80], "Interrupt"),
        (&[0xcc], "Interrupt"),
        (&[0x48, 0x0f, 0x07], "Sysret"),
        (&[0xcb], "Return"),
        (&[0xff, 0x18], "Call"),
        (&[0x0f, 0x01, 0xc3], "VmEntry"),
    ];
    for (code, kind) in kinds {
        assert_eq!(follow(&[code], &[&tip(0x2000)]), format!("1000 {kind} 1000>2000"));
    }
}

#[test]
fn a_direct_branch_can_leave_an_address_filter() {
    let code: &[&[u8]] = &[&[0xeb, 0x00], &call(0x100), &[0x74, 0x10]];
    assert_eq!(
        follow(code, &[&pgd(0x1107), &pge(0x1007), &pgd(0x1019)]),
        "1000 Jump 1000>1002, 1002 Call 1002>1107 end, Begin 0>1007, 1007 Taken 1007>1019 end"
    );
}

#[test]
fn transactions_begin_commit_and_abort() {
    let code: &[&[u8]] = &[&[0xc7, 0xf8, 4, 0, 0, 0, NOP, 0x0f, 0x01, 0xd5], &SYSCALL];
    let begin = [&[0x99, 0x21][..], &fup(0x1000)].concat();
    assert_eq!(
        follow(code, &[&begin, &[0x99, 0x20], &fup(0x1007), OFF]),
        "TransactionBegin 1000>1000 tx, 1000 1006 tx, TransactionCommit 1007>1007, \
        1007 100a Syscall 100a>0 end"
    );
    assert_eq!(
        follow(code, &[&begin, &[0x99, 0x22], &fup(0x1006), &tip(0x100a), OFF]),
        "TransactionBegin 1000>1000 tx, 1000 tx, TransactionAbort 1006>100a tx, \
        100a Syscall 100a>0 end"
    );
}

#[test]
fn ptwrite_is_placed_by_its_fup_or_by_the_code() {
    let code: &[&[u8]] = &[&[NOP, 0xf3, 0x0f, 0xae, 0xe0], &SYSCALL];
    let bare = [0x02, 0x12, 7, 0, 0, 0];
    let with_fup = [0x02, 0x92, 7, 0, 0, 0];
    assert_eq!(follow(code, &[&bare, OFF]), "1000 1001, Ptwrite 7 1001, 1005 Syscall 1005>0 end");
    assert_eq!(
        follow(code, &[&with_fup, &fup(0x1001), OFF]),
        "1000, Ptwrite 7 1001, 1001, 1005 Syscall 1005>0 end"
    );
    let without_branches = decode(&[], &[PSB, PSBEND, &bare, &with_fup, &fup(0x5000)]);
    assert_eq!(without_branches, ["Ptwrite 7 0", "Ptwrite 7 5000"]);
}

#[test]
fn the_fup_of_another_packet_is_no_interrupt() {
    let owners: [&[u8]; 4] = [&[0x02, 0xe2], &[0x02, 0xb3], &[0x02, 0x13, 0x82, 0], &[0x99, 0x05]];
    for owner in owners {
        assert_eq!(follow(&[&JMP_RAX], &[owner, &fup(BASE), &tip(0x2000)]), "1000 Jump 1000>2000");
    }
}

#[test]
fn the_width_of_code_changes_at_the_next_tip() {
    // 0x40 is a prefix in 64-bit code, and an instruction in 32-bit code.
    let code: &[&[u8]] = &[&[0x40], &JMP_RAX];
    assert_eq!(
        follow(code, &[&[0x99, 0x02], &tip(BASE), &tip(BASE)]),
        "1000 Jump 1000>1000, 1000 1001 Jump 1001>1000"
    );
}

#[test]
fn a_psb_may_give_an_address_just_before_tracing_begins() {
    assert_eq!(follow(&[&SYSCALL], &[&pge(BASE), OFF]), "1000 Syscall 1000>0 end");
    assert_eq!(follow(&[&[0x0f, 0x30]], &[&pge(0x1002)]), "Begin 0>1002");
    let later = follow(&[&JMP_RAX], &[&tip(BASE), &pge(BASE)]);
    assert_eq!(later, "1000 Jump 1000>1000, Mismatch 1000, Begin 0>1000");
}

#[test]
fn long_straight_code_is_followed_whole() {
    let steps = follow(&[&[0x48, 0x89, 0xc0].repeat(1000), &SYSCALL], &[OFF]).replace(',', "");
    let addresses: Vec<_> = (0..=1000).map(|index| format!("{:x}", BASE + 3 * index)).collect();
    assert_eq!(steps, addresses.join(" ") + " Syscall 1bb8>0 end");
}

#[test]
fn code_is_read_again_under_another_key() {
    let mut decoder = Decoder::new(Timing::default());
    let mut blocks = Blocks::default();
    decoder.feed(&[sync(BASE), tip(BASE)].concat());
    let memory = Memory { key: 1, bytes: JMP_RAX.into() };
    assert_eq!(drain(&mut decoder, &mut blocks, &memory)[1], "1000 Jump 1000>1000");
    for (key, expected) in [(2, "1000 Return 1000>1000"), (1, "1000 Jump 1000>1000")] {
        decoder.feed(&tip(BASE));
        let steps = drain(&mut decoder, &mut blocks, &Memory { key, bytes: vec![RET] });
        assert_eq!(steps, [expected]);
    }
}
