//! One module for each command, with its `Args` and its `run`.

pub mod annotate;
pub mod buildid_list;
pub mod collapse;
pub mod completions;
pub mod diff;
pub mod doctor;
pub mod evlist;
pub mod export;
pub mod flamegraph;
pub mod list;
pub mod man;
pub mod merge;
pub mod record;
pub mod report;
pub mod script;
pub mod stat;
pub mod top;
pub mod version;

use std::process::ExitCode;

use anyhow::Context;
use clap::{ArgMatches, Args, Command, FromArgMatches};

/// A command. Its flags are defined only when it is used, since defining all takes a millisecond.
struct Entry {
    name: &'static str,
    about: &'static str,
    define: fn(Command) -> Command,
    run: fn(&ArgMatches) -> anyhow::Result<ExitCode>,
}

macro_rules! commands {
    ($($name:literal $module:ident $about:literal)*) => {
        &[$(Entry {
            name: $name,
            about: $about,
            define: |command| $module::Args::augment_args(command).about($about).long_about(None),
            run: |matches| $module::run($module::Args::from_arg_matches(matches)?),
        }),*]
    };
}

const COMMANDS: &[Entry] = commands! {
    "stat" stat "Count events in a command, running processes or CPUs"
    "record" record "Sample a command or a running process into a perf.data file"
    "top" top "Show where the machine, a process or a command spends its time now"
    "report" report "Show where a recording's samples fell, with call graphs"
    "annotate" annotate "Show the instructions and source lines of hot functions"
    "diff" diff "Compare two profiles or two commands, and tell change from noise"
    "script" script "Print each sample of a recording"
    "flamegraph" flamegraph "Draw a flame graph of a command, a recording or folded stacks"
    "collapse" collapse "Write folded stacks, from a recording or perf script text"
    "export" export "Write a recording for pprof, the Firefox Profiler or speedscope"
    "evlist" evlist "List the events of a recording"
    "buildid-list" buildid_list "List the build-ids in a recording"
    "list" list "List events and metrics, and say which can be opened here"
    "merge" merge "Merge the ranks of a job into one small file"
    "doctor" doctor "Say what you can measure on this machine, or what a program's profile will show"
    "completions" completions "Print completions for a shell"
    "man" man "Write manual pages"
    "version" version "Print the version"
};

/// The whole command line. The flags of `chosen` are defined at once, and the others on demand.
pub fn definition(chosen: &str) -> Command {
    let define = |entry: &Entry| match Command::new(entry.name) {
        command if entry.name == chosen => (entry.define)(command),
        command => command.about(entry.about).defer(entry.define),
    };
    Command::new("tison")
        .version(env!("CARGO_PKG_VERSION"))
        .about("A Linux profiler with perf's commands, flags and file format")
        .after_help("Start with: tison flamegraph -o cpu.svg -- ./app")
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands(COMMANDS.iter().map(define))
}

pub fn run(matches: ArgMatches) -> anyhow::Result<ExitCode> {
    let given = |entry: &Entry| Some((entry.run, matches.subcommand_matches(entry.name)?));
    let (run, matches) = COMMANDS.iter().find_map(given).context("no command was given")?;
    run(matches)
}
