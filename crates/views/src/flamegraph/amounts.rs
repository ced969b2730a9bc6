//! Costs in words, each with its unit.

use tison_folded::{Cost, Measure};
use tison_profile::Unit;

use super::FlameGraph;

impl FlameGraph<'_> {
    /// `1,234 samples`.
    pub(super) fn count_text(&self, cost: Cost) -> String {
        let count = match self.folded.measure {
            Measure::Periods(_) | Measure::Samples => grouped(cost.samples),
            Measure::Counts | Measure::Comparison => grouped(cost.weight),
        };
        count + " " + &self.options.count_name
    }

    /// What else is known of a cost: `1.23 s`, `4,567 cycles` or `1,000 before`.
    pub(super) fn weight_text(&self, cost: Cost) -> Option<String> {
        match self.folded.measure {
            Measure::Periods(Unit::Nanoseconds) => Some(duration(cost.weight.to_f64())),
            Measure::Periods(Unit::Events) => {
                Some(grouped(cost.weight) + " " + unit_of(self.folded.event.as_deref()))
            }
            Measure::Comparison => Some(grouped(cost.before) + " before"),
            Measure::Samples | Measure::Counts => None,
        }
    }
}

/// An event's name without modifiers, where that reads as a unit.
fn unit_of(event: Option<&str>) -> &str {
    let event = event.unwrap_or_default();
    let name = event.split('/').nth(1).unwrap_or(event);
    let (name, modifiers) = name.split_once(':').unwrap_or((name, ""));
    let is_plural = name.ends_with('s') && !name.contains([',', '=']);
    // A tracepoint's name has a colon too.
    let is_tracepoint = !modifiers.chars().all(|letter| "ukhIGHpPSDWebR".contains(letter));
    if is_plural && !is_tracepoint { name } else { "events" }
}

/// A number with commas between its thousands.
pub(crate) fn grouped(number: impl ToString) -> String {
    let mut text = number.to_string();
    let mut at = text.find('.').unwrap_or(text.len());
    while at > 3 {
        at -= 3;
        text.insert(at, ',');
    }
    text
}

pub(crate) fn duration(nanoseconds: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    match units.into_iter().find(|(size, _)| nanoseconds >= *size) {
        Some((size, unit)) => format!("{} {unit}", grouped(Decimals(nanoseconds / size, 2))),
        None => format!("{nanoseconds} ns"),
    }
}

/// A number that is not negative, with so many decimals. Several times as fast as `{:.2}`.
pub(super) struct Decimals(pub f64, pub usize);

impl std::fmt::Display for Decimals {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self(number, places) = *self;
        let one = 10u64.pow(places as u32);
        let scaled = (number * one as f64).round() as u64;
        let mut digits = itoa::Buffer::new();
        out.write_str(digits.format(scaled / one))?;
        out.write_str(".")?;
        // The added 1 keeps the zeros that lead the decimals.
        out.write_str(&digits.format(one + scaled % one)[1..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped_and_times_scaled() {
        assert_eq!(
            ["999", "1000", "1234567.8912"].map(grouped),
            ["999", "1,000", "1,234,567.8912"]
        );
        assert_eq!([99.0, 1.05e6, 4.2e12].map(duration), ["99 ns", "1.05 ms", "4,200.00 s"]);
    }

    #[test]
    fn only_a_plain_event_is_its_own_unit() {
        let events = ["cycles:Pu", "cpu_core/cycles/u", "syscalls:sys_enter_read", "r01c2"];
        assert_eq!(events.map(|it| unit_of(Some(it))), ["cycles", "cycles", "events", "events"]);
    }
}
