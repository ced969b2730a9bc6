//! The locations that the windows refer to, in slots that are used again.

use std::sync::Arc;

use foldhash::HashMap;
use tison_profile::Privilege;
use tison_symbolize::{LiveLocation, RawLocation};

use super::sums::Sums;

/// A location as a value. It sorts by module and address.
pub(super) type Position = (Option<u32>, u64, Option<Privilege>, bool);

fn position(raw_location: &RawLocation) -> Position {
    match *raw_location {
        RawLocation::Code { ref image, offset, privilege, is_return, .. } => {
            (image.as_ref().map(|image| image.key), offset, Some(privilege), is_return)
        }
        RawLocation::Cut(ending) => (None, ending as u64, None, false),
    }
}

#[derive(Default)]
pub(super) struct LiveLocations {
    slots: Vec<Option<Arc<LiveLocation>>>,
    free: Vec<u32>,
    index: HashMap<Position, u32>,
}

impl LiveLocations {
    /// The slot of `raw_location`. If that is new, its entry is added to `new`.
    pub fn intern(&mut self, raw_location: &RawLocation, new: &mut Vec<Arc<LiveLocation>>) -> u32 {
        *self.index.entry(position(raw_location)).or_insert_with(|| {
            let slot = self.free.pop().unwrap_or_else(|| {
                self.slots.push(None);
                self.slots.len() as u32 - 1
            });
            new.push(Arc::clone(
                self.slots[slot as usize].insert(LiveLocation::new(raw_location.clone())),
            ));
            slot
        })
    }

    pub fn get(&self, slot: u32) -> &Arc<LiveLocation> {
        self.slots[slot as usize].as_ref().expect("a slot is freed only when no row has it")
    }

    pub fn position(&self, slot: u32) -> Position {
        position(&self.get(slot).raw)
    }

    pub fn slot_count(&self) -> usize {
        self.slots.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<LiveLocation>> {
        self.slots.iter().flatten()
    }

    /// Frees the slots that none of `users` has.
    pub fn sweep(&mut self, users: &[&Sums]) {
        let mut is_used = vec![false; self.slots.len()];
        for (key, _) in users.iter().flat_map(|sums| sums.rows()) {
            key.stack.iter().chain([&key.leaf]).for_each(|&slot| is_used[slot as usize] = true);
        }
        self.index.retain(|_, &mut slot| {
            if !is_used[slot as usize] {
                self.slots[slot as usize] = None;
                self.free.push(slot);
            }
            is_used[slot as usize]
        });
    }
}

#[cfg(test)]
mod tests {
    use super::super::sums::tests::{key, samples};
    use super::*;

    #[test]
    fn only_the_slots_that_no_row_has_are_used_again() {
        let mut locations = LiveLocations::default();
        let mut new = Vec::new();
        let mut sums = Sums::default();
        let privilege = Privilege::User;
        let raw_location = |offset| RawLocation::Code {
            image: None,
            offset,
            privilege,
            is_return: false,
            load_time: 0,
        };
        let slots =
            [10, 20, 30, 10].map(|offset| locations.intern(&raw_location(offset), &mut new));
        assert_eq!((slots, new.len()), ([0, 1, 2, 0], 3));
        sums.add(key(&[0, 2]), samples(1));
        locations.sweep(&[&sums]);
        assert_eq!(
            [40, 30, 20].map(|offset| locations.intern(&raw_location(offset), &mut new)),
            [1, 2, 3]
        );
    }
}
