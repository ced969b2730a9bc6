//! The `tison` command: arguments to a plan, and the wiring between the libraries.

mod arguments;
mod balance;
mod browse;
mod code;
mod commands;
mod debuginfod;
mod diff;
mod doctor;
mod events;
mod folding;
mod input;
mod itrace;
mod job_input;
mod outfile;
mod output;
mod page;
mod pattern;
mod raw_views;
mod record;
mod selection;
mod stat;
mod timeline;
mod top;
mod watch;

use std::io;
use std::process::ExitCode;

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    let is_diff =
        words.iter().skip(1).find(|it| *it != "--no-pager").is_some_and(|it| it == "diff");
    match arguments::parse(words).and_then(commands::run) {
        Ok(status) => status,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            if let Some(usage) = error.downcast_ref::<clap::Error>() {
                usage.exit();
            }
            output::message(format_args!("error: {error:#}"));
            if is_diff { commands::diff::TROUBLE.into() } else { ExitCode::FAILURE }
        }
    }
}

/// A reader such as `head` has all that it wanted.
fn is_closed_pipe(error: &anyhow::Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    causes.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}
