//! Intel Processor Trace: its default terms, and what this processor can do, both from sysfs.

use tison_format::{Attr, PtInfo, range_list};

use crate::pmu::Pmu;
use crate::syntax::Term;
use crate::{Catalog, Error, Event};

pub(crate) const NAME: &str = "intel_pt";
/// For both MTC and PSB packets, as in perf.
const USUAL_PERIOD: u32 = 3;

/// Each term that turns something on, and the capability that it needs.
const SWITCHES: [(&str, &str); 7] = [
    ("cyc", "psb_cyc"),
    ("mtc", "mtc"),
    ("ptw", "ptwrite"),
    ("fup_on_ptw", "ptwrite"),
    ("pwr_evt", "power_event_trace"),
    ("event", "event_trace"),
    ("notnt", "tnt_disable"),
];
/// Each term that takes a number, the capability that it needs, and the one that lists its values.
const CHOICES: [(&str, &str, &str); 3] = [
    ("mtc_period", "mtc", "mtc_periods"),
    ("psb_period", "psb_cyc", "psb_periods"),
    ("cyc_thresh", "psb_cyc", "cycle_thresholds"),
];

/// An event of Intel PT that this processor can trace.
#[derive(Clone, Debug)]
pub struct ProcessorTrace {
    /// The event.
    pub event: Event,
    /// As much of the recording's description as sysfs gives.
    pub info: PtInfo,
    /// How many address filters it can have.
    pub most_filters: usize,
    /// About how many bytes lie between two points at which decoding can start.
    pub sync_period: usize,
}

impl Event {
    /// Whether it is `intel_pt`, which gives a trace and no samples.
    pub fn is_processor_trace(&self) -> bool {
        self.pmu.as_deref() == Some(NAME)
    }
}

impl Catalog {
    /// Checks the terms of an `intel_pt` event, which the kernel would refuse without a reason.
    pub fn processor_trace(&self, event: &Event) -> Result<ProcessorTrace, Error> {
        let pmu = self.pmus().iter().find(|pmu| pmu.name == NAME).ok_or(Error::NoProcessorTrace)?;
        let mut event = event.clone();
        // Without this bit the kernel takes the other terms for those of an older interface.
        event.attr.config |= mask(pmu, "pt");
        check(pmu, &event.attr).map_err(|reason| Error::invalid(&event.name, reason))?;
        let number = |text: &str| text.parse().ok();
        let ratio = pmu.read("tsc_art_ratio").unwrap_or_default();
        let ratio = ratio.split_once(':').and_then(|(tsc, art)| number(tsc).zip(number(art)));
        let read = |file| pmu.read(file).and_then(|text| number(&text)).unwrap_or(0);
        let info = PtInfo {
            pmu_type: event.attr.kind.into(),
            tsc_bit: mask(pmu, "tsc"),
            no_return_compression_bit: mask(pmu, "noretcomp"),
            mtc_bit: mask(pmu, "mtc"),
            mtc_period_bits: mask(pmu, "mtc_period"),
            tsc_to_crystal: ratio.unwrap_or_default(),
            cyc_bit: mask(pmu, "cyc"),
            max_non_turbo_ratio: read("max_nonturbo_ratio"),
            has_event_trace: Some(read("caps/event_trace") != 0),
            ..PtInfo::default()
        };
        let sync_period = 2048 << value(pmu, &event.attr, "psb_period").min(15);
        let most_filters = read("nr_addr_filters") as usize;
        Ok(ProcessorTrace { event, info, most_filters, sync_period })
    }
}

/// Sets the terms that perf sets, apart from those in `given`.
pub(crate) fn add_defaults(attr: &mut Attr, pmu: &Pmu, given: &[Term]) {
    let is_given = |key: &str| given.iter().any(|term| term.key.eq_ignore_ascii_case(key));
    if pmu.name != NAME || is_given("config") {
        return;
    }
    let [mtc, psb, _] = CHOICES.map(|choice| usual_value(allowed_values(pmu, choice)));
    let has_branch_term = pmu.field("pt").and(pmu.field("branch")).map(|_| 1);
    let defaults = [
        ("tsc", Some(1)),
        ("mtc", mtc.map(|_| 1)),
        ("mtc_period", mtc),
        ("psb_period", mtc.and(psb)),
        ("pt", has_branch_term),
        ("branch", has_branch_term),
    ];
    for (key, value) in defaults.into_iter().filter(|(key, _)| !is_given(key)) {
        if let Some((field, value)) = pmu.field(key).zip(value) {
            // A default that does not fit its field is left out.
            let _ = field.set(attr, value.into());
        }
    }
}

/// The nearest to the usual period, from below if possible.
fn usual_value(allowed: u64) -> Option<u32> {
    let up_to_usual = allowed & ((2 << USUAL_PERIOD) - 1);
    up_to_usual.checked_ilog2().or((allowed != 0).then(|| allowed.trailing_zeros()))
}

fn check(pmu: &Pmu, attr: &Attr) -> Result<(), String> {
    for (term, needed) in SWITCHES {
        if value(pmu, attr, term) != 0 && capability(pmu, needed) == Some(0) {
            return Err(format!("this processor cannot trace with {term}; leave it out"));
        }
    }
    for choice @ (term, ..) in CHOICES {
        let allowed = allowed_values(pmu, choice) | 1;
        let allowed = (0..64).filter(|bit| allowed >> bit & 1 != 0);
        if !allowed.clone().any(|one| one as u64 == value(pmu, attr, term)) {
            return Err(format!("on this processor {term} is one of {}", range_list(allowed)));
        }
    }
    Ok(())
}

/// A bit for each value.
fn allowed_values(pmu: &Pmu, (_, needed, values): (&str, &str, &str)) -> u64 {
    capability(pmu, values).filter(|_| capability(pmu, needed) != Some(0)).unwrap_or(0)
}

fn capability(pmu: &Pmu, name: &str) -> Option<u64> {
    u64::from_str_radix(&pmu.read(&format!("caps/{name}"))?, 16).ok()
}

fn mask(pmu: &Pmu, term: &str) -> u64 {
    pmu.field(term).map_or(0, |field| field.mask())
}

fn value(pmu: &Pmu, attr: &Attr, term: &str) -> u64 {
    let mask = mask(pmu, term);
    (attr.config & mask).unbounded_shr(mask.trailing_zeros())
}
