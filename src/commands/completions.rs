//! `tison completions`.

use clap_complete::Shell;

use crate::output::print;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  source <(tison completions bash)
  tison completions fish | source")]
pub struct Args {
    /// The shell to write for
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    // The generator panics if a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::definition(""), "tison", &mut script);
    print(script)?;
    Ok(())
}
