//! What is said of functions whose code cannot be found.

use std::collections::BTreeMap;

use serde_json::json;
use tison_profile::{NoCode, Piece, Profile};

use crate::Heat;

/// A function that cannot be listed.
pub type Missing = (Piece, NoCode);

/// One note for each module and reason, naming the hottest function.
pub fn notes(profile: &Profile, heat: &Heat, missing: &[Missing]) -> Vec<String> {
    let mut groups: BTreeMap<_, Vec<Piece>> = BTreeMap::new();
    for &(piece, reason) in missing {
        groups.entry((piece.module, reason)).or_default().push(piece);
    }
    let note = |((module, reason), pieces): ((_, NoCode), Vec<Piece>)| {
        let name = tison_profile::printable(&profile.code.functions[pieces[0].function].name);
        let others = pieces.len() - 1;
        let more = if others > 0 { format!(" and {others} more") } else { String::new() };
        let share = heat.joint_share(&pieces);
        let module: &tison_profile::Module = &profile.code.modules[module];
        format!("cannot annotate {name}{more} in {} ({share}): {reason}", module.name)
    };
    groups.into_iter().map(note).collect()
}

/// An array with an object for each.
pub fn json(profile: &Profile, heat: &Heat, missing: &[Missing]) -> serde_json::Value {
    let object = |&(piece, reason): &Missing| {
        let share = heat.joint_share(&[piece]);
        json!({
            "name": profile.code.functions[piece.function].name,
            "dso": profile.code.modules[piece.module].name,
            "percent": share.percent,
            "event": share.event,
            "reason": reason.to_string(),
        })
    };
    missing.iter().map(object).collect()
}
