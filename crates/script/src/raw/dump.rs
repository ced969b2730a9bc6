//! `-D`: each record's bytes, then its fields.

use tison_format::{
    Attr, BranchEntry, BranchType, Cursor, Header, Malformed, RawRecord, ReadFormat, Record,
    Sample, SampleType, Words, kind,
};

use super::RegisterNames;
use super::fields::{branch_kind, branch_letters, speculation};
use super::record::write_details;
use super::text::{Hex, name, size};

const BYTES_PER_LINE: usize = 16;

/// Writes the records of one recording.
pub struct Dump<'a> {
    header: &'a Header,
    file: String,
    registers: RegisterNames,
}

impl<'a> Dump<'a> {
    /// `file` is the recording's name, which heads each record.
    pub fn new(header: &'a Header, file: &str) -> Self {
        Self { header, file: name(file), registers: RegisterNames::from_header(header) }
    }

    /// Appends a record. Of a malformed one it appends the bytes, and the fields that are sound.
    pub fn write(&self, record: &RawRecord, out: &mut String) -> Result<(), Malformed> {
        let mut cursor = Cursor::new(&record.bytes, self.header.order);
        let size = cursor.take(6).and_then(|_| cursor.u16())?;
        let offset = Hex(record.offset);
        let length = Hex(size.into());
        put!(out, "\n{offset}@{} [{length}]: event: {}\n.\n", self.file, record.kind);
        put!(out, ". ... raw event: size {size} bytes\n");
        write_bytes(&record.bytes[..record.bytes.len().min(size.into())], out);
        out.push('\n');
        let outcome = self.write_fields(record, out, &format!("{offset} [{length}]"));
        out.push('\n');
        outcome
    }

    fn write_fields(
        &self,
        record: &RawRecord,
        out: &mut String,
        place: &str,
    ) -> Result<(), Malformed> {
        let header = self.header;
        let decoded = header.decode(record)?;
        let event = header.event_of(record);
        let (cpu, time) = match (&decoded, event) {
            (Record::Sample(sample), _) => (sample.cpu, sample.time),
            (_, Some(event)) if kind::is_from_kernel(record.kind) => {
                let stamp = header.stamp(record, event).unwrap_or_default();
                (stamp.cpu, stamp.time)
            }
            _ => (None, None),
        };
        let first = header.events().first().map(|event| event.attr.sample_type).unwrap_or_default();
        for (field, value) in [(SampleType::CPU, cpu.map(u64::from)), (SampleType::TIME, time)] {
            if first.contains(field) {
                put!(out, "{} ", value.unwrap_or(0));
            }
        }
        put!(out, "{place}: PERF_RECORD_{}", kind::name(record.kind).unwrap_or("UNKNOWN"));
        match (decoded, event) {
            (Record::Sample(sample), Some(event)) => {
                self.write_sample(&sample, &header.events()[event].attr, out);
            }
            (Record::Lost { id, count }, _) => put!(out, ": id:{id}: lost:{count}"),
            (Record::LostSamples(count), _) => {
                let id = event.and_then(|event| header.stamp(record, event).ok()?.id);
                put!(out, ": id:{}: lost samples :{count}", id.unwrap_or(u64::MAX));
            }
            (Record::DeferredChain { cookie, chain }, _) => {
                put!(out, ": cookie: {}", Hex(cookie));
                write_chain(chain, out);
            }
            _ => write_details(header, record, out)?,
        }
        Ok(())
    }

    fn write_sample(&self, sample: &Sample, attr: &Attr, out: &mut String) {
        let has = |field| attr.sample_type.contains(field);
        put!(out, "(IP, {:#x}): {}/{}: {}", sample.misc, sample.pid, sample.tid, Hex(sample.ip));
        put!(out, " period: {} addr: {}", sample.period, Hex(sample.addr.unwrap_or(0)));
        if has(SampleType::CALLCHAIN) {
            write_chain(sample.chain, out);
        }
        if has(SampleType::BRANCH_STACK) {
            write_branches(sample, attr.branch_sample_type.contains(BranchType::CALL_STACK), out);
        }
        for (set, registers) in
            [("user", sample.user_registers), ("intr", sample.interrupt_registers)]
        {
            let Some(registers) = registers else { continue };
            let bits = if registers.abi == 1 { 32 } else { 64 };
            put!(out, "\n... {set} regs: mask {:#x} ABI {bits}-bit", registers.mask);
            for (name, value) in self.registers.label(&registers) {
                put!(out, "\n.... {name:5} {value:#018x}");
            }
        }
        if has(SampleType::STACK_USER) {
            put!(out, "\n... ustack: size {}", sample.user_stack.len());
        }
        match sample.weight {
            Some(weight) if has(SampleType::WEIGHT_STRUCT) => {
                let first = weight as u32;
                let second = (weight >> 32) as u16;
                let third = weight >> 48;
                put!(out, "\n... weight: {first},{second:#x},{third:#x}");
            }
            Some(weight) => put!(out, "\n... weight: {weight}"),
            None => {}
        }
        let hex = |value: Option<u64>| value.map(|value| format!("{value:#x}"));
        for (label, text) in [
            (" . data_src", hex(sample.data_source)),
            (" .. phys_addr", hex(sample.physical_address)),
            (" .. data page size", sample.data_page_size.map(page_size)),
            (" .. code page size", sample.code_page_size.map(page_size)),
            ("... transaction", sample.transaction.map(|state| format!("{state:x}"))),
        ] {
            if let Some(text) = text {
                put!(out, "\n{label}: {text}");
            }
        }
        if has(SampleType::READ) {
            out.push_str("\n... sample_read:");
            if attr.read_format.contains(ReadFormat::GROUP) {
                put!(out, "\n.... group nr {}", sample.counters().count());
            }
            for counter in sample.counters() {
                let id = counter.id.unwrap_or(0);
                put!(out, "\n..... id {id:016x}, value {:016x}", counter.value);
            }
        }
    }
}

fn write_bytes(bytes: &[u8], out: &mut String) {
    let digit = |value: u8| char::from(b"0123456789abcdef"[usize::from(value)]);
    let visible = |&byte: &u8| if matches!(byte, b' '..=b'~') { char::from(byte) } else { '.' };
    for (index, line) in bytes.chunks(BYTES_PER_LINE).enumerate() {
        put!(out, ".  {:04x}: ", index * BYTES_PER_LINE);
        out.extend(line.iter().flat_map(|byte| [' ', digit(byte >> 4), digit(byte & 15)]));
        let missing = BYTES_PER_LINE - line.len();
        put!(out, "{:1$}", "", 3 * missing + 2);
        out.extend(line.iter().map(visible));
        put!(out, "{:missing$}\n", "");
    }
}

fn write_chain(chain: Words, out: &mut String) {
    put!(out, "\n... FP chain: nr:{}", chain.len());
    for (index, address) in chain.iter().enumerate() {
        put!(out, "\n..... {index:2}: {address:016x}");
    }
}

fn write_branches(sample: &Sample, is_call_stack: bool, out: &mut String) {
    let branches = sample.branches.iter();
    if is_call_stack {
        put!(out, "\n... branch callstack: nr:{}", branches.len() + 1);
        let innermost = sample.branches.iter().take(1).map(|call| call.to);
        for (index, address) in innermost.chain(branches.map(|call| call.from)).enumerate() {
            put!(out, "\n..... {index:2}: {address:016x}");
        }
        return;
    }
    put!(out, "\n... branch stack: nr:{}", branches.len());
    for (index, branch) in branches.enumerate() {
        let BranchEntry { from, to, cycles, .. } = branch;
        put!(out, "\n..... {index:2}: {from:016x} -> {to:016x} {cycles} cycles ");
        let [prediction, abort, transaction] = branch_letters(&branch, ' ');
        let prediction = if prediction == 'M' { "M ".into() } else { format!(" {prediction}") };
        let kind = branch_kind(&branch);
        let speculation = speculation(&branch).unwrap_or("");
        put!(out, "{prediction}{abort}{transaction} 0 {kind} {speculation}");
    }
}

fn page_size(bytes: u64) -> String {
    if bytes == 0 { "N/A".into() } else { size(bytes) }
}
