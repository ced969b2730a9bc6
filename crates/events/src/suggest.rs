//! What to do with a name that this machine does not know.

use crate::pmu::Pmu;
use crate::tables::TABLES;
use crate::{Catalog, Error, Event, generic};

/// Lines of `= NAME...` for events that count the same thing, and `~ NAME...` for similar ones.
const EQUIVALENTS: &str = include_str!("../tables/equivalents.txt");
/// How the names of each vendor's floating-point events start.
const FLOP_EVENTS: [&str; 6] = [
    "fp_ret_sse_avx_ops",
    "fp_arith_inst_retired",
    "fp_scale_ops",
    "fp_fixed_ops",
    "fp_ops_retired",
    "fp_flops",
];

/// The other names in the lines that start with `sign` and hold `name`.
fn kin(sign: char, name: &str) -> impl Iterator<Item = &'static str> {
    let is_it = move |other: &str| other.eq_ignore_ascii_case(name);
    let lines = EQUIVALENTS.lines().filter_map(move |line| line.strip_prefix(sign));
    let lines = lines.map(str::split_whitespace).filter(move |names| names.clone().any(is_it));
    lines.flatten().filter(move |other| !is_it(other))
}

/// Up to three of `names` that `typed` may have been meant as, the closest first.
pub(crate) fn nearest(typed: &str, names: impl IntoIterator<Item = String>) -> Vec<String> {
    const LEAST_LIKENESS: f64 = 0.6;
    const LONGEST_NAME: usize = 128;
    let typed = typed.to_lowercase();
    let rate = |name: String| {
        let lower = name.to_lowercase();
        let distance = strsim::osa_distance(&typed, &lower);
        let likeness = 1.0 - distance as f64 / typed.len().max(lower.len()) as f64;
        (likeness >= LEAST_LIKENESS || (typed.len() > 3 && lower.contains(&typed)))
            .then_some((likeness, name))
    };
    let mut rated: Vec<_> =
        names.into_iter().filter(|_| typed.len() < LONGEST_NAME).filter_map(rate).collect();
    rated.sort_by(|one, other| other.0.total_cmp(&one.0).then_with(|| one.1.cmp(&other.1)));
    rated.dedup();
    rated.into_iter().take(3).map(|(_, name)| name).collect()
}

impl Catalog {
    /// The first event with the very meaning of another CPU's `name` that `find` knows.
    pub(crate) fn equivalent<T>(
        &self,
        name: &str,
        find: impl Fn(&str) -> Vec<(Event, T)>,
    ) -> Vec<(Event, T)> {
        let mut found =
            kin('=', name).map(find).find(|found| !found.is_empty()).unwrap_or_default();
        if let Some((event, _)) = found.first_mut() {
            let own = &event.name;
            event.note = Some(format!(
                "This CPU has no {name}; {own} counts the same thing, and is used instead."
            ));
        }
        found
    }

    fn names_on<'a>(&self, pmus: impl IntoIterator<Item = &'a Pmu>) -> Vec<String> {
        let definitions = pmus.into_iter().flat_map(|pmu| self.definitions(pmu));
        definitions.map(|definition| definition.name).collect()
    }

    pub(crate) fn unknown(&self, name: &str) -> Error {
        let loaded = self.loaded().unwrap_or_default().iter();
        let mut homeless = loaded.filter(|event| event.definition.name.eq_ignore_ascii_case(name));
        if let Some(unit) = homeless.find_map(|event| event.unit.as_ref()) {
            let reason = format!("it needs the PMU {unit}, which this machine does not expose");
            return Error::invalid(name, reason);
        }
        let mut known = self.names_on(self.cores_then_others());
        known.extend(generic::names());
        self.foreign(name, &known)
            .unwrap_or_else(|| Error::Unknown { name: name.into(), nearest: nearest(name, known) })
    }

    /// For `pmu/name/`.
    pub(crate) fn unknown_on(&self, pmu: &Pmu, name: &str) -> Error {
        let mut known = self.names_on([pmu]);
        known.extend(pmu.field_names());
        if pmu.is_core {
            known.extend(generic::names());
        }
        let spell = |name: &str| format!("{}/{name}/", pmu.name);
        let elsewhere =
            self.cores_then_others().find(|other| self.definition(other, name).is_some());
        let nearest = match (elsewhere, self.foreign(name, &known).filter(|_| pmu.is_core)) {
            (Some(other), _) => vec![format!("{}/{name}/", other.name)],
            (None, Some(error)) => return error,
            (None, None) => nearest(name, known).iter().map(|name| spell(name)).collect(),
        };
        Error::Unknown { name: spell(name), nearest }
    }

    pub(crate) fn unknown_tracepoint(&self, name: &str) -> Error {
        let all = self.tracefs().matching("*", "*").unwrap_or_default();
        let names = all.iter().map(|point| format!("{}:{}", point.system, point.name));
        Error::Unknown { name: name.into(), nearest: nearest(name, names) }
    }

    /// The error for a name from another CPU's table.
    fn foreign(&self, name: &str, known: &[String]) -> Option<Error> {
        let owners: Vec<_> =
            TABLES.iter().filter(|table| table.has(name)).map(|table| table.title).collect();
        let owners = match &owners[..] {
            [] => return None,
            [one] => (*one).to_owned(),
            [one, two] => format!("{one} and {two}"),
            [one, two, ..] => format!("{one}, {two} and others"),
        };
        let lower = name.to_lowercase();
        let is_flops = FLOP_EVENTS.iter().any(|start| lower.starts_with(start));
        let similar = kin('~', name).find(|other| known.iter().any(|known| known == other));
        let mut advice = Vec::new();
        if is_flops && self.metrics("flops").is_ok() {
            advice.push("`tison stat -M flops` counts floating-point operations here".into());
        }
        if let Some(similar) = similar {
            advice.push(format!(
                "the nearest event here is {similar}, which does not count quite the same"
            ));
        }
        if advice.is_empty() {
            let nearest = nearest(name, known.iter().cloned());
            advice.push(if self.cores().iter().all(|core| self.table(core).is_none()) {
                format!("tison has no table for {}, so load one with --events-dir", self.cpu_id())
            } else if nearest.is_empty() {
                "`tison list` shows this one's".into()
            } else {
                format!("similar names here are {}", nearest.join(" and "))
            });
        }
        Some(Error::Foreign { name: name.into(), owners, advice: advice.join("; ") })
    }
}
