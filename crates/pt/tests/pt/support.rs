use tison_pt::{Blocks, Code, Decoder, Follower, Run, Step, Timing};

pub const BASE: u64 = 0x1000;
pub const PSB: &[u8] = b"\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82";
pub const PSBEND: &[u8] = &[0x02, 0x23];
pub const OVF: &[u8] = &[0x02, 0xf3];
/// TIP.PGD without an address.
pub const OFF: &[u8] = &[0x01];

pub const NOP: u8 = 0x90;
pub const RET: u8 = 0xc3;
pub const SYSCALL: [u8; 2] = [0x0f, 0x05];
pub const JMP_RAX: [u8; 2] = [0xff, 0xe0];

/// Code at `BASE`.
pub struct Memory {
    pub key: u64,
    pub bytes: Vec<u8>,
}

/// Keeps each run and step in words.
struct Diary<'a> {
    memory: &'a Memory,
    entries: Vec<String>,
}

impl Code for Diary<'_> {
    fn key(&self, _: u64) -> u64 {
        self.memory.key
    }

    fn read(&mut self, address: u64, into: &mut [u8]) -> usize {
        let rest = self.memory.bytes.get(address.wrapping_sub(BASE) as usize..).unwrap_or_default();
        let size = rest.len().min(into.len());
        into[..size].copy_from_slice(&rest[..size]);
        size
    }
}

fn with_ip(opcode: u8, ip: u64) -> Vec<u8> {
    [&[opcode | 3 << 5], &ip.to_le_bytes()[..6]].concat()
}

pub fn tip(ip: u64) -> Vec<u8> {
    with_ip(0x0d, ip)
}

pub fn pge(ip: u64) -> Vec<u8> {
    with_ip(0x11, ip)
}

pub fn pgd(ip: u64) -> Vec<u8> {
    with_ip(0x01, ip)
}

pub fn fup(ip: u64) -> Vec<u8> {
    with_ip(0x1d, ip)
}

pub fn tsc(value: u64) -> Vec<u8> {
    [&[0x19], &value.to_le_bytes()[..7]].concat()
}

/// From letters T and N, oldest first.
pub fn tnt(outcomes: &str) -> Vec<u8> {
    let bits = outcomes.bytes().fold(1, |bits, letter| bits << 1 | u64::from(letter == b'T'));
    match outcomes.len() {
        ..=6 => vec![(bits << 1) as u8],
        _ => [&[0x02, 0xa3], &bits.to_le_bytes()[..6]].concat(),
    }
}

/// A PSB while `ip` is running.
pub fn sync(ip: u64) -> Vec<u8> {
    [PSB, &fup(ip), PSBEND].concat()
}

impl Follower for Diary<'_> {
    fn ran(&mut self, run: Run) {
        let mut words: Vec<_> = run.instructions().map(|(ip, _)| format!("{ip:x}")).collect();
        if let Some(branch) = run.branch {
            words.push(format!("{:?} {:x}>{:x}", branch.kind, branch.from, branch.to));
            words.extend(branch.ends_trace.then(|| "end".into()));
        }
        words.extend(run.in_transaction.then(|| "tx".into()));
        words.extend(run.is_leap.then(|| "leap".into()));
        words.extend((run.cycles > 0).then(|| format!("@{}", run.cycles)));
        self.entries.push(words.join(" "));
    }
}

pub fn drain(decoder: &mut Decoder, blocks: &mut Blocks, memory: &Memory) -> Vec<String> {
    let mut diary = Diary { memory, entries: Vec::new() };
    while let Some(step) = decoder.follow(blocks, &mut diary) {
        diary.entries.push(match step {
            Step::Gap { reason, ip } => format!("{reason:?} {:x}", ip.unwrap_or(0)),
            Step::Ptwrite { ip, payload, .. } => format!("Ptwrite {payload} {:x}", ip.unwrap_or(0)),
            Step::Time(time) => format!("Time({time})"),
        });
    }
    diary.entries
}

/// Each step in words. They must be the same when the trace is fed a byte at a time.
pub fn decode_timed(timing: Timing, code: &[u8], packets: &[&[u8]]) -> Vec<String> {
    let trace = packets.concat();
    let [whole, bytewise] = [usize::MAX, 1].map(|size| {
        let mut decoder = Decoder::new(timing);
        let mut blocks = Blocks::default();
        let memory = Memory { key: 0, bytes: code.to_vec() };
        let steps = trace.chunks(size).flat_map(|piece| {
            decoder.feed(piece);
            drain(&mut decoder, &mut blocks, &memory)
        });
        steps.collect::<Vec<_>>()
    });
    assert_eq!(whole, bytewise);
    whole
}

pub fn decode(code: &[u8], packets: &[&[u8]]) -> Vec<String> {
    decode_timed(Timing::default(), code, packets)
}

/// The steps of a trace that starts at `BASE`, without its beginning, joined by commas.
pub fn follow(code: &[&[u8]], packets: &[&[u8]]) -> String {
    let steps = decode(&code.concat(), &[&sync(BASE), &packets.concat()]);
    assert_eq!(steps[0], "Begin 0>1000");
    steps[1..].join(", ")
}
