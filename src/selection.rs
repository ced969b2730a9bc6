//! The flags that choose samples, shared by the reading commands.

use std::ops::RangeInclusive;
use std::str::FromStr;

use anyhow::{Context, anyhow, bail, ensure};
use tison_format::{Header, SampleType};
use tison_job::Selection;
use tison_profile::Filter;

/// Each list is separated by commas, and an item `file://PATH` stands for that file's lines.
#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Choosing samples")]
pub struct SelectionArgs {
    /// Only these thread names
    #[arg(short = 'c', long, value_name = "COMM,...")]
    pub comms: Vec<String>,

    /// Only these modules
    #[arg(short = 'd', long, value_name = "DSO,...")]
    pub dsos: Vec<String>,

    /// Only these functions
    #[arg(short = 'S', long, value_name = "SYMBOL,...")]
    pub symbols: Vec<String>,

    /// Only these processes
    #[arg(long, value_name = "PID,...")]
    pub pid: Vec<String>,

    /// Only these threads
    #[arg(long, value_name = "TID,...")]
    pub tid: Vec<String>,

    /// Only these ranks of a job, as in 0-3,64
    #[arg(long, value_name = "RANKS")]
    pub rank: Option<String>,

    /// Only the ranks of a job that ran on these hosts
    #[arg(long, value_name = "HOST,...")]
    pub host: Vec<String>,

    /// Only these CPUs, as in 0-3,8
    #[arg(short = 'C', long, value_name = "CPUS")]
    pub cpu: Option<String>,

    /// Only these times: START,STOP in seconds as script prints them, or 10%/2, or 0%-50%
    #[arg(long, value_name = "RANGE")]
    pub time: Option<String>,
}

impl SelectionArgs {
    /// The choices that apply to a loaded profile. CPUs and times are applied while reading.
    pub fn filter(&self) -> anyhow::Result<Filter> {
        Ok(Filter {
            comms: list(&self.comms)?,
            pids: numbers(&self.pid, "--pid")?,
            tids: numbers(&self.tid, "--tid")?,
            modules: list(&self.dsos)?,
            symbols: list(&self.symbols)?,
        })
    }

    pub fn chooses_ranks(&self) -> bool {
        self.rank.is_some() || !self.host.is_empty()
    }

    pub fn ranks(&self) -> anyhow::Result<Selection> {
        let ranks = self.rank.as_deref().map(|text| number_ranges(text, "--rank")).transpose()?;
        Ok(Selection { ranks: ranks.unwrap_or_default(), hosts: list(&self.host)? })
    }

    pub fn cpus(&self, header: &Header) -> anyhow::Result<Vec<RangeInclusive<u32>>> {
        let Some(text) = &self.cpu else { return Ok(Vec::new()) };
        ensure!(
            records(header, SampleType::CPU),
            "-C needs samples with CPUs; record with --sample-cpu"
        );
        cpu_ranges(text)
    }

    pub fn times(&self, header: &Header) -> anyhow::Result<Vec<RangeInclusive<u64>>> {
        let Some(text) = &self.time else { return Ok(Vec::new()) };
        ensure!(
            records(header, SampleType::TIME),
            "--time needs samples with times; record with -T"
        );
        let ranges = if text.contains('%') {
            let span = header.features.sample_times();
            let span =
                span.context("this recording does not state its duration; give --time in seconds")?;
            text.split(',').map(|part| percent_range(part.trim(), span)).collect()
        } else {
            text.replace(", ", ",")
                .split_whitespace()
                .map(seconds_range)
                .collect::<Option<Vec<_>>>()
        };
        ranges.with_context(|| {
            format!("--time {text}: expected START,STOP in seconds, 10%/2 or 0%-50%")
        })
    }
}

fn records(header: &Header, field: SampleType) -> bool {
    header.events().iter().any(|event| event.attr.sample_type.contains(field))
}

/// Parses a list such as `0-3,8`.
pub fn cpu_ranges(text: &str) -> anyhow::Result<Vec<RangeInclusive<u32>>> {
    number_ranges(text, "-C")
}

/// Parses a list such as `0-3,8`, which `flag` was given.
pub fn number_ranges(text: &str, flag: &str) -> anyhow::Result<Vec<RangeInclusive<u32>>> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
            .filter(|range| !range.is_empty())
    };
    let ranges: Option<_> = text.split(',').map(range).collect();
    ranges.with_context(|| format!("{flag} {text}: expected a list such as 0-3,8"))
}

fn list(arguments: &[String]) -> anyhow::Result<Vec<String>> {
    let mut items = Vec::new();
    for item in arguments.iter().flat_map(|argument| split_outside_brackets(argument)) {
        let Some(path) = item.strip_prefix("file://") else {
            items.push(item.to_owned());
            continue;
        };
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read the list {path}"))?;
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        let count = items.len();
        items.extend(lines.filter(|line| !line.is_empty()).map(String::from));
        if items.len() == count {
            bail!("the list {path} is empty; put one name on each line");
        }
    }
    Ok(items)
}

/// The commas in `map<int, int>::find` belong to the name.
fn split_outside_brackets(text: &str) -> impl Iterator<Item = &str> {
    let is_balanced = text.matches(['<', '(']).count() == text.matches(['>', ')']).count();
    let mut depth = 0;
    let separates = move |character| {
        depth +=
            i32::from(matches!(character, '<' | '(')) - i32::from(matches!(character, '>' | ')'));
        character == ',' && (depth <= 0 || !is_balanced)
    };
    text.split(separates).map(str::trim).filter(|item| !item.is_empty())
}

fn numbers<T: FromStr>(arguments: &[String], flag: &str) -> anyhow::Result<Vec<T>> {
    let parse =
        |item: String| item.parse().map_err(|_| anyhow!("{flag} {item}: expected a number"));
    list(arguments)?.into_iter().map(parse).collect()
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
        let (width, slice) = (percent(width)?, f64::from(slice.parse::<u32>().ok()?));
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

    #[test]
    fn commas_inside_a_name_do_not_split_it() {
        assert!(split_outside_brackets("a, map<b, c>::d").eq(["a", "map<b, c>::d"]));
        assert!(split_outside_brackets("operator<,main").eq(["operator<", "main"]));
    }
}
