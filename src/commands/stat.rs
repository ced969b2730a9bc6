//! `tison stat`.

use std::process::ExitCode;

use crate::stat;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    options: stat::Options,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    stat::run(&args.options)
}
