//! Text that shows as what it is.

use serde_json::Value;
use tison_profile::printable;

const MOST_LETTERS: usize = 2000;

/// Cuts each string to a length that can be drawn, and spells out the characters that are
/// invisible or reorder their neighbours.
pub(crate) fn clean(value: &mut Value) {
    match value {
        Value::String(text) => *text = legible(text),
        Value::Array(items) => items.iter_mut().for_each(clean),
        Value::Object(members) => members.values_mut().for_each(clean),
        _ => {}
    }
}

fn legible(text: &str) -> String {
    let end = text.char_indices().nth(MOST_LETTERS).map_or(text.len(), |(at, _)| at);
    let mut legible = printable(&text[..end]).into_owned();
    legible.extend((end < text.len()).then_some('…'));
    legible
}
