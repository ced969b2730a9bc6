//! `tison doctor`.

use std::path::PathBuf;
use std::process::ExitCode;

use tison_binary::Search;
use tison_doctor::{machine, program};

use crate::input::debuginfod;
use crate::output::print;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tison doctor
  tison doctor ./app
  srun tison doctor")]
pub struct Args {
    /// A program or library to check for symbols, lines and unwind tables. It is not run
    program: Option<PathBuf>,

    /// Write JSON
    #[arg(long)]
    json: bool,

    /// Do not contact the servers in DEBUGINFOD_URLS
    #[arg(long)]
    no_debuginfod: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (text, json, is_usable) = match &args.program {
        Some(path) => {
            let server = if args.no_debuginfod { None } else { debuginfod::client()? };
            let files = program::examine(path, &Search { server, ..Search::default() })?;
            (program::text(&files), program::json(&files), true)
        }
        None => {
            let machine = machine::examine(!args.no_debuginfod);
            (machine.text(), machine.json(), machine.can_record())
        }
    };
    print(if args.json {
        tison_profile::printable_json(&format!("{json:#}\n")).into()
    } else {
        text
    })?;
    Ok(if is_usable { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
