//! A made-up process with Python 3.12.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::{NativeFrame, Role};

const RUNTIME: u64 = 0x100;
const STATE: u64 = 0x300;
const FRAMES: [u64; 2] = [0x400, 0x480];
const ENTRY: u64 = 0xe00;
const CODES: [u64; 2] = [0x500, 0x600];
const NAMES: [u64; 2] = [0x800, 0x880];

struct Process(Vec<u8>);

impl Memory for Process {
    fn word(&mut self, _: u64) -> Option<u64> {
        None
    }

    fn gather(&mut self, ranges: &[(u64, usize)], bytes: &mut [u8]) -> usize {
        let part = |&(start, length): &(u64, usize)| self.0.get(start as usize..)?.get(..length);
        let found = ranges.iter().map_while(part).collect::<Vec<_>>().concat();
        bytes[..found.len()].copy_from_slice(&found);
        found.len()
    }
}

impl Process {
    fn put(&mut self, address: u64, bytes: &[u8]) {
        self.0[address as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    fn set(&mut self, base: u64, fields: &[(u64, u64)]) {
        fields.iter().for_each(|&(offset, value)| self.put(base + offset, &value.to_le_bytes()));
    }

    fn string(&mut self, address: u64, text: &str) {
        self.set(address, &[(16, text.len() as u64), (32, 0x64)]);
        self.put(address + 40, text.as_bytes());
    }

    /// `outer` is in line 11, and has called `inner`, which is in line 22.
    fn new() -> Self {
        let mut process = Self(vec![0; 0x1000]);
        process.set(RUNTIME, &[(40, 0x200)]);
        process.set(0x200, &[(72, STATE)]);
        process.set(STATE, &[(56, ENTRY - 0x20)]);
        process.set(ENTRY - 0x20, &[(0, FRAMES[0])]);
        process.put(ENTRY + 70, &[3]);
        process.set(0x700, &[(24, 0x780)]);
        process.put(0x780, b"code");
        process.string(0x900, "app.py");
        process.set(0xa00, &[(16, 6)]);
        process.put(0xa20, &[0xd8, 0, 0, 0xd8, 0, 0]);
        let frames = [("inner", FRAMES[1], 20, 2), ("outer", ENTRY, 10, 0)];
        for (index, (name, previous, line, offset)) in frames.into_iter().enumerate() {
            let code = CODES[index];
            process.set(FRAMES[index], &[(0, code), (8, previous), (56, code + 192 + offset)]);
            process.set(
                code,
                &[(8, 0x700), (68, line), (112, 0x900), (128, NAMES[index]), (136, 0xa00)],
            );
            process.string(NAMES[index], name);
        }
        process
    }

    fn read(&mut self, python: &mut Python, sp: u64) -> Option<Vec<String>> {
        let frames = &[
            NativeFrame { sp, role: Role::Eval },
            NativeFrame { sp: sp + 0x200, role: Role::Other },
        ];
        let frames = python.frames(NativeStack { tid: 0, frames, is_whole: true, end: 0 }, self)?;
        Some(
            frames
                .iter()
                .map(|it| format!("{} {}:{}", it.function.name, it.function.file, it.line))
                .collect(),
        )
    }
}

#[test]
fn a_name_that_is_replaced_at_the_same_address_is_read_again() {
    let mut process = Process::new();
    let python = &mut Python::new(12, RUNTIME);
    assert_eq!(process.read(python, 0xd00).unwrap(), ["inner app.py:22", "outer app.py:11"]);
    process.string(NAMES[0], "other");
    assert_eq!(process.read(python, 0xd00).unwrap(), ["other app.py:22", "outer app.py:11"]);
}

#[test]
fn frames_of_another_stack_or_in_a_circle_are_none() {
    let mut process = Process::new();
    let python = &mut Python::new(12, RUNTIME);
    assert_eq!(process.read(python, 0xb00), None);
    process.set(STATE, &[(8, STATE)]);
    process.set(ENTRY, &[(8, ENTRY)]);
    assert_eq!(process.read(python, 0xd00), None);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn damage_is_survived_and_leaves_nothing_behind(
        minor in prop_oneof![Just(12), Python::VERSIONS],
        changes in prop::collection::vec((0..0x200_u64, prop_oneof![0..0x1000_u64, any::<u64>(), Just(u64::MAX)]), 0..80),
    ) {
        let mut process = Process::new();
        changes.iter().for_each(|&(index, value)| process.set(8 * index, &[(0, value)]));
        let python = &mut Python::new(minor, RUNTIME);
        process.read(python, 0xd00);
        let intact = Process::new().read(&mut Python::new(minor, RUNTIME), 0xd00);
        prop_assert_eq!(Process::new().read(python, 0xd00).is_some(), intact.is_some());
    }
}
