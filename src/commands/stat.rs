//! `tison stat`.

use std::process::ExitCode;

use crate::stat;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tison stat -d -- ./app
  tison stat -M flops -r 5 -- ./app
  tison stat -e task-clock,page-faults -I 1000 -p 1234 -- sleep 30
  srun -n 4 tison stat -o counts ./app && tison stat report counts")]
pub struct Args {
    #[command(flatten)]
    options: stat::Options,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    stat::run(&args.options)
}
