//! `tison list`: events and metrics, and whether this user can open them.

mod print;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use tison_doctor::events::Prober;
use tison_events::{Catalog, Entry, Kind, Pattern};

use crate::events::CatalogArgs;
use crate::output::{Outfile, Output, PagerArgs, message};

/// In the order of printing, each with the words that choose it.
const CATEGORIES: [(Kind, &[&str]); 7] = [
    (Kind::Hardware, &["hw", "hardware"]),
    (Kind::Software, &["sw", "software"]),
    (Kind::Tool, &["sw", "software", "tool"]),
    (Kind::Cache, &["cache", "hwcache"]),
    (Kind::Pmu, &["pmu"]),
    (Kind::Tracepoint, &["tracepoint", "tracepoints"]),
    (Kind::Metric, &["metric", "metrics", "metricgroup", "metricgroups"]),
];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tison list hw sw
  tison list --details 'fp_*'
  tison list 'sched:*'")]
pub struct Args {
    /// Categories (hw, sw, cache, pmu, tracepoint, metric), or parts of names with * and ?
    #[arg(value_name = "WHAT")]
    words: Vec<String>,

    /// Print how each event is encoded, and the events of each metric
    #[arg(long)]
    details: bool,

    /// Write JSON
    #[arg(short, long)]
    json: bool,

    /// Print only the names of what can be opened, on one line
    #[arg(long, conflicts_with = "json")]
    raw_dump: bool,

    /// Print no descriptions
    #[arg(long)]
    no_desc: bool,

    /// Print descriptions, which is the default
    #[arg(short, long, short_alias = 'v', alias = "long-desc", overrides_with = "no_desc")]
    desc: bool,

    /// Include the events that their vendor advises against
    #[arg(long)]
    deprecated: bool,

    /// List only the events of this PMU
    #[arg(long, alias = "cputype", value_name = "PMU")]
    unit: Option<String>,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    #[command(flatten)]
    catalog: CatalogArgs,

    #[command(flatten)]
    pager: PagerArgs,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let outfile = Outfile::new(args.output.as_deref())?;
    let catalog = args.catalog.catalog();
    let mut prober = Prober::new(&catalog);
    let (mut rows, mut notes) = (Vec::new(), Vec::new());
    for (kind, entry) in choose(&catalog, &args, &mut notes)? {
        rows.push(prober.row(kind, entry));
    }
    if rows.is_empty() {
        notes.push("nothing matches; `tison list` alone shows every name".into());
    }
    let text = match (args.json, args.raw_dump) {
        (true, _) => print::json(&rows),
        (_, true) => print::names(&rows),
        _ => print::table(&rows, args.details, args.desc || !args.no_desc),
    };
    match outfile.path() {
        Some(_) => outfile.write(|file| file.write_all(text.as_bytes()))?,
        None => {
            let mut output = Output::paged(&args.pager);
            output.write_all(text.as_bytes())?;
            output.finish()?;
        }
    }
    notes.iter().for_each(message);
    Ok(ExitCode::SUCCESS)
}

fn choose(catalog: &Catalog, args: &Args, notes: &mut Vec<String>) -> Result<Vec<(Kind, Entry)>> {
    let words: Vec<String> = args.words.iter().map(|word| word.to_lowercase()).collect();
    let is_category = |word: &str| CATEGORIES.iter().any(|(_, names)| names.contains(&word));
    let pattern = |word: &String| match Pattern::has_wildcards(word) {
        true => Pattern::new(word),
        false => Pattern::new(&format!("*{word}*")),
    };
    let patterns: Vec<_> = words.iter().filter(|word| !is_category(word)).map(pattern).collect();
    let matches = |entry: &Entry| {
        let names = [&entry.name, &entry.selector].into_iter().chain(&entry.alias);
        names.into_iter().any(|name| patterns.iter().any(|pattern| pattern.matches(name)))
    };
    let unit = args.unit.as_ref().map(|unit| {
        [unit, &format!("cpu_{unit}"), &format!("{unit}_*")].map(|name| Pattern::new(name))
    });
    let is_on_unit = |entry: &Entry| match (&unit, &entry.pmu) {
        (Some(names), Some(pmu)) => names.iter().any(|name| name.matches(pmu)),
        (unit, _) => unit.is_none(),
    };

    let mut chosen = Vec::new();
    for (kind, names) in CATEGORIES {
        let is_named = words.iter().any(|word| names.contains(&word.as_str()));
        let takes_all = is_named || words.is_empty();
        if !takes_all && patterns.is_empty() {
            continue;
        }
        let is_needed =
            kind != Kind::Tracepoint || is_named || words.iter().any(|word| word.contains(':'));
        let entries = match catalog.entries(kind) {
            Err(error) if !is_needed => {
                notes.push(format!("tracepoints are left out: {error}"));
                continue;
            }
            entries => entries?,
        };
        let is_wanted = |entry: &Entry| {
            (args.deprecated || !entry.is_deprecated)
                && is_on_unit(entry)
                && (takes_all || matches(entry))
        };
        chosen.extend(entries.into_iter().filter(is_wanted).map(|entry| (kind, entry)));
    }
    Ok(chosen)
}
