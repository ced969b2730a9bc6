//! `tison evlist`: the events of a recording.

use std::io::Write;
use std::process::ExitCode;

use tison_inspect::EventDetails;

use crate::input::InputArgs;
use crate::output::Output;
use crate::raw_views::finish_unread;
use crate::selection::SelectionArgs;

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
    args.input.open_any(false)?.each(&SelectionArgs::default(), |recording| {
        let mut text = String::new();
        tison_inspect::write_event_list(&recording.origin.header, details, &mut text);
        let mut output = Output::plain();
        output.write_all(text.as_bytes())?;
        output.finish()?;
        finish_unread(recording)
    })
}
