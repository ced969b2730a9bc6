//! The forms of `--time`.

use std::ops::RangeInclusive;
use std::str::FromStr;

/// A value of `--time`, as it was typed. Its form has been checked.
#[derive(Clone)]
pub struct TimeRanges(pub String);

impl FromStr for TimeRanges {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let times = Self(text.into());
        let any_span = Some((0, 0));
        times.ranges(any_span).ok_or("expected START,STOP in seconds, 10%/2 or 0%-50%")?;
        Ok(times)
    }
}

impl TimeRanges {
    pub(crate) fn is_in_percent(&self) -> bool {
        self.0.contains('%')
    }

    /// In nanoseconds. Percentages need the `span` from the first sample to the last.
    pub(crate) fn ranges(&self, span: Option<(u64, u64)>) -> Option<Vec<RangeInclusive<u64>>> {
        if self.is_in_percent() {
            return self.0.split(',').map(|part| percent_range(part.trim(), span?)).collect();
        }
        self.0.replace(", ", ",").split_whitespace().map(seconds_range).collect()
    }
}

fn seconds_range(text: &str) -> Option<RangeInclusive<u64>> {
    let (start, stop) = text.split_once(',').unwrap_or((text, ""));
    let bound = |text: &str, open| if text.is_empty() { Some(open) } else { nanoseconds(text) };
    Some(bound(start, 0)?..=bound(stop, u64::MAX)?).filter(|range| !range.is_empty())
}

/// Exactly, which a float could not do for a machine that has been up for months.
fn nanoseconds(seconds: &str) -> Option<u64> {
    let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    (fraction.len() <= 9).then(|| format!("{whole}{fraction:0<9}").parse().ok())?
}

fn percent_range(text: &str, (first, last): (u64, u64)) -> Option<RangeInclusive<u64>> {
    let percent = |text: &str| text.strip_suffix('%')?.parse::<f64>().ok();
    let (start, stop) = if let Some((start, stop)) = text.split_once('-') {
        (percent(start)?, percent(stop)?)
    } else {
        let (width, slice) = text.split_once('/').unwrap_or((text, "1"));
        let width = percent(width)?;
        let slice = f64::from(slice.parse::<u32>().ok()?);
        (width * (slice - 1.0), width * slice)
    };
    let at =
        |percent: f64| first + (last.saturating_sub(first) as f64 * percent / 100.0).round() as u64;
    // Neighbouring slices share no instant.
    let end = || if stop >= 100.0 { last } else { at(stop).saturating_sub(1) };
    (0.0 <= start && start < stop && stop <= 100.0).then(|| at(start)..=end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_exact_and_slices_do_not_overlap() {
        assert_eq!(seconds_range("9007199.254740993,"), Some(9_007_199_254_740_993..=u64::MAX));
        assert_eq!(seconds_range("2,1"), None);
        assert_eq!(percent_range("10%/2", (1000, 2000)), Some(1100..=1199));
        assert_eq!(percent_range("20%-100%", (1000, 2000)), Some(1200..=2000));
        assert_eq!(percent_range("60%/2", (1000, 2000)), None);
    }
}
