//! `tison version`.

use crate::output::print;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tison version
  tison --version")]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<()> {
    print(super::definition("").render_version())?;
    Ok(())
}
