//! On which type of core each event of a recording counts.

use tison_format::{Attr, Header};
use tison_profile::{core_type_of, is_core_type};

/// For each event, the name of its PMU if that belongs to one type of core.
pub fn core_types(header: &Header) -> Vec<Option<String>> {
    let mut pmus = header.features.pmu_mappings();
    pmus.retain(|(_, name)| is_core_type(name));
    let mut core_types = Vec::new();
    for event in header.events() {
        // A `name=` term hides the PMU, and so do some versions of perf.
        let pmu = pmus.iter().find(|(number, _)| Some(*number) == pmu_number(&event.attr));
        let core_type = core_type_of(&event.name).or(pmu.map(|(_, name)| name.as_str()));
        core_types.push(core_type.map(String::from));
    }
    core_types
}

fn pmu_number(attr: &Attr) -> Option<u32> {
    match attr.kind {
        // A generic event has its PMU in the upper half of its config.
        Attr::TYPE_HARDWARE | Attr::TYPE_HW_CACHE => Some((attr.config >> 32) as u32),
        Attr::TYPE_SOFTWARE => None,
        kind => Some(kind),
    }
}
