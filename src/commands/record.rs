//! `tison record`.

use std::process::ExitCode;

use crate::record;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tison record -g -- ./app
  tison record -F 99 -g -p 1234 -- sleep 30
  tison record -e page-faults -c 1 -g -o faults.data -- ./app")]
pub struct Args {
    #[command(flatten)]
    options: record::Options,

    #[command(flatten)]
    destination: record::Destination,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let outcome = record::run(&args.options, &args.destination)?;
    if !args.destination.quiet {
        record::tell(&[outcome.headline(), outcome.findings(), outcome.next_step()].concat());
    }
    Ok(outcome.pass_on_status())
}
