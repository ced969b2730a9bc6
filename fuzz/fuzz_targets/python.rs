//! Reads Python frames from a process whose memory is the input, over and over.

#![no_main]

use tison_format::Memory;
use tison_runtimes::{NativeFrame, NativeStack, Python, Role};

struct Repeated<'a>(&'a [u8]);

impl Memory for Repeated<'_> {
    fn word(&mut self, _: u64) -> Option<u64> {
        None
    }

    fn gather(&mut self, ranges: &[(u64, usize)], bytes: &mut [u8]) -> usize {
        let source = ranges.iter().flat_map(|&(start, length)| {
            self.0.iter().cycle().skip(start as usize % self.0.len()).take(length)
        });
        bytes.iter_mut().zip(source).map(|(byte, &value)| *byte = value).count()
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [version, memory @ ..] = data else { return };
    if memory.is_empty() {
        return;
    }
    let mut python = Python::new(8 + version % 7, 8);
    let frames = &[NativeFrame { sp: 0, role: Role::Eval }, NativeFrame { sp: 1 << 40, role: Role::Other }];
    let stack = NativeStack { tid: 0, frames, is_whole: version & 0x80 == 0, end: u64::MAX };
    let mut count = || python.frames(stack, &mut Repeated(memory)).map(|frames| frames.len());
    // The second call uses what the first has kept.
    assert!([count(), count()].iter().flatten().all(|&count| count <= 4000));
});
