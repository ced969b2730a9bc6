//! Samples in the kernel from events that leave the kernel out.

use foldhash::HashMap;
use tison_format::{AttrFlags, Header};
use tison_profile::{Privilege, Profile, Unnamed};

/// A counter overflows in user space, and the thread enters the kernel before the interrupt comes.
/// No permission would name those addresses, so this gives them their own reason.
pub(crate) fn mark_skid(profile: &mut Profile, header: &Header) {
    let mut is_skid = HashMap::default();
    for row in &profile.rows {
        let location = &profile.code.locations[row.leaf];
        if location.privilege == Privilege::Kernel && location.unnamed.is_some() {
            let event = header.events().get(usize::from(row.event));
            let is_of_user =
                event.is_some_and(|it| it.attr.flags.contains(AttrFlags::EXCLUDE_KERNEL));
            *is_skid.entry(row.leaf).or_insert(true) &= is_of_user;
        }
    }
    for (location, is_skid) in is_skid {
        if is_skid {
            profile.code.locations[location].unnamed = Some(Unnamed::Skid);
        }
    }
}
