//! From what the counters read to the plain data of a [`Run`].

use std::collections::HashMap;

use tison_capture::{Counters, CpuPosition, CpuTime, Progress, Target, living_thread_name};
use tison_events::{Event, Tool};

use super::config::Aggregation;
use super::plan::Plan;
use crate::{Column, Count, Figure, Run, Scope, Summary};

/// The columns and scopes of a set of counters.
pub struct CounterTable<'a> {
    plan: &'a Plan,
    /// Each event as it was opened, with its column.
    events: Vec<(Event, usize)>,
    columns: Vec<Column>,
    /// By thread or CPU. Read at the start, since a thread's name goes with it.
    scopes: HashMap<(Option<i32>, Option<u32>), Scope>,
}

impl<'a> CounterTable<'a> {
    /// `counters` are those of `plan`, opened on `target`.
    pub fn new(plan: &'a Plan, counters: &Counters, target: &Target) -> Self {
        let cgroups = plan.requests.iter().flat_map(|r| r.group.iter().map(|_| r.cgroup.clone()));
        let has_cgroups = plan.requests.iter().any(|request| request.cgroup.is_some());
        let mut events = Vec::<(Event, usize)>::new();
        let mut columns = Vec::new();
        for (index, ((event, _), cgroup)) in counters.events().zip(cgroups).enumerate() {
            // A socket has several PMUs of a kind, such as one for each memory channel.
            let is_sibling = events.last().is_some_and(|(last, _)| {
                event.is_uncore && last.name == event.name && last.pmu != event.pmu
            });
            if !is_sibling || plan.metrics.iter().any(|(_, range)| range.contains(&index)) {
                let (unit, scale) = unit_and_scale(event);
                columns.push(Column {
                    name: event.name.clone(),
                    unit: unit.into(),
                    is_fractional: scale.fract() != 0.0,
                    // Every line has the same fields.
                    cgroup: has_cgroups.then(|| cgroup.unwrap_or_default()),
                    attr: event.attr.clone(),
                });
            }
            events.push((event.clone(), columns.len() - 1));
        }
        let mut scopes = HashMap::new();
        if plan.counting.is_per_thread {
            for thread in target.threads() {
                let name = living_thread_name(thread).unwrap_or_default();
                scopes.insert((Some(thread), None), Scope::Thread(thread, name));
            }
        }
        Self { plan, events, columns, scopes }
    }

    /// `cpu_time` is the target's over the same `seconds`.
    pub fn run(&mut self, progress: &[Progress], seconds: f64, cpu_time: Option<CpuTime>) -> Run {
        let aggregation = self.plan.config.aggregation;
        let mut run = Run { columns: self.columns.clone(), seconds, ..Run::default() };
        for &Progress { event, place, amounts } in progress {
            let (event, column) = &self.events[event];
            let count = amounts.map_or_else(Count::default, |[value, enabled, running]| {
                let value = value as f64 * unit_and_scale(event).1;
                if self.plan.config.no_scale {
                    Count::exact(value, enabled, running)
                } else {
                    Count::scaled(value, enabled, running)
                }
            });
            let scope =
                self.scopes.entry((place.thread, place.cpu.filter(|_| place.thread.is_none())));
            let scope =
                scope.or_insert_with(|| place.cpu.map_or(Scope::All, |c| scope_of(c, aggregation)));
            run.add(scope.clone(), *column, count);
        }
        if aggregation == Aggregation::Thread && !self.plan.is_on_program() {
            // Most threads of a machine sleep.
            run.rows.retain(|_, row| row.iter().flatten().any(|count| count.value() > Some(0.0)));
        }
        self.add_times(&mut run, cpu_time);
        run
    }

    /// Times belong to the whole target, and are listed with its first part.
    fn add_times(&self, run: &mut Run, cpu_time: Option<CpuTime>) {
        let scope = run.rows.keys().next().cloned().unwrap_or(Scope::All);
        let elapsed = (run.seconds * 1e9) as u64;
        for (event, column) in &self.events {
            let nanoseconds = match event.tool {
                None => continue,
                Some(Tool::Duration) => Some(elapsed),
                Some(Tool::UserTime) => cpu_time.map(|time| time.user.as_nanos() as u64),
                Some(Tool::SystemTime) => cpu_time.map(|time| time.system.as_nanos() as u64),
            };
            let running = nanoseconds.map_or(0, |_| elapsed);
            let count = Count::exact(nanoseconds.unwrap_or(0) as f64, running, running);
            run.add(scope.clone(), *column, count);
        }
    }

    /// Works out the plan's metrics from the counts in `summary`.
    pub fn add_metrics(&self, summary: &mut Summary) {
        for (metric, range) in &self.plan.metrics {
            let Some(&(_, first)) = self.events.get(range.start) else { continue };
            summary.add_metric(first..first + range.len(), |counts, seconds| {
                let figures = metric.evaluate(counts, seconds).into_iter();
                figures.map(|f| Figure::of_metric(f.name, f.unit, f.value)).collect()
            });
        }
    }
}

fn unit_and_scale(event: &Event) -> (&str, f64) {
    match event.tool {
        Some(_) => ("ns", 1.0),
        None if event.attr.is_clock() => ("msec", 1e-6),
        None => (&event.unit, event.scale),
    }
}

fn scope_of(cpu: u32, aggregation: Aggregation) -> Scope {
    if matches!(aggregation, Aggregation::Whole | Aggregation::Thread) {
        return Scope::All;
    }
    let CpuPosition { socket, die, core, node } = CpuPosition::of(cpu);
    match aggregation {
        Aggregation::Core => Scope::Core(socket, die, core),
        Aggregation::Die => Scope::Die(socket, die),
        Aggregation::Socket => Scope::Socket(socket),
        Aggregation::Node => Scope::Node(node),
        _ => Scope::Cpu(cpu),
    }
}
