//! The call sites of one unit, as far as they name the function that they call.

use foldhash::HashMap;
use gimli::{
    DW_AT_abstract_origin, DW_AT_call_origin, DW_AT_call_return_pc, DW_AT_low_pc,
    DW_TAG_GNU_call_site, DW_TAG_call_site,
};

use super::unit::{EntryId, Unit};

/// The callees, by return address.
pub(super) fn read(unit: &Unit<'_>) -> HashMap<u64, EntryId> {
    let mut callees = HashMap::default();
    let mut entries = unit.inner.entries();
    while let Ok(Some(entry)) = entries.next_dfs() {
        #[expect(non_upper_case_globals, reason = "the specification's spelling")]
        let (address, origin) = match entry.tag() {
            DW_TAG_call_site => (DW_AT_call_return_pc, DW_AT_call_origin),
            DW_TAG_GNU_call_site => (DW_AT_low_pc, DW_AT_abstract_origin),
            _ => continue,
        };
        let address = entry.attr_value(address).and_then(|value| unit.address(value));
        let callee = entry.attr_value(origin).and_then(|value| unit.reference(value));
        callees.extend(address.zip(callee));
    }
    callees
}
