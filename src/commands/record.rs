//! `tison record`.

use std::path::PathBuf;
use std::process::ExitCode;

use crate::record;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tison record -g -- ./app
  tison record -F 99 -g -p 1234 -- sleep 30
  tison record -e page-faults -c 1 -g -o faults.data -- ./app")]
pub struct Args {
    /// The file to write, or - for standard output. An existing file becomes FILE.old
    #[arg(short, long, value_name = "FILE", default_value = record::DEFAULT_OUTPUT)]
    output: PathBuf,

    /// Print no summary
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    options: record::Options,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let outcome = record::run(&args.options, &args.output)?;
    if !args.quiet {
        record::tell(&[outcome.headline(), outcome.findings(), outcome.next_step()].concat());
    }
    Ok(outcome.pass_on_status())
}
