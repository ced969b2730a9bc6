//! Reads the frames of each runtime from a process whose memory is the input, over and over.

#![no_main]

use tison_format::{Memory, Place};
use tison_runtimes::{
    Java, JavaScript, NativeFrame, NativeStack, Python, Registers, Role, V8Layout,
};

struct Repeated<'a>(&'a [u8]);

impl Memory for Repeated<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.gather(&[(address, 8)], &mut bytes);
        Some(u64::from_le_bytes(bytes))
    }

    fn gather(&mut self, ranges: &[(u64, usize)], bytes: &mut [u8]) -> usize {
        let source = ranges.iter().flat_map(|&(start, length)| {
            self.0.iter().cycle().skip(start as usize % self.0.len()).take(length)
        });
        bytes.iter_mut().zip(source).map(|(byte, &value)| *byte = value).count()
    }
}

/// Those of node 22.
const V8_CONSTANTS: [(&str, i32); 12] = [
    ("class_JSFunction__shared__", 32),
    ("class_SharedFunctionInfo__script_", 32),
    ("class_SharedFunctionInfo__name_or_scope_info__", 16),
    ("scopeinfo_idx_first_vars", 3),
    ("type_JSFunction__", 2066),
    ("type_Code__", 206),
    ("type_SharedFunctionInfo__", 274),
    ("type_ScopeInfo__", 272),
    ("type_Script__", 167),
    ("DeoptimizationDataLiteralArrayIndex", 2),
    ("DeoptimizationDataSharedFunctionInfoIndex", 6),
    ("DeoptimizationDataInliningPositionsIndex", 7),
];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [version, memory @ ..] = data else { return };
    if memory.is_empty() {
        return;
    }
    let mut python = Python::new(8 + version % 7, 8);
    let frames =
        &[NativeFrame { sp: 0, role: Role::Eval }, NativeFrame { sp: 1 << 40, role: Role::Other }];
    let stack = NativeStack { tid: 0, frames, is_whole: version & 0x80 == 0, end: u64::MAX };
    let mut count = || python.frames(stack, &mut Repeated(memory)).map(|frames| frames.len());
    // The second call uses what the first has kept.
    assert!([count(), count()].iter().flatten().all(|&count| count <= 4000));

    let place = Place { pc: 0x1000, sp: 0x100, fp: Some(0x200) };
    let frame = Registers { place, is_exact: version & 0x40 == 0, rax: Some(0), r13: Some(0) };
    let memory = &mut Repeated(memory);
    let mut frames = Vec::new();
    let layout = V8Layout::new(&V8_CONSTANTS.map(|(name, value)| (name.into(), value))).unwrap();
    let callers = [
        Java::new([8, 16]).step(&frame, 1, memory, &mut frames),
        JavaScript::new(layout).step(&frame, 0, |_| true, memory, &mut frames),
    ];
    assert!(callers.iter().flatten().all(|caller| caller.sp > place.sp) && frames.len() <= 200);
});
