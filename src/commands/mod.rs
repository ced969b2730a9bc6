//! One module for each command.

pub mod buildid_list;
pub mod collapse;
pub mod doctor;
pub mod evlist;
pub mod flamegraph;
pub mod list;
pub mod merge;
pub mod record;
pub mod report;
pub mod script;
pub mod stat;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::output::Output;

/// A Linux profiler with perf's commands, flags and file format.
#[derive(Parser)]
#[command(name = "tison", version, after_help = "Start with: tison flamegraph -o cpu.svg -- ./app")]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Count events in a command, running processes or CPUs
    Stat(Box<stat::Args>),

    /// Sample a command or a running process into a perf.data file
    Record(record::Args),

    /// Show where a recording's samples fell, with call graphs
    Report(Box<report::Args>),

    /// Print each sample of a recording
    Script(script::Args),

    /// Draw a flame graph of a command, a recording or folded stacks
    Flamegraph(Box<flamegraph::Args>),

    /// Write folded stacks, from a recording or perf script text
    Collapse(collapse::Args),
    /// List the events of a recording
    Evlist(evlist::Args),

    /// List the build-ids in a recording
    BuildidList(buildid_list::Args),

    /// List events and metrics, and say which can be opened here
    List(list::Args),
    /// Merge the ranks of a job into one small file
    Merge(merge::Args),

    /// Say what you can measure on this machine, or what a program's profile will show
    Doctor(doctor::Args),

    /// Print the version
    Version,
}

pub fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    match cli.command {
        Command::Stat(args) => stat::run(*args),
        Command::Record(args) => record::run(args),

        Command::Report(args) => report::run(*args),
        Command::Script(args) => script::run(args),

        Command::Flamegraph(args) => flamegraph::run(*args),

        Command::Collapse(args) => collapse::run(args),
        Command::Evlist(args) => evlist::run(args),

        Command::BuildidList(args) => buildid_list::run(args),

        Command::List(args) => list::run(args),
        Command::Merge(args) => merge::run(args),

        Command::Doctor(args) => doctor::run(args),

        Command::Version => {
            let mut output = Output::plain();
            output.write_all(Cli::command().render_version().as_bytes())?;
            output.finish()?;
            Ok(ExitCode::SUCCESS)
        }
    }
}
