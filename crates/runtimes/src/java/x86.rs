//! The instructions with which HotSpot's compilers build a frame and take it down.

/// How much of a frame exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Extent {
    /// The bytes below the return address.
    pub depth: u64,
    /// Whether the caller's frame pointer is in the frame, and may have left its register.
    pub has_saved_fp: bool,
}

impl Extent {
    pub const EMPTY: Self = Self { depth: 0, has_saved_fp: false };

    pub fn whole(frame_size: u64) -> Option<Self> {
        Some(Self { depth: frame_size.checked_sub(8).filter(|&it| it >= 8)?, has_saved_fp: true })
    }
}

/// The extent after `code`, which starts at an entry. `None` if it has other instructions.
pub(super) fn after_prologue(mut code: &[u8], frame_size: u64) -> Option<Extent> {
    let mut extent = Extent::EMPTY;
    while !code.is_empty() && Some(extent) != Extent::whole(frame_size) {
        let (length, growth, saves_fp) = match *code {
            // A write below the stack finds an overflow in time.
            [0x89, 0x84, 0x24, ..] => (7, 0, false),
            [0x0f, 0x1f, 0x44, ..] => (5, 0, false),
            [0x55, ..] => (1, 8, true),
            [0x48, 0x8b, 0xec, ..] => (3, 0, false),
            [0x48, 0x83, 0xec, size, ..] => (4, size.into(), false),
            [0x48, 0x81, 0xec, a, b, c, d, ..] => {
                (7, u32::from_le_bytes([a, b, c, d]).into(), false)
            }
            [0x48, 0x89, 0x6c, 0x24, ..] => (5, 0, true),
            [0x48, 0x89, 0xac, 0x24, ..] => (8, 0, true),
            _ => return None,
        };
        extent.depth += growth;
        extent.has_saved_fp |= saves_fp;
        code = code.get(length..)?;
    }
    Some(extent)
}

/// The extent after `before`, if that ends within an epilogue. `next` is the byte that follows.
pub(super) fn within_epilogue(before: &[u8], next: u8, frame_size: u64) -> Option<Extent> {
    let locals = u32::try_from(frame_size.checked_sub(16)?).ok()?;
    let has_released = |code: &[u8]| match *code {
        [.., 0x48, 0x83, 0xc4, size] if u32::from(size) == locals => true,
        [.., 0x48, 0x81, 0xc4, a, b, c, d] => u32::from_le_bytes([a, b, c, d]) == locals,
        _ => false,
    };
    // What stands between `pop rbp` and `ret` polls for a safepoint.
    let polls = |mut code: &[u8]| loop {
        let length = match *code {
            [] => break true,
            [0x49, 0x3b, 0xa7, ..] | [0x4d, 0x8b, 0x97, ..] => 7,
            [0x49, 0x3b, 0x67, ..] => 4,
            [0x0f, 0x87, ..] => 6,
            [0x41, 0x85, 0x02, ..] => 3,
            _ => break false,
        };
        let Some(rest) = code.get(length..) else { break false };
        code = rest;
    };
    let has_popped = |end: usize| {
        before[end] == 0x5d && has_released(&before[..end]) && polls(&before[end + 1..])
    };
    match next {
        0x5d if has_released(before) => Some(Extent { depth: 8, has_saved_fp: true }),
        0xc3 => Some(Extent::EMPTY),
        _ => (0..before.len()).any(has_popped).then_some(Extent::EMPTY),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_grows_and_shrinks_with_each_instruction() {
        let prologue = [0x89, 0x84, 0x24, 0, 0xc0, 0xfe, 0xff, 0x55, 0x48, 0x83, 0xec, 0x20, 0x90];
        let depths =
            [0, 7, 8, 12, 13, 3].map(|end| after_prologue(&prologue[..end], 48).map(|it| it.depth));
        assert_eq!(depths, [Some(0), Some(0), Some(8), Some(40), Some(40), None]);

        let epilogue = [
            0x48, 0x83, 0xc4, 0x20, 0x5d, 0x49, 0x3b, 0x67, 0x28, 0x0f, 0x87, 1, 0, 0, 0, 0xc3,
            0x90,
        ];
        let depth = |end| within_epilogue(&epilogue[..end], epilogue[end], 48).map(|it| it.depth);
        assert_eq!(
            [0, 4, 5, 9, 15, 16].map(depth),
            [None, Some(8), Some(0), Some(0), Some(0), None]
        );
    }
}
