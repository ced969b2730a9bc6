//! `tison version`.

use std::io::Write;
use std::process::ExitCode;

use crate::output::Output;

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<ExitCode> {
    let mut output = Output::plain();
    output.write_all(super::definition("").render_version().as_bytes())?;
    output.finish()?;
    Ok(ExitCode::SUCCESS)
}
