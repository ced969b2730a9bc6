//! `--callers` and `--callees`: what stands next to one function.

use std::cmp::Reverse;
use std::io::{self, Write};

use serde_json::{Value as Json, json};
use tison_profile::{EventId, Neighbours, Profile, Symbol, Weight, printable};

use super::cells::{length, pad};
use super::names::Names;
use super::{Error, Options, comments, json, percent};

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

    /// The neighbours that reach the percent limit.
    fn shown(&self, found: &Neighbours, whole: Weight) -> Vec<(Symbol, Weight)> {
        let all = if self.side == Side::Callers { &found.callers } else { &found.callees };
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
            let (title, heading, end_name, end) = match self.side {
                Side::Callers => ("Callers", "Caller", "[no caller]", found.outermost),
                Side::Callees => ("Callees", "Callee", "[self]", found.innermost),
            };
            let name = |&(symbol, weight): &(Symbol, Weight)| {
                let module = &profile.code.modules[symbol.module(&profile.code)].name;
                (weight, module.as_str(), self.names.symbol(symbol))
            };
            let mut lines: Vec<_> = self.shown(found, *whole).iter().map(name).collect();
            lines.extend((end.samples > 0).then(|| (end, "", end_name.into())));
            lines.sort_by_key(|line| Reverse(line.0.period));

            let mut rows = Vec::new();
            for (weight, module, name) in lines {
                let share = |whole: Weight| format!("{:.2}%", percent(weight.period, whole.period));
                let (samples, period) = (weight.samples.to_string(), weight.period.to_string());
                let (module, name) = (printable(module).into(), printable(&name).into());
                rows.push([share(*whole), share(found.total), samples, period, module, name]);
            }
            if !options.quiet {
                comments::write_events(out, profile, options, &[*event], false, *whole)?;
                let share = percent(found.total.period, whole.period);
                let function = printable(self.function);
                writeln!(out, "# {title} of {function}, whose total is {share:.2}%\n#")?;
            }
            let headings = ["Overhead", "Share", "Samples", "Period", "Shared Object", heading];
            write_rows(out, options, headings.map(String::from), &rows)?;
        }
        Ok(())
    }

    /// Writes one JSON object, with both the callers and the callees.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let Names { profile, options } = self.names;
        let mut opening = json::opening(profile, &self.names.options.filter);
        opening["function"] = self.function.into();
        json::write_list(out, opening, "events", &self.events, |out, (event, whole, found)| {
            let list = |all: &[(Symbol, Weight)]| -> Json {
                let limit = options.percent_limit;
                let shown = all.iter().filter(|it| percent(it.1.period, whole.period) >= limit);
                let neighbour = |&(symbol, weight): &(Symbol, Weight)| {
                    let symbol = json::symbol(&profile.code, symbol);
                    json!({"symbol": symbol, "total": json::share(weight, *whole)})
                };
                shown.map(neighbour).collect()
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

/// Writes four columns of figures and two of names.
fn write_rows(
    out: &mut dyn Write,
    options: &Options,
    headings: [String; 6],
    rows: &[[String; 6]],
) -> io::Result<()> {
    let widths: [usize; 6] = std::array::from_fn(|column| {
        rows.iter().chain([&headings]).map(|row| length(&row[column])).fold(0, usize::max)
    });
    let text = |row: &[String; 6]| {
        let mut cells = Vec::new();
        for column in (0..6).filter(|&column| column != 3 || options.show_period) {
            let (mut cell, width) = (row[column].clone(), widths[column]);
            match (&options.separator, column) {
                (Some(separator), _) => cell = cell.replace(separator, "."),
                (None, 0..4) => cell = format!("{cell:>width$}"),
                (None, 4) => pad(&mut cell, 0, width),
                (None, _) => {}
            }
            cells.push(cell);
        }
        cells.join(options.separator.as_deref().unwrap_or("  "))
    };
    if !options.quiet {
        writeln!(out, "# {}", text(&headings))?;
        if options.separator.is_none() {
            writeln!(out, "# {}\n#", text(&widths.map(|width| ".".repeat(width))))?;
        }
    }
    let margin = if options.separator.is_some() { "" } else { "  " };
    rows.iter().try_for_each(|row| writeln!(out, "{margin}{}", text(row)))?;
    writeln!(out)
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
        let score = match name.contains(&wanted) {
            true => 1.0 + 1.0 / name.len() as f64,
            false => likeness(&name).max(likeness(last_part)),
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
