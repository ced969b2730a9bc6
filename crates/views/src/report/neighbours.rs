//! `--callers` and `--callees`: what stands next to one function.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde_json::{Value as Json, json};
use tison_profile::{EventId, Neighbours, Profile, Symbol, Weight, printable};

use super::names::Names;
use super::{Error, Options, comments, json, percent};
use crate::aligned::{self, Column};

/// How many names are offered in place of an unknown one.
const SUGGESTIONS: usize = 5;

/// Which neighbours of a function to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The functions that call it.
    Callers,
    /// The functions that it calls.
    Callees,
}

impl Side {
    fn noun(self) -> &'static str {
        if self == Self::Callers { "Caller" } else { "Callee" }
    }
}

/// The direct callers or callees of a function, for each event.
pub struct NeighbourReport<'a> {
    names: Names<'a>,
    function: &'a str,
    side: Side,
    events: Vec<(EventId, Weight, Neighbours)>,
}

impl<'a> NeighbourReport<'a> {
    /// Finds the neighbours of the functions named `function`, in whichever modules.
    pub fn new(
        profile: &'a Profile,
        options: &'a Options,
        function: &'a str,
        side: Side,
    ) -> Result<Self, Error> {
        let functions = profile.code.functions.iter();
        let ids: Vec<_> = functions.filter(|it| it.1.name == function).map(|it| it.0).collect();
        if ids.is_empty() {
            return Err(Error::unknown_function(profile, function));
        }
        let mut events = Vec::new();
        for (event, _) in profile.events.iter().filter(|it| profile.total(it.0).samples > 0) {
            let rows = profile.rows_of(event);
            let rows = rows.filter(|row| !options.relative || options.filter.accepts(profile, row));
            let whole = rows.map(|row| row.weight).sum();
            events.push((event, whole, Neighbours::of(profile, event, &options.filter, &ids)));
        }
        Ok(Self { names: Names { profile, options }, function, side, events })
    }

    /// Those of `all` that reach the percent limit.
    fn shown(&self, all: &[(Symbol, Weight)], whole: Weight) -> Vec<(Symbol, Weight)> {
        let limit = self.names.options.percent_limit;
        all.iter().filter(|it| percent(it.1.period, whole.period) >= limit).copied().collect()
    }

    /// Writes a table for each event.
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Names { profile, options } = self.names;
        if !options.quiet {
            comments::write_opening(out, profile, &options.filter, &[])?;
        }
        for (event, whole, found) in &self.events {
            if !options.quiet {
                comments::write_events(out, profile, options, &[*event], false, *whole)?;
                let share = percent(found.total.period, whole.period);
                let noun = self.side.noun();
                let function = printable(self.function);
                writeln!(out, "# {noun}s of {function}, whose total is {share:.2}%\n#")?;
            }
            let columns = self.columns(found, *whole);
            aligned::write_as_perf(&columns, options.separator.as_deref(), options.quiet, out)?;
            writeln!(out)?;
        }
        Ok(())
    }

    fn columns(&self, found: &Neighbours, whole: Weight) -> Vec<Column> {
        let Names { profile: Profile { code, .. }, options } = self.names;
        let (all, end_name, end) = match self.side {
            Side::Callers => (&found.callers, "[no caller]", found.outermost),
            Side::Callees => (&found.callees, "[self]", found.innermost),
        };
        let line = |(symbol, weight): (Symbol, Weight)| {
            (weight, code.modules[symbol.module(code)].name.as_str(), self.names.symbol(symbol))
        };
        let mut lines: Vec<_> = self.shown(all, whole).into_iter().map(line).collect();
        lines.extend((!end.is_empty()).then(|| (end, "", end_name.into())));
        lines.sort_by_key(|line| Reverse(line.0.period));

        let share = |part: Weight, of: Weight| format!("{:.2}%", percent(part.period, of.period));
        let mut columns = vec![
            Column::of_figures("Overhead", &lines, |(weight, ..)| share(*weight, whole)),
            Column::of_figures("Share", &lines, |(weight, ..)| share(*weight, found.total)),
            Column::of_figures("Samples", &lines, |(weight, ..)| weight.samples.to_string()),
            Column::of_figures("Period", &lines, |(weight, ..)| weight.period.to_string()),
            Column::of_text("Shared Object", &lines, |&(_, module, _)| module.into()),
            Column::of_text(self.side.noun(), &lines, |(.., name)| name.to_string()),
        ];
        columns.retain(|column| options.show_period || column.heading != "Period");
        columns
    }

    /// Writes one JSON object, with both the callers and the callees.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let Names { profile, options } = self.names;
        let mut opening = json::opening(profile, &options.filter);
        opening["function"] = self.function.into();
        json::write_list(out, opening, "events", &self.events, |out, (event, whole, found)| {
            let list = |all: &[(Symbol, Weight)]| -> Json {
                let neighbour = |&(symbol, weight): &(Symbol, Weight)| {
                    let symbol = json::symbol(&profile.code, symbol);
                    json!({"symbol": symbol, "total": json::share(weight, *whole)})
                };
                self.shown(all, *whole).iter().map(neighbour).collect()
            };
            let mut object = json::event(profile, *event, *whole);
            object["total"] = json::share(found.total, *whole);
            object["self"] = json::share(found.innermost, *whole);
            object["callers"] = list(&found.callers);
            object["callees"] = list(&found.callees);
            json::write_json(out, object)
        })?;
        writeln!(out)
    }
}

impl Error {
    /// The error for a name that no function of `profile` has, with the names most like it.
    pub fn unknown_function(profile: &Profile, name: &str) -> Self {
        Self::UnknownFunction { name: name.into(), nearest: nearest(profile, name) }
    }
}

/// The names that hold `wanted`, shortest first, and then those that are spelled most like it.
fn nearest(profile: &Profile, wanted: &str) -> Vec<String> {
    let wanted = wanted.to_lowercase();
    let mut scored = Vec::new();
    for function in profile.code.functions.values() {
        let name = function.name.to_lowercase();
        let last_part = name.rsplit("::").next().unwrap_or(&name);
        let likeness = |name: &str| {
            let comparable = name.len() <= 3 * wanted.len();
            if comparable { strsim::normalized_damerau_levenshtein(name, &wanted) } else { 0.0 }
        };
        let score = if name.contains(&wanted) {
            1.0 + 1.0 / name.len() as f64
        } else {
            likeness(&name).max(likeness(last_part))
        };
        if score >= 0.4 {
            scored.push((score, &function.name));
        }
    }
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    scored.dedup();
    scored.into_iter().take(SUGGESTIONS).map(|(_, name)| name.clone()).collect()
}

pub(super) fn suggestion(nearest: &[String]) -> String {
    if nearest.is_empty() {
        return "; `tison report --sort symbol -g none` lists the functions".into();
    }
    let lines = nearest.iter().map(|name| format!("\n  {}", printable(name)));
    lines.fold("; the nearest are:".into(), |text, line| text + &line)
}
