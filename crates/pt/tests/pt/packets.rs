use tison_pt::{BadPacket, Ip, Packet, Packets};

use crate::support::PSB;

fn packets(bytes: &[u8]) -> Vec<Result<Packet, BadPacket>> {
    Packets::new(bytes).map(|(_, packet)| packet).collect()
}

#[test]
fn each_packet_has_its_fields_and_is_cut_without_its_last_byte() {
    use Packet::*;
    let cases: &[(&[u8], Packet)] = &[
        (PSB, Psb),
        (b"\x02\x83", Stop),
        (b"\x99\x06", ModeExec { bits: 32, interrupts: true }),
        (b"\x99\x22", ModeTsx { in_transaction: false, abort: true }),
        (b"\x02\x43\x01\x01\0\0\0\0", Pip { cr3: 0x1000, non_root: true }),
        (b"\x02\xc8\x01\0\0\0\x02", Vmcs(0x02_0000_0001)),
        (b"\x02\x73\x34\x12\0\xff\x01", Tma { ctc: 0x1234, fast_counter: 0x1ff }),
        (b"\x0f\x03\x02", Cyc(1 + 32 + 4096)),
        (b"\x02\xc3\x88\x09\0\0\0\0\0\0\0", Mnt(9)),
        (b"\x02\xb2\x09\0\0\0\0\0\0\x01", Ptw { payload: 9 + (1 << 56), fup: true }),
        (b"\x02\x62", ExStop { fup: false }),
        (b"\x02\xc2\x20\0\0\0\x01\0\0\0", Mwait(0x1_0000_0020)),
        (b"\x02\x22\x80\x21", Pwre(0x2180)),
        (b"\x02\xa2\x12\x01\0\0\0", Pwrx(0x112)),
        (b"\x02\x13\x81\x0e", Cfe { kind: 1, vector: 14, fup: true }),
        (b"\x02\x53\x02\x09\0\0\0\0\0\0\0", Evd { kind: 2, payload: 9 }),
    ];
    for &(bytes, packet) in cases {
        assert_eq!(packets(bytes), [Ok(packet)]);
        assert_eq!(packets(&bytes[..bytes.len() - 1])[0], Err(BadPacket::Cut), "{packet:?}");
    }
}

#[test]
fn addresses_expand_against_the_last() {
    let cases: [(&[u8], _); 6] = [
        (b"\x0d", None),
        (b"\x2d\x01\x02", Some(0xaaaa_bbbb_cccc_0201)),
        (b"\x4d\x01\x02\x03\x04", Some(0xaaaa_bbbb_0403_0201)),
        (b"\x6d\x01\x02\x03\x04\x05\x86", Some(0xffff_8605_0403_0201)),
        (b"\x8d\x01\x02\x03\x04\x05\x86", Some(0xaaaa_8605_0403_0201)),
        (b"\xcd\x01\x02\x03\x04\x05\x06\x07\x08", Some(0x0807_0605_0403_0201)),
    ];
    for (bytes, expected) in cases {
        let [Ok(Packet::Tip(ip))] = packets(bytes)[..] else { panic!("{bytes:x?}") };
        assert_eq!(Ip::expand(ip, 0xaaaa_bbbb_cccc_dddd), expected);
    }
}

#[test]
fn an_item_is_a_tnt_outside_its_block() {
    let found = packets(b"\x02\x63\x81\x0c\x07\0\0\0\x02\x33\x0c");
    let begin = Packet::Bbp { kind: 1, wide: false };
    let item = Packet::Bip { id: 1, value: 7 };
    assert_eq!(found[..3], [Ok(begin), Ok(item), Ok(Packet::Bep { fup: false })]);
    let Ok(Packet::Tnt(outcomes)) = found[3] else { panic!("{found:?}") };
    assert_eq!(outcomes.collect::<Vec<_>>(), [true, false]);
}

#[test]
fn reserved_encodings_are_refused() {
    let endless_cyc = [0xff; 12];
    for bytes in [&b"\xad\0\0"[..], b"\x99\x03", b"\x02\xa3\0\0\0\0\0\0", b"\x02\x52", &endless_cyc]
    {
        assert_eq!(packets(bytes)[0], Err(BadPacket::Unknown), "{bytes:x?}");
    }
}
