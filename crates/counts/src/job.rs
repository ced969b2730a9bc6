//! The counts of a job's ranks: one file for each, and their sum and spread.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tison_format::{Attr, AttrFlags};
use tison_profile::{Job, RankState, printable, range_text};

use crate::{Column, Summary, derived};

/// What one rank counted. It is kept as JSON, so fields may be added but never renamed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RankCounts {
    /// From 0.
    pub rank: u32,
    /// The number of ranks, if the launcher told.
    pub size: Option<u32>,
    /// The node's name.
    pub host: String,
    /// What the scheduler calls the launch, or empty.
    pub step: String,
    /// When the rank started, in nanoseconds since 1970.
    pub start: u64,
    /// What was counted, as the heading of `stat` names it.
    pub subject: String,
    /// Whether a signal cut the run short.
    pub was_signalled: bool,
    seconds: f64,
    events: Vec<EventCount>,
    metrics: Vec<MetricValue>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct EventCount {
    name: String,
    unit: String,
    /// `None` if it was not counted.
    value: Option<f64>,
    is_estimate: bool,
    /// The attr's type, config and flags, which tell what can be derived from it.
    attr: (u32, u64, u64),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct MetricValue {
    name: String,
    unit: String,
    value: Option<f64>,
}

impl RankCounts {
    /// Takes the figures of a summary whose only scope is the whole target.
    pub fn with_counts(self, summary: &Summary) -> Self {
        let cells = summary.rows.values().next().into_iter().flatten().zip(&summary.columns);
        let (mut events, mut metrics) = (Vec::<EventCount>::new(), Vec::new());
        for (cell, column) in cells.filter_map(|(cell, column)| Some((cell.as_ref()?, column))) {
            let parts = cell
                .figures
                .iter()
                .flatten()
                .filter_map(|figure| Some((figure.metric.clone()?, figure.value)));
            metrics.extend(parts.map(|((name, unit), value)| MetricValue { name, unit, value }));
            // Metrics can share an event, which is then counted once for each.
            if events.iter().all(|event| event.name != column.name) {
                events.push(EventCount {
                    name: column.name.clone(),
                    unit: column.unit.clone(),
                    value: cell.spread.mean(),
                    is_estimate: cell.total.partial_share().is_some(),
                    attr: (column.attr.kind, column.attr.config, column.attr.flags.bits()),
                });
            }
        }
        Self { seconds: summary.seconds.mean().unwrap_or(0.0), events, metrics, ..self }
    }
}

/// One event, metric or time across ranks.
#[derive(Debug, Serialize)]
struct Line {
    name: String,
    unit: String,
    /// For the whole job. A ratio has none.
    sum: Option<f64>,
    min: Option<f64>,
    mean: Option<f64>,
    max: Option<f64>,
    max_rank: Option<u32>,
    /// How many ranks measured it.
    ranks: usize,
    is_estimate: bool,
    #[serde(skip)]
    decimals: usize,
}

impl Line {
    fn new(name: &str, unit: &str, values: &[(u32, f64)]) -> Self {
        let numbers = || values.iter().map(|&(_, value)| value);
        let (sum, max) = (numbers().reduce(|sum, value| sum + value), numbers().reduce(f64::max));
        Self {
            name: name.into(),
            unit: unit.into(),
            sum,
            min: numbers().reduce(f64::min),
            mean: sum.map(|sum| sum / values.len() as f64),
            max,
            max_rank: values.iter().find(|&&(_, value)| Some(value) == max).map(|&(rank, _)| rank),
            ranks: values.len(),
            is_estimate: false,
            decimals: 3,
        }
    }
}

/// The counts of the ranks of one launch.
pub struct JobCounts<'a> {
    ranks: &'a [RankCounts],
    job: &'a Job,
    elapsed: Line,
    events: Vec<Line>,
    metrics: Vec<Line>,
}

impl<'a> JobCounts<'a> {
    /// `job` tells which ranks are not among `ranks`. A figure is over the ranks that measured it.
    pub fn new(ranks: &'a [RankCounts], job: &'a Job) -> Self {
        let across = |value: &dyn Fn(&RankCounts) -> Option<f64>| -> Vec<(u32, f64)> {
            ranks.iter().filter_map(|rank| Some((rank.rank, value(rank)?))).collect()
        };
        let elapsed = Line {
            sum: None,
            ..Line::new("time elapsed", "seconds", &across(&|rank| Some(rank.seconds)))
        };
        let seconds = elapsed.max.unwrap_or(0.0);

        let (mut events, mut columns) = (Vec::<Line>::new(), Vec::new());
        for event in ranks.iter().flat_map(|rank| &rank.events) {
            if let Some(line) = events.iter_mut().find(|line| line.name == event.name) {
                line.is_estimate |= event.is_estimate;
                continue;
            }
            let values = across(&|rank| rank.events.iter().find(|it| it.name == event.name)?.value);
            let decimals = if event.unit.is_empty() { 0 } else { 2 };
            events.push(Line {
                is_estimate: event.is_estimate,
                decimals,
                ..Line::new(&event.name, &event.unit, &values)
            });
            let (kind, config, flags) = event.attr;
            let attr =
                Attr { kind, config, flags: AttrFlags::from_bits_retain(flags), ..Attr::default() };
            columns.push(Column {
                name: event.name.clone(),
                unit: event.unit.clone(),
                attr,
                ..Column::default()
            });
        }

        let mut metrics = Vec::<Line>::new();
        for MetricValue { name, unit, .. } in ranks.iter().flat_map(|rank| &rank.metrics) {
            if metrics.iter().any(|line| line.name == *name) {
                continue;
            }
            let value = |rank: &RankCounts| rank.metrics.iter().find(|it| it.name == *name)?.value;
            let mut line = Line::new(name, unit, &across(&value));
            line.sum = match unit.strip_suffix("/s") {
                // A job's rate is all its work over the time of its slowest rank.
                Some(_) => {
                    Line::new(
                        name,
                        unit,
                        &across(&|rank| Some(value(rank)? * rank.seconds / seconds)),
                    )
                    .sum
                }
                None => line.sum.filter(|_| unit == "GFLOP"),
            };
            metrics.push(line);
        }
        // Sums over different sets of ranks have no meaningful ratio.
        let sums: Vec<_> =
            events.iter().map(|line| line.sum.filter(|_| line.ranks == ranks.len())).collect();
        for (index, column) in columns.iter().enumerate() {
            for figure in derived::figures(&columns, &sums, index, seconds) {
                let unit = format!("{} {}", figure.suffix, figure.label);
                metrics.push(Line {
                    sum: figure.value,
                    ranks: ranks.len(),
                    ..Line::new(&column.name, unit.trim(), &[])
                });
            }
        }
        Self { ranks, job, elapsed, events, metrics }
    }

    fn gaps(&self) -> impl Iterator<Item = (RankState, String)> {
        self.job.gaps().into_iter().map(|(state, ranks)| (state, range_text(&ranks)))
    }

    /// A table for people.
    pub fn text(&self) -> String {
        let subject = self.ranks.first().map_or("", |rank| &rank.subject);
        let step = if self.job.name.is_empty() {
            String::new()
        } else {
            format!(" of job {}", self.job.name)
        };
        let heading =
            format!(" Performance counter stats for {subject} ({} ranks{step}):", self.ranks.len());
        let mut out = format!("\n{}\n\n", printable(&heading));
        let _ = writeln!(
            out,
            "{:>18} {:>16} {:>16} {:>16} {:>8}",
            "whole job", "min", "mean", "max", "max rank"
        );
        for lines in [&self.events, &self.metrics, std::slice::from_ref(&self.elapsed)] {
            lines.iter().for_each(|line| self.put_line(line, &mut out));
            out.push_str(if lines.is_empty() { "" } else { "\n" });
        }
        for (state, ranks) in self.gaps() {
            let fate = if state == RankState::Signalled {
                "are counted up to then"
            } else {
                "are not counted"
            };
            let _ = writeln!(out, " Ranks that are {}, and {fate}: {ranks}", state.name());
        }
        out
    }

    fn put_line(&self, line: &Line, out: &mut String) {
        let cell = |value: Option<f64>| {
            value.map_or(String::new(), |value| format!("{value:.*}", line.decimals))
        };
        let [sum, min, mean, max] = [line.sum, line.min, line.mean, line.max].map(cell);
        let sum = if line.ranks == 0 { "<not counted>".into() } else { sum };
        let rank = line.max_rank.map_or(String::new(), |rank| rank.to_string());
        let label = format!("{} {}", line.unit, line.name);
        let _ = write!(
            out,
            "{sum:>18} {min:>16} {mean:>16} {max:>16} {rank:>8}  {}",
            printable(label.trim())
        );
        if line.is_estimate {
            out.push_str("  (scaled)");
        }
        if (1..self.ranks.len()).contains(&line.ranks) {
            let _ = write!(out, "  (only {} ranks counted it)", line.ranks);
        }
        out.push('\n');
    }

    /// The same as one object.
    pub fn json(&self) -> String {
        let ranks = self
            .ranks
            .iter()
            .map(|rank| json!({"rank": rank.rank, "host": rank.host, "seconds": rank.seconds}));
        let object = json!({
            "job": self.job.name,
            "ranks": ranks.collect::<Vec<_>>(),
            "incomplete_ranks": self.gaps().map(|(state, ranks)| (state.name(), ranks)).collect::<serde_json::Value>(),
            "elapsed": self.elapsed,
            "events": self.events,
            "metrics": self.metrics,
        });
        format!("{object}\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Count, Figure, Run, Scope};

    /// A rank that ran `instructions` in 1,000 cycles, and did 6 GFLOP in `seconds`.
    fn rank(rank: u32, seconds: f64, instructions: Option<f64>) -> RankCounts {
        let column = |name: &str, config| Column {
            name: name.into(),
            attr: Attr { config, ..Attr::default() },
            ..Column::default()
        };
        let mut run = Run {
            columns: vec![column("cycles", 0), column("instructions", 1)],
            seconds,
            ..Run::default()
        };
        run.add(Scope::All, 0, Count::exact(1000.0, 1, 1));
        run.add(
            Scope::All,
            1,
            instructions.map_or_else(Count::default, |value| Count::exact(value, 1, 1)),
        );
        let mut summary = Summary::default();
        summary.add(&run);
        summary.add_metric(0..1, |_, seconds| {
            vec![Figure::of_metric("rate", "GFLOP/s", Some(6.0 / seconds))]
        });
        RankCounts { rank, ..RankCounts::default() }.with_counts(&summary)
    }

    #[test]
    fn a_jobs_rate_is_all_its_work_over_its_slowest_rank() {
        let (ranks, job) =
            ([rank(0, 1.0, Some(1000.0)), rank(1, 3.0, Some(3000.0))], Job::default());
        let counts = JobCounts::new(&ranks, &job);
        let rate = &counts.metrics[0];
        assert_eq!([rate.sum, rate.min, rate.max], [4.0, 2.0, 6.0].map(Some));
        assert_eq!((counts.events[1].sum, counts.events[1].max_rank), (Some(4000.0), Some(1)));
        assert!(
            counts
                .metrics
                .iter()
                .any(|line| line.unit == "insn per cycle" && line.sum == Some(2.0))
        );
    }

    #[test]
    fn a_rank_that_did_not_count_is_not_a_zero() {
        let (ranks, job) = ([rank(0, 1.0, Some(1000.0)), rank(1, 1.0, None)], Job::default());
        let counts = JobCounts::new(&ranks, &job);
        assert_eq!([counts.events[1].min, counts.events[1].mean], [Some(1000.0); 2]);
        assert!(
            counts.text().contains("only 1 ranks counted it")
                && !counts.text().contains("insn per cycle")
        );
    }
}
