//! Times that follow from a profile's samples.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{Event, EventId, Profile, Row, Times, Unit, Weight};

impl Times {
    /// Those of one recording. `span` has the times of its first and last sample, if the profile
    /// has all samples. It and a clock's samples stand in for what the recorder did not measure.
    pub fn of_recording(profile: &Profile, span: Option<(u64, u64)>) -> Self {
        let mut times = Self::of_quality(&profile.quality);
        let Some((first, last)) = span else { return times };
        times.elapsed = times.elapsed.or(Some(Duration::from_nanos(last.saturating_sub(first))));
        let mut events = profile.events.iter();
        let clock = events.find(|(_, it)| it.unit == Unit::Nanoseconds && it.core_type.is_none());
        let sampled = clock.map(|(id, _)| Duration::from_nanos(profile.total(id).period));
        times.visible = times.visible.or(sampled);
        times.busiest_thread =
            times.visible.zip(busiest_share(profile)).map(|(time, share)| time.mul_f64(share));
        times
    }

    /// Those of a thread that has `rows`, in a process that has these times and `all` of the event.
    /// Recorders measure kernel time and waiting only for the whole process.
    pub(crate) fn of_thread(
        self,
        profile: &Profile,
        event: EventId,
        rows: &[&Row],
        all: u64,
    ) -> Self {
        let own = rows.iter().fold(0, |sum: u64, row| sum.saturating_add(row.weight.period));
        let event = &profile.events[event];
        let visible = if event.unit == Unit::Nanoseconds {
            Some(Duration::from_nanos(own))
        } else if event.name.contains("cycles") {
            self.visible.map(|visible| visible.mul_f64((own as f64 / all.max(1) as f64).min(1.0)))
        } else {
            None
        };
        Self { elapsed: self.elapsed, visible, ..Self::default() }
    }
}

/// The share of the busiest thread in the samples of time or of cycles.
fn busiest_share(profile: &Profile) -> Option<f64> {
    let is_time = |event: &Event| event.unit == Unit::Nanoseconds || event.name.contains("cycles");
    let (_, first) = profile.events.iter().find(|(_, event)| is_time(event))?;
    let mut threads = BTreeMap::<i32, Weight>::new();
    for row in &profile.rows {
        let event = &profile.events[row.event];
        if is_time(event) && event.unit == first.unit {
            *threads.entry(profile.threads[row.thread].tid).or_default() += row.weight;
        }
    }
    let most = threads.values().map(|weight| weight.period).max()?;
    let all: Weight = threads.into_values().sum();
    Some(most as f64 / all.period.max(1) as f64)
}
