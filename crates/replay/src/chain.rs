//! Call chains, and the marks that tison leaves in them.
//!
//! perf passes over a repeated "user frames follow" marker, so runs of them carry our marks without
//! adding a frame. `docs/file-format.md` has the table.

use tison_format::context;
use tison_profile::Privilege;
use tison_symbolize::Ending;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RawAddress {
    pub address: u64,
    pub privilege: Privilege,
    /// Whether the instruction is the call before the address, and not the one at it.
    pub is_return: bool,
}

/// What the marks of a chain say. It has a meaning only for chains that tison wrote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Marks {
    pub ending: Ending,
    /// The position from the leaf of the first frame that was inferred. All later ones were too.
    pub first_inferred: Option<usize>,
}

/// The most words that one frame and the ending take together.
pub(crate) const LARGEST_STEP: usize = 4;

/// Appends a user frame.
#[inline]
pub(crate) fn push_frame(chain: &mut Vec<u64>, address: u64, is_exact: bool) {
    if is_exact {
        chain.push(context::USER);
    }
    chain.push(address);
}

pub(crate) fn push_ending(chain: &mut Vec<u64>, ending: Ending) {
    chain.extend(std::iter::repeat_n(context::USER, ending as usize));
}

/// Calls `visit` for each frame of a chain, leaf first.
#[inline]
pub(crate) fn walk(chain: impl Iterator<Item = u64>, mut visit: impl FnMut(RawAddress)) -> Marks {
    let mut marks = Marks::default();
    let mut privilege = Privilege::User;
    let mut is_return = false;
    let mut user_markers = 0_usize;
    let mut frames = 0;
    for word in chain {
        if word < context::FIRST {
            if user_markers >= 2 {
                marks.first_inferred.get_or_insert(frames);
                is_return = user_markers == 2;
            }
            visit(RawAddress { address: word, privilege, is_return });
            is_return = true;
            user_markers = 0;
            frames += 1;
            continue;
        }
        is_return = false;
        privilege = match word {
            context::USER => {
                user_markers += 1;
                Privilege::User
            }
            context::KERNEL => Privilege::Kernel,
            context::HYPERVISOR => Privilege::Hypervisor,
            context::GUEST_KERNEL => Privilege::GuestKernel,
            context::GUEST_USER => Privilege::GuestUser,
            // What follows is a cookie, not an address.
            context::USER_DEFERRED => break,
            _ => privilege,
        };
    }
    marks.ending = match user_markers {
        0 => Ending::Root,
        1 => Ending::Truncated,
        _ => Ending::TooDeep,
    };
    marks
}

/// The part of a chain before its user frames.
pub(crate) fn kernel_part(chain: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
    chain.take_while(|&word| word != context::USER && word != context::USER_DEFERRED)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn marks_survive_a_round_trip(
            callers in prop::collection::vec((0..1000u64, any::<bool>()), 0..6),
            inferred_from in 0..8usize,
            ending in prop::sample::select(&[Ending::Root, Ending::Truncated, Ending::TooDeep][..]),
        ) {
            let mut chain = vec![context::KERNEL, 1];
            push_frame(&mut chain, 2, true);
            for (index, &(address, is_exact)) in callers.iter().enumerate() {
                if index == inferred_from {
                    chain.extend([context::USER; 2]);
                }
                push_frame(&mut chain, address, is_exact);
            }
            push_ending(&mut chain, ending);

            let mut frames = Vec::new();
            let marks = walk(chain.into_iter(), |raw_address| frames.push((raw_address.address, !raw_address.is_return)));
            prop_assert_eq!(frames, [&[(1, true), (2, true)], callers.as_slice()].concat());
            let first_inferred = (inferred_from < callers.len()).then_some(2 + inferred_from);
            prop_assert_eq!(marks, Marks { ending, first_inferred });
        }
    }
}
