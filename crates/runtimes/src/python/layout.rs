//! Where each version of CPython keeps what is read. The numbers are offsets in 64-bit builds.

use super::lines::Encoding;
use crate::cached::Cached;

/// How a thread's Python frames relate to its native ones.
#[derive(Clone, Copy)]
pub(super) enum Linking {
    /// Each has a call of the eval function to itself.
    OneToOne,
    /// Each such call has a `_PyCFrame` on the stack, which points at the call's innermost frame.
    CFrames,
    /// Each such call has a frame of its own on the stack, which its `owner` tells from the others.
    EntryFrames { owner: u64, is_behind_cframe: bool },
}

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub linking: Linking,
    pub encoding: Encoding,
    // In the runtime, an interpreter and a thread state.
    pub first_interpreter: u64,
    pub next_interpreter: u64,
    pub first_thread: u64,
    pub next_thread: u64,
    pub current_frame: u64,
    // In a frame.
    pub previous: u64,
    pub code: u64,
    pub instruction: u64,
    /// In a frame and in its code, if each thread has its own copy of the bytecode.
    pub own_bytecode: Option<(u64, u64)>,
    // In a code object.
    pub first_line: u64,
    pub file: u64,
    pub name: u64,
    pub lines: u64,
    pub bytecode: u64,
    // In other objects.
    pub type_of: u64,
    pub type_name: u64,
    pub bytes_length: u64,
    pub bytes_data: u64,
    pub string_length: u64,
    pub string_state: u64,
    /// The first bit of the kind in that state. Those for compact and for ASCII follow it.
    pub string_kind: u32,
    pub ascii_data: u64,
    pub other_data: u64,
}

/// In a thread state of 3.8 to 3.10.
pub(super) const PTHREAD: u64 = 176;
/// In a `_PyCFrame` of 3.11.
pub(super) const CFRAME_CURRENT: u64 = 8;
pub(super) const CFRAME_PREVIOUS: u64 = 16;

const V3_8: Layout = Layout {
    linking: Linking::OneToOne,
    encoding: Encoding::Increments,
    first_interpreter: 32,
    next_interpreter: 0,
    first_thread: 8,
    next_thread: 8,
    current_frame: 24,
    previous: 24,
    code: 32,
    instruction: 104,
    own_bytecode: None,
    first_line: 40,
    file: 104,
    name: 112,
    lines: 120,
    bytecode: 0,
    type_of: 8,
    type_name: 24,
    bytes_length: 16,
    bytes_data: 32,
    string_length: 16,
    string_state: 32,
    string_kind: 2,
    ascii_data: 48,
    other_data: 72,
};

const V3_10: Layout = Layout { encoding: Encoding::Ranges, instruction: 96, ..V3_8 };

const V3_11: Layout = Layout {
    linking: Linking::CFrames,
    encoding: Encoding::Locations,
    first_interpreter: 40,
    first_thread: 16,
    current_frame: 56,
    previous: 48,
    instruction: 56,
    first_line: 72,
    file: 112,
    name: 128,
    lines: 136,
    bytecode: 184,
    ..V3_8
};

const V3_12: Layout = Layout {
    linking: Linking::EntryFrames { owner: 70, is_behind_cframe: true },
    first_thread: 72,
    previous: 8,
    code: 0,
    first_line: 68,
    bytecode: 192,
    ascii_data: 40,
    other_data: 56,
    ..V3_11
};

impl Layout {
    /// `runtime` is the address of `_PyRuntime`.
    pub fn of(minor: u8, runtime: u64, memory: &mut Cached) -> Option<Self> {
        match minor {
            8 | 9 => Some(V3_8),
            10 => Some(V3_10),
            11 => Some(V3_11),
            12 => Some(V3_12),
            13 | 14 => Self::published(minor, runtime, memory),
            _ => None,
        }
    }

    /// From 3.13, `_PyRuntime` starts with the offsets of its own build.
    fn published(minor: u8, runtime: u64, memory: &mut Cached) -> Option<Self> {
        if memory.field(runtime, 0)? != *b"xdebugpy" {
            return None;
        }
        let mut entry = |in_3_13, in_3_14| {
            let offset = memory.word(runtime, if minor == 13 { in_3_13 } else { in_3_14 })?;
            (offset < 1 << 20).then_some(offset)
        };
        let is_free_threaded_3_14 = minor == 14 && entry(16, 16)? != 0;
        let ascii_data = entry(560, 640)?;
        Some(Self {
            linking: Linking::EntryFrames { owner: entry(264, 288)?, is_behind_cframe: false },
            encoding: Encoding::Locations,
            first_interpreter: entry(40, 40)?,
            next_interpreter: entry(64, 64)?,
            first_thread: entry(72, 72)?,
            next_thread: entry(168, 192)?,
            current_frame: entry(184, 208)?,
            previous: entry(232, 256)?,
            code: entry(240, 264)?,
            instruction: entry(248, 272)?,
            own_bytecode: if is_free_threaded_3_14 {
                entry(0, 304).zip(entry(0, 392))
            } else {
                None
            },
            first_line: entry(312, 352)?,
            file: entry(280, 320)?,
            name: entry(296, 336)?,
            lines: entry(304, 344)?,
            bytecode: entry(344, 384)?,
            type_of: entry(360, 408)?,
            type_name: entry(376, 424)?,
            bytes_length: entry(520, 600)?,
            bytes_data: entry(528, 608)?,
            string_length: entry(552, 632)?,
            string_state: entry(544, 624)?,
            string_kind: if is_free_threaded_3_14 { 8 } else { 2 },
            ascii_data,
            other_data: ascii_data + 16,
        })
    }
}
