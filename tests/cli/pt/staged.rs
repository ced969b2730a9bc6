//! Traces written by hand, of what cannot be single-stepped: the kernel, transactions and switches.

use std::collections::HashMap;
use std::fs::File;

use tison_format::trailer::{Metadata, Trailer};
use tison_format::{
    Attr, AttrFlags, AuxTrace, EventDesc, PtInfo, SampleType, TimeConversion, Tracepoints, Writer,
    features, kind,
};

use super::{PROGRAMS, folded, hex};
use crate::support::Scratch;

const PID: u64 = 10;
const TEXT: u64 = 0x40_1000;
/// Where the kernel runs, which is not where it was linked.
const KERNEL: u64 = 0xffff_ffff_8420_0000;
const SWITCH_OUT: u16 = 1 << 13;
const TSC_BIT: u64 = 1 << 10;
/// As real-time kernels lay it out, with one more common field than others.
const SCHED_SWITCH: &str = "name: sched_switch\nID: 7\nformat:\n\
    \tfield:pid_t next_pid;\toffset:64;\tsize:4;\tsigned:1;\n";

struct Stage {
    scratch: Scratch,
    symbols: HashMap<String, u64>,
    records: Vec<u8>,
    fields: SampleType,
}

impl Stage {
    fn new() -> Self {
        let scratch = Scratch::new();
        let link = format!("gcc -nostdlib -static '{PROGRAMS}/staged.s' -Wl,-Ttext");
        let line =
            format!("{link}={TEXT:x} -o app && {link}=ffffffff81000000 -o vmlinux && nm app");
        let listed = scratch.shell(&line).success();
        let symbols = listed.lines().map(|line| (line[19..].into(), hex(&line[..16])));
        let app = scratch.path("app");
        let fields = SampleType::IDENTIFIER | SampleType::TID | SampleType::TIME | SampleType::CPU;
        let mut stage = Self { scratch, symbols: symbols.collect(), records: Vec::new(), fields };
        let kernel = [u32::MAX.into(), KERNEL, 4096, KERNEL];
        stage.record(kind::MMAP, 1, &kernel, "[kernel.kallsyms]_text", (0, 1));
        stage.record(kind::COMM, 0, &[PID << 32 | PID], "app", (PID, 2));
        let program = [PID << 32 | PID, TEXT, 4096, 4096];
        stage.record(kind::MMAP, 2, &program, app.to_str().unwrap(), (PID, 3));
        stage
    }

    fn push(&mut self, kind: u32, misc: u16, words: &[u64]) {
        let header = u64::from(kind) | u64::from(misc) << 32 | (8 + 8 * words.len() as u64) << 48;
        self.records.extend([header].iter().chain(words).flat_map(|word| word.to_le_bytes()));
    }

    /// One from a thread of `PID` on the first CPU.
    fn record(
        &mut self,
        kind: u32,
        misc: u16,
        fields: &[u64],
        name: &str,
        (tid, time): (u64, u64),
    ) {
        let mut name = name.as_bytes().to_vec();
        name.resize(if name.is_empty() { 0 } else { name.len() / 8 * 8 + 8 }, 0);
        let name: Vec<_> = name.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it)).collect();
        self.push(kind, misc, &[fields, &name, &[tid << 32 | PID, time, 0, 1]].concat());
    }

    fn start_trace(&mut self) {
        self.record(kind::ITRACE_START, 0, &[PID << 32 | PID], "", (PID, 90));
    }

    fn sched_switch(&mut self, time: u64, cpu: u64, next: u64) {
        let raw = [68, 0, 0, 0, 0, 0, 0, 0, next << 32];
        self.push(kind::SAMPLE, 1, &[&[2, 0, time, cpu][..], &raw].concat());
    }

    /// A packet such as `tsc=100`, `tip=ask+2`, or `fup=k:serve` for the kernel's copy.
    fn packet(&self, word: &str) -> Vec<u8> {
        let (name, value) = word.split_once('=').unwrap_or((word, ""));
        let with_address = |opcode: u8| {
            let (symbol, offset) = value.split_once('+').unwrap_or((value, "0"));
            let slide = if symbol.starts_with("k:") { KERNEL - TEXT } else { 0 };
            let address = self.symbols[symbol.trim_start_matches("k:")] + hex(offset) + slide;
            [&[0xc0 | opcode][..], &address.to_le_bytes()].concat()
        };
        match name {
            "tsc" => (value.parse::<u64>().unwrap() << 8 | 0x19).to_le_bytes().into(),
            "tip" => with_address(0x0d),
            "on" => with_address(0x11),
            "fup" => with_address(0x1d),
            "off" => vec![0x01],
            "taken" => vec![0x06],
            "xbegin" => vec![0x99, 0x21],
            "abort" => vec![0x99, 0x22],
            _ => panic!("{word}"),
        }
    }

    /// Writes perf.data, with a trace for each CPU.
    fn write(&self, traces: &[&str]) {
        let event = |name: &str, kind, config, more, id| {
            let sample_type = self.fields | more;
            let flags = AttrFlags::SAMPLE_ID_ALL;
            let attr = Attr { kind, config, sample_type, flags, ..Attr::default() };
            EventDesc { name: name.into(), attr, ids: vec![id] }
        };
        let events = [
            event("intel_pt//", 8, TSC_BIT, SampleType::empty(), 1),
            event("sched:sched_switch", Attr::TYPE_TRACEPOINT, 7, SampleType::RAW, 2),
        ];
        let mut features = features::Features::default();
        features.set(features::TRACING_DATA, Tracepoints::encode(&[("sched", SCHED_SWITCH)], ""));
        let file = File::create(self.scratch.path("perf.data")).unwrap();
        let mut writer = Writer::new(file, &events, features, &Metadata::default(), None).unwrap();
        let conversion = TimeConversion { shift: 0, multiplier: 1, zero: 0 };
        let info = PtInfo { pmu_type: 8, conversion, tsc_bit: TSC_BIT, ..PtInfo::default() };
        let mut first = Vec::new();
        PtInfo { has_conversion: true, is_per_cpu: true, ..info }.encode(&mut first);
        writer.push(&[&first[..], &self.records].concat());
        for (cpu, trace) in (0..).zip(traces) {
            let mut data = [[0x02, 0x82].repeat(8), vec![0x02, 0x23]].concat();
            data.extend(trace.split_whitespace().flat_map(|word| self.packet(word)));
            let ring = cpu as u32;
            let data = data.into();
            writer.write_trace(&AuxTrace { ring, cpu, data, ..AuxTrace::default() }).unwrap();
        }
        writer.finish(&Trailer::default()).unwrap();
    }

    /// Each stack without its thread's name, and how many instructions ran under it.
    fn stacks(&self, traces: &[&str]) -> Vec<String> {
        self.write(traces);
        let stacks = folded(&self.scratch, &["-k", "vmlinux", "--event-filter", "instructions"]);
        let line = |(stack, count): (String, u64)| {
            format!("{} {count}", stack.split_once(';').unwrap().1.replace("_[k]", ""))
        };
        stacks.into_iter().map(line).collect()
    }

    fn instructions(&self, traces: &[&str]) -> String {
        self.write(traces);
        let fields = ["script", "--itrace=i1i", "-F", "trace:", "-F", "hw:tid,ip,sym"];
        let text = self.scratch.tison(&fields).success();
        let words: Vec<_> = text.split_whitespace().collect();
        words.chunks(3).map(|it| format!("{} {}", it[0], it[2])).collect::<Vec<_>>().join(", ")
    }
}

#[test]
fn the_kernel_is_followed_through_its_vmlinux_and_back() {
    let mut stage = Stage::new();
    stage.start_trace();
    let trace = "tsc=100 on=_start tip=asker tip=k:_text fup=k:serve+1 tip=k:irq tip=k:serve+1 \
        taken tip=ask+2 taken taken off";
    let expected = [
        "_start 1",
        "_start;asker 3",
        "_start;asker;after 2",
        "_start;asker;ask 2",
        "_start;asker;ask;_text 2",
        "_start;asker;ask;_text;serve 2",
        "_start;asker;ask;_text;serve;irq 2",
    ];
    assert_eq!(stage.stacks(&[trace]), expected);
    let said = stage.scratch.tison(&["report", "--stdio", "-k", "vmlinux"]).stderr;
    assert!(said.contains("lacks the patches") && !said.contains(" gap"), "{said}");
}

#[test]
fn an_abort_leads_back_to_the_stack_of_its_transaction() {
    let mut stage = Stage::new();
    stage.start_trace();
    let trace = "tsc=100 on=_start tip=transact xbegin fup=begin taken abort fup=serve+1 \
        tip=begin+7 tip=begin+c off";
    let expected = [
        "_start 1",
        "_start;transact 2",
        "_start;transact;begin 4",
        "_start;transact;begin;after 2",
        "_start;transact;serve 1",
    ];
    assert_eq!(stage.stacks(&[trace]), expected);
    let flags = stage.scratch.tison(&["script", "--itrace=b", "-F", "hw:flags"]).success();
    let inside: Vec<_> = flags.lines().filter_map(|line| line.split_once("(x)")).collect();
    assert_eq!(Vec::from_iter(inside.iter().map(|it| it.0.trim())), ["return", "call", "tx abrt"]);
}

#[test]
fn the_stack_outlasts_a_software_interrupt() {
    let mut stage = Stage::new();
    stage.start_trace();
    let trace = "tsc=100 on=_start tip=trapper fup=trapper off on=trapper+2 taken off";
    assert_eq!(stage.stacks(&[trace]), ["_start 1", "_start;trapper 2", "_start;trapper;after 2"]);
}

const TWO_TURNS: &str = "tsc=100 on=after off tsc=200 on=serve off";
const TWO_THREADS: &str = "10 after, 10 after, 11 serve, 11 serve";

fn with_second_thread() -> Stage {
    let mut stage = Stage::new();
    stage.record(kind::FORK, 0, &[PID << 32 | PID, PID << 32 | 11, 50], "", (PID, 50));
    stage
}

#[test]
fn a_thread_s_trace_starts_before_the_record_of_the_switch_to_it() {
    let mut stage = with_second_thread();
    stage.start_trace();
    for (misc, tid, time) in [(0, 10, 105), (SWITCH_OUT, 10, 150), (0, 11, 205)] {
        stage.record(kind::SWITCH, misc, &[], "", (tid, time));
    }
    assert_eq!(stage.instructions(&[TWO_TURNS]), TWO_THREADS);
}

#[test]
fn sched_switch_tells_the_thread_by_its_recorded_layout() {
    let mut stage = with_second_thread();
    stage.sched_switch(90, 0, 10);
    stage.sched_switch(150, 0, 11);
    assert_eq!(stage.instructions(&[TWO_TURNS]), TWO_THREADS);
}

#[test]
fn each_cpu_s_idle_thread_has_its_own_stack() {
    let mut stage = Stage::new();
    (0..2).for_each(|cpu| stage.sched_switch(90, cpu, 0));
    let stacks = stage.stacks(&[
        "tsc=100 on=k:idle tip=k:wait tsc=300 tip=k:wait off",
        "tsc=200 on=k:other tip=k:wait tsc=400 off",
    ]);
    let expected = ["idle 1", "idle;wait 3", "other 1", "other;wait 2"];
    assert_eq!(stacks, expected.map(|stack| format!("[truncated];{stack}")));
}

#[test]
fn trace_inside_samples_is_not_passed_over_in_silence() {
    let mut stage = Stage::new();
    stage.fields |= SampleType::AUX;
    stage.write(&[]);
    assert!(stage.scratch.tison(&["script"]).stderr.contains("without --aux-sample"));
}
