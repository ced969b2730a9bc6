//! Each function's total, so that a search by name is exact though some frames are not drawn.

use std::cmp::Reverse;

use tison_folded::Count;

/// The lightest functions are left out beyond this many bytes of the file.
const MOST_BYTES: usize = 1_000_000;
/// What a function takes there, beside its name.
const MARKUP_BYTES: usize = 40;

/// The weight of the stacks that have each name, heaviest first. Stacks are indices into `frames`,
/// which are in order of name.
pub(super) fn by_name<'a>(
    frames: impl Iterator<Item = &'a str>,
    stacks: impl Iterator<Item = (&'a [u32], Count)>,
) -> Vec<(&'a str, Count)> {
    // Frames of different kinds or modules can have one name.
    let mut totals: Vec<(&str, Count)> = Vec::new();
    let mut name_of_frame = Vec::new();
    for frame in frames {
        if totals.last().is_none_or(|(name, _)| *name != frame) {
            totals.push((frame, Count::ZERO));
        }
        name_of_frame.push(totals.len() - 1);
    }

    // A recursive function counts once for a stack.
    let mut last_stack = vec![usize::MAX; totals.len()];
    for (index, (stack, weight)) in stacks.enumerate() {
        for &frame in stack {
            let name = name_of_frame[frame as usize];
            if last_stack[name] != index {
                last_stack[name] = index;
                totals[name].1 += weight;
            }
        }
    }

    totals.sort_by_key(|&(_, weight)| Reverse(weight));
    let mut bytes = 0;
    totals.retain(|&(name, weight)| {
        bytes += MARKUP_BYTES + name.len();
        weight > Count::ZERO && bytes <= MOST_BYTES
    });
    totals
}
