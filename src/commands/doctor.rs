//! `tison doctor`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use tison_binary::Search;

use crate::doctor::{machine, program};
use crate::output::Output;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tison doctor
  tison doctor ./app
  srun tison doctor")]
pub struct Args {
    /// A program or library to check for symbols, lines and unwind tables. It is not run
    program: Option<PathBuf>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Do not contact the servers in DEBUGINFOD_URLS
    #[arg(long)]
    no_debuginfod: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (text, json, is_usable) = match &args.program {
        Some(path) => {
            let server = if args.no_debuginfod { None } else { crate::debuginfod::client()? };
            let files = program::examine(path, &Search { server, ..Search::default() })?;
            (program::text(&files), program::json(&files), true)
        }
        None => {
            let machine = machine::examine(!args.no_debuginfod);
            (machine.text(), machine.json(), machine.can_record())
        }
    };
    let mut output = Output::plain();
    if args.json { writeln!(output, "{json:#}") } else { output.write_all(text.as_bytes()) }?;
    output.finish()?;
    Ok(if is_usable { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
