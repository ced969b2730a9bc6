//! `-D` for Intel PT: the settings of a trace, and its packets.

use std::io::{self, Write};

use tison_format::{AuxTrace, ByteOrder, PtInfo, RawRecord, kind};
use tison_pt::{Ip, Packet, Packets};

use super::text::{Hex, name};

/// As in perf, a packet's line takes in the padding after it, up to this many bytes in all.
const PADDED_LINE: usize = 8;
const BYTES_COLUMN: usize = 3 * 16;

/// Writes what follows the line that a [`Dump`](super::Dump) gives a record of a trace. It takes
/// every record in turn, and writes as it goes, since a trace's text is 60 times its size.
pub fn write(
    record: &RawRecord,
    order: ByteOrder,
    is_intel_pt: &mut bool,
    out: &mut impl Write,
) -> io::Result<()> {
    if record.kind == kind::AUXTRACE_INFO
        && let Ok(Some(info)) = PtInfo::parse(record, order)
    {
        *is_intel_pt = true;
        out.write_all(settings(&info).as_bytes())?;
    } else if record.kind == kind::AUXTRACE
        && *is_intel_pt
        && let Ok(trace) = AuxTrace::parse(record, order)
    {
        write_packets(&trace.data, out)?;
    }
    Ok(())
}

fn settings(info: &PtInfo) -> String {
    let mask = |bits| Hex(bits).to_string();
    let flag = |is_set| u8::from(is_set).to_string();
    let numbers = [
        ("PMU Type", info.pmu_type.to_string()),
        ("Time Shift", info.conversion.shift.to_string()),
        // perf's spelling.
        ("Time Muliplier", info.conversion.multiplier.to_string()),
        ("Time Zero", info.conversion.zero.to_string()),
        ("Cap Time Zero", flag(info.has_conversion)),
        ("TSC bit", mask(info.tsc_bit)),
        ("NoRETComp bit", mask(info.no_return_compression_bit)),
        ("Have sched_switch", info.switches.to_string()),
        ("Snapshot mode", flag(info.is_snapshot)),
        ("Per-cpu maps", flag(info.is_per_cpu)),
        ("MTC bit", mask(info.mtc_bit)),
        ("MTC freq bits", mask(info.mtc_period_bits)),
        ("TSC:CTC numerator", info.tsc_to_crystal.0.to_string()),
        ("TSC:CTC denominator", info.tsc_to_crystal.1.to_string()),
        ("CYC bit", mask(info.cyc_bit)),
        ("Max non-turbo ratio", info.max_non_turbo_ratio.to_string()),
        ("Filter string len.", info.filter.len().to_string()),
    ];
    let filter =
        (info.stated_fields >= numbers.len()).then(|| ("Filter string", name(&info.filter)));
    let events = info.has_event_trace.map(|has| ("Cap Event Trace", flag(has)));
    let lines = numbers.into_iter().take(info.stated_fields).chain(filter).chain(events);
    lines.map(|(label, value)| format!("  {label:19} {value}\n")).collect()
}

fn write_packets(trace: &[u8], out: &mut impl Write) -> io::Result<()> {
    writeln!(out, ".\n. ... Intel Processor Trace data: size {} bytes", trace.len())?;
    let mut packets = Packets::new(trace).peekable();
    let mut offset = 0;
    let mut line = String::new();
    while let Some((bytes, packet)) = packets.next() {
        let mut size = bytes.len();
        while packet.is_ok()
            && size < PADDED_LINE
            && packets.next_if(|(_, next)| *next == Ok(Packet::Pad)).is_some()
        {
            size += 1;
        }
        line.clear();
        put!(&mut line, ".  {offset:08x}: ");
        trace[offset..offset + size].iter().for_each(|byte| put!(&mut line, " {byte:02x}"));
        line.extend(std::iter::repeat_n(' ', BYTES_COLUMN.saturating_sub(3 * size) + 1));
        match packet {
            Ok(packet) => describe(packet, bytes, &mut line),
            Err(_) => line.push_str("Bad packet!"),
        }
        writeln!(out, "{line}")?;
        offset += size;
    }
    Ok(())
}

fn describe(packet: Packet, bytes: &[u8], out: &mut String) {
    let bit = u8::from;
    match packet {
        Packet::Pad => out.push_str("PAD"),
        Packet::Psb => out.push_str("PSB"),
        Packet::PsbEnd => out.push_str("PSBEND"),
        Packet::Ovf => out.push_str("OVF"),
        Packet::Stop => out.push_str("TraceSTOP"),
        Packet::Tnt(outcomes) => {
            out.push_str("TNT ");
            out.extend(outcomes.map(|is_taken| if is_taken { 'T' } else { 'N' }));
            put!(out, " ({})", outcomes.count());
        }
        Packet::Tip(ip) => describe_ip("TIP", ip, out),
        Packet::TipPge(ip) => describe_ip("TIP.PGE", ip, out),
        Packet::TipPgd(ip) => describe_ip("TIP.PGD", ip, out),
        Packet::Fup(ip) => describe_ip("FUP", ip, out),
        Packet::ModeExec { bits, interrupts } => {
            put!(out, "MODE.Exec IF:{} {bits}", bit(interrupts))
        }
        Packet::ModeTsx { in_transaction, abort } => {
            put!(out, "MODE.TSX TXAbort:{} InTX:{}", bit(abort), bit(in_transaction));
        }
        Packet::Pip { cr3, non_root } => put!(out, "PIP {:#x} (NR={})", cr3 >> 5, bit(non_root)),
        Packet::Vmcs(page) => put!(out, "VMCS {page:#x}"),
        // perf shows the reserved byte too.
        Packet::Cbr(ratio) => put!(out, "CBR {:#x}", u16::from_le_bytes([ratio, bytes[3]])),
        Packet::Tsc(tsc) => put!(out, "TSC {tsc:#x}"),
        Packet::Tma { ctc, fast_counter } => put!(out, "TMA CTC {ctc:#x} FC {fast_counter:#x}"),
        Packet::Mtc(ctc) => put!(out, "MTC {ctc:#x}"),
        Packet::Cyc(cycles) => put!(out, "CYC {cycles:#x}"),
        Packet::Mnt(payload) => put!(out, "MNT {payload:#x}"),
        Packet::Ptw { payload, fup, .. } => put!(out, "PTWRITE {payload:#x} IP:{}", bit(fup)),
        Packet::ExStop { fup } => put!(out, "EXSTOP IP:{}", bit(fup)),
        Packet::Mwait(all) => {
            put!(out, "MWAIT {all:#x} Hints {:#x} Extensions {:#x}", all & 0xff, all >> 32 & 3);
        }
        Packet::Pwre(all) => {
            let hardware = all >> 7 & 1;
            let state = all >> 12;
            let substate = all >> 8 & 15;
            put!(out, "PWRE {all:#x} HW:{hardware} CState:{state} Sub-CState:{substate}");
        }
        Packet::Pwrx(all) => {
            put!(out, "PWRX {all:#x} Last CState:{} Deepest CState:{}", all >> 4 & 15, all & 15);
            put!(out, " Wake Reason {:#x}", all >> 8 & 15);
        }
        Packet::Bbp { kind, wide } => {
            put!(out, "BBP SZ {}-byte Type {kind:#x}", if wide { 8 } else { 4 });
        }
        Packet::Bip { id, value } => put!(out, "BIP ID {id:#04x} Value {value:#x}"),
        Packet::Bep { fup } => put!(out, "BEP IP:{}", bit(fup)),
        Packet::Cfe { kind, vector, fup } => {
            put!(out, "CFE IP:{} Type {kind:#04x} Vector {vector:#x}", bit(fup));
        }
        Packet::Evd { kind, payload } => put!(out, "EVD Type {kind:#04x} Payload {payload:#x}"),
    }
}

/// The bits in the packet, and not the whole address.
fn describe_ip(label: &str, ip: Ip, out: &mut String) {
    let bits = match ip {
        Ip::Extended48(low) => Some(low),
        _ => ip.expand(0),
    };
    match bits {
        Some(bits) => put!(out, "{label} {bits:#x}"),
        None => put!(out, "{label} no ip"),
    }
}
