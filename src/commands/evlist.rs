//! `tison evlist`: the events of a recording.

use std::process::ExitCode;

use tison_load::Selection;
use tison_script::raw::EventDetails;

use crate::input::{InputArgs, show_each};
use crate::output::print;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tison evlist
  tison evlist -v -i before.data")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,

    /// Print all the attributes of each event
    #[arg(short, long)]
    verbose: bool,

    /// Print the sampling frequency or period of each event
    #[arg(short = 'F', long)]
    freq: bool,

    /// Print each group of events on one line
    #[arg(short, long, conflicts_with_all = ["verbose", "freq", "trace_fields"])]
    group: bool,

    /// Print the names of each tracepoint's fields
    #[arg(long)]
    trace_fields: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let details = EventDetails {
        attr: args.verbose,
        rate: args.freq,
        trace_fields: args.trace_fields,
        groups: args.group,
    };
    show_each(args.input.open(false)?, &Selection::default(), |recording| {
        let mut text = String::new();
        tison_script::raw::write_event_list(&recording.origin.header, details, &mut text);
        print(text)?;
        recording.finish_unread()
    })
}
