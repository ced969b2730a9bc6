//! The letters after an event's colon.

use tison_format::AttrFlags;

use crate::Event;

const MOST_PRECISE: u8 = 3;
const PRIVILEGES: [(char, AttrFlags); 3] = [
    ('u', AttrFlags::EXCLUDE_USER),
    ('k', AttrFlags::EXCLUDE_KERNEL),
    ('h', AttrFlags::EXCLUDE_HV),
];
const MACHINES: [(char, AttrFlags); 2] =
    [('G', AttrFlags::EXCLUDE_GUEST), ('H', AttrFlags::EXCLUDE_HOST)];

/// `None` if `letters` are not valid modifiers.
pub(crate) fn apply(letters: &str, event: &mut Event) -> Option<()> {
    let attr = &mut event.attr;
    for letter in letters.chars() {
        match letter {
            'u' | 'k' | 'h' => event.has_chosen_privilege = true,
            'G' | 'H' => {}
            'I' => attr.flags |= AttrFlags::EXCLUDE_IDLE,
            'D' => attr.flags |= AttrFlags::PINNED,
            'e' => attr.flags |= AttrFlags::EXCLUSIVE,
            'p' if attr.precise_ip < MOST_PRECISE => attr.precise_ip += 1,
            'S' => event.samples_group = true,
            'W' => event.is_weak = true,
            'P' => event.has_flexible_precision = true,
            _ => return None,
        }
    }
    if event.has_flexible_precision {
        attr.precise_ip = MOST_PRECISE;
    }
    attr.flags |= all_but_named(letters, &PRIVILEGES) | all_but_named(letters, &MACHINES);
    Some(())
}

/// Naming some of a set of choices excludes the others. Naming none excludes nothing.
fn all_but_named(letters: &str, choices: &[(char, AttrFlags)]) -> AttrFlags {
    let unnamed: Vec<_> = choices.iter().filter(|(letter, _)| !letters.contains(*letter)).collect();
    if unnamed.len() == choices.len() {
        return AttrFlags::empty();
    }
    unnamed.into_iter().map(|&(_, exclusion)| exclusion).collect()
}
