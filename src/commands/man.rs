//! `tison man`: manual pages, made from the commands' definitions.

use std::path::PathBuf;

use tison_files::cannot_write;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  tison man ~/.local/share/man/man1 && man tison-record")]
pub struct Args {
    /// The folder for tison.1 and a page for each command
    folder: PathBuf,
}

pub fn run(Args { folder }: Args) -> anyhow::Result<()> {
    std::fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(super::definition(""), &folder))
        .map_err(|error| cannot_write(&folder, error))?;
    Ok(())
}
