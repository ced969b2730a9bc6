//! `tison list`: events and metrics, and whether this user can open them.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use tison_doctor::events::{Prober, Query, print};

use crate::events::CatalogArgs;
use crate::output::{Outfile, Output, PagerArgs, message};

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

pub fn run(args: Args) -> Result<()> {
    let outfile = Outfile::new(args.output.as_deref())?;
    let catalog = args.catalog.catalog();
    let mut prober = Prober::new(&catalog);
    let query = Query { words: args.words, unit: args.unit, deprecated: args.deprecated };
    let mut rows = Vec::new();
    let mut notes = Vec::new();
    for (kind, entry) in query.choose(&catalog, &mut notes)? {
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
    Ok(())
}
